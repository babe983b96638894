"""Can the model answer without the evidence? Take it out, and see what is left of the margin."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..metrics.intervals import Estimate
from ..metrics.judge import estimate_share, judge_shortcut
from ..metrics.margins import class_margins, has_one_answer, share_left
from ..metrics.verdicts import Verdict
from .collector import Collector
from .costs import NO_HEAD, NO_MARGIN
from .edit_slices import Ablation, ShortcutSlice
from .queries import QuerySet

_ONE_ANSWER = "The model gives one answer to nearly everything, so it cannot be tested."
_NO_EVIDENCE = "The test needs examples that the model answers, and that are not all evidence."


class Shortcut(NamedTuple):
    verdict: Verdict
    evidence_alone: Estimate | None = None  # the share of the margin that is left with it
    by_example: pd.DataFrame | None = None  # each one's part in those two shares


def measure_shortcut(collector: Collector, samples: Sequence[np.ndarray]) -> Shortcut:
    """It runs on whole pictures, since another view may cut the shortcut away."""
    queries, ablations, done = collector.queries, {}, 0
    found = Shortcut(Verdict(None, reason=queries.no_shortcut or NO_HEAD))
    batches = queries.whole and queries.whole.batches
    cut = partial(ShortcutSlice, is_rough=collector.is_rough)
    for sample in samples if queries.gives_answers and not queries.no_shortcut else ():
        for new in collector.gather(sample[done:], lambda _: cut, "shortcut", batches):
            ablations |= new
        found, done = _judge_shortcut(ablations, queries, len(samples)), len(sample)
        if found.verdict.word != "unclear":
            break
    return found


def _judge_shortcut(found: Mapping[int, Ablation], queries: QuerySet, looks: int) -> Shortcut:
    if not found:
        return Shortcut(Verdict(None, reason=_NO_EVIDENCE))
    groups = queries.examples.groups[[*found]]
    if logits := [x.logits for x in found.values() if x.logits is not None]:
        logits, is_multi_label = np.stack(logits, 1).astype(float), queries.model.is_multi_label
        if has_one_answer(answers := logits[0].argmax(1)):
            return Shortcut(Verdict(None, reason=_ONE_ANSWER))
        # Each edit has its own means: a blank input has no margin, whatever its logits are.
        values = np.array([class_margins(x, answers, is_multi_label) for x in logits])
    else:
        values = np.array([x.margins for x in found.values()]).T
    if not values[0].mean() > 0:
        return Shortcut(Verdict(None, reason=NO_MARGIN))
    without, alone = (share_left(x, values[0]) for x in values[1:])
    shares = {"without_evidence": values[1], "evidence_alone": values[2]}
    return Shortcut(
        judge_shortcut(without, groups, looks),
        estimate_share(alone, groups, looks),
        pd.DataFrame(shares, [*found]) / values[0].mean(),
    )
