"""The edits that the page asks for by name, worked out from the example that they are asked of."""

import re

import numpy as np

from ..core.errors import InputError
from ..metrics.interventions import block, can_leave_the_evidence, overrides
from ..metrics.measures import normalise

# This is a preset, "on:1,5" or "off:1,5" for some segments, or else the weights.
AskedAttention = str | list[float]
PRESETS = ("oracle", "masked", "flat", "zero")


def as_attention(
    asked: AskedAttention,
    own: np.ndarray,
    evidence: np.ndarray,
    valid: np.ndarray,
    gated: bool = False,
    only_blocks: bool = False,
) -> np.ndarray:
    """It sums to 1, or for a gated model may be all zero."""
    if isinstance(asked, str):
        weights = _weights(asked, own, evidence, valid, only_blocks)
    else:
        weights = np.array(asked)
    if len(weights) != len(valid) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"the attention must be {len(valid)} finite weights, none negative.")
    return normalise(weights, valid) * (weights.any() or not gated)


def _weights(
    asked: str, own: np.ndarray, evidence: np.ndarray, valid: np.ndarray, only_blocks: bool
) -> np.ndarray:
    if found := re.fullmatch(r"(on|off):(\d{1,9}(?:,\d{1,9})*)", asked):
        picked = np.isin(np.arange(len(own)), [*map(int, found[2].split(","))])
        return picked * 1.0 if found[1] == "on" and not only_blocks else _block(own, picked)
    if asked not in PRESETS:
        raise InputError(f"the attention must be {', '.join(PRESETS)}, or such as on:1,5 or off:2.")
    if asked == "masked" and not can_leave_the_evidence(evidence, valid):
        raise InputError("every segment touches the evidence, so the attention cannot leave it.")
    oracle, flat, masked = overrides(own, evidence, valid).values()
    if only_blocks:
        oracle = _block(own, evidence == 0)
    return {"oracle": oracle, "masked": masked, "flat": flat, "zero": 0 * flat}[asked]


def _block(own: np.ndarray, blocked: np.ndarray) -> np.ndarray:
    """If nothing is left, a gated model's attention is zero."""
    return block(own, blocked, np.ones(len(own), bool)) * (not blocked.all())
