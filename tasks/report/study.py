"""What a study puts in the report."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..core.results import Detail, Results
from ..core.study import Study
from .findings import span, widest_gap
from .parts import Exhibit, Panel, Published
from .plots import accuracy_against_ft


@dataclass(frozen=True, kw_only=True)
class Figures:
    """The defaults suit a classifier. `headline`, `exhibits` and `panels` get a run that is ok."""

    headline: Callable[[Results[Any]], str] = widest_gap  # plain sentences, for the terminal too
    # Paragraphs on the data and the models, and how to read the results.
    describe: Callable[[Results[Any]], list[str]] = lambda results: []
    # Published figures, if these results follow the same protocol.
    published: Callable[[Results[Any]], Published | None] = lambda results: None
    exhibits: Callable[[Results[Any]], list[Exhibit]] = lambda results: []
    panels: Callable[[Results[Any]], list[Panel]] = lambda results: [accuracy_against_ft(results)]
    drawing_key: Callable[[Any], str] = lambda info: ""  # how to read what `Scoring.draw` makes
    sparsity_metrics: tuple[str, ...] = ("dist", "entropy", "spread")
    # The splits that get a table, with its title.
    test_splits: Mapping[str, str] = field(default_factory=lambda: {"test": "On the test set"})


def figures_of(study: Study) -> Figures:
    return study.take("figures", "FIGURES", Figures())


def headline(results: Results) -> str:
    if results.cases:
        return _sweep_headline(results)
    if not results.contenders:
        return "No run finished, so there is nothing to measure."
    return figures_of(results.study).headline(results)


def _sweep_headline(results: Results) -> str:
    sentences = []
    for value in sorted({min(results.cases), max(results.cases)}):
        case = results.cases[value]
        found = "nothing could be scored" if case.contenders else "no run finished"
        if case.contenders and case.study.settings.Score.LEADING:
            found = headline(case).removesuffix(".")
        elif variants := [x for x in case.contenders if not math.isnan(case.mean(x, "ft"))]:
            ft, chance = [case.mean(x, "ft") for x in variants], case.mean(variants[0], "ft_chance")
            found = f"the variants' FT runs {span(ft)} (chance is {chance:.1%})"
        sentences.append(f"With {results.about['swept']} at {value}, {found}.")
    return " ".join(sentences)
