"""`sdc score`: score a file of attention maps, and show the result."""

import json
from collections.abc import Sequence
from pathlib import Path

from ..tasks.datasets.maps import read_maps
from ..tasks.metrics.maps import score_rows, summarise, summarise_groups
from ..tasks.metrics.measures import RANKED, SPARSITY
from ..tasks.report.numbers import ABSENT, TITLES, format_value
from .terminal import Terminal

COUNTS = ("n", "excluded")


def score_file(path: Path, by: Sequence[str], as_json: bool) -> None:
    by = list(dict.fromkeys(by))
    maps = read_maps(path, by)
    scores = score_rows(maps)
    whole, groups = summarise(scores), summarise_groups(maps, scores, by) if by else []
    if as_json:
        print(json.dumps({**whole, "groups": groups} if by else whole, indent=2))
        return
    terminal = Terminal()
    terminal.say(f"{path}: means over rows, in % but for NNZ, dist and entropy", style="bold")
    metrics = [name for name in whole if name not in (*COUNTS, "mass_chance")]
    main = [name for name in metrics if name not in (*RANKED, *SPARSITY)]
    # Each of these fits a terminal.
    for counts, names in ((COUNTS, main), ((), RANKED[:5]), ((), RANKED[5:]), ((), SPARSITY)):
        rows = [
            [
                *(map(_cell, summary["by"].values()) if "by" in summary else ["all"] * len(by)),
                *(f"{summary[name]:,}" for name in counts),
                *(format_value(name, summary[name]) for name in names),
            ]
            for summary in (*groups, whole)
        ]
        terminal.say("")
        terminal.show_table([*by, *counts, *(TITLES.get(name, name) for name in names)], rows)
    if whole["ft"] is None:
        terminal.say("No row has any evidence, so no measure of pointing is defined.")


def _cell(value: object) -> str:
    text = ABSENT if value is None else str(value)
    return text if text.isprintable() else repr(text)  # a terminal would obey an escape code
