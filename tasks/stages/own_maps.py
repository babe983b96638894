"""`sdc.score`, and the work of `sdc score`: maps that other code made -> scores, and a report."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..datasets.maps.axes import SIGNS, parse_axes, with_sign
from ..datasets.maps.examples import MAX_MAPS, Examples, FileOptions, open_examples
from ..datasets.maps.groups import Groups
from ..datasets.maps.rows import Maps, as_ragged, is_square
from ..datasets.values import as_array
from ..metrics.map_sets import Judged, Progress, judge_maps
from ..metrics.maps import Summary, correct, score_rows, summarise
from ..metrics.row_sets import MOST_PARTS, count_parts, judge_rows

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
    verdicts: bool = False,
    groups: Groups | None = None,
    show_examples: bool = True,
) -> Summary:
    """How well the attention matches the evidence: `n`, `excluded`, and each metric's mean.

    The first three are [queries, segments], or lists of rows of any lengths. [segments] and
    [queries, 1, segments] do as well. `valid` is False on padding, whose values are never read.
    Or give a model's `Output` and the test examples from `sdc.load`, which adds `accuracy`.

    With `axes` such as "n h w", or with paths, they are maps and masks as `sdc score --masks` takes
    them, and `maps` has the intervals and verdicts. Flat rows get those with `verdicts=True`, or
    with a `report`. `groups` says which examples were not sampled apart, such as one patient's.
    `per_example` adds the table `examples`.
    """
    parsed, task = None if axes is None else parse_axes(axes), {}
    reading = FileOptions(
        images=images,
        names=names,
        axes=parsed,
        sign=sign,
        objects=np.ravel(objects).tolist(),
        groups=groups,
        show_examples=show_examples,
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
        if report is None and groups is None and not verdicts:
            scores = score_rows(maps)
            return summarise(scores) | task | ({"examples": scores} if per_example else {})
        judged = judge_tables({"map": maps}, reading, report)
    from ..report.notebook import MapResults

    return MapResults(as_json(judged) | task | ({"examples": judged.scores} if per_example else {}))


def as_read(maps: Maps, reading: FileOptions, place: object) -> Maps:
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
    reading: FileOptions,
    report: str | Path | None,
    progress: Progress = lambda *_: None,
) -> Judged:
    with ExitStack() as stack:
        examples = open_examples(maps, masks, reading, stack)
        accuracy = _accuracy(examples)
        _check_report(report)
        judged = judge_maps(examples, progress)
        judged.summary.update(accuracy)
        _write_report(report, examples, judged)
        return judged


def judge_tables(
    tables: Mapping[str, Maps],
    reading: FileOptions,
    report: str | Path | None,
    by: Sequence[str] = (),
    scored_rows: Mapping[str, pd.DataFrame] | None = None,
) -> Judged:
    most = MOST_PARTS if report is None else MAX_MAPS
    if (count := sum(count_parts(x, by) for x in tables.values())) > most:
        raise InputError(f"{count:,} files or groups of rows are over the limit of {most}.")
    _check_report(report)
    examples, judged = judge_rows(tables, by, reading.groups, scored_rows)
    examples = replace(examples, may_be_shown=reading.show_examples)
    judged.summary["notes"] += [SIGNS[reading.sign]] if reading.sign else []
    judged.summary.update(_accuracy(examples))
    _write_report(report, examples, judged)
    return judged


def as_json(judged: Judged) -> Summary:
    """The first map's means, and then all of summary.json."""
    first = judged.scores.loc[judged.scores["map"] == next(iter(judged.maps))]
    return judged.summary | summarise(first.drop(columns="accuracy", errors="ignore"))


def _accuracy(examples: Examples) -> Summary:
    names = examples.names
    answers = correct(examples.columns, lambda n, x: InputError(f"example {names[n]}: {x}."))
    return {} if answers is None else {"accuracy": float(answers.mean())}


def _check_report(report: str | Path | None) -> None:
    if report is not None:
        from .maps_report import check_folder  # matplotlib takes a second to import

        check_folder(Path(report))


def _write_report(report: str | Path | None, examples: Examples, judged: Judged) -> None:
    if report is not None:
        from .maps_report import write_report

        write_report(Path(report), examples, judged)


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
