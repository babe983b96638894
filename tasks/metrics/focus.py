"""FT and mass, apart from the other metrics because training logs them: an edit here retrains."""

import numpy as np


def focus_true(attention: np.ndarray, evidence: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The mean evidence over the segments tied for the top weight, or NaN if there is none at all.

    Each argument is [queries, segments]. Averaging over ties makes a flat map score chance.
    """
    attention = np.where(valid, attention, -1)
    evidence = np.where(valid, evidence, 0)
    top = attention == attention.max(-1, keepdims=True)
    return np.where(evidence.any(-1), (evidence * top).sum(-1) / top.sum(-1), np.nan)


def mass_on_evidence(attention: np.ndarray, evidence: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Likewise, the share of the weight that lies on it. A map of zeros counts as flat."""
    attention, evidence = np.where(valid, attention, 0), np.where(valid, evidence, 0)
    attention = np.where(attention.any(-1, keepdims=True), attention, valid)
    return np.where(evidence.any(-1), (attention * evidence).sum(-1) / attention.sum(-1), np.nan)
