"""Name what a classifier relies on outside the evidence, and confirm it by pasting it elsewhere.

Each example's costliest region is found by removing parts of it. Regions that look alike form a
group. A group is confirmed if pasting its regions turns other examples into its class.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..metrics.intervals import ALPHA
from ..metrics.judge import judge_flips
from ..metrics.map_sets import Progress
from ..metrics.margins import class_margins
from .batch import Batch
from .model import Model
from .queries import QuerySet
from .records import Record
from .regions import Paste, Region, Regions, Window
from .slices import Slice, in_slices
from .worker import Runner

SEARCHED, PASTED = 48, 24  # examples
LEAST_COST, LEAST_MEMBERS = 0.05, 3  # of a region, as a share of the margin; and of a group
TESTED = 4  # groups
ENOUGH = 0.75  # of the largest cost so far, which a smaller window must keep
BOLD, GENTLE = 0.6, 0.75  # the share of a side that is kept in a step, and in one last try
SHOWN = 8  # members of a group, whose pictures are kept
COLUMNS = ("id", "name", "class", "group", "cost", "confirmed", "x", "y", "width", "height", "word")


class Suspects(NamedTuple):
    table: pd.DataFrame  # a row for each example that has such a region, the first group first
    groups: list[dict[str, Any]]  # for the summary


@dataclass(frozen=True)
class Searched(Record):
    logits: np.ndarray
    region: Region


@dataclass(frozen=True, kw_only=True)
class SearchSlice(Slice[dict[int, Searched]]):
    """Shrink a window on each example, for as long as removing it still costs nearly as much.

    The evidence is out all the while, since a model that has both may need neither one alone.
    """

    grid: tuple[int, int] | None  # a text has one row of its own length, and ends at one word
    least_side: int

    @torch.no_grad()
    def measure(self, model: Model, batch: Batch) -> dict[int, Searched]:
        logits = batch.bind(model)()
        assert batch.target
        batch, found = replace(batch, target=batch.target.followed(logits)), {}
        for row, example in enumerate(batch.examples):
            region = self._search(model, batch.take([row]))
            found[example] = Searched(logits[row, 0].cpu().numpy(), region)
        return found

    def _search(self, model: Model, example: Batch) -> Region:
        grid = self.grid or (1, example.sizes[0])

        def scores(windows: Sequence[Window]) -> Tensor:
            copies = example.take([0] * len(windows))
            removed = torch.stack([x.mask(grid).flatten() for x in windows]).to(
                copies.evidence.device
            )
            assert copies.target
            logits = copies.without(removed | (copies.evidence > 0)).bind(model)()
            return copies.target.centred_score(logits)

        before, region, most = scores([Window(0, 0, 0, 0)]), Region(Window(0, 0, *grid), 0), 0.0
        steps = deque((axis, BOLD) for axis in (0, 1))
        while steps:
            axis, share = steps.popleft()
            if not (windows := region.window.narrowed(axis, share, self.least_side)):
                continue
            cost, best = (x.item() for x in (before - scores(windows)).max(0))
            is_first = region.window.size[axis] == grid[axis]
            is_kept = is_first or not self.grid or cost >= ENOUGH * most > 0
            if is_kept:
                region = Region(windows[int(best)], cost)
                most = cost if is_first else max(most, cost)
            if share == BOLD:
                steps.append((axis, BOLD if is_kept else GENTLE))
        return region


@dataclass(frozen=True, kw_only=True)
class ClassSlice(Slice[list[int]]):
    @torch.no_grad()
    def measure(self, model: Model, batch: Batch) -> list[int]:
        return batch.bind(model)()[:, 0].argmax(1).tolist()


def find_suspects(
    queries: QuerySet,
    sample: Sequence[int],
    runner: Runner,
    progress: Progress,
    confirm: bool = True,
    is_rough: bool = False,
) -> Suspects:
    regions, found = queries.regions, dict[int, Searched]()
    assert regions
    parts = in_slices(sample, queries)
    shape: dict[str, Any] = {
        "grid": regions.grid,
        "least_side": regions.least_side,
        "is_rough": is_rough,
    }
    for batches in runner(SearchSlice(batches=[*regions.batches(x)], **shape) for x in parts):
        found |= {example: x for batch in batches for example, x in batch.items()}
        progress("suspects", len(found), len(sample))
    logits = np.array([x.logits for x in found.values()])
    answers = pd.Series(logits.argmax(1), [*found]).sort_index()
    margin = class_margins(logits, logits.argmax(1), queries.model.is_multi_label).mean()
    costly = {
        k: x.region for k, x in sorted(found.items()) if x.region.cost >= LEAST_COST * margin > 0
    }
    groups = [*_groups(regions, costly, answers)]
    groups.sort(
        key=lambda members: (len(members) < LEAST_MEMBERS, -sum(costly[x].cost for x in members))
    )
    tests = [{"confirmed": None} for _ in groups]
    tested = [x for x in groups[:TESTED] if len(x) >= LEAST_MEMBERS and confirm]
    for number, members in enumerate(tested):
        tests[number] = _paste(
            queries, runner, members, costly, answers, ALPHA / len(tested), is_rough
        )
    rows, entries = [], []
    ranked = sorted(zip(groups, tests, strict=True), key=lambda x: x[1]["confirmed"] != "yes")
    for number, (members, test) in enumerate(ranked):
        answer, is_listed = int(answers[members[0]]), len(members) >= LEAST_MEMBERS
        shared = {"class": queries.decode(members[0], [answer]), "group": number}
        for rank, example in enumerate(members):
            own = {"id": example, "name": queries.examples.names[example], **shared}
            own |= {"cost": costly[example].cost / margin, "confirmed": test["confirmed"] == "yes"}
            is_shown = queries.examples.may_be_shown and is_listed and rank < SHOWN
            rows.append(own | regions.describe(example, costly[example].window, is_shown))
        if is_listed:
            counts = {"members": len(members), "of": int((answers == answer).sum())}
            cost = float(np.mean([costly[x].cost for x in members]) / margin)
            entries.append(shared | counts | {"cost": cost} | test)
    table = pd.DataFrame(rows)
    table = table.reindex(columns=[*dict.fromkeys([*COLUMNS, *table])])
    return Suspects(table if queries.examples.may_be_shown else table.drop(columns="word"), entries)


def _groups(regions: Regions, costly: dict[int, Region], answers: pd.Series) -> Iterator[list[int]]:
    """Give the examples whose regions look alike and whose answers agree, the costliest first."""
    for answer in np.unique(answers[[*costly]]):
        own = sorted((x for x in costly if answers[x] == answer), key=lambda x: -costly[x].cost)
        labels = regions.group({x: costly[x] for x in own})
        for label in dict.fromkeys(labels):
            yield [x for x, y in zip(own, labels, strict=True) if y == label]


def _paste(
    queries: QuerySet,
    runner: Runner,
    members: Sequence[int],
    costly: dict[int, Region],
    answers: pd.Series,
    alpha: float,
    is_rough: bool,
) -> dict[str, Any]:
    """Paste the members' regions into examples that got other answers, and count the flips.

    Any paste hides what lay there. So the control counts each example that also flips with that
    place blank, or with a paste from another example of its own kind.
    """
    answer, random = answers[members[0]], np.random.default_rng(0)
    others = random.permutation(answers.index[answers != answer])[:PASTED].tolist()
    if len(others) < LEAST_MEMBERS:
        return {"confirmed": None}
    assert queries.regions
    donors, pastes = np.resize(random.permutation(members), len(others)).tolist(), []
    for receiver, donor, other in zip(others, donors, [*others[1:], others[0]], strict=True):
        own = costly[receiver].window if receiver in costly else None
        pastes += [
            Paste(receiver, own, x, costly[donor].window, donor) for x in (donor, other, None)
        ]
    [tops] = runner([ClassSlice(batches=[*queries.regions.pasted(pastes)], is_rough=is_rough)])
    flips, *controls = (np.concatenate(tops) == answer).reshape(-1, 3).T
    control = np.any(controls, 0)
    verdict = judge_flips(flips, control, queries.examples.groups[others], alpha)
    counts = {
        "pasted": len(others),
        "flipped": int(flips.sum()),
        "flipped_control": int(control.sum()),
    }
    return {"confirmed": verdict.word, **counts, "lead": verdict.size}
