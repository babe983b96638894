"""NetVLAD's matrix form against the direct sum, forward and backward, at the paper's size."""

import torch
from common import DEVICE, publish, race
from needs import sized
from torch import Tensor

from sdc.models.pooling.aggregators import NetVLAD

# These are of VGG-16's last convolution, at 448 pixels.
BATCH, REGIONS, CHANNELS, WORDS = 2, sized(28 * 28, tiny=9), 512, 64


def direct(model: NetVLAD, features: Tensor, weights: Tensor) -> Tensor:
    residuals = features[:, :, None] - model.centres  # [batch, regions, words, channels]
    return (model.assign(features, weights)[..., None] * residuals).sum(1)


if __name__ == "__main__":
    torch.manual_seed(0)
    vlad = NetVLAD(CHANNELS, WORDS).to(DEVICE)
    vlad.start(torch.randn(WORDS, CHANNELS), sharpness=0.02)
    inputs = torch.randn(BATCH, REGIONS, CHANNELS, device=DEVICE, requires_grad=True)
    shares = torch.rand(BATCH, REGIONS, device=DEVICE).softmax(-1)
    ways = lambda: vlad.residuals(inputs, shares), lambda: direct(vlad, inputs, shares)
    publish("netvlad", race(*ways, [inputs, *vlad.parameters()]))
