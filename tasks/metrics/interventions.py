"""Does the answer depend on the attention? Replace it, and score the task again."""

import numpy as np

from .measures import normalise

INTERVENTIONS = ("accuracy_oracle", "accuracy_uniform", "accuracy_masked")


def overrides(
    attention: np.ndarray, evidence: np.ndarray, valid: np.ndarray
) -> dict[str, np.ndarray]:
    """The attention for each intervention. Arrays are [..., segments]."""
    elsewhere = (1 - evidence) * valid
    masked = normalise(attention, valid) * elsewhere
    weights = (evidence, valid, np.where(masked.any(-1, keepdims=True), masked, elsewhere))
    return {name: normalise(w, valid) for name, w in zip(INTERVENTIONS, weights, strict=True)}
