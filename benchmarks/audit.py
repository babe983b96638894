"""An audit's speed, and how well its first-order effects rank the heads.

`python benchmarks/audit.py path/to/pets`, after `pip install grad-cam quantus`. It fetches
ViT-tiny, ViT-B and ResNet-18. Times are of the CPU, on one thread.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import DEVICE, fresh_processes, memory_mb, publish, seconds, spread
from scipy.stats import spearmanr

import sdc
from sdc.tasks.audit.batch import Batch
from sdc.tasks.audit.edit_slices import GradientSlice
from sdc.tasks.audit.edits import Editor
from sdc.tasks.audit.loading import load_model
from sdc.tasks.audit.methods import BUILT_IN, MapCall
from sdc.tasks.audit.opening import open_queries
from sdc.tasks.audit.queries import QuerySet
from sdc.tasks.audit.settings import Options
from sdc.tasks.audit.task import Request
from sdc.tasks.audit.trace import trace_attention
from sdc.tasks.audit.worker import Worker

TINY = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"
BASE, CNN = "google/vit-base-patch16-224", "timm/resnet18.a1_in1k"


def prepare(name: str, data: Any, count: int | None, **options: Any) -> tuple[QuerySet, list[Any]]:
    model = load_model(name, DEVICE)
    queries = open_queries(model, data, Request(Options(examples=count, **options)))
    order = np.argsort(queries.lengths, kind="stable").tolist()
    return queries, [x.to(DEVICE) for x in queries.batches(order)]


@torch.no_grad()
def mean_values(queries: QuerySet, batches: list[Batch]) -> list[torch.Tensor]:
    """Of the evidence, by layer."""
    by_batch = [trace_attention(x.bind(queries.model), x).value_sums for x in batches]
    sums = [torch.stack(x).sum(0)[0] for x in zip(*by_batch, strict=True)]
    return [x[:, :-1] / x[:, -1:] for x in sums]


def first_order(queries: QuerySet, batches: list[Batch]) -> np.ndarray:
    means = dict(enumerate(x.cpu().numpy() for x in mean_values(queries, batches)))
    found = Worker(queries.model).do(GradientSlice(batches=batches, means=means))
    sums = np.sum([x.effects for x in found], 0)
    return sums / sum(len(x.examples) for x in batches)


def patched(queries: QuerySet, batches: list[Batch], whole_passes: bool = False) -> np.ndarray:
    effects, means = [], mean_values(queries, batches)
    for batch in batches:
        editor = Editor(queries.model.module, batch.bind(queries.model), batch)
        if whole_passes:
            editor.blocks.clear()
        score = batch.target.followed(editor.output).centred_score
        edited = (editor.replacing(batch.evidence > 0, means[x[0]], *x) for x in queries.heads)
        effects.append(torch.stack([score(editor.output) - score(x) for x in edited], 1))
    return torch.cat(effects).mean(0).cpu().numpy()


@torch.no_grad()
def rows(queries: QuerySet, batches: list[Batch]) -> dict[str, float]:
    runs = [(x.bind(queries.model), x) for x in batches]
    return spread([seconds(partial(trace_attention, *x)) / seconds(x[0]) for x in runs])


def effects(folder: Path) -> dict[str, float]:
    queries, _ = prepare(BASE, folder, 4)
    batches = [x.to(DEVICE) for x in queries.batches([0])]
    ours = np.median([seconds(lambda: first_order(queries, batches)) for _ in range(3)])
    return {"times_faster": round(seconds(lambda: patched(queries, batches, True)) / ours, 1)}


def agreement(queries: QuerySet, batches: list[Batch]) -> dict[str, float]:
    first, exact = first_order(queries, batches), patched(queries, batches)
    leading = [{*np.argsort(-abs(x))[:10]} for x in (first, exact)]
    return {
        "heads": len(first),
        "spearman": round(float(spearmanr(first, exact)[0]), 3),
        "same_sign": int((first * exact > 0).sum()),
        "shared_of_leading_ten": len(leading[0] & leading[1]),
    }


def whole_audit(folder: Path, count: int | None) -> dict[str, Any]:
    """In a process of its own, for its peak memory."""
    torch.set_num_threads(1)
    taken = seconds(lambda: sdc.audit(TINY, folder, limit=count))
    peak, (queries, batches) = memory_mb("VmHWM"), prepare(TINY, folder, count)
    plain = seconds(lambda: [x.bind(queries.model)() for x in batches])
    examples = sum(len(x.examples) for x in batches)
    return {"examples": examples, "forward_passes": round(taken / plain, 1), "peak_mb": round(peak)}


def against_others(folder: Path) -> dict[str, Any]:
    """Grad-CAM of ResNet-18, with its hit, mass and AUROC."""
    from against_quantus import with_quantus
    from pytorch_grad_cam import GradCAM

    queries, batches = prepare(CNN, folder, 32)
    masks = np.array([queries.examples.evidence(x).on((224, 224)) > 0.5 for x in range(32)])
    module = load_model(CNN, DEVICE).module.requires_grad_()

    def ours() -> None:
        for batch in batches:
            settled = batch.target.settled(batch.bind(queries.model)())
            call = MapCall(
                queries.model,
                replace(batch, target=settled),
            )
            sdc.score(BUILT_IN["grad-cam"].function(call).detach().flatten(1), batch.evidence)

    def theirs() -> None:
        with GradCAM(module, [module.layer4]) as method:
            maps = np.concatenate([method(x.pixels, targets=None) for x in batches])
        with_quantus(maps, masks.reshape(maps.shape))

    return spread([seconds(theirs) / seconds(ours) for _ in range(3)])


if __name__ == "__main__":
    pets = Path(sys.argv[1])
    torch.set_num_threads(1)
    figures: dict[str, Any] = {"audits": []}
    for size in (40, None):
        with fresh_processes(1) as pool:
            figures["audits"].append(pool.submit(whole_audit, pets, size).result())
    figures["rows over a plain pass"] = {
        x: rows(*prepare(x, pets, n)) for x, n in ((TINY, 80), (BASE, 28))
    }
    figures["effects against patching"] = effects(pets)
    figures["first-order against exact effects"] = agreement(*prepare(TINY, pets, 64))
    figures["times faster than pytorch-grad-cam with Quantus"] = against_others(pets)
    publish("audit", figures)
