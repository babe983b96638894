"""`sdc score`: score files of attention maps, and show the result."""

import json
from collections.abc import Sequence
from pathlib import Path

from ..tasks.core.errors import InputError
from ..tasks.datasets.maps import READERS, read_maps
from ..tasks.datasets.maps.arrays import ARRAY_FILES, PICKLES
from ..tasks.datasets.maps.examples import FileOptions, name_sources
from ..tasks.metrics.maps import Summary, score_rows, summarise, summarise_groups
from ..tasks.metrics.measures import RANKED, SPARSITY
from ..tasks.metrics.row_sets import MOST_PARTS, count_parts
from ..tasks.report import verdicts
from ..tasks.report.numbers import TITLES, format_value
from ..tasks.stages.own_maps import ROWS, as_json, as_read, judge_files, judge_tables
from .terminal import Terminal, printable

COUNTS = ("n", "excluded")


def score_files(
    paths: Sequence[Path],
    masks: Path | None,
    reading: FileOptions,
    report: Path | None,
    by: Sequence[str],
    in_json: bool,
) -> None:
    first = paths[0]
    if masks is None and first.suffix.lower() == ".npz" and reading.axes not in ROWS:
        masks = first  # its `evidence`
    if masks is None:
        for path in paths:
            suffix = path.suffix.lower()
            if path.is_dir() or (suffix in (*ARRAY_FILES, *PICKLES) and suffix not in READERS):
                raise InputError(f"{path}: holds maps alone. Give their evidence with --masks.")
    if by and masks is not None:
        raise InputError("--by: is for tables of rows, and not for maps with --masks.")
    by = [*dict.fromkeys(by)]
    if masks is None and len(paths) == 1 and report is None:
        _score_table(first, reading, by, in_json)
        return
    with Terminal() as terminal:
        if masks is None:
            tables = [as_read(read_maps(x, by), reading, x) for x in paths]
            named = dict(zip(name_sources(paths), tables, strict=True))
            judged = judge_tables(named, reading, report, by)
        else:
            progress = (lambda *_: None) if in_json else terminal.progress
            judged = judge_files(paths, masks, reading, report, progress)
    if in_json:
        print(json.dumps(as_json(judged), indent=2))
        return
    _show_verdicts(judged.summary, terminal)
    _show_scores(judged.summary, terminal)
    if report is not None:
        terminal.say(f"\nReport: {report / 'index.html'}")


def _show_verdicts(summary: Summary, terminal: Terminal) -> None:
    for note in summary["notes"]:
        terminal.say_wrapped(printable(note))
    for name, found in verdicts.of_maps(summary).items():
        question, verdict, grounds = verdicts.answers(found)[0]
        terminal.say(f"\n{printable(name)}: {question} {verdict.capitalize()}.", "bold")
        terminal.say_wrapped(grounds, indent="  ")
    if headline := verdicts.best_of(summary):
        terminal.say("")
        terminal.say_wrapped(printable(headline))
    terminal.say("\nThe other verdicts need the model, and are not tested.")


def _show_scores(summary: Summary, terminal: Terminal) -> None:
    from ..tasks.report import maps, standings

    terminal.say(f"In %, with {maps.INTERVALS}:")
    titles = maps.titles_of(("ft", "hit", "average_precision", "auroc", "iou"))
    for header, rows in (
        standings.rivals_table("map", verdicts.of_maps(summary)),
        maps.scores_table(summary, titles),
        standings.comparisons_table("map", summary["differences"]),
    ):
        if rows:
            terminal.say("")
            terminal.show_table(header, [[*map(printable, row)] for row in rows])
    if "accuracy" in summary:
        terminal.say(f"\nAccuracy is {summary['accuracy']:.1%}.")


def _score_table(path: Path, reading: FileOptions, by: Sequence[str], in_json: bool) -> None:
    """The means over all rows and over each group, and then the verdicts."""
    maps = as_read(read_maps(path, by), reading, path)
    scores = score_rows(maps)
    whole, groups = summarise(scores), summarise_groups(maps, scores, by) if by else []
    judged = {"maps": {}, "notes": [f"Over {MOST_PARTS} groups of rows get no verdicts."]}
    if count_parts(maps, by) <= MOST_PARTS:
        judged = judge_tables({path.stem: maps}, reading, None, by, {path.stem: scores}).summary
    if in_json:
        entries = {str(x.get("by")): x for x in judged["maps"].values()}
        for group in groups:
            entry = entries.get(str(group["by"]), {})
            group |= {key: entry[key] for key in ("verdicts", "sizes") if key in entry}
        print(json.dumps(judged | whole | ({"groups": groups} if by else {}), indent=2))
        return
    terminal = Terminal()
    terminal.say(f"{path}: means over rows, in % but for NNZ, dist and entropy", style="bold")
    main = [x for x in whole if x not in (*COUNTS, "mass_chance", *RANKED, *SPARSITY)]
    # Each of these fits a terminal.
    for counts, names in ((COUNTS, main), ((), RANKED[:5]), ((), RANKED[5:]), ((), SPARSITY)):
        rows = [
            [
                *(map(printable, summary["by"].values()) if "by" in summary else ["all"] * len(by)),
                *(f"{summary[name]:,}" for name in counts),
                *(format_value(name, summary[name]) for name in names),
            ]
            for summary in (*groups, whole)
        ]
        terminal.say("")
        terminal.show_table([*by, *counts, *(TITLES.get(name, name) for name in names)], rows)
    if whole["ft"] is None:
        terminal.say("No row has any evidence, so no measure of pointing is defined.")
    else:
        terminal.say("")
        _show_verdicts(judged, terminal)
