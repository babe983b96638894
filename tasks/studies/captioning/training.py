"""One run of the captioning study, as the trainer and the scorer see it."""

from functools import partial
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ....models.captioning.captioner import Architecture, Captioned, Captioner
from ....models.captioning.losses import caption_loss, word_losses
from ....models.shared.contract import Output
from ....models.shared.mechanisms import MECHANISMS, softmax
from ....models.shared.search import sayable
from ....models.shared.words import UNKNOWN
from ...core.settings import method_of
from ...datasets.shards import Columns, Shards
from ...training.collate import send
from ...training.own_parts import install_mechanism, own_model
from ...training.runs import Run
from ...training.task import Batch, Judgement, Task
from .settings import CLOSED, Info, Train


class Objects(NamedTuple):
    """A batch's evidence, before it is known which words are said."""

    references: Tensor  # [batch, queries], with their rare words
    links: Tensor  # [batch, queries], the concept of each of those words, or -1
    concepts: Tensor  # [batch, P], those in the picture, then -1
    maps: Tensor  # [batch, P, cells]

    def evidence(self, links: Tensor) -> Tensor:
        """[batch, queries, cells], and 0 for a word that is not linked or not in the picture."""
        found, place = (links[:, :, None] == self.concepts[:, None]).max(-1)
        maps = self.maps.take_along_dim(place[..., None], 1)
        return maps.masked_fill(~(found & (links >= 0))[..., None], 0)


class CaptioningTask(Task):
    evaluation_batch_size = 32

    def __init__(self, run: Run, shards: Shards[Info], device: torch.device) -> None:
        self.run, self.info, self.device = run, shards.info, device
        self.settings, method = cast(Train, run.settings), method_of(run.variant)
        self.grid = self.info.grid
        self.role = "control" if method == "Uniform" else None
        self.mechanism = MECHANISMS.get(method, softmax)
        self.own = run.parts
        self._mean = torch.tensor(self.info.mean, device=device)
        self._synonyms = send(_synonyms(self.info), device)

    def build_model(self) -> Captioner:
        settings, info, stride = self.settings, self.info, self.info.stem_stride
        architecture = Architecture(
            channels=settings.stem_width if stride else len(info.mean),
            vocabulary=info.vocabulary,
            embedding_width=settings.embedding_width,
            state_width=settings.state_width,
            attention_width=settings.attention_width,
            dropout=settings.dropout,
            closed=self.run.variant.endswith(CLOSED),
            normalise_context=settings.normalise_context,
            stem_stride=stride,
            grid=info.grid,
        )
        own = own_model(self.own, architecture, Captioner)
        model = own or Captioner(architecture, self.mechanism)
        install_mechanism(self.own, model, self.run.variant)
        return model

    def collate(self, split: str, rows: Columns, random: Generator | None = None) -> Batch:
        tensor = partial(send, device=self.device)
        features = (tensor(rows["features"]).float() - self._mean) / self.info.std
        words = rows["words"].astype(np.int64)
        known = tensor(np.where(words < self.info.vocabulary, words, UNKNOWN))
        objects = Objects(
            tensor(words), *(tensor(rows[name]) for name in ("links", "concepts", "evidence"))
        )
        return Batch(Captioned(features, known), known, objects)

    def loss(self, model: Captioner, batch: Batch, phase: int = 0) -> Tensor:
        if self.own.loss:
            return self.own.loss(model, batch.inputs, batch.label)
        weights = {name: x for name, x in self.run.hyper.items() if name != "lr"}
        return caption_loss(model, batch.inputs, batch.label, **weights)

    def judge(self, batch: Batch, output: Output) -> Judgement:
        links, prediction = batch.evidence.links, sayable(output.prediction).argmax(-1)
        return Judgement(
            evidence=batch.evidence.evidence(links),
            label=batch.label,
            prediction=prediction,
            correct=((prediction == batch.label) | self._synonyms[prediction, links]).float(),
            loss=word_losses(output, batch.label),
            asked=links >= 0,
        )

    def constant_answer(self, words: np.ndarray, links: np.ndarray) -> np.ndarray:
        """For each of these linked words, whether the one word that is right most often is."""
        synonyms = self._synonyms.cpu().numpy()
        by_category = synonyms @ np.bincount(links, minlength=synonyms.shape[1])
        by_itself = np.bincount(words, ~synonyms[words, links], len(synonyms))
        best = (by_category + by_itself * (np.arange(len(synonyms)) != UNKNOWN)).argmax()
        return ((words == best) | synonyms[best, links]).astype(float)


def _synonyms(info: Info) -> np.ndarray:
    """[vocabulary, concepts + 1]: whether the word, by itself, may mean one of those categories."""
    member = np.zeros((len(info.concepts) + 1, len(info.categories)), np.float32)
    for concept, categories in enumerate(info.concepts):
        member[concept, categories] = 1  # the last row, for -1, stays empty
    own = [info.phrases.get(word, -1) for word in info.classes[: info.vocabulary]]
    return member[own] @ member.T > 0


open_task = CaptioningTask
