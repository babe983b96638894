"""SDC Bench: does the attention point at the evidence?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .models.pooling.poolings import Pooling as Pooling
    from .models.shared.contract import AttentionModel as AttentionModel
    from .models.shared.contract import Output as Output
    from .tasks.maps.api import score as score
    from .tasks.maps.evidence import evidence_from_boxes as evidence_from_boxes
    from .tasks.maps.evidence import evidence_from_mask as evidence_from_mask
    from .tasks.plugins.registry import register_loss as register_loss
    from .tasks.plugins.registry import register_mechanism as register_mechanism
    from .tasks.plugins.registry import register_model as register_model
    from .tasks.trained import load as load

__version__ = "0.1.0"

# Imported on first use, so that `sdc --help` needs no torch.
_PUBLIC = {
    "AttentionModel": ".models.shared.contract",
    "Output": ".models.shared.contract",
    "Pooling": ".models.pooling.poolings",
    "evidence_from_boxes": ".tasks.maps.evidence",
    "evidence_from_mask": ".tasks.maps.evidence",
    "load": ".tasks.trained",
    "register_loss": ".tasks.plugins.registry",
    "register_mechanism": ".tasks.plugins.registry",
    "register_model": ".tasks.plugins.registry",
    "score": ".tasks.maps.api",
}


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name], __name__), name)


def __dir__() -> list[str]:
    return [*_PUBLIC, "__version__"]
