"""Train and audit a little on a device and on the CPU, and say how far they differ."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..audit.loading import load_model
from ..audit.opening import open_queries
from ..audit.task import Request
from ..audit.verdicts import judge_queries
from ..core.device import in_full_precision
from ..core.storage import LocalFolder
from ..datasets import marked_pictures
from ..datasets.marked_texts import generated
from ..datasets.shards import Shards
from ..scoring.splits import score_split
from ..training.loop import Trainer, TrainingContext, open_learner
from ..training.runs import Hardware, Run
from ..training.store import RunStore

CPU = torch.device("cpu")
ROUNDING, DRIFT = 0.01, 0.1  # relative: of one pass, and of a few steps of Adam


class Figure(NamedTuple):
    name: str
    value: float
    limit: float

    @property
    def passes(self) -> bool:
        return self.value <= self.limit


def open_trainer(runs: list[Run], shards: Shards, device: torch.device) -> Trainer:
    store = RunStore(LocalFolder(shards.scratch / "store"))
    context = TrainingContext(shards=shards, store=store, device=device)
    return Trainer([open_learner(run, context) for run in runs], context)


def check_run(run: Run, shards: Shards, device: torch.device) -> Iterator[Figure]:
    half = replace(run, hardware=Hardware(precision="bfloat16"))
    trainers = [
        open_trainer([x], shards, on) for x, on in ((run, CPU), (run, device), (half, device))
    ]
    first, *others = (x.learners[0] for x in trainers)
    for learner in others:
        learner.model.load_state_dict(first.model.state_dict())
    with in_full_precision():
        yield Figure("attention", _gap(*map(_attention, trainers[:2])), ROUNDING)
        yield Figure("gradient", _gap(*map(_gradients, trainers[:2])), ROUNDING)
    with _counting_waits(device) as waits:
        _gradients(trainers[1], update=True)
    yield Figure("waits", len(waits), 0)
    losses = [next(x.fit()).curve[-1]["validation_loss"] for x in trainers]
    yield Figure("trained", abs(losses[1] / losses[0] - 1), DRIFT)
    yield Figure("in bfloat16", abs(losses[2] / losses[0] - 1), DRIFT)


def check_audit(kind: str, device: torch.device) -> Iterator[Figure]:
    """Of a tiny model of "pictures" or of "text", with random weights."""
    torch.manual_seed(0)
    module, tokenizer = _tiny_vit() if kind == "pictures" else _tiny_gpt2()
    data = generated.ioi(8) if tokenizer else marked_pictures.cut(marked_pictures.drawn_shapes(), 8)
    found = []
    for place in (CPU, device):
        model, request = load_model(module, place, processor=tokenizer), Request()
        queries = open_queries(model, data, request)
        with tempfile.TemporaryFile() as scratch:
            found.append(judge_queries(queries, request, scratch).heads)
    for name, column in (("attention", "mass"), ("gradient", "effect")):
        yield Figure(name, _gap(*(torch.tensor([*x[column]]) for x in found)), ROUNDING)


def _attention(trainer: Trainer) -> Tensor:
    [learner], shards = trainer.learners, trainer.context.shards
    scored = score_split(learner.model, learner.task, shards, "validation", keep=16, limit=16)
    return torch.cat([torch.tensor(x) for x in scored.maps["attention"]])


def _gradients(trainer: Trainer, update: bool = False) -> Tensor:
    """Of the first step, in each phase. An update is of no size."""
    [learner], parts = trainer.learners, []
    learner.model.train()
    for phase in range(len(learner.task.phase_starts) + 1):
        step = next(trainer.feed.batches([learner.run.seed], epoch=0))
        gradient = trainer.gradients([learner], step, phase)[0, :-1]
        parts += [x.flatten() for x in learner.unpack(gradient).values()]
        if update:
            learner.update(torch.zeros_like(gradient), 0)
    return torch.cat(parts)


def _gap(expected: Tensor, found: Tensor) -> float:
    return ((found.cpu() - expected).norm() / expected.norm()).item()


@contextmanager
def _counting_waits(device: torch.device) -> Iterator[list[warnings.WarningMessage]]:
    """Afterwards, the list has a warning for each time that the host waited for the GPU."""
    watch = torch.cuda.set_sync_debug_mode if device.type == "cuda" else lambda _: None
    with warnings.catch_warnings(record=True, action="always") as heard:
        watch("warn")
        try:
            yield heard
        finally:
            watch("default")
    heard[:] = [x for x in heard if "synchronizing CUDA operation" in str(x.message)]


def _tiny_vit() -> tuple[torch.nn.Module, None]:
    import timm

    return timm.create_model("vit_tiny_patch16_224", depth=2, embed_dim=24, num_classes=5), None


def _tiny_gpt2() -> tuple[torch.nn.Module, Any]:
    from tokenizers import ByteLevelBPETokenizer
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

    pieces, texts = ByteLevelBPETokenizer(), [x.text for x in generated.ioi(8).texts]
    pieces.train_from_iterator(texts, 600, min_frequency=1, show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces, bos_token="<s>", eos_token="<s>")
    sizes: dict[str, Any] = {"vocab_size": len(tokenizer), "n_embd": 24, "n_layer": 2, "n_head": 2}
    sizes |= dict.fromkeys(("bos_token_id", "eos_token_id"), tokenizer.bos_token_id)
    return GPT2LMHeadModel(GPT2Config(**sizes)), tokenizer
