"""Set one run's test attention against its rivals, and block it: all that the judge needs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ...models.shared.contract import AttentionModel, Output
from ..datasets.maps.rows import rows_by_length
from ..datasets.settings import FeatureInfo
from ..datasets.shards import Columns, Shards, count_rows
from ..metrics.interventions import block, choose_blocks, choose_removals
from ..metrics.margins import class_margins
from ..metrics.rivals import Block, Rivals, score_rivals
from ..metrics.salience import feature_norm, of_pictures
from ..training.feed import in_order
from ..training.task import Task

EDITED = 1000  # test examples, spread evenly over the split


class Salience(NamedTuple):
    """How far each segment stands out in the input, whatever the task."""

    about: str  # to follow "Salience is fitted to"
    # Of some test rows: one cue or several, each [batch, segments] or [batch, queries, segments].
    orders: Callable[[Columns, Shards[Any]], Sequence[np.ndarray]]


def of_cells(pictures: np.ndarray, features: np.ndarray, info: FeatureInfo) -> list[np.ndarray]:
    """For a grid over a whole picture. Without a backbone, the features are its pixels."""
    if info.stem_stride:
        return of_pictures(features, info.grid)
    return [*of_pictures(pictures, info.grid), feature_norm(features)]


OF_PICTURES = Salience(
    "a cell's brightness, its contrast, its distance from the picture's mean colour and, with a "
    "backbone, its feature's norm",
    lambda rows, shards: of_cells(rows["picture"], rows["features"], shards.info),
)


class ClassAnswers(NamedTuple):
    """The model's answers, where each is one class."""

    logits: Callable[[Tensor | None], Tensor]  # an override -> [batch, queries, classes]
    classes: Tensor  # [batch, queries]

    def score(self, override: Tensor | None) -> Tensor:
        logits = self.logits(override)
        return logits.gather(2, self.classes[..., None])[..., 0] - logits.mean(2)


class OtherAnswers(NamedTuple):
    """Any other answers. Their margin is their score, less that which another example gives."""

    score: Callable[[Tensor | None], Tensor]  # [batch, queries], a log-probability
    mismatched: Callable[[], Tensor]


class Replies(NamedTuple):
    """What the model makes of some test rows."""

    inputs: Any
    output: Output
    evidence: np.ndarray  # [batch, queries, segments]
    asked: np.ndarray  # [batch, queries], those that are scored
    answers: ClassAnswers | OtherAnswers


Ask = Callable[[Columns], Replies]


class RunRivals(NamedTuple):
    untrained: AttentionModel[Any, Any]  # at the weights from which the run started
    task: Task
    shards: Shards[Any]
    salience: Salience | None
    groups: np.ndarray  # of the test examples
    seed: int

    @torch.no_grad()
    def score(self, ask: Ask) -> pd.DataFrame:
        """The rivals' scores and the edits' costs, indexed by each asked query's id and number."""
        index, blocks = self._collect(ask)
        if not blocks:
            return pd.DataFrame(index=index)
        rivals = Rivals(self.groups[index.get_level_values("id")])
        scores = score_rivals(rivals, lambda: blocks).set_axis(index)
        return scores.join(self._edit(ask, rivals, index))

    def _collect(self, ask: Ask) -> tuple[pd.MultiIndex, list[Block]]:
        ids, queries, blocks = [], [], []
        for examples, rows in self._batches(np.ones(len(self.groups), bool)):
            replies = ask(rows)
            untrained = self.untrained(replies.inputs).attention.cpu().numpy()
            for _, own in self._blocks(rows, replies, untrained):
                blocks.append(own._replace(ids=len(ids) + own.ids))
            example, query = np.nonzero(replies.asked)
            ids.extend(examples[example])
            queries.extend(query)
        return _index(np.array(ids, int), np.array(queries, int)), blocks

    def _edit(self, ask: Ask, rivals: Rivals, index: pd.MultiIndex) -> pd.DataFrame:
        """A study's model has one attention and no way round it, so blocking removes a segment."""
        sample, random = np.zeros(len(self.groups), bool), np.random.default_rng(self.seed)
        sample[np.linspace(0, len(sample) - 1, EDITED).astype(int)] = True
        folds = pd.Series(rivals.folds, index).groupby("id").first()
        tables, logits, classes, margins = [], [], [], []
        for examples, rows in self._batches(sample):
            replies = ask(rows)
            _, output, evidence, asked, answers = replies
            attention, valid = (x.cpu().numpy() for x in (output.attention, output.valid))
            tested, (example, query) = asked & evidence.any(-1), np.nonzero(asked)
            own_folds = folds.reindex(examples[example], fill_value=0).to_numpy()
            salience = np.zeros((len(example), valid.shape[-1]))
            for cells, own in self._blocks(rows, replies):
                if own.cues is not None:
                    order = rivals.salience(own.cues, own.grid, own_folds[own.ids])
                    salience[own.ids[:, None], cells] = order
            orders = np.zeros(valid.shape)
            orders[asked] = salience
            blocks, has_others = choose_blocks(evidence, valid, random)
            removals = choose_removals(attention, orders, valid, random)
            fall = partial(_fall, replies, answers.score(None))
            falls = {name: fall(x, tested & has_others) for name, x in blocks.items()}
            falls |= {name: fall(x, tested) for name, x in removals.items()}
            columns = {name: x[asked] for name, x in falls.items()}
            tables.append(pd.DataFrame(columns, _index(examples[example], query)))
            if isinstance(answers, ClassAnswers):
                logits.append(answers.logits(None).cpu().numpy()[asked])
                classes.append(answers.classes.cpu().numpy()[asked])
            else:
                margin = (answers.score(None) - answers.mismatched()).cpu().numpy()
                margins.extend(np.broadcast_to(margin, tested.shape)[tested])
        if sum(map(len, classes)):
            margins = class_margins(np.concatenate(logits), np.concatenate(classes))
        margin = np.mean(margins) if len(margins) else 0
        return pd.concat(tables) / (margin if margin > 0 else np.nan)

    def _batches(self, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, Columns]]:
        start = 0
        for rows in in_order(self.shards, "test", self.task.evaluation_batch_size):
            kept = np.flatnonzero(wanted[start : start + count_rows(rows)])
            if len(kept):
                yield start + kept, {name: column[kept] for name, column in rows.items()}
            start += count_rows(rows)

    def _blocks(
        self, rows: Columns, replies: Replies, untrained: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, Block]]:
        """The asked queries of each length, with the places of their real segments."""
        valid, asked = replies.output.valid.cpu().numpy(), replies.asked
        orders = self.salience.orders(rows, self.shards) if self.salience else []
        layers = [replies.output.attention.cpu().numpy(), replies.evidence]
        layers += [np.zeros(1) if untrained is None else untrained]
        layers += [x[:, None] if x.ndim == 2 else x for x in orders]
        values = np.stack([np.broadcast_to(x, valid.shape)[asked] for x in layers], 1, dtype="f4")
        for ids in rows_by_length(valid[asked].sum(1)) if asked.any() else ():
            cells = np.nonzero(valid[asked][ids])[1].reshape(len(ids), -1)
            own, grid = np.take_along_axis(values[ids], cells[:, None], 2), self.task.grid
            grid = grid if grid and grid[0] * grid[1] == cells.shape[1] else (1, cells.shape[1])
            cues = np.nan_to_num(own[:, 3:]) if orders else None
            yield cells, Block(ids, grid, own[:, 0], own[:, 1].astype(float), cues, own[:, 2:3])


def _index(ids: np.ndarray, queries: np.ndarray) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([ids, queries], names=["id", "query"])


def _fall(replies: Replies, before: Tensor, blocked: np.ndarray, edited: np.ndarray) -> np.ndarray:
    """In the answer's score, for the queries that are `edited`. The others are left alone."""
    own, valid = (x.cpu().numpy() for x in (replies.output.attention, replies.output.valid))
    weights = block(own, blocked, valid) * own.sum(-1, keepdims=True)  # a gated map keeps its sum
    edited = edited & (valid & ~blocked).any(-1)
    weights[~edited] = np.nan if edited.shape[1] > 1 else own[~edited]
    after = replies.answers.score(torch.from_numpy(weights).to(replies.output.attention))
    return np.where(edited, (before - after).cpu().numpy(), np.nan)
