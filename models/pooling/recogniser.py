"""A pooling on its backbone, which is frozen until fine-tuning begins."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..shared.contract import AttentionModel, Output


@dataclass(frozen=True, kw_only=True)
class Architecture:
    channels: int
    grid: tuple[int, int]
    classes: int


class Pictures(NamedTuple):
    features: Tensor  # [batch, rows, columns, channels] from the frozen backbone, or else pixels
    pixels: Tensor | None  # [batch, height, width, 3] in uint8, if the backbone is to be fine-tuned


class Recogniser(AttentionModel[Pictures, Any]):
    """`stem` trains from the start. `backbone` takes over from the stored features once `tuned`."""

    mean: Tensor
    tuned: Tensor

    def __init__(
        self,
        pooling: AttentionModel[Tensor, Any],
        mean: Tensor,
        std: float,
        stem: nn.Module,
        backbone: nn.Module | None,
    ) -> None:
        super().__init__()
        self.pooling, self.stem, self.backbone, self.std = pooling, stem, backbone, std
        self.only_blocks, self.may_sum_under_one = pooling.only_blocks, pooling.may_sum_under_one
        self.register_buffer("mean", mean)
        self.register_buffer("tuned", torch.tensor(False))
        self.is_tuned = False  # the same, since reading a buffer would wait for the GPU
        self.register_load_state_dict_post_hook(lambda own, _: own.tune(bool(own.tuned)))

    def tune(self, tuned: bool) -> None:
        self.is_tuned = tuned
        self.tuned.fill_(tuned)

    def feature_map(self, inputs: Pictures) -> Tensor:
        features = inputs.features
        if self.backbone is not None and self.is_tuned:
            features = self.backbone.eval()(inputs.pixels)  # batch statistics stay as pretrained
        return self.stem((features.float() - self.mean) / self.std).permute(0, 3, 1, 2)

    def encode(self, inputs: Pictures) -> Any:
        return self.pooling.encode(self.feature_map(inputs))

    def decode(self, encoded: Any, attention: Tensor | None = None) -> Output:
        return self.pooling.decode(encoded, attention)
