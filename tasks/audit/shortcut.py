"""Can the model answer without the evidence? Take it out, and see what is left of the margin."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..metrics.intervals import Estimate
from ..metrics.judge import estimate_share, judge_shortcut
from ..metrics.margins import class_margins, has_one_answer, share_left
from ..metrics.verdicts import Verdict
from .costs import NO_HEAD, NO_MARGIN
from .slices import ShortcutSlice
from .sweep import Sweep

_ONE_ANSWER = "The model gives one answer to nearly everything, so it cannot be tested."
_A_POSITION = "Its answer is a position, which the gap that the evidence leaves would still mark."
_NO_EVIDENCE = "It takes examples that the model answers, with segments that are no evidence too."


class Shortcut(NamedTuple):
    verdict: Verdict
    evidence_alone: Estimate | None = None  # the share of the margin that is left with it
    examples: int = 0


def measure_shortcut(sweep: Sweep, samples: Sequence[np.ndarray]) -> Shortcut:
    """It runs on whole pictures, since another view may cut the shortcut away."""
    subject, done = sweep.subject, 0
    if subject.model.kind == "span":
        return Shortcut(Verdict(None, reason=_A_POSITION))
    found, so_far = Shortcut(Verdict(None, reason=NO_HEAD)), {}
    for sample in samples if subject.model.has_head else ():
        batches = subject.whole.batches if subject.whole else None
        new = sweep.gather(sample[done:], lambda _: ShortcutSlice, "shortcut", batches).by_example
        so_far, done = {k: so_far.get(k, {}) | new[k] for k in {*so_far, *new}}, len(sample)
        found = _judge_shortcut(so_far, subject.examples.groups, len(samples))
        if found.verdict.word != "unclear":
            break
    return found


def _judge_shortcut(
    found: Mapping[str, Mapping[int, np.ndarray]], groups: np.ndarray, looks: int
) -> Shortcut:
    if not found:
        return Shortcut(Verdict(None, reason=_NO_EVIDENCE))
    [(kind, by_example)] = found.items()
    groups, values = groups[[*by_example]], np.stack([*by_example.values()], 1).astype(float)
    if kind == "logits":
        if has_one_answer(answers := values[0].argmax(1)):
            return Shortcut(Verdict(None, reason=_ONE_ANSWER))
        # Each edit has its own means: a blank input has no margin, whatever its logits are.
        values = np.array([class_margins(x, answers) for x in values])
    if not values[0].mean() > 0:
        return Shortcut(Verdict(None, reason=NO_MARGIN))
    without, alone = (share_left(x, values[0]) for x in values[1:])
    return Shortcut(
        judge_shortcut(without, groups, looks), estimate_share(alone, groups, looks), len(groups)
    )
