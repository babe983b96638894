"""Set one run's test attention against its rivals, and block it: all that the judge needs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...models.shared.contract import AttentionModel, Output
from ..datasets.settings import FeatureInfo
from ..datasets.shards import Columns, Shards
from ..metrics.interventions import blocks
from ..metrics.rivals import UsualEvidence, rival_masses
from ..metrics.salience import feature_norm, of_pictures


class Salience(NamedTuple):
    """How far each segment stands out in the input, whatever the task."""

    about: str  # to follow "Salience is"
    # Of some test rows: one order or several, each [batch, segments] or [batch, queries, segments].
    # The rival is the one that does best.
    orders: Callable[[Columns, Shards[Any]], Sequence[np.ndarray]]


def of_cells(pictures: np.ndarray, features: np.ndarray, info: FeatureInfo) -> list[np.ndarray]:
    """For a grid over a whole picture. Without a backbone, the features are its pixels."""
    if info.stem_stride:
        return of_pictures(features, info.grid)
    return [*of_pictures(pictures, info.grid), feature_norm(features)]


OF_PICTURES = Salience(
    "the best of a cell's brightness, its contrast, its distance from the picture's mean colour "
    "and, with a backbone, its feature's norm",
    lambda rows, shards: of_cells(rows["picture"], rows["features"], shards.info),
)


class Rivals:
    """It must `observe` the training splits before it can `face` the test's."""

    def __init__(
        self,
        untrained: AttentionModel[Any, Any],
        shards: Shards[Any],
        salience: Salience | None,
        seed: int,
    ) -> None:
        self.untrained, self.shards, self.salience = untrained, shards, salience
        self.random, self.usual = np.random.default_rng(seed), UsualEvidence()
        # Where the shards have the whole training set's mean, a part of it would be a weaker rival.
        self.prior: Sequence[float] | None = getattr(shards.info, "centre_prior", None)

    def observe(self, evidence: np.ndarray, valid: np.ndarray) -> None:
        self.usual.add(*(x.reshape(-1, x.shape[-1]) for x in (evidence, valid)))

    def face(
        self,
        rows: Columns,
        inputs: Any,
        output: Output,
        evidence: np.ndarray,
        asked: np.ndarray,
        probability: Callable[[Tensor | None], Tensor],
    ) -> dict[str, np.ndarray]:
        """Scores for the queries that are `asked`, which is [batch, queries].

        `probability` gives that of each query's answer, under an override or none.
        """
        attention, valid = (x.cpu().numpy() for x in (output.attention, output.valid))
        orders = {
            "place": self.prior or self.usual.order(valid.shape[-1]),
            "untrained": self.untrained(inputs).attention.cpu().numpy(),
        }
        for n, order in enumerate(self.salience.orders(rows, self.shards) if self.salience else ()):
            orders[f"salience{n}"] = order[:, None] if order.ndim == 2 else order
        orders = {name: np.broadcast_to(x, valid.shape)[asked] for name, x in orders.items()}
        scores = rival_masses(attention[asked], evidence[asked], valid[asked], orders)

        maps, testable = blocks(attention, evidence, valid, self.random)
        testable, own = testable & asked, probability(None)
        for name, weights in maps.items():
            weights = weights * attention.sum(-1, keepdims=True)  # a gated map keeps its sum
            weights[~testable] = np.nan if testable.shape[1] > 1 else attention[~testable]
            edited = probability(torch.from_numpy(weights).to(output.attention))
            scores[name] = np.where(testable, (own - edited).cpu().numpy(), np.nan)[asked]
        return scores
