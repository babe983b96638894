"""SDC Bench: does the attention point at the evidence?"""

from typing import TYPE_CHECKING

from .tasks.core.lazy import export_lazily
from .tasks.core.version import __version__ as __version__

if TYPE_CHECKING:
    from .models.captioning.captioner import Captioner as Captioner
    from .models.change.captioner import ChangeCaptioner as ChangeCaptioner
    from .models.pooling.poolings import Pooling as Pooling
    from .models.shared.contract import AttentionModel as AttentionModel
    from .models.shared.contract import Output as Output
    from .tasks.audit.methods import register_map as register_map
    from .tasks.core.plugins import register_loss as register_loss
    from .tasks.core.plugins import register_mechanism as register_mechanism
    from .tasks.core.plugins import register_model as register_model
    from .tasks.datasets.evidence import evidence_from_boxes as evidence_from_boxes
    from .tasks.datasets.evidence import evidence_from_mask as evidence_from_mask
    from .tasks.stages.audit import audit as audit
    from .tasks.stages.cite import cite as cite
    from .tasks.stages.cite import fit_heads as fit_heads
    from .tasks.stages.explain import explain as explain
    from .tasks.stages.own_maps import score as score
    from .tasks.stored.load import load as load
    from .tasks.stored.shown import results as results

__getattr__, __dir__ = export_lazily(__name__)
