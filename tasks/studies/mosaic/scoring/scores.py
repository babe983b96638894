"""The four focus and prediction shares, and the threshold curve."""

import numpy as np
import pandas as pd

from ....score.breakdown import OUTCOMES, outcome_shares
from ....shard.reader import Shards

OWN_METRICS = tuple(OUTCOMES)
THRESHOLDS = np.linspace(0, 1, 51)


def own_metrics(queries: pd.DataFrame) -> dict[str, float]:
    return {str(name): float(share.mean()) for name, share in outcome_shares(queries).items()}


def details(queries: pd.DataFrame, maps: pd.DataFrame, shards: Shards) -> dict[str, pd.DataFrame]:
    mass = queries["mass"].to_numpy()  # with one-hot evidence, α on the foreground
    shares = [(mass > threshold).mean() for threshold in THRESHOLDS]
    return {"thresholds": pd.DataFrame({"threshold": THRESHOLDS, "share": shares})}
