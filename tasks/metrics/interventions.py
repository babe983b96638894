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
    """For each of `COSTS`: off the evidence, and off as many other segments, drawn at random.

    Where there are fewer others, only so many are blocked, those with most evidence first. Also
    gives whether each query has both kinds of segment.
    """
    touched, others = valid & (evidence > 0), valid & (evidence == 0)
    count = np.minimum(touched.sum(-1), others.sum(-1))
    lots, maps = random.random(evidence.shape), []
    for kind in (touched, others):
        turn = np.lexsort((lots, -np.where(kind, evidence, -1))).argsort()
        maps.append(_off(attention, turn < count[..., None], valid))
    return dict(zip(COSTS, maps, strict=True)), count > 0


def _off(attention: np.ndarray, blocked: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """If no weight is left, it is spread over what is open."""
    opening = (1 - blocked) * valid
    left = normalise(attention, valid) * opening
    return normalise(np.where(left.any(-1, keepdims=True), left, opening), valid)
