"""`sdc.score`: check maps where they enter, score each row, and average."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..datasets.maps.rows import Maps, Ragged, as_array, as_ragged, rows_by_length
from .measures import LOCALISATION, SPARSITY, score_queries

Summary = dict[str, Any]

ANSWERS = ("label", "prediction")


def score(attention: Any, evidence: Any, valid: Any = None) -> Summary:
    """How well the attention matches the evidence: `n`, `excluded`, and each metric's mean.

    Each argument is [queries, segments], or a list of rows of any lengths. [segments] and
    [queries, 1, segments] do as well. `valid` is False on padding, whose values are never read.

    Or give a model's `Output`, and the test examples from `sdc.load`. That adds `accuracy`.
    """
    if hasattr(attention, "valid"):
        return _score_output(attention, evidence, valid)
    maps = Maps(
        attention=as_ragged(attention, "attention"),
        evidence=as_ragged(evidence, "evidence"),
        valid=None if valid is None else as_ragged(valid, "valid"),
    )
    return summarise(score_rows(maps))


def _score_output(output: Any, test: Any, valid: Any) -> Summary:
    """As the score stage does: every query that the study asks, without its padding."""
    attention, real = as_array(output.attention, "attention"), as_array(output.valid, "valid")
    evidence = as_array(getattr(test, "evidence", test), "evidence")
    real = real if valid is None else real & (as_array(valid, "valid") != 0)
    if evidence.shape != attention.shape:
        shapes = f"the attention is {[*attention.shape]}, and the evidence {[*evidence.shape]}"
        raise InputError(f"{shapes}. Give the output for all of `test.inputs`.")
    asked, task = real.any(-1), {}
    if hasattr(test, "judge"):
        judged = test.judge(output)
        asked = asked if judged.asked is None else as_array(judged.asked, "asked")
        mean = pd.Series(as_array(judged.correct, "correct")[asked], dtype=float).mean()
        task = {"accuracy": None if np.isnan(mean) else float(mean)}
    return score(attention[asked], evidence[asked], real[asked]) | task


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
    if all(any(x is not None for x in maps.columns.get(name, ())) for name in ANSWERS):
        scores["accuracy"] = _correct(maps)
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
    """Refuses where two spellings of one answer would silently count as a miss."""
    labels, predictions = (_answers(maps, name) for name in ANSWERS)
    in_both = set(labels) & set(predictions)
    if not in_both and isinstance(labels[0], str) != isinstance(predictions[0], str):
        cause = f"the label {labels[0]!r} and the prediction {predictions[0]!r} are not of one kind"
        raise maps.fault(0, f"{cause}. Give both as names, or both as numbers")
    pairs = list(zip(labels, predictions, strict=True))
    for label, prediction in dict.fromkeys(pairs):
        is_doubtful = label != prediction and not {label, prediction} <= in_both
        if is_doubtful and _loosely(label) == _loosely(prediction):
            cause = f"{label!r} and {prediction!r} differ only in letter case or form"
            row = pairs.index((label, prediction))
            raise maps.fault(row, f"{cause}. Spell them alike, or number the classes")
    return pd.Series([float(label == prediction) for label, prediction in pairs])


def _loosely(answer: Any) -> str:
    return unicodedata.normalize("NFKC", str(answer)).casefold().rstrip(".")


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
