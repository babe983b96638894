"""The scored words of the test set, grouped by what they name."""

import numpy as np
import pandas as pd

from ....score.results import Results

SIZES = {"under 5%": 0.05, "5 to 25%": 0.25, "over 25%": np.inf}  # of the picture


def scored_words(results: Results) -> pd.DataFrame:
    if not results.has("words"):
        return pd.DataFrame()
    words = results.detail("words").dropna(subset="ft")
    return words.assign(size=pd.cut(words["size"], [0, *SIZES.values()], labels=[*SIZES]))


def by_seed(words: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """Each run's means in each group, and the count of its `words` there."""
    groups = words.groupby([*keys, "variant", "seed"], observed=True)
    return groups.mean(numeric_only=True).assign(words=groups.size()).reset_index()
