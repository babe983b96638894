"""Choose the examples that are kept for a page, by their scores."""

import pandas as pd


def extremes(scores: pd.DataFrame, count: int) -> tuple[list[int], list[int]]:
    """Of one map's rows, give the ids of the best and of the worst, with none in both.

    Evidence that fills its input would put any map first by mass, and last by its lead.
    """
    scores = scores.dropna(subset="mass").set_index("id")
    best = (scores["mass"] - scores["mass_chance"]).nlargest(min(count, (len(scores) + 1) // 2))
    return best.index.tolist(), scores["mass"].drop(best.index).nsmallest(count).index.tolist()


def at_random(scores: pd.DataFrame, count: int) -> list[int]:
    """Draw ids from those that have most maps. Each label has its turn."""
    scores = scores.dropna(subset="mass")
    each = scores.drop_duplicates("id").sort_values("id").sample(frac=1, random_state=0)
    each = each.assign(lacking=-each["id"].map(scores["id"].value_counts()))
    turns = each.groupby([*each.filter(["lacking", "label"])], dropna=False).cumcount()
    return each.assign(turn=turns).sort_values(["lacking", "turn"])["id"].head(count).tolist()
