"""A few trained convolutions, for pictures that need no backbone."""

import torch
from torch import Tensor, nn


class Stem(nn.Module):
    """[batch, height, width, 3] -> [batch, rows, columns, width], with each cell's place added."""

    def __init__(self, stride: int, width: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.layers, inputs = nn.Sequential(), 3
        for remaining in reversed(range(stride.bit_length() - 1)):
            outputs = max(width >> remaining, 1)
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
            self.layers.extend([convolution, nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU()])
            inputs = outputs
        self.rows = nn.Parameter(0.1 * torch.randn(grid[0], 1, width))
        self.columns = nn.Parameter(0.1 * torch.randn(grid[1], width))

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.layers(pixels.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return features + self.rows + self.columns
