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
from .....models.mosaic.losses import entropy_loss, hard_loss, soft_loss, warm_loss
from .....models.shared.contract import AttentionModel
from .....models.shared.mechanisms import (
    Mechanism,
    entmax15,
    softmax,
    sparsemax,
    spherical_softmax,
    uniform,
)
from ....plugins.mechanism import OwnMechanism
from ....plugins.registry import Parts
from ....settings import method_of
from ....train.runs import Run
from ...interface import Role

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
    about: str
    build: Builder = _soft
    losses: tuple[Loss, ...] = (soft_loss,)  # one for each phase
    phase_starts: tuple[float, ...] = ()  # of those after the first, as shares of the training
    role: Role | None = None

    def loss(self, phase: int, hyper: dict[str, float]) -> Loss:
        return partial(self.losses[phase], **{k: v for k, v in hyper.items() if k != "lr"})


METHODS = {
    "SM": Method("softmax"),
    "ER": Method("softmax with an entropy penalty", losses=(entropy_loss,)),
    "SpMax": Method("sparsemax", _plain(sparsemax)),
    "SSM": Method("spherical softmax", _plain(spherical_softmax)),
    "HA": Method(
        "hard attention, which predicts from the top segment alone and is measured by its softmax "
        "weights",
        _hard,
        losses=(hard_loss,),
    ),
    "Ent15": Method("1.5-entmax", _plain(entmax15)),
    "LVML": Method(
        "a mixture of the segments' own answers, trained on its likelihood",
        _plain(softmax, MixtureFocusClassify),
    ),
    "Hybrid": Method(
        "soft attention for half the training, then hard attention",
        _hard,
        losses=(soft_loss, hard_loss),
        phase_starts=(1 / 2,),
    ),
    "Gated": Method("gated attention, as in multiple-instance learning", _gated),
    "Warm": Method(
        "softmax, after a third of the training spent on each segment alone, without the evidence",
        losses=(warm_loss, soft_loss),
        phase_starts=(1 / 3,),
    ),
    "Uniform": Method("flat attention", _plain(uniform), role="control"),
    "Oracle": Method(
        "attention put on the evidence", _plain(softmax, OracleFocusClassify), role="supervised"
    ),
}


def choose_method(run: Run) -> Method:
    name = method_of(run.variant)
    if run.plugin is None:
        return METHODS[name]
    parts, about = run.plugin.load()[name], run.plugin.describe(name)
    return Method(about, partial(_build_own, parts), losses=(parts.loss or soft_loss,))


def _build_own(parts: Parts, architecture: Architecture, seed: int) -> AttentionModel[Any, Any]:
    if parts.model:
        return parts.model(architecture)
    # The mechanism comes last, so that f and g start from the same weights as in SM.
    model = FocusClassify(architecture, softmax)
    if parts.mechanism:
        model.mechanism = OwnMechanism(parts.new_mechanism())
    return model
