"""One run's test scores taken apart by outcome."""

import pandas as pd

# Focus true or false, prediction true or false.
OUTCOMES = {
    "ftpt": "FTPT: looked, and right",
    "ffpt": "FFPT: right for the wrong reason",
    "ftpf": "FTPF: looked, but wrong",
    "ffpf": "FFPF: missed, and wrong",
}


def outcome_shares(queries: pd.DataFrame) -> pd.DataFrame:
    """Each query's share in each outcome. It is split between two where the top weight is tied."""
    focus, right = queries["ft"], queries["accuracy"]
    shares = (focus * right, (1 - focus) * right, focus * (1 - right), (1 - focus) * (1 - right))
    return pd.DataFrame(dict(zip(OUTCOMES, shares, strict=True)))
