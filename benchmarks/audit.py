"""An audit's speed, and how well its first-order effects rank the heads.

`python benchmarks/audit.py path/to/pets`, after `pip install grad-cam quantus`. It fetches
ViT-tiny, ViT-B and ResNet-18. Times are of the CPU, on one thread.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import DEVICE, fresh_processes, memory_mb, publish, seconds, spread
from scipy.stats import spearmanr

import sdc
from sdc.tasks.audit.attributions import attribute
from sdc.tasks.audit.checks import examine
from sdc.tasks.audit.edits import Editor
from sdc.tasks.audit.loading import load_model
from sdc.tasks.audit.maps import read_attention
from sdc.tasks.audit.sweep import Batch, Subject, pick
from sdc.tasks.audit.views import Framing, Views
from sdc.tasks.core.display import Silent
from sdc.tasks.datasets.marked_pictures import cut, open_folders

TINY = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"
BASE, CNN = "google/vit-base-patch16-224", "timm/resnet18.a1_in1k"
QUIET = Silent().progress


def prepare(name: str, folder: Path, count: int | None) -> tuple[Subject, list[Batch]]:
    model, pictures = (
        load_model(name, None, DEVICE),
        cut(open_folders([folder], None, (), False), count),
    )
    views = Views("whole", pictures, Framing(model.transform, pictures.read(0)[0]))
    model, layout, _ = examine(model, torch.stack([views[0].pixels, views[1].pixels]).to(DEVICE))
    subject = Subject(model=model, layout=layout, views=views, device=DEVICE)
    return subject, [*subject.batches(np.arange(len(pictures.names)), "", QUIET)]


def first_order(subject: Subject, batches: list[Batch]) -> np.ndarray:
    read, effects = partial(read_attention, subject.model, subject.layout), []
    for _, pixels, evidence in batches:
        top = torch.full([len(pixels)], -1, device=DEVICE)
        effects.append(read(pixels, (), top, evidence).effects)
    return torch.cat(effects).mean(0).cpu().numpy()


def patched(subject: Subject, batches: list[Batch], whole_passes: bool = False) -> np.ndarray:
    effects = []
    for _, pixels, evidence in batches:
        editor = Editor(subject.model, subject.layout, pixels)
        if whole_passes:
            editor.blocks.clear()
        top = editor.output.argmax(1).cpu().numpy()
        falls = (editor.output - editor.blocking(evidence, *x) for x in subject.layout.heads)
        effects.append([pick(fall, top) for fall in falls])
    return np.hstack(effects).mean(1)


def rows(name: str, folder: Path, count: int) -> dict[str, float]:
    subject, batches = prepare(name, folder, count)
    probed = partial(read_attention, subject.model, subject.layout, names=())
    return spread(
        [
            seconds(lambda x=x: probed(x.pixels)) / seconds(lambda x=x: subject.model(x.pixels))
            for x in batches
        ]
    )


def effects(folder: Path) -> dict[str, float]:
    subject, [batch] = prepare(BASE, folder, 2)
    batches = [Batch(*(x[:1] for x in batch))]
    ours = np.median([seconds(lambda: first_order(subject, batches)) for _ in range(3)])
    return {"times_faster": round(seconds(lambda: patched(subject, batches, True)) / ours, 1)}


def agreement(folder: Path) -> dict[str, float]:
    subject, batches = prepare(TINY, folder, 64)
    first, exact = first_order(subject, batches), patched(subject, batches)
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
    peak, (subject, batches) = memory_mb("VmHWM"), prepare(TINY, folder, count)
    plain = seconds(lambda: [subject.model(x.pixels) for x in batches])
    examples = sum(len(x.examples) for x in batches)
    return {"examples": examples, "forward_passes": round(taken / plain, 1), "peak_mb": round(peak)}


def against_others(folder: Path) -> dict[str, Any]:
    """Grad-CAM of ResNet-18, with its hit, mass and AUROC."""
    from against_quantus import with_quantus
    from pytorch_grad_cam import GradCAM

    subject, batches = prepare(CNN, folder, 32)
    masks = np.array([subject.views[x].evidence > 0.5 for x in range(32)])
    module = load_model(CNN, None, DEVICE).module.requires_grad_()

    def ours() -> None:
        for _, pixels, evidence in batches:
            top = subject.model(pixels).argmax(1)
            maps = attribute("grad-cam", subject.model, subject.layout, pixels, top)
            sdc.score(maps.flatten(1), evidence.flatten(1))

    def theirs() -> None:
        with GradCAM(module, [module.layer4]) as method:
            maps = np.concatenate([method(x.pixels) for x in batches])
        with_quantus(maps, masks)

    return spread([seconds(theirs) / seconds(ours) for _ in range(3)])


if __name__ == "__main__":
    pets = Path(sys.argv[1])
    torch.set_num_threads(1)
    figures: dict[str, Any] = {"audits": []}
    for size in (40, None):
        with fresh_processes(1) as pool:
            figures["audits"].append(pool.submit(whole_audit, pets, size).result())
    figures["rows over a plain pass"] = {TINY: rows(TINY, pets, 80), BASE: rows(BASE, pets, 28)}
    figures["effects against patching"] = effects(pets)
    figures["first-order against exact effects"] = agreement(pets)
    figures["times faster than pytorch-grad-cam with Quantus"] = against_others(pets)
    publish("audit", figures)
