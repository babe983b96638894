"""One run of the VQA study, as the trainer and the scorer see it."""

from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ....models.shared.contract import AttentionModel, Output
from ....models.shared.mechanisms import MECHANISMS, softmax
from ....models.shared.transfer import on_host, to_device
from ....models.shared.words import PAD, UNKNOWN
from ....models.vqa.answerer import Answerer, Architecture, Graphs, Head
from ....models.vqa.graphs import GAT, GCN
from ...core.settings import method_of
from ...datasets.shards import Columns, Shards
from ...training.collate import send
from ...training.own_parts import install_mechanism, own_model
from ...training.runs import Run
from ...training.task import Batch, ClassifierTask, Judgement
from .settings import CONTROLS, OBJECTS, RELATIONS, VECTORS, Info, Train, head_of


class Needs(NamedTuple):
    objects: Tensor  # [batch, objects]
    hops: Tensor  # [batch]


class VqaTask(ClassifierTask):
    evaluation_batch_size = 256
    curve_examples = 1000

    def __init__(self, run: Run, shards: Shards[Info], device: torch.device) -> None:
        self.run, self.shards, self.info, self.device = run, shards, shards.info, device
        self.settings, method = cast(Train, run.settings), method_of(run.variant)
        self.base, self.own = run.settings.base_of(run.variant), run.parts
        self.role = "control" if run.variant in CONTROLS else None
        self.mechanism = MECHANISMS.get(method, softmax)
        if share := self.settings.curriculum:  # one hop, then up to two, then all
            self.phase_starts = (share / 2, share)

    def build_model(self) -> AttentionModel[Graphs, Any]:
        settings, known = self.settings, self.info.known
        architecture = Architecture(
            vocabulary=known["words"],
            relations=known["relations"],
            answers=known["answers"],
            width=settings.width,
            vector_width=self.info.vector_width,
            layers=settings.layers,
            bases=settings.bases,
        )
        if own := own_model(self.own, architecture):
            return own
        layer = GAT if "GAT" in self.base.split("-") else GCN
        model = Answerer(architecture, layer, cast(Head, head_of(self.base)), self.mechanism)
        install_mechanism(self.own, model.alignment, self.base)
        return model

    @torch.no_grad()
    def initialise(self, model: Any) -> None:
        if self.info.vector_width and isinstance(model, Answerer):
            vectors = send(self.shards.columns(VECTORS)["vector"], self.device)
            found = vectors[:, 0].isfinite()
            # At the scale of the words that start at random.
            model.words.weight[found] = vectors[found] / vectors[found].square().mean().sqrt()

    def collate(self, split: str, rows: Columns, random: Generator | None = None) -> Batch:
        tensor = partial(send, device=self.device)
        arrays = gather(rows, self.shards).as_known(self.info.known)
        graphs = Graphs(*map(tensor, arrays._replace(boxes=arrays.boxes * self.settings.boxes)))
        return Batch(
            graphs, tensor(rows["label"]), Needs(tensor(evidence_of(rows)), tensor(rows["hops"]))
        )

    def loss(self, model: Answerer, batch: Batch, phase: int = 2) -> Tensor:
        """A question that the curriculum holds back has a loss of 0."""
        if phase >= len(self.phase_starts):
            return self._loss(model, batch)
        due = batch.evidence.hops <= phase + 1
        is_picked = on_host(batch.evidence.hops) <= phase + 1
        is_picked[0] = True  # so that there is always a gradient, if only of zeros
        picked = to_device(is_picked.nonzero()[:, 0], self.device)
        losses = self._loss(model, Batch(batch.inputs.take(picked), batch.label[picked], None))
        return losses.new_zeros(len(due)).index_copy(0, picked, losses) * due

    def judge(self, batch: Batch, output: Output) -> Judgement:
        return super().judge(batch._replace(evidence=batch.evidence.objects), output)

    def _loss(self, model: Answerer, batch: Batch) -> Tensor:
        own = self.own.loss
        return own(model, batch.inputs, batch.label) if own else super().loss(model, batch)


class Gathered(NamedTuple):
    """As `Graphs`, but in arrays, and with the words and relations that training lacks."""

    tokens: np.ndarray
    arcs: np.ndarray
    objects: np.ndarray
    boxes: np.ndarray
    relations: np.ndarray

    def as_known(self, known: dict[str, int]) -> "Gathered":
        """An unknown word is UNKNOWN, and an unknown relation is no edge."""
        tokens, objects = (
            np.where(x < known["words"], x, UNKNOWN) for x in (self.tokens, self.objects)
        )
        relations = np.where(self.relations[..., 1:2] < known["relations"], self.relations, -1)
        return self._replace(tokens=tokens, objects=objects, relations=relations)


def gather(rows: Columns, shards: Shards[Info]) -> Gathered:
    """Each question's scene graph, padded to the largest in the batch."""
    length = (rows["tokens"] != PAD).sum(1).max()
    heads = rows["heads"][:, :length].astype(np.int64)
    arcs = np.stack(np.broadcast_arrays(heads, 0, np.arange(length)), -1)
    objects, places = shards.columns(OBJECTS), _rows_of(rows["objects"])
    words = np.where(places[..., None] >= 0, objects["words"][places], PAD)
    return Gathered(
        tokens=rows["tokens"][:, :length].astype(np.int64),
        arcs=np.where(heads[..., None] >= 0, arcs, -1),
        objects=words[..., (words != PAD).any((0, 1))].astype(np.int64),
        boxes=objects["box"][places] * (places[..., None] >= 0),
        relations=shards.columns(RELATIONS)["triple"][_rows_of(rows["relations"])].astype(np.int64),
    )


def evidence_of(rows: Columns) -> np.ndarray:
    objects = np.arange(rows["objects"][:, 1].max())
    return (rows["needed"][:, :, None] == objects).any(1).astype(np.float32)


def _rows_of(spans: np.ndarray) -> np.ndarray:
    """[batch, 2] of first rows and counts -> [batch, the largest count], then -1."""
    steps = np.arange(spans[:, 1].max())
    return np.where(steps < spans[:, 1:], spans[:, :1] + steps, -1)


open_task = VqaTask
