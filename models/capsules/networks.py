"""CapsNet and AA-Caps on one stem, and a plain CNN of like size."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from ..shared.contract import AttentionModel, Output
from .agreement import FINAL, PRIMARY, Agreed, Routing, SelfAttention, squash
from .fourier import StridedConvolution

RECONSTRUCTION_WEIGHT = 0.0005


@dataclass(frozen=True, kw_only=True)
class Architecture:
    picture: tuple[int, int, int] = (28, 28, 1)  # height, width and channels
    classes: int = 10
    channels: int = 256
    types: int = 32

    @property
    def grid(self) -> tuple[int, int]:
        rows, columns = ((side - 17) // 2 + 1 for side in self.picture[:2])
        return rows, columns


class Stem(nn.Sequential):
    """[batch, height, width, channels] -> [batch, places, types, 8]."""

    def __init__(self, architecture: Architecture) -> None:
        channels, outputs = architecture.channels, architecture.types * PRIMARY
        first = nn.Conv2d(architecture.picture[2], channels, 9)
        super().__init__(first, nn.ReLU(), StridedConvolution(channels, outputs))
        for convolution in (first, self[2]):  # or the squash would start with almost no gradient
            nn.init.kaiming_normal_(convolution.get_parameter("weight"))

    def forward(self, input: Tensor) -> Tensor:
        maps = super().forward(input.permute(0, 3, 1, 2))
        return maps.flatten(2).mT.unflatten(2, (-1, PRIMARY))


class CapsuleNetwork(AttentionModel[Tensor, Agreed]):
    """Its logits are the logarithms of the class capsules' lengths."""

    def __init__(self, architecture: Architecture, passes: int | None) -> None:
        """`passes` of routing, or None for self-attention."""
        super().__init__()
        grid, types, classes = architecture.grid, architecture.types, architecture.classes
        self.picture, self.stem, self.routes = (
            architecture.picture,
            Stem(architecture),
            bool(passes),
        )
        self.agreement = (
            Routing(math.prod(grid), types, classes, passes)
            if passes
            else SelfAttention(grid, types, classes)
        )
        self.decoder = nn.Sequential(
            *(nn.Linear(self.agreement.length * (classes if passes else 1), 512), nn.ReLU()),
            *(nn.Linear(512, 1024), nn.ReLU()),
            *(nn.Linear(1024, math.prod(self.picture)), nn.Sigmoid()),
        )

    def encode(self, inputs: Tensor) -> Agreed:
        return self.agreement(squash(self.stem(inputs)))

    def decode(self, encoded: Agreed, attention: Tensor | None = None) -> Output:
        agreed = encoded if attention is None else self.agreement.edit(encoded, attention[:, 0])
        logits = agreed.capsules.norm(dim=-1).clamp(min=1e-30).log()
        return _output(logits, agreed.attention[:, None])

    def loss(self, pictures: Tensor, label: Tensor) -> Tensor:
        capsules = self.agreement.capsules(squash(self.stem(pictures)))
        error = (self._redraw(capsules, label) - pictures).square().flatten(1).sum(1)
        return margin_loss(capsules.norm(dim=-1), label) + RECONSTRUCTION_WEIGHT * error

    def reconstruct(self, pictures: Tensor) -> Tensor:
        """From the predicted class's capsule."""
        capsules = self.agreement.capsules(squash(self.stem(pictures)))
        return self._redraw(capsules, capsules.norm(dim=-1).argmax(-1))

    def _redraw(self, capsules: Tensor, chosen: Tensor) -> Tensor:
        kept = capsules * one_hot(chosen, capsules.shape[1])[..., None]
        return self.decoder(kept.flatten(1) if self.routes else kept.sum(1)).view(-1, *self.picture)


class PlainNetwork(AttentionModel[Tensor, Tensor]):
    """The same stem, and a dense layer as large as CapsNet's votes. Its attention is flat."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        inputs, classes = (
            math.prod(architecture.grid) * architecture.types * PRIMARY,
            architecture.classes,
        )
        self.stem = Stem(architecture)
        self.classifier = nn.Sequential(
            nn.Linear(inputs, classes * FINAL), nn.ReLU(), nn.Linear(classes * FINAL, classes)
        )

    def encode(self, inputs: Tensor) -> Tensor:
        return self.stem(inputs).relu().flatten(2)

    def decode(self, encoded: Tensor, attention: Tensor | None = None) -> Output:
        batch, places, _ = encoded.shape
        if attention is None:
            attention = torch.full((batch, 1, places), 1 / places, device=encoded.device)
        return _output(self.classifier((encoded * places * attention.mT).flatten(1)), attention)


def margin_loss(lengths: Tensor, label: Tensor) -> Tensor:
    is_true = one_hot(label, lengths.shape[-1]).bool()
    return torch.where(is_true, (0.9 - lengths).relu() ** 2, 0.5 * (lengths - 0.1).relu() ** 2).sum(
        -1
    )


def _output(logits: Tensor, attention: Tensor) -> Output:
    return Output(logits, attention, torch.ones_like(attention, dtype=torch.bool))
