"""Maps as flat rows: check them where they enter, score each row, and average."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.counts import counted
from ..core.errors import InputError
from ..datasets.maps.columns import ANSWERS
from ..datasets.maps.rows import SIGNED, Maps, Ragged, rows_by_length
from ..datasets.values import ROUNDING
from .measures import LOCALISATION, SPARSITY, score_queries

Summary = dict[str, Any]
Fault = Callable[[int, str], InputError]  # of a row, for a cause

_MANY_NUMBERS = re.compile(r"(array|tensor|c)?[\[(]+\s*(-?[\d.]|True|False|np\.).*[\])]", re.DOTALL)


def real_rows(maps: Maps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows' lengths without padding, and their attention and evidence end to end."""
    _check_lengths(maps)
    real = _real_segments(maps)
    _check_values(maps, real)
    (attention, lengths), evidence = maps.attention, maps.evidence.values
    if real is not None:
        lengths = np.add.reduceat(real, lengths.cumsum() - lengths, dtype=int)
        attention, evidence = attention[real], evidence[real]
    if not lengths.any():
        raise maps.fault(0, "this row and every other is all padding")
    return lengths, attention, evidence


def score_rows(maps: Maps) -> pd.DataFrame:
    """Every metric for each row that is not all padding, under the row's number."""
    lengths, attention, evidence = real_rows(maps)
    starts, parts = lengths.cumsum() - lengths, []
    for rows in rows_by_length(lengths):
        if length := int(lengths[rows[0]]):
            cells = (
                slice(None) if len(rows) == len(lengths) else starts[rows, None] + np.arange(length)
            )
            arrays = (values[cells].reshape(-1, length) for values in (attention, evidence))
            weights, shares = arrays
            shares = shares if shares.dtype == bool else shares.clip(0, 1)
            parts.append(pd.DataFrame(score_queries(weights, shares), index=rows))
    scores = pd.concat(parts).sort_index()
    if (answers := correct(maps.columns, maps.fault)) is not None:
        scores["accuracy"] = answers
    return scores


def summarise(scores: pd.DataFrame) -> Summary:
    return _summarise_each(scores, np.zeros(len(scores), dtype=int))[0]


def summarise_groups(maps: Maps, scores: pd.DataFrame, by: Sequence[str]) -> list[Summary]:
    """In the order in which the groups first appear."""
    numbers: dict[tuple[Any, ...], int] = {}
    keys = (tuple(maps.columns[name][row] for name in by) for row in scores.index)
    groups = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    return [
        {"by": dict(zip(by, key, strict=True)), **summary}
        for key, summary in zip(numbers, _summarise_each(scores, groups), strict=True)
    ]


def _summarise_each(scores: pd.DataFrame, groups: np.ndarray) -> list[Summary]:
    """Counts and means, with None for a mean that no row defines."""
    names = [name for name in ("accuracy", *LOCALISATION, *SPARSITY) if name in scores]
    means = scores[names].groupby(groups).mean().to_numpy().tolist()
    counts = np.bincount(groups), np.bincount(groups, scores["ft"].isna())
    return [
        {"n": int(count), "excluded": int(excluded)}
        | {name: None if np.isnan(x) else x for name, x in zip(names, row, strict=True)}
        for count, excluded, row in zip(*counts, means, strict=True)
    ]


def _check_lengths(maps: Maps) -> None:
    lengths = maps.attention.lengths
    for name, other in (("evidence", maps.evidence), ("valid", maps.valid)):
        if other and len(other.lengths) != len(lengths):
            counts = (
                f"attention has {counted(len(lengths), 'row[s]')}, and {name} has "
                f"{len(other.lengths):,}"
            )
            raise maps.fault(min(len(lengths), len(other.lengths)), counts)
        if other and (differs := other.lengths != lengths).any():
            row = differs.argmax()
            counts = (
                f"attention has {counted(int(lengths[row]), 'value[s]')}, and {name} has "
                f"{other.lengths[row]}"
            )
            raise maps.fault(int(row), counts)
    if not len(lengths) or not lengths.all():
        raise maps.fault(int(lengths.argmin()) if len(lengths) else 0, "there is no attention")


def _real_segments(maps: Maps) -> np.ndarray | None:
    if maps.valid is None:
        return None
    _require(maps, "valid", maps.valid, np.isin(maps.valid.values, (0, 1)), "true or false")
    return maps.valid.values != 0


def _check_values(maps: Maps, real: np.ndarray | None) -> None:
    for name, ragged, least, most, rule in (
        ("attention", maps.attention, 0, np.finfo(float).max, "finite and not negative"),
        ("evidence", maps.evidence, -ROUNDING, 1 + ROUNDING, "from 0 to 1"),
    ):
        if not least <= float(ragged.values.min()) <= float(ragged.values.max()) <= most:
            sound = (ragged.values >= least) & (ragged.values <= np.float64(most))
            sound = sound if real is None else sound | ~real
            if name == "attention" and ragged.values[sound.argmin()] < 0:
                rule = f"{rule}. {SIGNED}"
            _require(maps, name, ragged, sound, rule)


def _require(maps: Maps, name: str, ragged: Ragged, sound: np.ndarray, rule: str) -> None:
    if not sound.all():
        index, ends = sound.argmin(), ragged.lengths.cumsum()
        row = int(np.searchsorted(ends, index, side="right"))
        cell = maps.name_cell(name, int(index - ends[row] + ragged.lengths[row]))
        raise maps.fault(row, f"{cell} is {ragged.values[index]!s}, and must be {rule}")


def correct(columns: Mapping[str, list[Any]], fault: Fault) -> pd.Series | None:
    """Refuses where two spellings of one answer would silently count as a miss."""
    if not all(any(x is not None for x in columns.get(name, ())) for name in ANSWERS):
        return None
    labels, predictions = (_answers(columns[name], name, fault) for name in ANSWERS)
    in_both = set(labels) & set(predictions)
    if not in_both and isinstance(labels[0], str) != isinstance(predictions[0], str):
        cause = f"the label {labels[0]!r} and the prediction {predictions[0]!r} are not of one kind"
        raise fault(0, f"{cause}. Give both as names, or both as numbers")
    known = {*labels}
    for row, x in enumerate(predictions):
        if isinstance(x, float) and not x.is_integer() and x not in known:
            raise fault(row, f"the prediction {x} is no class. Give the class, not its score")
    if not in_both and len(labels) >= 10:
        cause = f"no prediction, such as {predictions[0]!r}, is ever a label, such as {labels[0]!r}"
        raise fault(0, f"{cause}. Name the classes alike in both")
    pairs = list(zip(labels, predictions, strict=True))
    for label, prediction in dict.fromkeys(pairs):
        is_doubtful = label != prediction and not {label, prediction} <= in_both
        if is_doubtful and _loosely(label) == _loosely(prediction):
            cause = f"{label!r} and {prediction!r} differ only in letter case or form"
            row = pairs.index((label, prediction))
            raise fault(row, f"{cause}. Spell them alike, or number the classes")
    return pd.Series([float(label == prediction) for label, prediction in pairs])


def _loosely(answer: Any) -> str:
    return unicodedata.normalize("NFKC", str(answer)).casefold().rstrip(".")


def _answers(values: list[Any], name: str, fault: Fault) -> list[Any]:
    """3, 3.0 and "3" are one answer."""
    answers = []
    for row, value in enumerate(values):
        if value is None:
            raise fault(row, f"the {name} is missing")
        if isinstance(value, str) and _MANY_NUMBERS.fullmatch(value):
            raise fault(row, f"the {name} is {value:.40}. Give one class, as argmax does")
        try:
            number = float(value)
            answers.append(number if abs(number) < 2**53 else value)  # no NaN, and no rounding
        except ValueError:
            answers.append(value)
    return answers
