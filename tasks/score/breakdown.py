"""One run's test scores taken apart: by class, and by outcome with examples of each."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from .drawing import Drawing

# Focus true or false, prediction true or false.
OUTCOMES = {
    "ftpt": "FTPT: looked, and right",
    "ffpt": "FFPT: right for the wrong reason",
    "ftpf": "FTPF: looked, but wrong",
    "ffpf": "FFPF: missed, and wrong",
}
EXAMPLES_PER_OUTCOME = 3


def outcome_shares(queries: pd.DataFrame) -> pd.DataFrame:
    """Each query's share in each outcome. It is split between two where the top weight is tied."""
    focus, right = queries["ft"], queries["accuracy"]
    shares = (focus * right, (1 - focus) * right, focus * (1 - right), (1 - focus) * (1 - right))
    return pd.DataFrame(dict(zip(OUTCOMES, shares, strict=True)))


def by_class(queries: pd.DataFrame) -> pd.DataFrame:
    groups = queries.groupby("label")
    return groups[["accuracy", "ft", "mass"]].mean().assign(n=groups.size()).reset_index()


def gallery(
    queries: pd.DataFrame, maps: pd.DataFrame, draw: Callable[[int], Drawing]
) -> pd.DataFrame:
    """The first examples of each outcome, never the best-looking."""
    shares = outcome_shares(queries.head(len(maps)))
    picks = {
        row: outcome
        for outcome in OUTCOMES
        for row in np.flatnonzero(shares[outcome] > 0.5)[:EXAMPLES_PER_OUTCOME]
    }
    examples = maps.iloc[list(picks)].drop(columns="grid")
    drawings = [draw(example) for example in examples["id"]]
    return examples.assign(
        outcome=list(picks.values()),
        png=pd.Series([x.png for x in drawings], examples.index, dtype=object),
        regions=pd.Series([x.regions_xywh.ravel() for x in drawings], examples.index, dtype=object),
    )
