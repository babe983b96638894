"""A network from timm or transformers, unchanged, with a map that can be read and edited."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from ..shared.contract import AttentionModel, Output
from ..shared.probe import Call, Probe
from .anatomy import find_anatomy, watching

TINY = 1e-30


class Encoded(NamedTuple):
    pixels: Tensor
    outputs: dict[str, Any]  # of the modules that come before the map


class Classifier(AttentionModel[Tensor, Encoded]):
    """It takes pixels from 0 to 255, [batch, 3, size, size].

    A transformer's map is its last layer's attention on the patches, averaged over the heads and
    over the queries that the answer reads. A CNN's is the norm of each cell's last features, which
    is the weight that average pooling gives to that cell's direction. An edit scales each cell's
    contribution by the ratio of its new weight to its own.
    """

    mean: Tensor
    std: Tensor
    rows: Tensor

    def __init__(
        self, network: nn.Module, size: int, mean: Sequence[float], std: Sequence[float]
    ) -> None:
        super().__init__()
        self.network = network.eval()
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, 255 * torch.tensor(values)[:, None, None], persistent=False)
        self.anatomy = find_anatomy(network, self.logits, size)
        self.register_buffer("rows", torch.tensor(self.anatomy.rows), persistent=False)
        self.cells = self.anatomy.side**2

    def train(self, mode: bool = True) -> Self:
        """Keep batch statistics as pretrained and dropout off, since the batches are small."""
        return super().train(False)

    def logits(self, pixels: Tensor) -> Tensor:
        output = self.network((pixels - self.mean) / self.std)
        return output["logits"] if isinstance(output, Mapping) else output

    def maps(self, pixels: Tensor) -> Tensor:
        """Give the last layer's weights for each head, [batch, heads, cells]. A CNN has one.

        The weight on class tokens and registers is left out, so a row may sum to less than 1.
        """
        found: list[Tensor] = []
        if name := self.anatomy.features:
            with watching(self.network, [name], lambda _, x: found.append(_norms(x)[:, None])):
                self.logits(pixels)
            return found[0]
        calls: list[Call] = []
        with Probe(lambda _, call: calls.append(call)):
            self.logits(pixels)
        return calls[-1].weights(self.rows).float().mean(2)[..., -self.cells :]

    def encode(self, inputs: Tensor) -> Encoded:
        outputs: dict[str, Any] = {}

        def keep(name: str, output: Any) -> None:
            outputs[name] = _copy(output)

        with watching(self.network, self.anatomy.before, keep):
            self.logits(inputs)
        return Encoded(inputs, outputs)

    def decode(self, encoded: Encoded, attention: Tensor | None = None) -> Output:
        outputs, own = dict(encoded.outputs), []

        def ratio(weights: Tensor) -> Tensor | None:
            own.append(weights[:, None])
            return None if attention is None else attention[:, 0] / weights.clamp(min=TINY)

        def edit(_: int, call: Call) -> Tensor | None:
            weights = call.weights(self.rows)
            factor = ratio(normalize(weights[..., -self.cells :].mean((1, 2)), p=1, eps=TINY))
            if factor is None:
                return None
            factor = pad(factor, (weights.size(-1) - self.cells, 0), value=1)
            mixed = (weights * factor[:, None, None]) @ call.values
            output = call.output.clone()  # which keeps its strides, for the view that may follow
            output[:, :, self.rows] = mixed
            return output

        if name := self.anatomy.features:
            if (factor := ratio(_norms(outputs[name]))) is not None:
                outputs[name] = outputs[name] * factor.view(-1, 1, *outputs[name].shape[2:])
            with _replaying(self.network, outputs):
                logits = self.logits(encoded.pixels)
        else:
            with _replaying(self.network, outputs), Probe(edit):
                logits = self.logits(encoded.pixels)
        used = own[-1] if attention is None else attention
        return Output(logits, used, torch.ones_like(used, dtype=torch.bool))


def _norms(features: Tensor) -> Tensor:
    """[batch, channels, rows, columns] -> each cell's share of the norms, [batch, cells]."""
    return normalize(features.float().norm(dim=1).flatten(1), p=1, eps=TINY)


def _copy(output: Any) -> Any:
    """What follows a module may change its output in place."""
    return output.clone() if isinstance(output, Tensor) else output


@contextmanager
def _replaying(network: nn.Module, outputs: Mapping[str, Any]) -> Iterator[None]:
    """These modules give their stored outputs, and compute nothing."""
    modules = {network.get_submodule(name): x for name, x in outputs.items()}
    for module, output in modules.items():
        module.forward = lambda *_, _output=output, **__: _copy(_output)
    try:
        yield
    finally:
        for module in modules:
            del module.forward
