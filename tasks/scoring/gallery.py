"""Choose and draw a run's examples for the report's gallery."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..datasets.drawing import Drawing
from ..metrics.outcomes import outcome_of

EXAMPLES_PER_OUTCOME = 3


def gallery(maps: pd.DataFrame, correct: ArrayLike, draw: Callable[[int], Drawing]) -> pd.DataFrame:
    """The first rows of each outcome, never the best-looking, and no two of one example.

    `maps` has each row's `id`, `attention` and `evidence`, and either its `label` and
    `prediction`, or else its answer in words as `said`.
    """
    if maps.empty:
        return pd.DataFrame()
    each = zip(maps["attention"], maps["evidence"], np.asarray(correct), strict=False)
    parts = draw(maps["id"].iloc[0]).maps
    rows = maps.assign(outcome=[outcome_of(*x, parts) for x in each])
    rows = rows.drop_duplicates(["outcome", "id"])
    rows = rows.groupby("outcome").head(EXAMPLES_PER_OUTCOME).drop(columns="grid", errors="ignore")
    drawings = [draw(example) for example in rows["id"]]
    return rows.assign(
        png=pd.Series([x.png for x in drawings], rows.index, dtype=object),
        regions=pd.Series([x.regions_xywh.ravel() for x in drawings], rows.index, dtype=object),
        text=[x.text for x in drawings],
        maps=[x.maps for x in drawings],
    )
