"""What stands in for a backbone."""

import torch
from torch import Tensor, nn

from ..shared.convolutions import Convolutions


class Stem(nn.Module):
    """[batch, height, width, 3] -> [batch, rows, columns, width], with each cell's place added."""

    def __init__(self, stride: int, width: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.layers = Convolutions(stride, width)
        self.rows = nn.Parameter(0.1 * torch.randn(grid[0], 1, width))
        self.columns = nn.Parameter(0.1 * torch.randn(grid[1], width))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.layers(pixels) + self.rows + self.columns
