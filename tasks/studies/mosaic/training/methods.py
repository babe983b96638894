"""What each method is made of."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torch import Tensor

from .....models.mosaic.focus_classify import (
    Architecture,
    FocusClassify,
    HardFocusClassify,
    MixtureFocusClassify,
    OracleFocusClassify,
)
from .....models.mosaic.losses import contrast_loss, entropy_loss, hard_loss, soft_loss, warm_loss
from .....models.shared.contract import AttentionModel
from .....models.shared.mechanisms import (
    Mechanism,
    entmax15,
    softmax,
    sparsemax,
    spherical_softmax,
    uniform,
)
from ....core.settings import method_of
from ....training.own_parts import install_mechanism, own_model
from ....training.runs import Run
from ....training.task import Role

Loss = Callable[..., Tensor]  # (model, mosaics, label, **hyper) -> [batch]
Builder = Callable[[Architecture, int], AttentionModel[Any, Any]]  # the second is the seed

GATES = 64


def _plain(mechanism: Mechanism, kind: type[FocusClassify] = FocusClassify) -> Builder:
    return lambda architecture, seed: kind(architecture, mechanism)


def _hard(architecture: Architecture, seed: int) -> FocusClassify:
    return HardFocusClassify(architecture, softmax, seed)


def _gated(architecture: Architecture, seed: int) -> FocusClassify:
    focus = replace(architecture.focus, gates=GATES)
    return FocusClassify(replace(architecture, focus=focus), softmax)


_soft = _plain(softmax)


@dataclass(frozen=True)
class Method:
    build: Builder = _soft
    losses: tuple[Loss, ...] = (soft_loss,)  # one for each phase
    phase_starts: tuple[float, ...] = ()  # of those after the first, as shares of the training
    role: Role | None = None
    compares: bool = False  # each mosaic with the rest of its batch

    def loss(self, phase: int, hyper: dict[str, float]) -> Loss:
        return partial(self.losses[phase], **{k: v for k, v in hyper.items() if k != "lr"})


METHODS = {
    "SM": Method(),
    "ER": Method(losses=(entropy_loss,)),
    "SpMax": Method(_plain(sparsemax)),
    "SSM": Method(_plain(spherical_softmax)),
    "HA": Method(_hard, losses=(hard_loss,)),
    "Ent15": Method(_plain(entmax15)),
    "LVML": Method(_plain(softmax, MixtureFocusClassify)),
    "Hybrid": Method(_hard, losses=(soft_loss, hard_loss), phase_starts=(1 / 2,)),
    "Gated": Method(_gated),
    "Warm": Method(losses=(warm_loss, soft_loss), phase_starts=(1 / 3,)),
    "Contrast": Method(losses=(contrast_loss,), compares=True),
    "Uniform": Method(_plain(uniform), role="control"),
    "Oracle": Method(_plain(softmax, OracleFocusClassify), role="supervised"),
}


def choose_method(run: Run) -> Method:
    if run.plugin is None:
        return METHODS[method_of(run.variant)]
    return Method(partial(_build_own, run), losses=(run.parts.loss or soft_loss,))


def _build_own(run: Run, architecture: Architecture, seed: int) -> AttentionModel[Any, Any]:
    model = own_model(run.parts, architecture) or FocusClassify(architecture, softmax)
    install_mechanism(run.parts, model, run.variant)
    return model
