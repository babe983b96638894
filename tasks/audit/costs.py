"""The costly tests, on a sample: whether each map is used, its curves, and heads' exact effects."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from ..metrics.interventions import choose_blocks
from ..metrics.map_sets import Progress
from .edits import Editor, without
from .maps import OWN
from .sweep import Batch, Sweep, pick

SAMPLE = 64
REMOVED = 0.2  # of the segments
SHARES = np.linspace(0, 1, 11)  # of the segments, at each step of a curve
RANDOM = "random order"

Measured = dict[str, dict[str, np.ndarray]]  # a map -> a column -> [examples], NaN if unsampled


def choose_sample(sweep: Sweep, choosing: np.ndarray) -> np.ndarray:
    """At random, from the part that did not choose the best head as far as it goes."""
    order = np.random.default_rng(0).permutation(np.flatnonzero(sweep.has_evidence))
    return order[np.argsort(choosing[order], kind="stable")][:SAMPLE]


def measure_costs(
    sweep: Sweep, sample: np.ndarray, leading: Sequence[tuple[int, int]], progress: Progress
) -> tuple[Measured, np.ndarray]:
    """Falls in the answer's probability, as `cost` and `cost_random`; and the heads' effects."""
    subject, random, effects = sweep.subject, np.random.default_rng(0), np.zeros(len(leading))
    measured: Measured = defaultdict(lambda: defaultdict(lambda: np.full(len(sweep.top), np.nan)))
    layout, names = subject.layout, sweep.made
    heads: dict[str, tuple[int, int | None]] = {"last": (len(layout.layers) - 1, None)}
    if "best-head" in names:
        heads["best-head"] = layout.heads[sweep.best[0] or 0]
    for batch in subject.batches(sample, "edits", progress):
        examples, evidence = batch.examples, batch.evidence.flatten(1).cpu().numpy()
        before, editor = sweep.probability[examples], Editor(subject.model, layout, batch.pixels)
        blocks, testable = choose_blocks(evidence, np.ones(evidence.shape, bool), random)
        for name in (x for x in names if x in OWN):
            for column, blocked in blocks.items():
                cells = torch.tensor(blocked).to(batch.evidence).view_as(batch.evidence)
                cost = before - _probability(sweep, batch, editor.blocking(cells, *heads[name]))
                measured[name][column][examples] = np.where(testable, cost, np.nan)
        if others := [x for x in names if x not in OWN]:
            ranks = _ranks(sweep, batch, others, random)
            falls = {k: before - _removing(sweep, batch, x < REMOVED) for k, x in ranks.items()}
            for name in others:
                measured[name]["cost"][examples] = falls[name]
                measured[name]["cost_random"][examples] = falls[RANDOM]
        for place, head in enumerate(leading):
            fall = editor.output - editor.blocking(batch.evidence, *head)
            effects[place] += pick(fall, sweep.classes[examples]).sum() / len(sample)
    return measured, effects


def measure_curves(
    sweep: Sweep, sample: np.ndarray, progress: Progress
) -> Mapping[str, Mapping[str, np.ndarray]]:
    """The answer's probability, [examples, steps], as the top segments go, or come back."""
    random, names = np.random.default_rng(0), sweep.made
    curves = defaultdict(
        lambda: defaultdict(lambda: np.full((len(sweep.top), len(SHARES)), np.nan))
    )
    for batch in sweep.subject.batches(sample, "curves", progress):
        whole = sweep.probability[batch.examples]
        blank = _removing(sweep, batch, torch.ones_like(batch.evidence))
        for name, ranks in _ranks(sweep, batch, names, random).items():
            gone = [_removing(sweep, batch, ranks < x) for x in SHARES[1:-1]]
            back = [_removing(sweep, batch, ranks >= x) for x in SHARES[1:-1]]
            curves[name]["deletion"][batch.examples] = np.transpose([whole, *gone, blank])
            curves[name]["insertion"][batch.examples] = np.transpose([blank, *back, whole])
    return curves


def _ranks(
    sweep: Sweep, batch: Batch, names: Sequence[str], random: np.random.Generator
) -> dict[str, Tensor]:
    """The share of the segments that come before each. Lots break ties, and make `RANDOM`."""
    lots, spool = random.random(batch.evidence.flatten(1).shape), sweep.spool
    weights = {name: np.zeros(lots.shape) for name in (*names, RANDOM)}
    for name in names:
        for row in np.flatnonzero(spool.has(name)[batch.examples]):
            weights[name][row] = spool.read(name, batch.examples[row]).ravel()
    ranks = {k: np.lexsort((lots, -x)).argsort() / lots.shape[1] for k, x in weights.items()}
    return {k: torch.tensor(x).view_as(batch.evidence) for k, x in ranks.items()}


@torch.no_grad()
def _removing(sweep: Sweep, batch: Batch, removed: Tensor) -> np.ndarray:
    pixels = without(batch.pixels, removed.to(batch.pixels.device), sweep.subject.layout)
    return _probability(sweep, batch, sweep.subject.model(pixels))


def _probability(sweep: Sweep, batch: Batch, logits: Tensor) -> np.ndarray:
    return pick(logits.softmax(1), sweep.classes[batch.examples])
