"""One run of the mosaic study, as the trainer and the scorer see it."""

import math
from functools import cache, cached_property, partial
from typing import Any, cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import one_hot

from .....models.mosaic.focus_classify import Architecture, Mosaics
from .....models.mosaic.networks import Layers
from .....models.shared.contract import AttentionModel, Output
from ....core.settings import SettingError
from ....datasets.shards import Columns, Shards
from ....training.collate import Pool, augment, send
from ....training.runs import Run
from ....training.task import Batch, ClassifierTask, Judgement
from ..settings import Info, Train, split_variant
from .methods import choose_method

SEGMENTS_PER_EVALUATION = 9000
_FOR_PIXELS = ("focus_channels", "classifier_channels", "flip", "shift")


class MosaicTask(ClassifierTask):
    def __init__(self, run: Run, shards: Shards[Info], device: torch.device) -> None:
        self.run, self.shards, self.device = run, shards, device
        self.settings = cast(Train, run.settings)
        self.method, self.layer = choose_method(run), split_variant(run.variant)[1]
        self.phase_starts = self.method.phase_starts
        self.role = self.method.role
        self.segments: int = shards.info.segments
        self.evaluation_batch_size = SEGMENTS_PER_EVALUATION // self.segments
        side = math.isqrt(self.segments)
        self.has_images = bool(shards.info.pools)
        self.grid = (side, side) if self.has_images and side**2 == self.segments else None
        self.stackable = not self.has_images and not run.plugin  # a user's code may do anything
        self._mean = torch.tensor(shards.info.mean, device=device)
        self._std = torch.tensor(shards.info.std, device=device)
        column = "features" if shards.info.has_features else "image"
        self._segments = cache(lambda split: Pool(self._pool(split)[column], device))
        for name in (*_FOR_PIXELS, "shared_backgrounds"):
            if getattr(self.settings, name) and not self.has_images:
                raise SettingError((name,), "applies to images only, and this data is points.")
        for name in _FOR_PIXELS:
            if getattr(self.settings, name) and shards.info.has_features:
                raise SettingError((name,), "applies to pixels, and data.backbone gives features.")

    def build_model(self) -> AttentionModel[Any, Any]:
        settings, info = self.settings, self.shards.info
        layers = partial(Layers, pool_every=settings.pool_every)
        architecture = Architecture(
            segment_shape=tuple(info.segment_shape),
            classes=len(info.classes),
            focus=layers(
                channels=settings.focus_channels,
                widths=settings.focus_widths,
                bias=settings.focus_bias,
            ),
            classifier=layers(
                channels=settings.classifier_channels,
                widths=settings.classifier_widths,
                bias=settings.classifier_bias,
            ),
            layer=self.layer,
        )
        return self.method.build(architecture, self.run.seed)

    def has_batch_statistics(self) -> bool:
        return self.method.compares or super().has_batch_statistics()

    def collate(self, split: str, rows: Columns, random: Generator | None = None) -> Batch:
        if self.has_images:
            mosaics = self._image_mosaics(split, rows, random)
        else:
            mosaics = Mosaics(self._standardise(self._tensor(rows["segments"])))
        label, place = self._tensor(rows["label"]), self._tensor(rows["place"])
        if self.role == "supervised":
            evidence = one_hot(place, self.segments).float()
            mosaics = mosaics._replace(evidence=evidence.repeat(_refills(mosaics, label), 1))
        return Batch(mosaics, label, place)

    def loss(self, model: AttentionModel[Any, Any], batch: Batch, phase: int = 0) -> Tensor:
        loss = self.method.loss(phase, self.run.hyper)
        if (refills := _refills(batch.inputs, batch.label)) > 1:
            return loss(model, batch.inputs, batch.label.repeat(refills)).view(refills, -1).mean(0)
        return loss(model, batch.inputs, batch.label)

    def judge(self, batch: Batch, output: Output) -> Judgement:
        evidence = one_hot(batch.evidence, self.segments).float()
        return super().judge(batch._replace(evidence=evidence), output)

    def _image_mosaics(self, split: str, rows: Columns, random: Generator | None) -> Mosaics:
        settings, layout = self.settings, rows["layout"]
        if random and settings.shared_backgrounds:
            layout = share_backgrounds(
                rows, self._backgrounds, settings.shared_backgrounds, settings.refills, random
            )
        ids, layout = np.unique(layout, return_inverse=True)
        images = self._segments(split).take(ids)
        if self.shards.info.has_features:
            return Mosaics(self._standardise(images), self._tensor(layout))
        if random and (settings.flip or settings.shift):
            images = augment(images, ids, settings.flip, settings.shift, random)
        images = self._standardise(images / 255).permute(0, 3, 1, 2)  # stays channels-last
        return Mosaics(images, self._tensor(layout))

    @cached_property
    def _backgrounds(self) -> np.ndarray:
        return np.flatnonzero(self._pool("train")["label"] < 0)

    def _pool(self, split: str) -> Columns:
        return self.shards.columns(self.shards.info.pools[split])

    def _standardise(self, values: Tensor) -> Tensor:
        return (values - self._mean) / self._std if self.settings.standardise else values

    def _tensor(self, array: np.ndarray) -> Tensor:
        return send(array, self.device)


def _refills(mosaics: Mosaics, label: Tensor) -> int:
    return 1 if mosaics.layout is None else len(mosaics.layout) // len(label)


def share_backgrounds(
    rows: Columns, backgrounds: np.ndarray, count: int, refills: int, random: Generator
) -> np.ndarray:
    """Keep each foreground, and refill the other places from `count` images drawn for this step.

    Gives the layouts of one refill after another, [refills × batch, segments].
    """
    layout = rows["layout"]
    drawn = random.choice(backgrounds, size=min(count, len(backgrounds)), replace=False)
    orders = random.permuted(np.tile(drawn, (refills, 1)), axis=1)
    # The stored backgrounds are random, so they can serve as the picks.
    picks = np.searchsorted(backgrounds, layout) % len(drawn)
    is_foreground = np.arange(layout.shape[1]) == rows["place"][:, None]
    return np.concatenate(np.where(is_foreground, layout, orders[:, picks]))


open_task = MosaicTask
