"""One level of a timm network's features, from raw pixels, and its fine-tuning."""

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


class Tunable(nn.Module):
    """A backbone that takes over from its stored features once fine-tuning begins."""

    mean: Tensor
    tuned: Tensor

    def __init__(self, backbone: nn.Module | None, mean: Tensor, std: float) -> None:
        super().__init__()
        self.backbone, self.std = backbone, std
        self.register_buffer("mean", mean)
        self.register_buffer("tuned", torch.tensor(False))
        self.is_tuned = False  # the same, since reading a buffer would wait for the GPU
        self.register_load_state_dict_post_hook(lambda own, _: own.tune(bool(own.tuned)))

    def tune(self, tuned: bool) -> None:
        self.is_tuned = tuned
        self.tuned.fill_(tuned)

    def standardise(self, features: Tensor) -> Tensor:
        return (features.float() - self.mean) / self.std

    def retake(self, stored: Tensor, pixels: Tensor | None) -> Tensor:
        """Standardised features: those `stored`, or once tuned its own of the same pictures."""
        if self.backbone is None or pixels is None or not self.is_tuned:
            return stored
        features = self.backbone.eval()(pixels.flatten(0, -4))  # batch statistics stay pretrained
        return self.standardise(features).reshape(stored.shape)
