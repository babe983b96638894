"""A classifier of pictures. The score to explain is the label's logit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..checks import check_passes
from ..layout import Layout
from ..model import Model
from ..picture_regions import PictureRegions
from ..pictures import PictureBatch, PictureTask, examine, numbered
from ..queries import QuerySet
from ..target import OWN_TOP, Target
from ..task import CLASSES, with_labels
from ..views import Views, choose_others
from .encode_image import EncodeImage


class _GivesFeatures(Exception):
    """A plain module shows that it is no classifier only when it runs."""


class ClassifyImage(PictureTask):
    name, heads = "classify-image", (CLASSES, "ImageClassification")
    options = (*PictureTask.options, "layer", "classes", "multi_label")
    measure = "logit"

    @classmethod
    def adapt(cls, model: Model) -> Model:
        return with_labels(model)

    def open(self, data: Any) -> QuerySet:
        try:
            return super().open(data)
        except _GivesFeatures:
            return EncodeImage(replace(self.model, task=EncodeImage.name), self.request).open(data)

    def classifying(self, batch: PictureBatch, target: Target) -> PictureBatch:
        return replace(batch, target=target)

    def prepare(self, pair: Tensor) -> int:
        options, any_class = self.request.options, Target(torch.zeros(2, 1, dtype=torch.long))
        batch = self.classifying(PictureBatch.of(pair), any_class).to(pair.device)
        check_passes(self.model, batch, batch.take([1]), str([*pair.shape]))
        if (logits := batch.bind(self.model)()[:, 0]).ndim != 2:
            raise _GivesFeatures
        self.count, model = logits.size(1), self.model.with_classes(options.classes, logits.size(1))
        self.model = replace(model, is_multi_label=model.is_multi_label or options.multi_label)
        self.layout, self.lacking = examine(self.model, batch, layer=options.layer)
        return self.count

    def ask(self, whole: Views) -> QuerySet:
        model, pictures, view = self.model, whole.pictures, self.request.options.view
        known = model.find_classes(pictures.labels or (), self.count, pictures.place)
        labels = pictures.labels or [""] * len(pictures.names)
        wanted = labelled = np.array([known.get(x, OWN_TOP) for x in labels])

        def batches(
            views: Views, examples: Sequence[int], layout: Layout = self.layout
        ) -> Iterator[PictureBatch]:
            # A mosaic's evidence is that of its own tile's class, whichever class the model says.
            kind = {"is_fixed": views.kind == "mosaic", "is_multi_label": model.is_multi_label}
            for batch in self.in_batches(views, layout, examples):
                classes = torch.tensor(wanted[batch.examples])[:, None]
                yield self.classifying(batch, Target(classes, None, **kind))

        views, answered, accuracy = replace(whole, kind=view), labelled != OWN_TOP, None
        if view == "mosaic" or (view != "whole" and answered.all()):
            top, is_right = self._classify(batches(whole, range(len(wanted))), len(wanted))
            accuracy = float(is_right.mean()) if answered.all() else None
            if view == "mosaic":  # the class to explain is that of the picture alone
                kinds = [top] if pictures.labels is None else [numbered(pictures.labels), top]
                views = replace(views, others=choose_others(kinds, pictures.place))
                wanted = np.where(answered, labelled, top)
        names = dict(enumerate(x.partition(",")[0] for x in model.classes))
        queries = self.as_queries(
            *(views, self.layout, self.lacking, batches, self.measure),
            answered=answered,
            decode=lambda _, classes: names.get(classes[0], str(classes[0])),
            classifies=True,
            regions=None if view == "mosaic" else PictureRegions(whole, batches),
        )
        return replace(queries, whole=queries.whole and queries.whole._replace(accuracy=accuracy))

    @torch.no_grad()
    def _classify(
        self, batches: Iterator[PictureBatch], count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give each picture's top class, and whether the model is right about it."""
        top, is_right = [], []
        for batch in (x.to(self.model.device) for x in batches):
            assert batch.target
            top += (logits := batch.bind(self.model)())[:, 0].argmax(1).tolist()
            is_right += batch.target.is_right(logits).tolist()
            self.request.display.progress("each picture alone", len(top), count)
        return np.array(top), np.array(is_right)
