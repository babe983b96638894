"""Build again the backbone whose features the shards hold, so that it can be fine-tuned."""

from safetensors.torch import load
from torch import nn

from ...models.shared.feature_grid import FeatureGrid
from ..core.errors import InputError
from ..datasets.settings import BACKBONE, TunableInfo
from ..datasets.shards import Shards


def build_backbone(shards: Shards[TunableInfo]) -> FeatureGrid | None:
    """With random weights. None if the shards are not for fine-tuning."""
    if not (recipe := shards.info.backbone):
        return None
    import timm

    strange = recipe["options"].keys() - {"img_size", "out_indices"}
    if strange or not timm.is_model(recipe["name"]):
        raise InputError(f"{shards.folder}: names a backbone that timm cannot build.")
    network = timm.create_model(recipe["name"], features_only=True, **recipe["options"])
    return FeatureGrid(network, recipe["level"])


def load_pretrained(backbone: nn.Module | None, shards: Shards[TunableInfo]) -> None:
    if backbone is not None:
        backbone.load_state_dict(load(shards.columns(BACKBONE)["safetensors"].tobytes()))
