"""The losses that masks add to fine-tuning. Each gives a value for every picture.

Pixels are [batch, 3, size, size], and a mask is [batch, 1, size, size], from 0 to 1.
"""

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import adaptive_avg_pool2d, cross_entropy, max_pool2d

from ..shared.blanking import blank
from .classifier import Classifier

LEAST = 1e-6  # of a share whose logarithm is taken
RIM = 0.04  # of the picture's side: how far an object may reach beyond its mask


def attention_loss(model: Classifier, pixels: Tensor, mask: Tensor) -> Tensor:
    """Give -log of each head's mass on the evidence in the last layer, averaged over the heads."""
    evidence = adaptive_avg_pool2d(mask, model.anatomy.side).flatten(2)
    return -((model.maps(pixels) * evidence).sum(2) + LEAST).log().mean(1)


def gradient_loss(model: Classifier, pixels: Tensor, mask: Tensor, label: Tensor) -> Tensor:
    """Give -log of the share of the squared input gradient that lies on the evidence.

    Ross et al. (2017) penalise the squared gradient outside it. As a share it has no scale, so one
    weight suits every network, and shrinking the logits gains nothing.
    """
    pixels = pixels.detach().requires_grad_()
    with sdpa_kernel(SDPBackend.MATH):  # the fused kernels have no second derivative
        logits = model.logits(pixels).float()
    margin = logits.gather(1, label[:, None])[:, 0] - logits.mean(1)
    [gradient] = torch.autograd.grad(margin.sum(), pixels, create_graph=True)
    energy = gradient.square().sum(1, keepdim=True)
    share = (energy * mask).sum((1, 2, 3)) / energy.sum((1, 2, 3)).clamp(min=1e-30)
    return -(share + LEAST).log()


def swap_loss(model: Classifier, swapped: Tensor, label: Tensor, background: Tensor) -> Tensor:
    """An object keeps its class on any background, and a background alone favours no class.

    The second term is the divergence of a uniform answer from the model's.
    """
    of_object, of_background = model.logits(torch.cat([swapped, background])).float().chunk(2)
    uniform = torch.full_like(of_background, 1 / of_background.size(1))
    doubt = cross_entropy(of_background, uniform, reduction="none") + uniform[:, 0].log()
    return cross_entropy(of_object, label, reduction="none") + doubt


def background_of(pixels: Tensor, mask: Tensor) -> Tensor:
    """Paint over each object and its rim with the mean colour of the rest."""
    rim = round(RIM * mask.size(-1))
    return blank(pixels, max_pool2d((mask > 0).float(), 2 * rim + 1, stride=1, padding=rim))


def paste(pixels: Tensor, mask: Tensor, background: Tensor) -> Tensor:
    return torch.lerp(background, pixels, mask)
