"""A few convolutions to train, for pictures that need no backbone."""

from torch import Tensor, nn


class Convolutions(nn.Sequential):
    """[batch, height, width, 3] -> [batch, rows, columns, width]. The stride is a power of 2."""

    def __init__(self, stride: int, width: int) -> None:
        super().__init__()
        inputs = 3
        for remaining in reversed(range(stride.bit_length() - 1)):
            outputs = max(width >> remaining, 1)
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
            self.extend([convolution, nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU()])
            inputs = outputs

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
