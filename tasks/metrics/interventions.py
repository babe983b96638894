"""Does the answer depend on the attention? The maps to put in its place.

Arrays are [..., segments], and each map made here sums to 1.
"""

import numpy as np
from numpy.random import Generator

from .measures import normalise

INTERVENTIONS = ("accuracy_oracle", "accuracy_uniform", "accuracy_masked")
COSTS = ("cost", "cost_random")


def overrides(
    attention: np.ndarray, evidence: np.ndarray, valid: np.ndarray
) -> dict[str, np.ndarray]:
    """For each of `INTERVENTIONS`."""
    maps = normalise(evidence, valid), normalise(valid, valid), _off(attention, evidence, valid)
    return dict(zip(INTERVENTIONS, maps, strict=True))


def blocks(
    attention: np.ndarray, evidence: np.ndarray, valid: np.ndarray, random: Generator
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The attention, off the segments of `choose_blocks`."""
    blocked, testable = choose_blocks(evidence, valid, random)
    return {name: _off(attention, x, valid) for name, x in blocked.items()}, testable


def choose_blocks(
    evidence: np.ndarray, valid: np.ndarray, random: Generator
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """For each of `COSTS`: the evidence, and as many other segments, drawn at random.

    Where there are fewer others, only so many are blocked, those with most evidence first. Also
    gives whether each query has both kinds of segment.
    """
    touched, others = valid & (evidence > 0), valid & (evidence == 0)
    count = np.minimum(touched.sum(-1), others.sum(-1))
    lots, blocked = random.random(evidence.shape), []
    for kind in (touched, others):
        turn = np.lexsort((lots, -np.where(kind, evidence, -1))).argsort()
        blocked.append(turn < count[..., None])
    return dict(zip(COSTS, blocked, strict=True)), count > 0


def _off(attention: np.ndarray, blocked: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """If no weight is left, it is spread over what is open."""
    opening = (1 - blocked) * valid
    left = normalise(attention, valid) * opening
    return normalise(np.where(left.any(-1, keepdims=True), left, opening), valid)
