"""The edits that the page asks for by name, worked out from the example that they are asked of."""

import re

import numpy as np

from ..core.errors import InputError
from ..metrics.measures import normalise

Wish = str | list[float]  # a preset, "on:1,5" or "off:1,5" for some segments, or else the weights
PRESETS = ("oracle", "masked", "flat", "zero")


def as_attention(
    wish: Wish,
    own: np.ndarray,
    evidence: np.ndarray,
    valid: np.ndarray,
    gated: bool = False,
    only_blocks: bool = False,
) -> np.ndarray:
    """It sums to 1, or for a gated model may be all zero."""
    weights = (
        _weights(wish, own, evidence, only_blocks) if isinstance(wish, str) else np.array(wish)
    )
    if len(weights) != len(valid) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"the attention must be {len(valid)} finite weights, none negative.")
    return normalise(weights, valid) * (weights.any() or not gated)


def _weights(wish: str, own: np.ndarray, evidence: np.ndarray, only_blocks: bool) -> np.ndarray:
    def leaving(shares: np.ndarray) -> np.ndarray:
        return own * shares if (own * shares).any() else shares.astype(float)

    if found := re.fullmatch(r"(on|off):(\d{1,9}(?:,\d{1,9})*)", wish):
        picked = np.isin(np.arange(len(own)), [*map(int, found[2].split(","))])
        return picked.astype(float) if found[1] == "on" and not only_blocks else leaving(~picked)
    if wish not in PRESETS:
        raise InputError(f"the attention must be {', '.join(PRESETS)}, or such as on:1,5 or off:2.")
    if wish == "oracle":
        return leaving(evidence > 0) if only_blocks else evidence
    if wish == "masked":
        return leaving(evidence == 0 if only_blocks else 1 - evidence)
    return np.full(len(own), float(wish == "flat"))
