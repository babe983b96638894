"""Check maps where they enter, score each row, and average."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..score.metrics import LOCALISATION, SPARSITY, score_queries
from .rows import Maps, Ragged, rows_by_length

Summary = dict[str, Any]


def score_rows(maps: Maps) -> pd.DataFrame:
    """Every metric for each row that is not all padding, under the row's number."""
    _check_lengths(maps)
    real = _real_segments(maps)
    _check_values(maps, real)
    lengths, attention, evidence = (
        maps.attention.lengths,
        maps.attention.values,
        maps.evidence.values,
    )
    if real is not None:
        lengths = np.add.reduceat(real, lengths.cumsum() - lengths, dtype=int)
        attention, evidence = attention[real], evidence[real]
    if not lengths.any():
        raise maps.fault(0, "this row and every other is all padding")
    starts, parts = lengths.cumsum() - lengths, []
    for rows in rows_by_length(lengths):
        if length := int(lengths[rows[0]]):
            cells = (
                slice(None) if len(rows) == len(lengths) else starts[rows, None] + np.arange(length)
            )
            arrays = (values[cells].reshape(-1, length) for values in (attention, evidence))
            parts.append(pd.DataFrame(score_queries(*arrays), index=rows))
    scores = pd.concat(parts).sort_index()
    if {"label", "prediction"} <= maps.columns.keys():
        scores["accuracy"] = _correct(maps)
    return scores


def summarise(scores: pd.DataFrame) -> Summary:
    """Means, with None for one that no row defines."""
    means = {x: scores[x].mean() for x in ("accuracy", *LOCALISATION, *SPARSITY) if x in scores}
    counts = {"n": len(scores), "excluded": int(scores["ft"].isna().sum())}
    return counts | {name: None if np.isnan(x) else float(x) for name, x in means.items()}


def summarise_groups(maps: Maps, scores: pd.DataFrame, by: Sequence[str]) -> list[Summary]:
    """In the order in which the groups first appear."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    for position, row in enumerate(scores.index):
        groups.setdefault(tuple(maps.columns[name][row] for name in by), []).append(position)
    return [
        {"by": dict(zip(by, key, strict=True)), **summarise(scores.iloc[positions])}
        for key, positions in groups.items()
    ]


def _check_lengths(maps: Maps) -> None:
    lengths = maps.attention.lengths
    for name, other in (("evidence", maps.evidence), ("valid", maps.valid)):
        if other and len(other.lengths) != len(lengths):
            counts = f"attention has {len(lengths):,} row(s), and {name} has {len(other.lengths):,}"
            raise maps.fault(min(len(lengths), len(other.lengths)), counts)
        if other and (differs := other.lengths != lengths).any():
            row = differs.argmax()
            counts = f"attention has {lengths[row]} value(s), and {name} has {other.lengths[row]}"
            raise maps.fault(int(row), counts)
    if not len(lengths) or not lengths.all():
        raise maps.fault(int(lengths.argmin()) if len(lengths) else 0, "there is no attention")


def _real_segments(maps: Maps) -> np.ndarray | None:
    if maps.valid is None:
        return None
    _require(maps, "valid", maps.valid, np.isin(maps.valid.values, (0, 1)), "true or false")
    return maps.valid.values != 0


def _check_values(maps: Maps, real: np.ndarray | None) -> None:
    for name, ragged, most, rule in (
        ("attention", maps.attention, np.finfo(float).max, "finite and not negative"),
        ("evidence", maps.evidence, 1, "from 0 to 1"),
    ):
        if not 0 <= float(ragged.values.min()) <= float(ragged.values.max()) <= most:
            sound = (ragged.values >= 0) & (ragged.values <= np.float64(most))
            _require(maps, name, ragged, sound if real is None else sound | ~real, rule)


def _require(maps: Maps, name: str, ragged: Ragged, sound: np.ndarray, rule: str) -> None:
    if not sound.all():
        index, ends = sound.argmin(), ragged.lengths.cumsum()
        row = int(np.searchsorted(ends, index, side="right"))
        cell = maps.name_cell(name, int(index - ends[row] + ragged.lengths[row]))
        raise maps.fault(row, f"{cell} is {ragged.values[index]!s}, and must be {rule}")


def _correct(maps: Maps) -> pd.Series:
    labels, predictions = (_answers(maps, name) for name in ("label", "prediction"))
    if len({isinstance(x[0], str) for x in (labels, predictions)}) > 1 and set(labels).isdisjoint(
        predictions
    ):
        cause = f"the label {labels[0]!r} and the prediction {predictions[0]!r} are not of one kind"
        raise maps.fault(0, f"{cause}. Give both as names, or both as numbers")
    known = set(labels)
    for row, (label, prediction) in enumerate(zip(labels, predictions, strict=True)):
        if prediction not in known and str(label).casefold() == str(prediction).casefold():
            raise maps.fault(row, f"{label!r} and {prediction!r} differ only in letter case")
    return pd.Series(labels, dtype=object).eq(pd.Series(predictions, dtype=object)).astype(float)


def _answers(maps: Maps, name: str) -> list[Any]:
    """3, 3.0 and "3" are one answer."""
    answers = []
    for row, value in enumerate(maps.columns[name]):
        if value is None:
            raise maps.fault(row, f"the {name} is missing")
        try:
            number = float(value)
            answers.append(number if abs(number) < 2**53 else value)  # no NaN, and no rounding
        except ValueError:
            answers.append(value)
    return answers
