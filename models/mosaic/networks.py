"""The focus network f and the classifier g: 3×3 convolutions, then linear layers."""

import math
from dataclasses import dataclass

from torch import Tensor, nn

Shape = tuple[int, ...]  # (features,) or (channels, height, width)


@dataclass(frozen=True, kw_only=True)
class Layers:
    channels: tuple[int, ...] = ()  # of the convolutions; a vector input skips them
    widths: tuple[int, ...] = ()  # of the hidden linear layers
    pool_every: int = 1  # halve the map after every this many convolutions, down to 2×2
    bias: bool = True


class Network(nn.Module):
    """Hidden layers with ReLU between them, then a linear output. Weights start Xavier-normal."""

    def __init__(self, input_shape: Shape, layers: Layers, outputs: int) -> None:
        super().__init__()
        self.hidden = nn.ModuleList()
        self.shapes = [input_shape]  # shapes[n] is what layer n gives; the input is layer 0
        if len(input_shape) == 3:
            for depth, channels in enumerate(layers.channels, start=1):
                self._add_convolution(channels, depth % layers.pool_every == 0, layers.bias)
        for width in layers.widths:
            self.hidden.append(_linear(self.shapes[-1], width, layers.bias))
            self.shapes.append((width,))
        self.output = _linear(self.shapes[-1], outputs, layers.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        """[n, *input_shape] -> [n, outputs]."""
        return self.tap(inputs, layer=0)[0]

    def tap(self, inputs: Tensor, layer: int) -> tuple[Tensor, Tensor]:
        """Return the output and φ: the input at layer 0, else tanh of that pre-activation."""
        features = activation = inputs
        for depth, hidden in enumerate(self.hidden, start=1):
            before_activation = hidden(activation)
            if depth == layer:
                features = before_activation.tanh()
            activation = before_activation.relu()
        return self.output(activation), features

    def _add_convolution(self, channels: int, pool: bool, bias: bool) -> None:
        before, height, width = self.shapes[-1]
        stride = 2 if pool and min(height, width) >= 4 else 1
        convolution = nn.Conv2d(before, channels, 3, padding=1, bias=False)
        nn.init.xavier_normal_(convolution.weight)
        # Pooling comes first, which leaves the normalisation a quarter of the work.
        pooling = nn.MaxPool2d(2) if stride == 2 else nn.Identity()
        normalisation = nn.BatchNorm2d(channels, affine=bias)
        self.hidden.append(nn.Sequential(convolution, pooling, normalisation))
        self.shapes.append((channels, height // stride, width // stride))


def _linear(input_shape: Shape, width: int, bias: bool) -> nn.Module:
    linear = nn.Linear(math.prod(input_shape), width, bias=bias)
    nn.init.xavier_normal_(linear.weight)
    if bias:
        nn.init.zeros_(linear.bias)
    return linear if len(input_shape) == 1 else nn.Sequential(nn.Flatten(), linear)
