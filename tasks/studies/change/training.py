"""One run of the change study, as the trainer and the scorer see it."""

from functools import partial
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from ....models.change import losses
from ....models.change.bottleneck import Bottleneck, OrdinaryBlock
from ....models.change.captioner import Architecture, ChangeCaptioner, Pairs
from ....models.shared.contract import Output
from ....models.shared.feature_grid import Tunable
from ....models.shared.words import END, PAD, UNKNOWN
from ...core.settings import SettingError, method_of
from ...datasets.shards import Columns, Shards
from ...datasets.text import Phrases, Words
from ...training.collate import send
from ...training.fine_tuning import build_backbone, load_pretrained
from ...training.own_parts import check_shape, install_mechanism, own_model
from ...training.runs import Run
from ...training.task import Batch, Judgement, Task
from .settings import UNSUPERVISED, Info, Train


class Changes(NamedTuple):
    maps: Tensor  # [batch, 2, cells]
    located: Tensor  # [batch], whether the maps are known
    kinds: np.ndarray


class ChangeTask(Task):
    def __init__(self, run: Run, shards: Shards[Info], device: torch.device) -> None:
        self.run, self.shards, self.info, self.device = run, shards, shards.info, device
        self.settings = cast(Train, run.settings)
        self.grid = self.info.grid
        frozen = self.settings.frozen if self.info.backbone else None
        self.phase_starts = tuple(sorted({self.settings.adaptation, frozen or 0} - {0}))
        self.base, self.own = run.settings.base_of(run.variant), run.parts
        supervised = self.base not in UNSUPERVISED and self.info.boxed_pairs["train"]
        self.role = "supervised" if supervised else None
        self.reading = CaptionContent(self.info)
        if self.settings.flip and not self.info.stem_stride:
            raise SettingError(("flip",), "a backbone's stored features cannot be mirrored.")
        self._mean = torch.tensor(self.info.mean, device=device)

    def build_model(self) -> ChangeCaptioner:
        settings, info = self.settings, self.info
        architecture = Architecture(
            grid=info.grid,
            channels=len(info.mean),
            stem_stride=info.stem_stride,
            vocabulary=info.vocabulary,
            max_words=info.max_words,
            width=settings.width,
            heads=settings.heads,
            single_blocks=settings.single_blocks,
            decoder_layers=settings.decoder_layers,
        )
        own = own_model(self.own, architecture, ChangeCaptioner)
        model = own or ChangeCaptioner(architecture, self._last_block())
        install_mechanism(self.own, model.last, self.base)
        if backbone := build_backbone(self.shards):
            model.backbone = Tunable(backbone, torch.tensor(info.mean), info.std)
        return model

    def initialise(self, model: ChangeCaptioner) -> None:
        load_pretrained(model.backbone and model.backbone.backbone, self.shards)

    def rate_factor(self, phase: int) -> float:
        tuning = self.info.backbone and self._has_passed(self.settings.frozen, phase)
        return self.settings.fine_tune_factor if tuning else 1

    def has_batch_statistics(self) -> bool:
        """The contrastive loss sets each pair against the rest of its batch."""
        return self.settings.adaptation > 0 or super().has_batch_statistics()

    def collate(self, split: str, rows: Columns, random: Generator | None = None) -> Batch:
        """Training takes one of a pair's captions at random, and evaluation the first."""
        tensor, words = partial(send, device=self.device), rows["words"]
        counts = (words[:, :, 0] != PAD).sum(1)
        # One draw for the batch, so that a pair's caption is the same on any worker.
        draw = 0 if random is None else random.integers(2**30) + words.sum((1, 2))
        words = words[np.arange(len(words)), draw % counts]
        words = tensor(words[:, (words != PAD).any(0)].copy()).long()
        words = words.where(words < self.info.vocabulary, UNKNOWN)
        pictures = (tensor(rows["features"]).float() - self._mean) / self.info.std
        maps = tensor(rows["evidence"])
        if random and self.settings.flip and random.random() < 0.5:
            pictures, maps = pictures.flip(3), maps.unflatten(2, self.info.grid).flip(3).flatten(2)
        changes = Changes(maps, tensor(rows["located"]), rows["kinds"])
        pixels = tensor(rows["pixels"]) if "pixels" in rows else None
        return Batch(Pairs(pictures, words, pixels), words, changes)

    def loss(self, model: ChangeCaptioner, batch: Batch, phase: int = -1) -> Tensor:
        if model.backbone is not None:
            model.backbone.tune(self._has_passed(self.settings.frozen, phase))
        words, (memory, maps) = batch.label, model.attend(model.encode(batch.inputs))
        if not self._has_passed(self.settings.adaptation, phase):
            pairs = model.pair_vector(memory.unflatten(1, (2, -1))[:, :, 0].flatten(1))
            return losses.contrastive_loss(pairs, model.caption_vector(words), words)
        if self.own.loss:
            loss = self.own.loss(model, batch.inputs, words)
            check_shape("the loss, one for each example,", loss, words.shape[:1])
        else:
            loss = losses.caption_loss(model.decoder(memory, words), words)
        if self.role != "supervised":
            return loss
        best_patch = self.settings.attention_target == "best-patch"
        target = losses.attention_target(batch.evidence.maps, best_patch)
        astray = losses.attention_loss(maps, target, self.settings.attention_loss == "cosine")
        return loss + self.run.hyper["attention_weight"] * astray * batch.evidence.located

    def judge(self, batch: Batch, output: Output) -> Judgement:
        """Both queries have the pair's own figures. A label is a kind: the first, if several."""
        captions = self.reading.decode_words(output.prediction.words.cpu().numpy())
        kinds, named = batch.evidence.kinds, self.reading.kinds(captions)
        label, prediction = (np.where(x.max(-1) > 0, x.argmax(-1), -1) for x in (kinds, named))
        correct = self.reading.has_kinds(captions, kinds)
        loss = losses.caption_loss(output.prediction.logits, batch.label)
        each = (torch.as_tensor(x, device=self.device) for x in (label, prediction, correct, loss))
        return Judgement(batch.evidence.maps, *(x[:, None].expand(-1, 2) for x in each))

    def _has_passed(self, share: float, phase: int) -> bool:
        return (0, *self.phase_starts)[phase] >= share

    def _last_block(self) -> nn.Module:
        width, heads = self.settings.width, self.settings.heads
        undone = self.base.removesuffix("-unsupervised").removeprefix("TAB-")
        if method_of(self.base) == "MHSA":
            return OrdinaryBlock(width, heads)
        return Bottleneck(
            width,
            heads=heads if undone == "heads" else 1,
            own=undone == "self",
            skip=undone == "skip",
            gated=undone != "ungated",
        )


class CaptionContent:
    """What a generated caption says: the kinds of change, and the objects."""

    def __init__(self, info: Info) -> None:
        self.info, self.kind_phrases = info, Phrases(info.kind_phrases)
        self.object_phrases = Phrases({name: n for n, name in enumerate(info.objects)})

    def decode_words(self, words: np.ndarray) -> list[Words]:
        return [tuple(self.info.classes[int(x)] for x in row if x > END) for row in words.tolist()]

    def kinds(self, captions: list[Words]) -> np.ndarray:
        """How often each kind is named, [captions, kinds]."""
        links = map(self.kind_phrases.link, captions)
        return np.array([[own.count(n) for n in range(len(self.info.kinds))] for own in links])

    def has_kinds(self, captions: list[Words], kinds: np.ndarray) -> np.ndarray:
        """1 where a caption names just these, and NaN where they are unknown."""
        return np.where(kinds[:, 0] < 0, np.nan, (self.kinds(captions) == kinds).all(-1))

    def has_objects(self, captions: list[Words], objects: np.ndarray) -> np.ndarray:
        """Likewise, for rows of objects that end in -1."""
        named = ({*self.object_phrases.link(caption), -1} for caption in captions)
        equal = [own == {*row, -1} for own, row in zip(named, objects.tolist(), strict=True)]
        return np.where(objects[:, 0] < 0, np.nan, equal)


open_task = ChangeTask
