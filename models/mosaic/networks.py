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
    gates: int = 0  # the width of a gated output layer; 0 gives a linear one


class Network(nn.Module):
    """Hidden layers with ReLU between them, then a linear output. Weights start Xavier-normal."""

    def __init__(self, input_shape: Shape, layers: Layers, outputs: int) -> None:
        super().__init__()
        self.convolutions, self.hidden = nn.ModuleList(), nn.ModuleList()
        self.shapes = [input_shape]  # shapes[n] is what layer n gives; the input is layer 0
        if len(input_shape) == 3:
            for depth, channels in enumerate(layers.channels, start=1):
                self._add_convolution(channels, depth % layers.pool_every == 0, layers.bias)
        for width in layers.widths:
            self.hidden.append(_OnColumns(math.prod(self.shapes[-1]), width, layers.bias))
            self.shapes.append((width,))
        inputs = math.prod(self.shapes[-1])
        self.output = (
            _Gated(inputs, layers.gates, outputs, layers.bias)
            if layers.gates
            else _OnColumns(inputs, outputs, layers.bias)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """[n, *input_shape] -> [n, outputs]."""
        return self.tap(inputs, layer=0)[0]

    def tap(self, inputs: Tensor, layer: int) -> tuple[Tensor, Tensor]:
        """Return the output and φ: the input at layer 0, else tanh of that pre-activation."""
        features = maps = inputs
        for depth, convolution in enumerate(self.convolutions, start=1):
            before_activation = convolution(maps)
            if depth == layer:
                features = before_activation.tanh()
            maps = before_activation.relu()
        columns = maps.flatten(1).T.contiguous()
        for depth, linear in enumerate(self.hidden, start=len(self.convolutions) + 1):
            before_activation = linear(columns)
            if depth == layer:
                features = before_activation.tanh().T
            columns = before_activation.relu()
        return self.output(columns).T, features

    def _add_convolution(self, channels: int, pool: bool, bias: bool) -> None:
        before, height, width = self.shapes[-1]
        stride = 2 if pool and min(height, width) >= 4 else 1
        convolution = nn.Conv2d(before, channels, 3, padding=1, bias=False)
        nn.init.xavier_normal_(convolution.weight)
        # Pooling comes first, which leaves the normalisation a quarter of the work.
        pooling = nn.MaxPool2d(2) if stride == 2 else nn.Identity()
        normalisation = nn.BatchNorm2d(channels, affine=bias)
        self.convolutions.append(nn.Sequential(convolution, pooling, normalisation))
        self.shapes.append((channels, height // stride, width // stride))


class _OnColumns(nn.Linear):
    """[inputs, n] -> [outputs, n]. With narrow layers, work along n vectorises much better."""

    def reset_parameters(self) -> None:
        nn.init.xavier_normal_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        product = self.weight @ input
        return product if self.bias is None else product + self.bias[:, None]


class _Gated(nn.Module):
    """wᵀ(tanh(V h) ⊙ sigmoid(U h)), on columns (Ilse, Tomczak and Welling, 2018)."""

    def __init__(self, inputs: int, width: int, outputs: int, bias: bool) -> None:
        super().__init__()
        self.value, self.gate = _OnColumns(inputs, width, bias), _OnColumns(inputs, width, bias)
        self.score = _OnColumns(width, outputs, bias)

    def forward(self, columns: Tensor) -> Tensor:
        return self.score(self.value(columns).tanh() * self.gate(columns).sigmoid())
