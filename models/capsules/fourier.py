"""The stem's 9×9 convolution of stride 2, as products in the Fourier domain.

It is nearly all of a capsule network's work, and on MNIST this needs a third of the operations.
"""

import math
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, pixel_unshuffle

LEAST_BATCH, LEAST_CHANNELS = 64, 128  # to repay the transforms
GROUP = 32  # channels at a time, so that no tensor is large enough to be paged in afresh
LARGEST_SIDE = 24  # of the input; the weights' spectrum grows with its area


class StridedConvolution(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 9, stride=2)

    def forward(self, input: Tensor) -> Tensor:
        batch, channels, *sides = input.shape
        pays = batch >= LEAST_BATCH and channels >= LEAST_CHANNELS and max(sides) <= LARGEST_SIDE
        if pays and input.is_cpu and not torch.is_autocast_enabled("cpu"):
            return self.by_fourier(input)
        return super().forward(input)

    def by_fourier(self, input: Tensor) -> Tensor:
        size, reach = [math.ceil(side / 2) for side in input.shape[2:]], self.kernel_size[0] // 2
        products = reduce(
            Tensor.add_,
            (
                _spectrum(_phases(kernels), size) @ _spectrum(_phases(maps), size).mT
                for maps, kernels in zip(
                    input.split(GROUP, 1), self.weight.split(GROUP, 1), strict=True
                )
            ),
        )
        (cos_cos, cos_sin), (sin_cos, sin_sin) = (x.chunk(2, -1) for x in products.chunk(2, -2))
        correlation = torch.complex(cos_cos + sin_sin, sin_cos - cos_sin)  # X conj(W)
        whole = torch.fft.irfft2(correlation.permute(3, 2, 0, 1), size)
        return whole[..., :-reach, :-reach] + self.get_parameter("bias")[:, None, None]


def _phases(maps: Tensor) -> Tensor:
    """Even and odd rows and columns become channels, and so a stride of 2 becomes one of 1."""
    return pixel_unshuffle(pad(maps, (0, maps.shape[3] % 2, 0, maps.shape[2] % 2)), 2)


def _spectrum(maps: Tensor, size: list[int]) -> Tensor:
    """[n, channels, h, w] -> [*frequencies, 2n, channels]: sums against cosines, then sines.

    For so small a map, one matrix product is much quicker than an FFT.
    """
    (rows, columns), (count, channels, height, width) = size, maps.shape
    down = torch.outer(torch.arange(rows), torch.arange(height)) % rows / rows
    across = torch.outer(torch.arange(columns // 2 + 1), torch.arange(width)) % columns / columns
    angles = 2 * math.pi * (down[:, None, :, None] + across[:, None]).flatten(2)
    waves = torch.stack([angles.cos(), angles.sin()], 2).flatten(0, 2).to(maps)
    return (waves @ maps.reshape(count * channels, -1).T).view(rows, -1, 2 * count, channels)
