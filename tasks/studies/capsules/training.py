"""One run of the capsules study, as the trainer and the scorer see it."""

import math
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ....models.capsules.agreement import PRIMARY
from ....models.capsules.networks import Architecture, CapsuleNetwork, PlainNetwork
from ....models.shared.contract import AttentionModel
from ...datasets.shards import IMAGE_ID, Columns, Shards
from ...training.collate import augment, send
from ...training.own_parts import install_mechanism, own_model
from ...training.runs import Run
from ...training.task import Batch, ClassifierTask
from .settings import Info, Train

EVALUATED_FLOATS = 2**26  # in the largest tensor of a batch


class CapsulesTask(ClassifierTask):
    timed = True

    def __init__(self, run: Run, shards: Shards[Info], device: torch.device) -> None:
        self.run, self.info, self.device = run, shards.info, device
        self.settings = cast(Train, run.settings)
        self.grid = self.info.grid
        self.base, self.own = run.settings.base_of(run.variant), run.parts
        self.role = "control" if run.variant in ("CapsNet-flat", "CNN") else None
        places, classes = math.prod(self.grid), len(self.info.classes)
        # For one example: a pass of routing, or the rows of self-attention.
        widest = self.settings.types * places * max(classes * PRIMARY, places)
        fitting = EVALUATED_FLOATS // widest
        self.evaluation_batch_size = max(1, min(self.evaluation_batch_size, fitting))

    def build_model(self) -> AttentionModel[Tensor, Any]:
        architecture = Architecture(
            picture=self.info.picture,
            classes=len(self.info.classes),
            channels=self.settings.channels,
            types=self.settings.types,
        )
        passes = {"CapsNet": self.settings.passes, "CapsNet-flat": 1}.get(self.base)
        model = own_model(self.own, architecture) or (
            PlainNetwork(architecture)
            if self.base == "CNN"
            else CapsuleNetwork(architecture, passes)
        )
        install_mechanism(self.own, getattr(model, "agreement", None), self.base)
        return model

    def collate(self, split: str, rows: Columns, random: Generator | None = None) -> Batch:
        """Training never reads the evidence, so a shift leaves it where it was."""
        tensor = partial(send, device=self.device)
        pixels = tensor(rows.get("uncut", rows["picture"]))
        if random:
            pixels = augment(pixels, rows[IMAGE_ID], False, self.settings.shift, random)
        height, width, _ = self.info.picture
        top, left = np.subtract(pixels.shape[1:3], (height, width)) // 2
        pictures = pixels[:, top : top + height, left : left + width] / 255
        return Batch(pictures, tensor(rows["label"]), tensor(rows["evidence"]).float())

    def loss(self, model: Any, batch: Batch, phase: int = 0) -> Tensor:
        if self.own.loss:
            return self.own.loss(model, batch.inputs, batch.label)
        if isinstance(model, CapsuleNetwork):
            return model.loss(batch.inputs, batch.label)
        return super().loss(model, batch)


open_task = CapsulesTask
