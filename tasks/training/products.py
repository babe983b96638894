"""The quickest way to each matrix product of a recorded step on a CPU, chosen by its shape.

Only one run's shape counts, so that a run gives the same bits in a stack of any size.
"""

import torch
from torch import Tensor

from ..core.device import fast_cpu_products

LARGE = 2**20  # multiplications; in a smaller product, oneDNN's overhead outweighs its speed
THIN, LONG = 3, 128  # a side that is hardly one, and a sum that is worth vectorising


def is_large(left: Tensor, right: Tensor) -> bool:
    return left.shape[1] * left.shape[2] * right.shape[2] >= LARGE


def run_by_run(left: Tensor, right: Tensor) -> Tensor:
    """`bmm` for large matrices. oneDNN might order its sums by the size of the stack."""
    products = left.new_empty(*left.shape[:2], right.shape[2])
    with fast_cpu_products():
        for run in range(len(products)):
            torch.mm(left[run], right[run], out=products[run])
    return products


def outer_as_elementwise(left: Tensor, right: Tensor) -> Tensor:
    """A decomposition of `bmm`, in which NotImplemented keeps the original."""
    return left * right if left.shape[2] == 1 else NotImplemented


def thin_as_elementwise(left: Tensor, right: Tensor) -> Tensor:
    """Likewise, for the compiler, which fuses these into the loops before and after them."""
    (_, rows, inner), columns = left.shape, right.shape[2]
    if inner <= THIN:
        first, *others = (left[:, :, x, None] * right[:, None, x] for x in range(inner))
        return sum(others, first)
    if min(rows, columns) > THIN:
        return NotImplemented
    if inner >= LONG:
        return (left[:, :, None] * right.mT.contiguous()[:, None]).sum(-1)
    return (left[..., None] * right[:, None]).sum(2)
