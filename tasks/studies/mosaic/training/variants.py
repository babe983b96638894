"""What each method is made of."""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from .....models.mosaic.focus_classify import (
    Architecture,
    FocusClassify,
    HardFocusClassify,
    Mosaics,
)
from .....models.mosaic.losses import entropy_loss, hard_loss, soft_loss
from .....models.shared.mechanisms import softmax, sparsemax, spherical_softmax

Loss = Callable[[FocusClassify, Mosaics, Tensor], Tensor]

MECHANISMS = {
    "SM": softmax,
    "ER": softmax,
    "SpMax": sparsemax,
    "SSM": spherical_softmax,
    "HA": softmax,
}


def build_model(method: str, architecture: Architecture, seed: int) -> FocusClassify:
    if method == "HA":
        return HardFocusClassify(architecture, MECHANISMS[method], seed)
    return FocusClassify(architecture, MECHANISMS[method])


def choose_loss(method: str, hyper: dict[str, float]) -> Loss:
    if method == "ER":
        return partial(entropy_loss, entropy_weight=hyper["entropy_weight"])
    return hard_loss if method == "HA" else soft_loss
