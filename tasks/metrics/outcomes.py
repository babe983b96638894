"""One run's test scores taken apart by outcome."""

import numpy as np
import pandas as pd

# Focus true or false, prediction true or false.
OUTCOMES = {
    "ftpt": "FTPT: looked, and right",
    "ffpt": "FFPT: right for the wrong reason",
    "ftpf": "FTPF: looked, but wrong",
    "ffpf": "FFPF: missed, and wrong",
}
# Of a map that has no peak, or no evidence to look at.
WITHOUT_FOCUS = {
    "pt": "Right, with no focus to judge",
    "pf": "Wrong, with no focus to judge",
    "p?": "No answer to judge",
}
FAINT = 0.02  # a gated map with no larger weight counts as empty


def is_flat(attention: np.ndarray) -> bool:
    return bool(np.ptp(attention) <= 1e-5 * attention.max())


def is_gated(attention: np.ndarray) -> bool:
    return bool(abs(attention.sum() - 1) > 0.01)


def find_peaks(attention: np.ndarray, maps: int = 1) -> np.ndarray:
    """Mark the largest weights of maps that lie end to end: [maps, segments].

    A flat or empty map has none.
    """
    least = FAINT * is_gated(attention)
    parts = attention.reshape(maps, -1)
    return np.array([(x == x.max()) & (not is_flat(x) and x.max() >= least) for x in parts])


def judged_map(attention: np.ndarray, evidence: np.ndarray, maps: int = 1) -> int | None:
    """Of the maps that have a peak and evidence, give the one with the largest weight."""
    can_be = find_peaks(attention, maps).any(1) & evidence.reshape(maps, -1).any(1)
    tops = np.where(can_be, attention.reshape(maps, -1).max(1), -1)
    return int(tops.argmax()) if can_be.any() else None


def focus_of(attention: np.ndarray, evidence: np.ndarray, maps: int = 1) -> str:
    """Give "ft" if a peak of the judged map touches the evidence, "ff" if none does, or ""."""
    if (judged := judged_map(attention, evidence, maps)) is None:
        return ""
    under_peaks = evidence.reshape(maps, -1)[judged, find_peaks(attention, maps)[judged]]
    return "ft" if under_peaks.any() else "ff"


def outcome_of(attention: np.ndarray, evidence: np.ndarray, correct: float, maps: int = 1) -> str:
    """Give one example's key in `OUTCOMES` or `WITHOUT_FOCUS`."""
    if np.isnan(correct):
        return "p?"
    return focus_of(attention, evidence, maps) + ("pt" if correct > 0.5 else "pf")


def outcome_shares(queries: pd.DataFrame) -> pd.DataFrame:
    """Each query's share in each outcome. It is split between two where the top weight is tied."""
    focus, right = queries["hit"], queries["accuracy"]
    shares = (focus * right, (1 - focus) * right, focus * (1 - right), (1 - focus) * (1 - right))
    return pd.DataFrame(dict(zip(OUTCOMES, shares, strict=True)))
