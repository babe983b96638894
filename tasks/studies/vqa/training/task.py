"""One run of the VQA study, as the trainer and the scorer see it."""

from functools import partial
from typing import NamedTuple, cast

import torch
from numpy.random import Generator
from torch import Tensor

from .....models.shared.contract import Output
from .....models.shared.mechanisms import BY_NAME
from .....models.vqa.answerer import Answerer, Architecture, Graphs, Head
from .....models.vqa.graphs import GAT, GCN
from ....errors import InputError
from ....plugins.mechanism import OwnMechanism
from ....plugins.registry import Parts
from ....settings import method_of
from ....shard.reader import Columns, Shards
from ....train.classifier import ClassifierTask
from ....train.runs import Run
from ....train.transfer import send
from ...interface import Batch, Judgement
from ..settings import CONTROLS, Train
from .batches import evidence_of, gather

ABOUT = {
    "fusion": "an MLP on the two graphs' means",
    "aligned": "the question attending to the scene at the end",
    "bidirectional": "each graph also attending to the other after every layer",
    "question-only": "a GCN that never sees the scene",
    "scene-only": "a GCN that never sees the question",
}


class Needs(NamedTuple):
    objects: Tensor  # [batch, objects]
    hops: Tensor  # [batch]


class VqaTask(ClassifierTask):
    evaluation_batch_size = 256
    watched = 1000

    def __init__(self, run: Run, shards: Shards, device: torch.device) -> None:
        self.run, self.shards, self.info, self.device = run, shards, shards.info, device
        self.settings, method = cast(Train, run.settings), method_of(run.variant)
        self.head: Head = cast(
            Head, run.variant if run.variant in CONTROLS else run.variant.split("-")[-1]
        )
        self.role = "control" if run.variant in CONTROLS else None
        about, self.mechanism = BY_NAME.get(method, BY_NAME["SM"])
        self.own = run.plugin.load()[method] if run.plugin else Parts()
        if run.plugin:
            about = run.plugin.describe(method)
            if self.own.model:
                cause = "VQA takes a mechanism or a loss, and not a whole model"
                raise InputError(f"{run.plugin.path}: {method}: {cause}.")
        self.about = ABOUT[self.head] + (f", by {about}" if run.variant.count("-") > 1 else "")
        if share := self.settings.curriculum:  # one hop, then up to two, then all
            self.phase_starts = (share / 2, share)

    def build_model(self) -> Answerer:
        settings, known = self.settings, self.info["known"]
        architecture = Architecture(
            vocabulary=known["words"],
            relations=known["relations"],
            answers=known["answers"],
            width=settings.width,
            vector_width=self.info["vector_width"],
            layers=settings.layers,
            bases=settings.bases,
        )
        layer = GAT if "GAT" in self.run.variant.split("-") else GCN
        model = Answerer(architecture, layer, self.head, self.mechanism)
        if self.own.mechanism and model.alignment:
            model.alignment.mechanism = OwnMechanism(self.own.new_mechanism())
        return model

    @torch.no_grad()
    def initialise(self, model: Answerer) -> None:
        if self.info["vector_width"]:
            vectors = send(self.shards.columns("vectors")["vector"], self.device)
            found = vectors[:, 0].isfinite()
            # At the scale of the words that start at random.
            model.words.weight[found] = vectors[found] / vectors[found].square().mean().sqrt()

    def collate(self, split: str, rows: Columns, random: Generator | None = None) -> Batch:
        tensor = partial(send, device=self.device)
        graphs = Graphs(*map(tensor, gather(rows, self.shards).as_known(self.info["known"])))
        graphs = graphs._replace(boxes=graphs.boxes * self.settings.boxes)
        return Batch(
            graphs, tensor(rows["label"]), Needs(tensor(evidence_of(rows)), tensor(rows["hops"]))
        )

    def loss(self, model: Answerer, batch: Batch, phase: int = 2) -> Tensor:
        """A question that the curriculum holds back has a loss of 0."""
        if phase >= len(self.phase_starts):
            return self._loss(model, batch)
        due = batch.evidence.hops <= phase + 1
        picked = due.clone()
        picked[0] = True  # so that there is always a gradient, if only of zeros
        losses = self._loss(model, Batch(batch.inputs.take(picked), batch.label[picked], None))
        return losses.new_zeros(len(due)).masked_scatter(picked, losses) * due

    def judge(self, batch: Batch, output: Output) -> Judgement:
        return super().judge(batch._replace(evidence=batch.evidence.objects), output)

    def _loss(self, model: Answerer, batch: Batch) -> Tensor:
        own = self.own.loss
        return own(model, batch.inputs, batch.label) if own else super().loss(model, batch)
