"""An audit's accuracy: what it is of, and when it should not be taken at face value."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ..metrics.intervals import Measurement
from .queries import QuerySet

NOTABLE = 0.05  # a change in accuracy that a view makes
_BY_VIEW = {
    "corner": "The corner cuts away part of the object.",
    "mosaic": "The model may name another tile's class, and with few classes the three other "
    "tiles outvote the one.",
}


def describe_accuracy(queries: QuerySet, answers: pd.DataFrame) -> dict[str, Any]:
    """`answers` has each example's `right`, `on_top` and `explained`, if the model answers."""
    if not queries.answered.all() or answers["right"].isna().all():
        return {"accuracy": None, "top_accuracy": None, "notices": [*queries.notices]}
    return {
        "accuracy": float(answers["right"].mean()),
        "top_accuracy": float(answers["on_top"].mean()) if _is_a_choice(queries) else None,
        **({"f1": float(answers["f1"].mean())} if "f1" in answers else {}),
        "notices": [*queries.notices, *_notices(queries, answers)],
    }


def _is_a_choice(queries: QuerySet) -> bool:
    return queries.about["measure"] == "logit difference"


def _notices(queries: QuerySet, answers: pd.DataFrame) -> Iterator[str]:
    table = answers.assign(seed=0, group=queries.examples.groups)
    found, whole = Measurement.of(table, "right").estimate(), queries.whole
    if whole and whole.accuracy is not None and abs(whole.accuracy - found["mean"]) >= NOTABLE:
        view = queries.about["view"]
        yield (
            f"The {view} view changes the accuracy from {whole.accuracy:.1%} on whole pictures to "
            f"{found['mean']:.1%}. {_BY_VIEW[view]}"
        )
        found = dict.fromkeys(found, whole.accuracy)
    if _is_a_choice(queries):
        choices, cause = 2, "The model prefers the wrong answer, so it may not do this task at all."
    elif queries.classifies and not queries.model.is_multi_label:
        choices = max(2, answers["explained"].nunique())
        cause = (
            "The likely cause is that the labels are numbered or named otherwise than the model's "
            "classes, or that its preprocessing is another."
        )
    else:
        return
    if found["high"] is not None and found["high"] < 1 / choices:
        yield (
            f"An accuracy of {found['mean']:.1%} is under the {1 / choices:.1%} of guessing among "
            f"{choices:,} answers. {cause}"
        )
