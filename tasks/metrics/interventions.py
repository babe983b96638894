"""Does the answer depend on the attention? The maps to put in its place.

Arrays are [..., segments], and each map made here sums to 1.
"""

import numpy as np
from numpy.random import Generator

from .measures import normalise

INTERVENTIONS = ("accuracy_oracle", "accuracy_uniform", "accuracy_masked")
COSTS = ("cost", "cost_random")
REMOVALS = ("removal", "removal_random", "removal_salience")
REMOVED = 0.2  # of the segments


def overrides(
    attention: np.ndarray, evidence: np.ndarray, valid: np.ndarray
) -> dict[str, np.ndarray]:
    """For each of `INTERVENTIONS`."""
    masked = off_the_evidence(attention, evidence, valid)
    maps = normalise(evidence, valid), normalise(valid, valid), masked
    return dict(zip(INTERVENTIONS, maps, strict=True))


def split_by_evidence(evidence: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark the segments that touch the evidence, and the others.

    A cell that is one tenth evidence can still show the object, so it counts as a whole.
    """
    return valid & (evidence > 0), valid & (evidence == 0)


def can_leave_the_evidence(evidence: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Say for each query whether it has a segment without evidence."""
    return np.asarray(split_by_evidence(evidence, valid)[1].any(-1))


def off_the_evidence(attention: np.ndarray, evidence: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Block every segment that touches the evidence. A map that has no other is left alone."""
    touched, others = split_by_evidence(evidence, valid)
    return block(attention, touched & others.any(-1, keepdims=True), valid)


def choose_blocks(
    evidence: np.ndarray, valid: np.ndarray, random: Generator
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """For each of `COSTS`: the evidence, and as many other segments, drawn at random.

    Where there are fewer others, only so many are blocked, those with most evidence first. Also
    gives whether each query has both kinds of segment.
    """
    touched, others = split_by_evidence(evidence, valid)
    count = np.minimum(touched.sum(-1), others.sum(-1))
    draws, blocked = random.random(evidence.shape), []
    for kind in (touched, others):
        turn = np.lexsort((draws, -np.where(kind, evidence, -1))).argsort()
        blocked.append(turn < count[..., None])
    return dict(zip(COSTS, blocked, strict=True)), count > 0


def share_before(order: np.ndarray, valid: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """For each segment, the share of the segments that outrank it. `draws` break the ties."""
    turn = np.lexsort((draws, -np.where(valid, order, -np.inf))).argsort()
    return turn / valid.sum(-1, keepdims=True).clip(min=1)


def choose_removals(
    attention: np.ndarray, salience: np.ndarray, valid: np.ndarray, random: Generator
) -> dict[str, np.ndarray]:
    """For each of `REMOVALS`: the top fifth of the map, a random fifth, and that of salience."""
    draws, orders = random.random(valid.shape), (attention, np.zeros(valid.shape), salience)
    removed = (valid & (share_before(x, valid, draws) < REMOVED) for x in orders)
    return dict(zip(REMOVALS, removed, strict=True))


def block(attention: np.ndarray, blocked: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The attention, off those segments. If no weight is left, it is spread over the others."""
    opening = valid & ~blocked
    left = normalise(attention, valid) * opening
    return normalise(np.where(left.any(-1, keepdims=True), left, opening), valid)
