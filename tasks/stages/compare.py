"""`sdc compare`: paired differences between two experiments, now or at git revisions."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError, unknown
from ..core.files import read_json
from ..core.results import Detail, Results
from ..core.workspace import OUTPUTS, Workspace
from ..datasets.shards import MANIFEST
from ..metrics.comparisons import COMPARED, by_variant, significance
from ..metrics.intervals import Measurement
from ..params.load import load_params
from ..report.numbers import DIFFERENCE_COLUMNS, format_difference, format_value, title_of
from ..report.parts import Table
from ..stored.origin import Origins

_SIDE = re.compile(r"(\w[\w-]*)(?::([^@]+))?(?:@(.+))?")


class Side(NamedTuple):
    title: str
    results: Results[Any]
    shards: Path  # it may hold only their manifests
    variant: str | None

    def part(self, case: str) -> "Side":
        results = {x.name: x for x in self.results.cases.values()}.get(case, self.results)
        return self._replace(results=results, shards=self.shards / case)

    @property
    def test_set(self) -> object:
        """The checksums of its test examples, or None if they are not here."""
        if not (file := self.shards / MANIFEST).exists():
            return None
        tables = read_json(file)["tables"]
        return [tables[x] for x in ("test", *self.results.info.tables_of("test"))]

    def measure(self, metric: str) -> dict[str, Measurement]:
        results = self.results
        if self.variant and self.variant not in results.summary:
            raise InputError(f"{self.title}: {unknown('variant', self.variant, results.summary)}")
        queries = results.detail(Detail.QUERIES) if results.has(Detail.QUERIES) else None
        runs = results.runs.query("split == 'test' and status == 'ok'")
        found = by_variant(runs, metric, queries)
        return {k: x for k, x in found.items() if self.variant in (None, k) and len(x.seeds)}


class Comparison(NamedTuple):
    case: str  # of a sweep
    table: Table
    same_examples: bool


def open_side(workspace: Workspace, text: str, scratch: Path) -> Side:
    if not (match := _SIDE.fullmatch(text)):
        raise InputError(f"{text}: expected EXPERIMENT, with :VARIANT or @REVISION or both.")
    name, variant, revision = match.groups()
    if revision:
        _fetch(workspace, name, revision, scratch)
        then = Workspace(scratch)
        return Side(text, Results(then.results(name)), then.shards(name), variant)
    params = load_params(workspace)
    params.experiment(name)
    if not (results := Origins(workspace, params).results(name)).exists():
        raise InputError(f"{name} has no results here. `sdc run {name}` makes them.")
    return Side(text, results, workspace.shards(name), variant)


def compare_sides(first: Side, second: Side) -> Iterator[Comparison]:
    """The second less the first, at each value that their sweeps share."""
    cases = [[x.name for x in side.results.cases.values()] or [""] for side in (first, second)]
    if not (shared := [case for case in cases[0] if case in cases[1]]):
        raise InputError(f"{first.title} and {second.title} do not sweep the same values.")
    return (_compare(case, first.part(case), second.part(case)) for case in shared)


def _compare(case: str, first: Side, second: Side) -> Comparison:
    same, rows = first.test_set is not None and first.test_set == second.test_set, []
    for metric in COMPARED:
        before, after = first.measure(metric), second.measure(metric)
        pairs = {
            y if x == y else f"{y} less {x}": (before[x], after[y])
            for x in before
            for y in after
            if x == y or first.variant or second.variant
            if np.intersect1d(before[x].seeds, after[y].seeds).size
        }
        family = {k: (y if same else _apart(y, x)) - x for k, (x, y) in pairs.items()}
        for name, found in significance(family).items():
            seeds = family[name].seeds
            means = (x.means[np.isin(x.seeds, seeds)].mean() for x in pairs[name])
            cells = [str(len(seeds)), *(format_value(metric, x) for x in means)]
            rows.append([name, title_of(metric), *cells, *format_difference(found)])
    if not rows:
        raise InputError(
            f"{first.title} and {second.title} share no variant with a finished seed. To set "
            "unlike variants side by side, name one, as in EXPERIMENT:VARIANT."
        )
    rows.sort(key=lambda row, order=[x[0] for x in rows]: order.index(row[0]))
    header = ["variant", "measure", "seeds", "first", "second", *DIFFERENCE_COLUMNS]
    return Comparison(case, Table(header, rows), same)


def _apart(own: Measurement, other: Measurement) -> Measurement:
    """With its examples numbered after the other's, so that their errors add."""
    shift = ((0, 0), (other.scored.shape[1], 0))
    return replace(own, influence=np.pad(own.influence, shift), scored=np.pad(own.scored, shift))


def _fetch(workspace: Workspace, name: str, revision: str, folder: Path) -> None:
    """From DVC's cache, or from the remote."""
    from dvc.api import DVCFileSystem

    results, shards = (f"{OUTPUTS[kind]}/{name}" for kind in ("score", "shard"))
    try:
        files = DVCFileSystem(str(workspace.root), rev=revision)
        if not (wanted := [*files.find(results)]):
            raise InputError(f"the dvc.lock committed at {revision} has no results of {name}.")
        wanted += [x for x in files.find(shards) if Path(x).name == MANIFEST]
        for file in (x for x in wanted if ".." not in Path(x).parts):
            (place := folder / file.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            place.write_bytes(files.read_bytes(file))
    except InputError:
        raise
    except Exception as error:  # DVC's, git's or the remote's
        raise InputError(f"{name}@{revision}: DVC cannot read it ({error}).") from error
