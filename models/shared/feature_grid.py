"""One level of a timm network's features, from raw pixels."""

from typing import Any

import torch
from torch import Tensor, nn


class FeatureGrid(nn.Module):
    """[batch, height, width, 3] in uint8 -> [batch, rows, columns, channels]."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: Any, level: int) -> None:
        super().__init__()
        self.network, self.level = network, level
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(network.pretrained_cfg[name]))

    def forward(self, pixels: Tensor) -> Tensor:
        grid = self.network(((pixels / 255 - self.mean) / self.std).permute(0, 3, 1, 2))[self.level]
        channels_last = getattr(self.network, "output_fmt", None) == "NHWC"
        return grid if channels_last else grid.permute(0, 2, 3, 1)
