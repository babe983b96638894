"""One run of the pooling study, as the trainer and the scorer see it."""

import math
from functools import partial
from typing import cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from ....models.pooling.poolings import Pooling
from ....models.pooling.recogniser import Architecture, Pictures, Recogniser
from ....models.shared.convolutions import Convolutions
from ...core.errors import InputError
from ...datasets.shards import IMAGE_ID, Columns, Shards
from ...training.collate import MOVES, send
from ...training.feed import in_order
from ...training.fine_tuning import build_backbone, load_pretrained
from ...training.own_parts import install_mechanism, own_model
from ...training.runs import Run
from ...training.task import Batch, ClassifierTask
from .settings import PLAIN, Info, Train

LEAST_SAMPLES, SAMPLES_PER_WORD = 20_000, 30  # of local features, for k-means


class PoolingTask(ClassifierTask):
    evaluation_batch_size = 32

    def __init__(self, run: Run, shards: Shards[Info], device: torch.device) -> None:
        self.run, self.shards, self.info, self.device = run, shards, shards.info, device
        self.settings = cast(Train, run.settings)
        self.grid = self.info.grid
        self.base, self.own = run.settings.base_of(run.variant), run.parts
        self.role = None if run.plugin or run.variant in PLAIN else "control"
        self.phase_starts = (self.settings.frozen,) if self.info.backbone else ()
        self.words_setting = "bow_words" if self.base.endswith("BoW") else "vlad_words"
        self.words: int = getattr(self.settings, self.words_setting)

    def build_model(self) -> Recogniser:
        info, stride, width = self.info, self.info.stem_stride, self.settings.stem_width
        stem = Convolutions(stride, width) if stride else nn.Identity()
        channels = width if stride else len(info.mean)
        architecture = Architecture(channels=channels, grid=info.grid, classes=len(info.classes))
        own = own_model(self.own, architecture)
        pooling = own or Pooling(self.base, channels, architecture.classes, self.words)
        install_mechanism(self.own, pooling, self.base)
        backbone = build_backbone(self.shards)
        return Recogniser(pooling, torch.tensor(info.mean), info.std, stem, backbone)

    @torch.no_grad()
    def initialise(self, model: Recogniser) -> None:
        load_pretrained(model.backbone, self.shards)
        if isinstance(model.pooling, Pooling) and "Net" in self.base:
            model.pooling.start(self._sample_features(model), self.run.seed)

    def rate_factor(self, phase: int) -> float:
        return self.settings.fine_tune_factor if phase else 1

    def collate(self, split: str, rows: Columns, random: Generator | None = None) -> Batch:
        tensor = partial(send, device=self.device)
        features, pixels = rows["features"], rows.get("pixels")
        evidence = rows["evidence"]
        if random and "mirrored" in rows:
            mirrored = (random.random(MOVES) < 0.5)[rows[IMAGE_ID] % MOVES, None, None, None]
            features = np.where(mirrored, rows["mirrored"], features)
            pixels = None if pixels is None else np.where(mirrored, pixels[:, :, ::-1], pixels)
            cells = evidence.reshape(-1, *self.info.grid, 1)
            evidence = np.where(mirrored, cells[:, :, ::-1], cells).reshape(evidence.shape)
        pictures = Pictures(tensor(features), None if pixels is None else tensor(pixels))
        return Batch(pictures, tensor(rows["label"]), tensor(evidence))

    def loss(self, model: Recogniser, batch: Batch, phase: int = 0) -> Tensor:
        model.tune(phase > 0)
        if self.own.loss:
            return self.own.loss(model, batch.inputs, batch.label)
        if not isinstance(model.pooling, Pooling):
            return super().loss(model, batch)
        features = model.feature_map(batch.inputs)
        return model.pooling.loss(features, batch.label, self.settings.attention_weight)

    def _sample_features(self, model: Recogniser) -> Tensor:
        """From the first training pictures, which are stored in a random order."""
        wanted = max(LEAST_SAMPLES, SAMPLES_PER_WORD * self.words)
        pictures = min(self.shards.size("train"), 1000)
        each, parts = math.ceil(wanted / pictures), []
        random = torch.Generator().manual_seed(self.run.seed)
        for rows in in_order(self.shards, "train", self.evaluation_batch_size, pictures):
            regions = model.encode(self.collate("train", rows).inputs).cpu()
            picks = torch.rand(regions.shape[:2], generator=random).argsort()[:, :each, None]
            parts.append(regions.take_along_dim(picks, 1).flatten(0, 1))
        if len(samples := torch.cat(parts)) < self.words:
            cause = (
                f"{self.words:,} words need as many local features, and there are {len(samples):,}"
            )
            raise InputError(f"params.yaml: train.{self.words_setting}: {cause}.")
        return samples


open_task = PoolingTask
