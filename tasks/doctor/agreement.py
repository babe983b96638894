"""Train, audit and cite a little on a device and on the CPU, and say how far they differ."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..audit.loading import load_model
from ..audit.methods import BUILT_IN, Need, choose_methods
from ..audit.opening import open_queries
from ..audit.settings import Options
from ..audit.task import Request
from ..audit.verdicts import judge_queries
from ..cite.model import Worker, load_generator
from ..cite.passes import Tokens
from ..cite.work import Generate, Head, Measure
from ..core.device import in_full_precision
from ..core.storage import LocalFolder
from ..datasets.shards import Shards
from ..metrics.map_sets import Judged
from ..scoring.splits import score_split
from ..training.loop import Trainer, TrainingContext, open_learner
from ..training.runs import Hardware, Run
from ..training.store import RunStore
from .tiny_models import TINY_AUDITS, TINY_WRITERS, Tiny

CPU = torch.device("cpu")
ROUNDING, DRIFT = 0.01, 0.1  # relative: of one pass, and of a few steps of Adam
# It joins the default maps, which may need no gradient.
BY_INPUT = next(name for name, x in BUILT_IN.items() if Need.GRADIENTS in x.needs)
EDITED = 4  # examples of an audit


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
        yield Figure("attention", gap(*map(_attention, trainers[:2])), ROUNDING)
        yield Figure("gradient", gap(*map(_gradients, trainers[:2])), ROUNDING)
    with _counting_waits(device) as waits:
        _gradients(trainers[1], update=True)
    yield Figure("waits", len(waits), 0)
    losses = [next(x.fit()).curve[-1]["validation_loss"] for x in trainers]
    yield Figure("trained", abs(losses[1] / losses[0] - 1), DRIFT)
    yield Figure("in bfloat16", abs(losses[2] / losses[0] - 1), DRIFT)


def check_audit(task: str, device: torch.device) -> Iterator[Figure]:
    """Audit a tiny model of that task, with random weights, on the CPU and on the device."""
    tiny = TINY_AUDITS[task]()
    expected, found = (_columns(_audit(tiny, task, place)) for place in (CPU, device))
    for name, values in expected.items():
        if values.any():  # a random model may have no margin, of which an effect is a share
            yield Figure(name, gap(values, found[name]), ROUNDING)


def check_citations(kind: str, device: torch.device) -> Iterator[Figure]:
    """Cite three sources of a prompt of random tokens, by every method."""
    tiny, found = TINY_WRITERS[kind](), []
    prompt, answer = np.split(np.random.default_rng(0).integers(10, 100, 25), [19])
    sources = np.array([-1, *np.arange(15) // 5, -1, -1, -1])
    tokens = Tokens(prompt, answer, prompt[sources < 0], sources, np.arange(6) // 3, 3, 2)
    pieces = {
        "late blocks": Measure(tokens, "blocks"),
        "heads": Measure(tokens, "heads", heads=[Head(0, 1, 0.5), Head(1, 0, 0.5)]),
        "deletion": Measure(tokens, "deletion", deleted=[prompt[sources != x] for x in range(3)]),
    }
    for place in (CPU, device):
        worker = Worker(load_generator(tiny.module, place, tiny.processor))
        worker.do(Generate(prompt, 3))  # it must run, but a near tie may change its words
        found.append({name: torch.tensor(worker.do(x).scores) for name, x in pieces.items()})
    for name in pieces:
        yield Figure(name, gap(*(x[name] for x in found)), ROUNDING)


def _audit(tiny: Tiny, task: str, device: torch.device) -> Judged:
    model = load_model(tiny.module, device, processor=tiny.processor, task=task)
    queries = open_queries(model, tiny.data, request := Request(Options(sample=EDITED)))
    methods = choose_methods(model.name, {}, queries.lacking) | {BY_INPUT: BUILT_IN[BY_INPUT]}
    with tempfile.TemporaryFile() as scratch:
        return judge_queries(queries, replace(request, methods=methods), scratch)


def _columns(judged: Judged) -> dict[str, Tensor]:
    columns = {"attention": judged.heads["mass"], "effects": judged.heads["effect"]}
    columns |= {"maps": judged.scores["mass"], "answers": judged.scores["score"]}
    return {name: torch.tensor([*x]).nan_to_num() for name, x in columns.items()}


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


def gap(expected: Tensor, found: Tensor) -> float:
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
