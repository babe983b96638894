"""The capsule stem's Fourier convolution against PyTorch's own, at MNIST's published size."""

import torch
from common import publish, race
from needs import sized
from torch.nn.functional import conv2d

from sdc.models.capsules.fourier import StridedConvolution

if __name__ == "__main__":
    torch.manual_seed(0)
    batch, channels = sized((128, 256), tiny=(64, 128))  # the least for which it is used
    layer = StridedConvolution(channels, channels)
    leaves = [torch.randn(batch, channels, 20, 20).div(20).requires_grad_(), *layer.parameters()]
    ways = lambda: layer(leaves[0]), lambda: conv2d(*leaves, stride=2)
    publish("fourier", race(*ways, leaves))
