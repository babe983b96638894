"""`sdc.score`, and the work of `sdc score`: maps that other code made -> scores, and a report."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..datasets.evidence import evidence_from_mask
from ..datasets.maps.axes import SIGNS, parse_axes, with_sign
from ..datasets.maps.examples import Examples, Reading, open_examples
from ..datasets.maps.masks import Marked
from ..datasets.maps.rows import Maps, as_ragged, is_square
from ..datasets.values import as_array
from ..metrics.map_sets import Judged, Progress, judge_maps
from ..metrics.maps import Summary, correct, real_rows, score_rows, summarise

ROWS = (None, ("s",), ("n", "s"))  # the axes of maps that are flat rows


def score(
    attention: Any,
    evidence: Any,
    valid: Any = None,
    *,
    axes: str | None = None,
    sign: str | None = None,
    per_example: bool = False,
    images: str | Path | None = None,
    names: str | Path | Sequence[str] | None = None,
    objects: Sequence[int] = (),
    report: str | Path | None = None,
) -> Summary:
    """How well the attention matches the evidence: `n`, `excluded`, and each metric's mean.

    The first three are [queries, segments], or lists of rows of any lengths. [segments] and
    [queries, 1, segments] do as well. `valid` is False on padding, whose values are never read.
    Or give a model's `Output` and the test examples from `sdc.load`, which adds `accuracy`.

    With `axes` such as "n h w", or with paths, they are maps and masks as `sdc score --masks` takes
    them, and `maps` has the intervals and verdicts. `per_example` adds the table `examples`.
    """
    parsed, task = None if axes is None else parse_axes(axes), {}
    reading = Reading(
        images=images, names=names, axes=parsed, sign=sign, objects=np.ravel(objects).tolist()
    )
    if hasattr(attention, "valid"):
        (attention, evidence, valid), task = _asked_queries(attention, evidence, valid)
    is_path = any(isinstance(x, str | os.PathLike) for x in (attention, evidence))
    if is_path or parsed not in ROWS or isinstance(attention, Mapping):
        if valid is not None:
            raise InputError("valid: is for flat rows. Give maps on a grid their own sizes.")
        if parsed is None and not isinstance(attention, str | os.PathLike):
            raise InputError('attention: say what its axes are, such as `axes="n h w"`.')
        judged = judge_files([attention], evidence, reading, report)
    else:
        maps = Maps(
            attention=as_ragged(attention, "attention"),
            evidence=as_ragged(evidence, "evidence"),
            valid=None if valid is None else as_ragged(valid, "valid"),
            square=valid is None and is_square(attention),
        )
        maps = as_read(maps, reading, "attention")
        if report is None:
            scores = score_rows(maps)
            return summarise(scores) | task | ({"examples": scores} if per_example else {})
        judged = judge_tables({"map": maps}, reading, report)
    from ..report.notebook import MapResults

    return MapResults(as_json(judged) | task | ({"examples": judged.scores} if per_example else {}))


def as_read(maps: Maps, reading: Reading, place: object) -> Maps:
    """Flat rows, with the user's rule for signs."""
    if reading.images or reading.names or reading.objects:
        raise InputError(f"{place}: has flat rows. Images, names and objects go with masks.")
    if maps.square and not reading.axes:
        raise InputError(
            f"{place}: a square array could be one map on a grid, or a row for each query. Say "
            'which with `axes="h w"` or `axes="n s"`; on the command line, --axes.'
        )
    values = with_sign(maps.attention.values, reading.sign)
    return replace(maps, attention=maps.attention._replace(values=values))


def judge_files(
    maps: Sequence[Any],
    masks: Any,
    reading: Reading,
    report: str | Path | None,
    progress: Progress = lambda *_: None,
) -> Judged:
    with ExitStack() as stack:
        return _judge(open_examples(maps, masks, reading, stack), report, progress)


def judge_tables(
    tables: Mapping[str, Maps],
    reading: Reading,
    report: str | Path | None,
    progress: Progress = lambda *_: None,
) -> Judged:
    """Each row is a map one cell high."""
    rows = {name: real_rows(maps) for name, maps in tables.items()}
    first, (lengths, _, evidence) = next(iter(rows.items()))
    for name, (own, _, shares) in rows.items():
        if not (np.array_equal(own, lengths) and np.allclose(shares, evidence, atol=1e-3)):
            raise InputError(f"{name}: its evidence is not that of {first}, row for row.")
    kept, ends = np.flatnonzero(lengths), lengths.cumsum()

    def row(values: np.ndarray, example: int) -> np.ndarray:
        end = ends[kept[example]]
        return values[None, end - lengths[kept[example]] : end]

    columns = {k: [x[n] for n in kept] for k, x in tables[first].columns.items()}
    ids = columns.get("id", [None])
    names = [*map(str, kept if None in ids else ids)]
    examples = Examples(
        names=names,
        maps={
            k: lambda n, x=x: row(x, n)[None, None].astype(float) for k, (_, x, _) in rows.items()
        },
        evidence=lambda n: Marked(None, partial(evidence_from_mask, row(evidence, n))),
        groups=pd.factorize(np.array(names, object))[0],
        columns=columns,
        notes=[
            "Each row is an example." if None in ids else "Rows of one id count as one example.",
            *["The files are matched row by row."] * (len(tables) > 1),
            *([SIGNS[reading.sign]] if reading.sign else []),
        ],
    )
    return _judge(examples, report, progress)


def as_json(judged: Judged) -> Summary:
    """The first map's means, and then all of summary.json."""
    first = judged.scores.loc[judged.scores["map"] == next(iter(judged.maps))]
    return judged.summary | summarise(first)


def _judge(examples: Examples, report: str | Path | None, progress: Progress) -> Judged:
    answers = correct(
        examples.columns, lambda n, x: InputError(f"example {examples.names[n]}: {x}.")
    )
    if report is not None:
        from .maps_report import check_folder  # matplotlib takes a second to import

        check_folder(Path(report))
    judged = judge_maps(examples, progress)
    if answers is not None:
        judged.summary["accuracy"] = float(answers.mean())
    if report is not None:
        from .maps_report import write_report

        write_report(Path(report), examples, judged)
    return judged


def _asked_queries(output: Any, test: Any, valid: Any) -> tuple[list[np.ndarray], Summary]:
    """Those that the score stage would take, with their evidence and padding; and the accuracy."""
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
    return [x[asked] for x in (attention, evidence, real)], task
