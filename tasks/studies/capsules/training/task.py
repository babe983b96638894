"""One run of the capsules study, as the trainer and the scorer see it."""

from functools import partial
from typing import cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from .....models.capsules.networks import Architecture, CapsuleNetwork, PlainNetwork
from ....shard.reader import Columns, Shards
from ....train.augment import augment
from ....train.classifier import ClassifierTask
from ....train.runs import Run
from ....train.transfer import send
from ...interface import Batch
from ..settings import Train

ABOUT = {
    "CapsNet": "routing by agreement",
    "AA-Caps": "one pass of self-attention, in our reconstruction of its layers",
    "CapsNet-flat": "CapsNet with flat couplings",
    "CNN": "the same stem under two dense layers",
}


class CapsulesTask(ClassifierTask):
    timed = True

    def __init__(self, run: Run, shards: Shards, device: torch.device) -> None:
        self.run, self.info, self.device = run, shards.info, device
        self.settings, self.about = cast(Train, run.settings), ABOUT[run.variant]
        self.grid = tuple(self.info["grid"])
        self.role = "control" if run.variant in ("CapsNet-flat", "CNN") else None

    def build_model(self) -> CapsuleNetwork | PlainNetwork:
        architecture = Architecture(
            picture=tuple(self.info["picture"]),
            classes=len(self.info["classes"]),
            channels=self.settings.channels,
            types=self.settings.types,
        )
        if self.run.variant == "CNN":
            return PlainNetwork(architecture)
        passes = {"CapsNet": self.settings.passes, "CapsNet-flat": 1}.get(self.run.variant)
        return CapsuleNetwork(architecture, passes)

    def collate(self, split: str, rows: Columns, random: Generator | None = None) -> Batch:
        """Training never reads the evidence, so a shift leaves it where it was."""
        tensor = partial(send, device=self.device)
        pixels = tensor(rows.get("uncut", rows["picture"]))
        if random:
            pixels = augment(pixels, rows["turn"], False, self.settings.shift, random)
        height, width, _ = self.info["picture"]
        top, left = np.subtract(pixels.shape[1:3], (height, width)) // 2
        pictures = pixels[:, top : top + height, left : left + width] / 255
        return Batch(pictures, tensor(rows["label"]), tensor(rows["evidence"]).float())

    def loss(self, model: CapsuleNetwork | PlainNetwork, batch: Batch, phase: int = 0) -> Tensor:
        if isinstance(model, PlainNetwork):
            return super().loss(model, batch)
        return model.loss(batch.inputs, batch.label)
