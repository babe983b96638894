"""Take a part out of pictures."""

import torch
from torch import Tensor


def blank(pixels: Tensor, covered: Tensor) -> Tensor:
    """Give the pixels that are `covered`, [batch, 1, height, width], the mean colour of the rest.

    The whole picture's mean would still tell something of what was removed.
    """
    left = 1 - covered * (covered < 1).flatten(1).any(1)[:, None, None, None]
    colour = (pixels * left).sum((2, 3), keepdim=True) / left.sum((2, 3), keepdim=True)
    return torch.where(covered > 0, colour, pixels)
