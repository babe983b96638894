"""What detectors and speech models share: many queries, answered from one pass of an encoder."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ...models.shared.probe import Call, Unreadable
from .batch import Batch, Run
from .checks import blaming, check_passes, check_probe, has_gradients, without_gradients
from .layers import FoundLayer, find_layers
from .methods import Need
from .model import Model
from .stand_ins import Outputs, map_tensors, record, standing_in
from .tokens import has_decoder


@dataclass(frozen=True, kw_only=True)
class DecodingBatch(Batch):
    """Its queries are all about one picture or recording."""

    source: Tensor  # [examples, ...], that input for each of them
    is_edited: bool = False  # if so, each has an input of its own

    @abstractmethod
    def blanked(self, removed: Tensor) -> Tensor:
        """Give the inputs without those segments."""

    def bind(self, model: Model) -> Run:
        """The encoder runs once, here. Edited inputs are large, so they go one at a time."""
        rows = range(len(self.sizes))
        if self.is_edited:
            return lambda: torch.cat([self.take([x]).run_on(model, self.source[[x]]) for x in rows])
        encoded = self.encode(model)

        def run() -> Tensor:
            with skipping_encoder(encoded, len(rows)):
                return self.run_on(model, self.source)

        return run

    def encode(self, model: Model) -> Outputs:
        if not (encoders := _encoders(model)):
            return {}
        return record(encoders, partial(self.take([0]).run_on, model, self.source[:1]))

    def without(self, removed: Tensor) -> Self:
        return replace(self, source=self.blanked(removed), is_edited=True)

    def inputs(self, model: Model) -> Tensor:
        return self.source

    def baseline(self, model: Model) -> Tensor:
        return self.blanked(self.evidence >= 0)


def skipping_encoder(encoded: Outputs, rows: int = 1) -> AbstractContextManager[None]:
    """Give a context in which the model takes that output for each row of its batch."""
    return standing_in(encoded, partial(map_tensors, change=lambda x: x.expand(rows, *x.shape[1:])))


def by_source(examples: Sequence[int], sources: np.ndarray) -> Iterator[tuple[int, list[int]]]:
    """Give each run of the examples that share an input, with that input's number."""
    return ((int(x), [*own]) for x, own in groupby(examples, sources.__getitem__))


def examine_decoder(
    model: Model,
    pair_with: Callable[[Sequence[FoundLayer]], DecodingBatch],
    is_read: Callable[[Call], bool],
) -> tuple[list[FoundLayer], dict[Need, str]]:
    """Find the layers in which the queries attend to the input, and say what the model lacks.

    `pair_with` gives a batch of two queries that has those layers.
    """
    pair = pair_with([]).to(model.device)
    second, lacking = pair.take([1]), {Need.CHAIN: "only its queries' attention is read"}
    check_passes(model, pair, second, str([*second.source.shape]))
    if not has_gradients(model, second):
        lacking |= without_gradients(model, "it gives no gradient by its input")
    with blaming(model.name, "fails while its attention is read"):
        try:
            encoder = next(iter(_encoders(model)), None)
            found = find_layers(model.module, second.bind(model), encoder)
            if not (layers := [layer for layer, call in found if is_read(call)]):
                raise Unreadable("its queries have no attention to the input that we can read")
            pair = pair_with(layers).to(model.device)
            check_probe(model, pair, pair.take([1]))
        except Unreadable as cause:
            return [], lacking | dict.fromkeys((Need.ATTENTION, Need.GRID), str(cause))
    return layers, lacking


def _encoders(model: Model) -> list[nn.Module]:
    """A detector's backbone lies before its encoder, and outside it."""
    module: Any = model.module
    parts = (getattr(module.base_model, x, None) for x in ("encoder", "backbone"))
    return [x for x in parts if x is not None and has_decoder(model)]
