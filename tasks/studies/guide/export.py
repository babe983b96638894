"""Save a trained network in a folder that its own library loads."""

import json
from pathlib import Path
from typing import Any

from ....models.guide.classifier import Classifier
from ...core.hub import CONFIG, WEIGHTS
from .network import dump_tensors, is_timm, quiet_transformers
from .settings import Info

BICUBIC = 3  # Pillow's number for it


def write_model(model: Classifier, info: Info, folder: Path) -> None:
    """The folder also has the names of the classes, and the preprocessing of training."""
    network: Any = model.network
    if is_timm(info.config):
        (folder / CONFIG).write_text(json.dumps(info.config, indent=1) + "\n")
        (folder / WEIGHTS).write_bytes(dump_tensors(network.state_dict()))
        return
    with quiet_transformers() as transformers:
        network.save_pretrained(folder)
        transformers.ViTImageProcessorPil(  # it stretches and normalises, for any architecture
            size={"height": info.size, "width": info.size},
            resample=BICUBIC,
            image_mean=[*info.mean],
            image_std=[*info.std],
        ).save_pretrained(folder)
