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


def is_flat(attention: np.ndarray) -> bool:
    return bool(np.ptp(attention) <= 1e-5 * attention.max())


def outcome_of(attention: np.ndarray, evidence: np.ndarray, correct: float) -> str:
    """Of one example. Its focus is true on a segment with half the evidence of the fullest."""
    answer = "p?" if np.isnan(correct) else "pt" if correct > 0.5 else "pf"
    if answer == "p?" or is_flat(attention) or not evidence.any():
        return answer
    return ("ft" if 2 * evidence[attention.argmax()] >= evidence.max() else "ff") + answer


def outcome_shares(queries: pd.DataFrame) -> pd.DataFrame:
    """Each query's share in each outcome. It is split between two where the top weight is tied."""
    focus, right = queries["ft"], queries["accuracy"]
    shares = (focus * right, (1 - focus) * right, focus * (1 - right), (1 - focus) * (1 - right))
    return pd.DataFrame(dict(zip(OUTCOMES, shares, strict=True)))
