"""A pooling on its backbone, which is frozen until fine-tuning begins."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..shared.contract import AttentionModel, Output
from .poolings import Pooling


class Pictures(NamedTuple):
    features: Tensor  # [batch, rows, columns, channels] from the frozen backbone, or else pixels
    pixels: Tensor | None  # [batch, height, width, 3] in uint8, if the backbone is to be fine-tuned


class Recogniser(AttentionModel[Pictures, Tensor]):
    """`stem` trains from the start. `backbone` takes over from the stored features once `tuned`."""

    mean: Tensor
    tuned: Tensor

    def __init__(
        self,
        pooling: Pooling,
        mean: Tensor,
        std: float,
        stem: nn.Module,
        backbone: nn.Module | None,
    ) -> None:
        super().__init__()
        self.pooling, self.stem, self.backbone, self.std = pooling, stem, backbone, std
        self.only_blocks = pooling.only_blocks
        self.register_buffer("mean", mean)
        self.register_buffer("tuned", torch.tensor(False))

    def feature_map(self, inputs: Pictures) -> Tensor:
        features = inputs.features
        if self.backbone is not None and self.tuned:
            features = self.backbone.eval()(inputs.pixels)  # batch statistics stay as pretrained
        return self.stem((features.float() - self.mean) / self.std).permute(0, 3, 1, 2)

    def encode(self, inputs: Pictures) -> Tensor:
        return self.pooling.encode(self.feature_map(inputs))

    def decode(self, encoded: Tensor, attention: Tensor | None = None) -> Output:
        return self.pooling.decode(encoded, attention)
