"""The four focus and prediction shares, the threshold curve, and examples of each outcome."""

import numpy as np
import pandas as pd

from ....shard.reader import Shards

# Focus true or false, prediction true or false. FFPT is right for the wrong reason.
OWN_METRICS = ("ftpt", "ffpt", "ftpf", "ffpf")
THRESHOLDS = np.linspace(0, 1, 51)
EXAMPLES_PER_OUTCOME = 2


def own_metrics(queries: pd.DataFrame) -> dict[str, float]:
    return {name: float(share.mean()) for name, share in _outcomes(queries).items()}


def details(queries: pd.DataFrame, maps: pd.DataFrame, shards: Shards) -> dict[str, pd.DataFrame]:
    mass = queries["mass"].to_numpy()  # with one-hot evidence, α on the foreground
    shares = [(mass > threshold).mean() for threshold in THRESHOLDS]
    return {
        "thresholds": pd.DataFrame({"threshold": THRESHOLDS, "share": shares}),
        "examples": _examples(queries, maps, shards),
    }


def _outcomes(queries: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each mosaic's share in each outcome. It is split between two where the top weight is tied."""
    focus, right = queries["ft"].to_numpy(), queries["accuracy"].to_numpy()
    shares = (focus * right, (1 - focus) * right, focus * (1 - right), (1 - focus) * (1 - right))
    return dict(zip(OWN_METRICS, shares, strict=True))


def _examples(queries: pd.DataFrame, maps: pd.DataFrame, shards: Shards) -> pd.DataFrame:
    """The first mosaics of each outcome, never the best-looking, with their segments flattened."""
    outcomes = _outcomes(queries.head(len(maps)))
    picks = [
        (row, outcome)
        for outcome, share in outcomes.items()
        for row in np.flatnonzero(share == 1)[:EXAMPLES_PER_OUTCOME]
    ]
    examples = maps.iloc[[row for row, _ in picks]].drop(columns=["query", "grid"])
    segments = [_segments(shards, example).ravel() for example in examples["id"]]
    return examples.assign(
        outcome=[outcome for _, outcome in picks],
        segments=pd.Series(segments, examples.index, dtype=object),
    )


def _segments(shards: Shards, example: int) -> np.ndarray:
    mosaics = shards.columns("test")
    if "segments" in mosaics:
        return mosaics["segments"][example]
    return shards.columns(shards.info["pools"]["test"])["image"][mosaics["layout"][example]]
