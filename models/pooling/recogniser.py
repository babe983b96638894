"""A pooling on its backbone, which is frozen until fine-tuning begins."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor, nn

from ..shared.contract import AttentionModel, Output
from ..shared.feature_grid import Tunable


@dataclass(frozen=True, kw_only=True)
class Architecture:
    channels: int
    grid: tuple[int, int]
    classes: int


class Pictures(NamedTuple):
    features: Tensor  # [batch, rows, columns, channels] from the frozen backbone, or else pixels
    pixels: Tensor | None  # [batch, height, width, 3] in uint8, if the backbone is to be fine-tuned


class Recogniser(Tunable, AttentionModel[Pictures, Any]):
    """`stem` trains from the start."""

    def __init__(
        self,
        pooling: AttentionModel[Tensor, Any],
        mean: Tensor,
        std: float,
        stem: nn.Module,
        backbone: nn.Module | None,
    ) -> None:
        super().__init__(backbone, mean, std)
        self.pooling, self.stem = pooling, stem
        self.only_blocks, self.may_sum_under_one = pooling.only_blocks, pooling.may_sum_under_one

    def feature_map(self, inputs: Pictures) -> Tensor:
        features = self.retake(self.standardise(inputs.features), inputs.pixels)
        return self.stem(features).permute(0, 3, 1, 2)

    def encode(self, inputs: Pictures) -> Any:
        return self.pooling.encode(self.feature_map(inputs))

    def decode(self, encoded: Any, attention: Tensor | None = None) -> Output:
        return self.pooling.decode(encoded, attention)
