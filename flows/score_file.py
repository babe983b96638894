"""`sdc score`: score files of attention maps, and show the result."""

import json
from collections.abc import Sequence
from pathlib import Path

from ..tasks.core.errors import InputError
from ..tasks.datasets.maps import READERS, read_maps
from ..tasks.datasets.maps.arrays import ARRAY_FILES, PICKLES
from ..tasks.datasets.maps.axes import SIGNS
from ..tasks.datasets.maps.examples import Reading, name_sources
from ..tasks.metrics.map_sets import Judged
from ..tasks.metrics.maps import score_rows, summarise, summarise_groups
from ..tasks.metrics.measures import RANKED, SPARSITY
from ..tasks.report import verdicts
from ..tasks.report.numbers import TITLES, format_value
from ..tasks.stages.own_maps import ROWS, as_json, as_read, judge_files, judge_tables
from .terminal import Terminal, printable

COUNTS = ("n", "excluded")


def score_files(
    paths: Sequence[Path],
    masks: Path | None,
    reading: Reading,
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
        if len(paths) == 1 and report is None:
            _score_table(first, reading, list(dict.fromkeys(by)), in_json)
            return
    if by:
        raise InputError("--by: is for one table, without --masks or --report.")
    with Terminal() as terminal:
        progress = (lambda *_: None) if in_json else terminal.progress
        if masks is None:
            tables = [as_read(read_maps(x), reading, x) for x in paths]
            named = dict(zip(name_sources(paths), tables, strict=True))
            judged = judge_tables(named, reading, report, progress)
        else:
            judged = judge_files(paths, masks, reading, report, progress)
    if in_json:
        print(json.dumps(as_json(judged), indent=2))
        return
    _show_verdicts(judged, terminal)
    if report is not None:
        terminal.say(f"\nReport: {report / 'index.html'}")


def _show_verdicts(judged: Judged, terminal: Terminal) -> None:
    from ..tasks.report import maps

    summary = judged.summary
    for note in summary["notes"]:
        terminal.say_wrapped(printable(note))
    for name, entry in summary["maps"].items():
        question, verdict, grounds = verdicts.answers(entry)[0]
        terminal.say(
            f"\n{printable(maps.label(name, entry))}: {question} {verdict.capitalize()}.", "bold"
        )
        terminal.say_wrapped(grounds, indent="  ")
    terminal.say("\nWithout the model, whether it learned to or depends on it is not tested.")
    terminal.say(f"In %, with {maps.INTERVALS}:")
    titles = maps.titles_of(("ft", "hit", "average_precision", "auroc", "iou"))
    tables = [maps.rivals_table(summary), maps.scores_table(summary, titles)]
    for header, rows in [*tables, maps.differences_table(summary)]:
        if rows:
            terminal.say("")
            terminal.show_table(header, [[*map(printable, row)] for row in rows])
    if "accuracy" in summary:
        terminal.say(f"\nAccuracy is {summary['accuracy']:.1%}.")


def _score_table(path: Path, reading: Reading, by: Sequence[str], in_json: bool) -> None:
    maps = as_read(read_maps(path, by), reading, path)
    scores = score_rows(maps)
    whole, groups = summarise(scores), summarise_groups(maps, scores, by) if by else []
    if in_json:
        print(json.dumps({**whole, "groups": groups} if by else whole, indent=2))
        return
    terminal = Terminal()
    terminal.say(f"{path}: means over rows, in % but for NNZ, dist and entropy", style="bold")
    if reading.sign:
        terminal.say(SIGNS[reading.sign])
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
