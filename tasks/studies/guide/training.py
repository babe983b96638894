"""One run of the guide study, as the trainer and the scorer see it."""

from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load
from torch import Tensor
from torch.nn.functional import cross_entropy

from ....models.guide import losses
from ....models.guide.classifier import Classifier
from ...core.errors import InputError
from ...datasets.settings import BACKBONE
from ...datasets.shards import IMAGE_ID, Columns, Shards
from ...training.collate import MOVES, augment, send
from ...training.runs import Run
from ...training.task import Batch, ClassifierTask
from .network import build_network
from .settings import CURES, MASKED, TWIN, Info, Train

SHIFT = 0.1  # of the side: the most by which a swapped object moves


class Guides(NamedTuple):
    """The masked pictures that join a step. Each adds its loss to that of one of its examples."""

    hosts: Tensor  # those examples' places in the batch
    pixels: Tensor
    mask: Tensor
    label: Tensor
    background: Tensor | None  # another picture's, for a swap


class GuideTask(ClassifierTask):
    evaluation_batch_size = 32

    def __init__(self, run: Run, shards: Shards[Info], device: torch.device) -> None:
        self.run, self.shards, self.info, self.device = run, shards, shards.info, device
        self.settings, self.grid = cast(Train, run.settings), shards.info.grid
        self.base, self.own = run.settings.base_of(run.variant), run.parts
        self.role = "control" if self.base == TWIN else None

    def build_model(self) -> Classifier:
        if self.own.mechanism or self.own.model:
            cause = "keeps the pretrained network as it is, so a plug-in can only bring a loss"
            raise InputError(f"the guide study {cause}.")
        info = self.info
        return Classifier(build_network(info.config), info.size, info.mean, info.std)

    def initialise(self, model: Classifier) -> None:
        """A new head is not among the stored weights, and keeps those that the seed drew."""
        weights = load(self.shards.columns(BACKBONE)["safetensors"].tobytes())
        model.network.load_state_dict(weights, strict=False)

    def has_batch_statistics(self) -> bool:
        return False

    def collate(self, split: str, rows: Columns, random: Generator | None = None) -> Batch:
        is_unbiased = self.base == TWIN and "unbiased" in rows
        pixels, guides = send(rows["unbiased" if is_unbiased else "picture"], self.device), None
        if random:
            pixels = augment(pixels, rows[IMAGE_ID], self.settings.flip, 0, random)
            guides = self._draw_guides(rows[IMAGE_ID], random) if self.base in CURES else None
        targets = guides if random else send(rows["evidence"], self.device)
        return Batch(pixels.permute(0, 3, 1, 2).float(), send(rows["label"], self.device), targets)

    def loss(self, model: Classifier, batch: Batch, phase: int = 0) -> Tensor:
        if self.own.loss:
            loss = self.own.loss(model, batch.inputs, batch.label)
        else:
            loss = cross_entropy(model.logits(batch.inputs), batch.label, reduction="none")
        if not isinstance(guides := batch.evidence, Guides):
            return loss
        weight = self.run.hyper["weight"] / self.settings.guided
        return loss.index_add(0, guides.hosts, weight * self._cure(model, guides))

    def _cure(self, model: Classifier, guides: Guides) -> Tensor:
        _, pixels, mask, label, background = guides
        if background is not None:
            return losses.swap_loss(
                model, losses.paste(pixels, mask, background), label, background
            )
        if self.base == "Attention":
            return losses.attention_loss(model, pixels, mask)
        return losses.gradient_loss(model, pixels, mask, label)

    def _draw_guides(self, ids: np.ndarray, random: Generator) -> Guides | None:
        """What an example brings depends on the step and its id, and not on the worker."""
        table = self.shards.columns(MASKED)
        hosts = np.flatnonzero(random.random(MOVES)[ids % MOVES] < self.settings.guided)
        if not len(hosts):
            return None
        draws = random.random((2, MOVES))[:, ids[hosts] % MOVES]
        own = (draws[0] * len(table["label"])).astype(int)

        def take(rows: np.ndarray, shift: int) -> tuple[Tensor, Tensor]:
            rgba = send(table["rgba"][rows], self.device)
            moved = augment(rgba, ids[hosts], self.settings.flip, shift, random)
            pixels, opacity = moved.permute(0, 3, 1, 2).float().split(3, dim=1)
            return pixels, opacity / 255

        pixels, mask = take(own, round(SHIFT * self.info.size) if self.base == "Swap" else 0)
        background = None
        if self.base == "Swap":  # of another class, to offset the bias of the other pictures
            donors = [np.flatnonzero(table["label"] != x) for x in table["label"][own]]
            other = np.array(
                [x[int(draw * len(x))] for x, draw in zip(donors, draws[1], strict=True)]
            )
            background = losses.background_of(*take(other, 0))
        label = send(table["label"][own], self.device)
        return Guides(send(hosts, self.device), pixels, mask, label, background)


open_task = GuideTask
