"""A detector with object queries, such as DETR. Each true object is one query of the audit.

Its map is the attention of the model's query that matches it. The score is that query's logit for
the object's class.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_convert, box_iou

from ...core.counts import counted
from ...core.errors import InputError
from ...core.settings import LEAST_EXAMPLES
from ...datasets import marked_pictures
from ...datasets.maps.examples import PICTURE_SIDE, Examples
from ...datasets.maps.groups import digest_of, numbered
from ...datasets.maps.masks import MarkedObject
from ...datasets.marked_pictures import MarkedPictures
from ..batch import Pools, at_places
from ..data import open_pictures
from ..decoding import DecodingBatch, by_source, examine_decoder
from ..layers import FoundLayer, Layer, list_heads
from ..layout import Layout
from ..model import Model
from ..pictures import PictureBatch, PictureTask, blank_cells
from ..queries import QuerySet
from ..records import Record
from ..settings import OBJECT_SETS
from ..target import Target
from ..task import Architecture, Task, with_labels
from ..tokens import has_decoder
from ..views import Framing
from ..worker import Worker

OVERLAP = 0.5  # the least IoU of a box that finds an object
SIZES = {"small": 32**2, "medium": 96**2, "large": np.inf}  # COCO's, by a box's pixels
_MATCHERS = {  # by the model's loss: the module of transformers that has its matcher, and the class
    "ForObjectDetectionLoss": ("loss_for_object_detection", "HungarianMatcher"),
    "DeformableDetrForObjectDetectionLoss": (
        "loss_deformable_detr",
        "DeformableDetrHungarianMatcher",
    ),
}


@dataclass(frozen=True, kw_only=True)
class ObjectBatch(DecodingBatch):
    layout: Layout
    places: Tensor  # [examples], of each object's query among the model's
    boxes: Tensor  # [examples, 4], its two corners, in shares of the picture

    def run_on(self, model: Model, inputs: Tensor) -> Tensor:
        output, places = model.module(pixel_values=inputs), self.places
        if self.is_edited:  # another query may now find the object in its place
            assert self.target
            [overlaps] = box_iou(self.boxes, _corners(output.pred_boxes[0]))
            scores = self.target.probabilities(output.logits[0])[:, self.target.classes[0, 0]]
            places = scores.where(overlaps >= overlaps.max().clamp(max=OVERLAP), -1).argmax()[None]
        return at_places(output.logits, places[:, None])

    def blanked(self, removed: Tensor) -> Tensor:
        return blank_cells(self.source, removed, self.layout)

    def pools(self, inputs: Tensor) -> Pools:
        return replace(PictureBatch.of(inputs, self.layout), layers=self.layers).pools(inputs)


@dataclass(frozen=True)
class Matches(Record):
    """What the model made of one picture's objects. An array has a row for each that it matched."""

    grid: tuple[int, int]
    query_count: int
    objects: np.ndarray  # its place among the picture's
    places: np.ndarray
    classes: np.ndarray
    boxes: np.ndarray
    is_found: np.ndarray


@dataclass(frozen=True)
class Matching:
    """Match one picture's objects to the model's queries. With none, take the model's own."""

    pixels: Tensor
    classes: Tensor | None
    boxes: Tensor

    @torch.no_grad()
    def run(self, worker: Worker) -> Matches:
        model, grids = worker.model, []
        last = [x for x in model.module.modules() if isinstance(x, nn.Conv2d)][-1]
        with last.register_forward_hook(lambda _, __, x: grids.append((x.size(2), x.size(3)))):
            output = model.module(pixel_values=self.pixels[None].to(model.device))
        [logits], [boxes] = output.logits.float().cpu(), output.pred_boxes.float().cpu()
        if self.classes is None:
            shares = logits.sigmoid() if model.is_multi_label else logits.softmax(1)[:, :-1]
            places = (shares.amax(1) > 0.5).nonzero()[:, 0]
            objects, classes = torch.arange(len(places)), shares.argmax(1)[places]
            true = _corners(boxes[places])
        else:
            targets = {
                "class_labels": self.classes,
                "boxes": box_convert(self.boxes, "xyxy", "cxcywh"),
            }
            outputs = {"logits": logits[None], "pred_boxes": boxes[None]}
            [(places, objects)] = _matcher(model)(outputs, [targets])
            places, objects = places[objects.argsort()], objects.sort().values
            classes, true = self.classes[objects], self.boxes[objects]
        target = Target(classes[:, None], is_multi_label=model.is_multi_label)
        is_found = target.is_on_top(logits[places, None])
        is_found &= box_iou(true, _corners(boxes[places])).diagonal() >= OVERLAP
        arrays = (x.numpy() for x in (objects, places, classes, true, is_found))
        return Matches(grids[-1], len(logits), *arrays)


class Query(NamedTuple):
    picture: int
    match: int  # its row in that picture's `Matches`
    marked: MarkedObject


class Detect(Task):
    name, kind, takes, heads = "detect", "detector", "pictures", ("ObjectDetection",)
    options, sets = ("masks", "classes"), OBJECT_SETS

    @classmethod
    def processor_class(cls, architecture: Architecture) -> str:
        return "AutoImageProcessor"

    @classmethod
    def allows(cls, architecture: Architecture) -> bool:
        return super().allows(architecture) and "text" not in architecture.inputs

    @classmethod
    def adapt(cls, model: Model) -> Model:
        module: Any = model.module
        loss = module.loss_function.__name__
        if loss not in _MATCHERS or getattr(model.config, "two_stage", False):
            cause = (
                "makes its queries anew for each picture, so none can be followed through an edit"
            )
            raise InputError(f"{model.name}: {cause}. The task detect is for models like DETR.")
        names = with_labels(model).classes[-model.config.num_labels :]
        return replace(model, classes=names, is_multi_label=loss != "ForObjectDetectionLoss")

    @classmethod
    def with_processor(cls, model: Model, processor: Any) -> Model:
        if processor is not None:
            processor.do_pad = False  # a picture goes alone, and its cells must all lie on it
        return PictureTask.with_processor(model, processor)

    def open(self, data: Any) -> QuerySet:
        options, progress = self.request.options, self.request.display.progress
        self.model = self.model.with_classes(options.classes, len(self.model.classes))
        pictures, _ = open_pictures(data, self.request, each_object=True)
        pictures = marked_pictures.readable(
            marked_pictures.cut(pictures, options.examples), progress
        )
        self._pictures, self._framing = pictures, Framing(self.model.transform, pictures.read(0)[0])
        self._picture = lru_cache(1)(lambda picture: pictures.read(picture)[0])
        self._check_framing()
        objects, notes = self._known_objects(pictures)
        self._matches = self._match(objects)
        every = [
            Query(picture, row, objects[picture][x] if objects[picture] else _own(found, row))
            for picture, found in self._matches.items()
            for row, x in enumerate(found.objects)
        ]
        queries = [x for x in every if self._matches[x.picture].is_found[x.match]]
        counts, notices = _count_by_size(objects, queries, self._size), []
        if self.request.has_evidence and len({x.picture for x in queries}) < LEAST_EXAMPLES:
            queries = every
            notices.append("It finds hardly any object, so those that it misses are audited too.")
        if len(queries) < (LEAST_EXAMPLES if self.request.has_evidence else 1):
            cause = (
                f"has {counted(len(queries), 'object[s]')} for {self.model.name}, which are too few"
            )
            raise InputError(" ".join([f"{pictures.place}: {cause}.", *notes]))
        return self._as_queries(queries, notes, counts, notices)

    def _as_queries(
        self, queries: list[Query], notes: list[str], counts: Any, notices: list[str]
    ) -> QuerySet:
        pictures, names = self._pictures, [*self.model.classes, "no object"]
        sources, first = np.array([x.picture for x in queries]), self._matches[queries[0].picture]
        cells = first.grid[0] * first.grid[1]
        layers, lacking = examine_decoder(
            self.model,
            partial(self._batch, queries, [0, 0]),
            lambda call: call.values.size(2) == cells + self._own_tokens(first),
        )

        def batches(examples: Sequence[int]) -> Iterator[ObjectBatch]:
            for _, own in by_source(examples, sources):
                step = len(own) if has_decoder(self.model) else 1  # the rest share no work
                for start in range(0, len(own), step):
                    yield self._batch(queries, own[start : start + step], layers)

        def small(example: int) -> np.ndarray:
            picture = Image.fromarray(self._picture(queries[example].picture))
            picture.thumbnail((2 * PICTURE_SIDE, 2 * PICTURE_SIDE))
            return np.asarray(picture)

        labels = [names[self._matches[x.picture].classes[x.match]] for x in queries]
        examples = Examples(
            names=[
                f"{pictures.names[x.picture]}, {label} {x.match + 1}"
                for x, label in zip(queries, labels, strict=True)
            ],
            maps={},
            evidence=lambda example: queries[example].marked.evidence(),
            groups=numbered(pictures.groups[sources].tolist()),
            picture=lambda example, _: small(example),
            colours=small,
            columns={"label": labels, "size": [self._size(x.picture, x.marked) for x in queries]},
            notes=[*pictures.notes, *notes, "Each example is one object, with its own query."],
        )
        digests = {**pictures.digests, "preprocessing": self._digest}
        digests["objects"] = digest_of(
            np.array([x.marked.box_xywh for x in queries]).round(2)
        ).hex()
        about = {"data": pictures.place, "view": None, "measure": "logit", "digests": digests}
        return QuerySet(
            model=self.model,
            heads=list_heads(layers),
            lacking=lacking,
            examples=examples,
            batches=batches,
            grid=lambda example: self._matches[queries[example].picture].grid,
            lengths=sources,
            sources=sources,
            answered=np.full(len(queries), self.request.has_evidence),
            decode=lambda _, said: names[said[0]],
            about=about | {"objects": counts},
            notices=notices,
            replies=pd.DataFrame({"right": [np.nan] * len(queries)}),  # all of these were found
        )

    def _batch(
        self, queries: Sequence[Query], examples: list[int], layers: Sequence[FoundLayer]
    ) -> ObjectBatch:
        picture = queries[examples[0]].picture
        found, rows = self._matches[picture], [queries[x].match for x in examples]
        pixels, cells = self._framing.pixels(self._picture(picture)), found.grid[0] * found.grid[1]
        places, own = torch.tensor(found.places[rows]), self._own_tokens(found)
        # With no decoder, the tokens are a class token, the cells, and then the queries.
        segments = functional.pad(torch.arange(cells), (min(own, 1), max(own - 1, 0)), value=-1)
        before = len(segments) - found.query_count if own else 0
        query = functional.one_hot(before + places, before + found.query_count)[:, None].float()
        shares = np.array([queries[x].marked.evidence().on(found.grid) for x in examples])
        classes = torch.tensor(found.classes[rows])[:, None]
        return ObjectBatch(
            examples=examples,
            evidence=torch.tensor(shares).float(),
            sizes=[cells] * len(rows),
            layers=tuple(
                Layer(**x._asdict(), segments=segments[None], count=cells, query=query)
                for x in layers
            ),
            target=Target(classes, is_fixed=True, is_multi_label=self.model.is_multi_label),
            source=pixels.expand(len(rows), -1, -1, -1),
            layout=Layout(found.grid, (pixels.size(1), pixels.size(2))),
            places=places,
            boxes=torch.tensor(found.boxes[rows]),
        )

    def _own_tokens(self, found: Matches) -> int:
        """Count the keys that are no cells. A model such as YOLOS attends to its queries too."""
        return 0 if has_decoder(self.model) else 1 + found.query_count

    def _check_framing(self) -> None:
        """Boxes are shares of the whole picture, so the model must be shown all of it."""
        first = self._picture(0)
        if first.dtype != np.uint8:
            raise InputError("inputs: give a detector its pictures as files or as PIL images.")
        ramp = np.add.outer(*(np.linspace(0, 0.5, x) for x in first.shape[:2]))
        if abs(self._framing.evidence(ramp)[[0, -1], [0, -1]] - [0, 1]).max() > 0.03:
            raise InputError("transform: crops or pads the pictures. A detector's may only resize.")
        self._digest = digest_of(self._framing.pixels(first).numpy()).hex()[:16]

    def _known_objects(
        self, pictures: MarkedPictures
    ) -> tuple[dict[int, list[MarkedObject]], list[str]]:
        """Give each picture's objects of the model's classes, with the class as their `kind`."""
        if not self.request.has_evidence:
            return {x: [] for x in range(len(pictures.names))}, []
        if not pictures.objects:
            advice = (
                "Give them in COCO's, Pascal VOC's or YOLO's format, and name them with --masks"
            )
            raise InputError(f"{pictures.place}: a detector needs each object's box. {advice}.")
        every = [pictures.objects(x) for x in range(len(pictures.names))]
        kinds, count = {x.kind for own in every for x in own}, len(self.model.classes)
        numbers = [x for x in kinds if isinstance(x, int)]
        # YOLO numbers COCO's classes up to 79, and DETR up to 90.
        if numbers and max(numbers) + 1 != count:
            raise InputError(
                f"{pictures.place}: its classes are numbers up to {max(numbers)}, and the model "
                f"has {count} classes. Name them in a classes.txt beside the boxes, one a line."
            )
        known = self.model.find_classes(kinds, count, pictures.place)
        kept = [[x._replace(kind=known[x.kind]) for x in own if x.kind in known] for own in every]
        notes = []
        if unknown := sorted(map(str, kinds - {*known})):
            lost, listed = sum(map(len, every)) - sum(map(len, kept)), ", ".join(unknown[:8])
            notes.append(
                f"Left out {counted(lost, 'object[s]')} of classes that the model lacks: {listed}."
            )
        if empty := [pictures.names[n] for n, own in enumerate(kept) if not own]:
            notes.append(
                f"Left out {counted(len(empty), 'picture[s]')} with no object. The first is "
                f"{empty[0]}."
            )
        return {picture: own for picture, own in enumerate(kept) if own}, notes

    def _match(self, objects: dict[int, list[MarkedObject]]) -> dict[int, Matches]:
        def matching(picture: int) -> Matching:
            own, self._areas[picture] = objects[picture], self._picture(picture)[..., 0].size
            boxes = torch.tensor([x.box_xywh for x in own], dtype=torch.float32).view(-1, 4)
            classes = torch.tensor([x.kind for x in own]) if own else None
            pixels = self._framing.pixels(self._picture(picture))
            return Matching(pixels, classes, box_convert(boxes, "xywh", "xyxy"))

        found, self._areas = {}, dict[int, int]()
        results = self.request.runner_of(self.model)(map(matching, objects))
        for picture, matches in zip(objects, results, strict=True):
            found[picture] = matches
            self.request.display.progress("matching", len(found), len(objects))
        return found

    def _size(self, picture: int, marked: MarkedObject) -> str:
        pixels = self._areas[picture] * marked.box_xywh[2] * marked.box_xywh[3]
        return next(name for name, most in SIZES.items() if pixels < most)


def _count_by_size(
    objects: dict[int, list[MarkedObject]], found: Sequence[Query], size: Any
) -> dict[str, dict[str, int]]:
    every = [size(picture, x) for picture, own in objects.items() for x in own]
    hits = [size(x.picture, x.marked) for x in found]
    return {x: {"found": hits.count(x), "missed": every.count(x) - hits.count(x)} for x in SIZES}


def _own(found: Matches, row: int) -> MarkedObject:
    """Describe one of the model's own detections, which has no evidence."""
    left, top, right, bottom = found.boxes[row].tolist()
    blank = partial(marked_pictures.no_evidence([""]).read, 0)
    return MarkedObject(int(found.classes[row]), (left, top, right - left, bottom - top), blank)


def _matcher(model: Model) -> Any:
    module: Any = model.module
    source, name = _MATCHERS[module.loss_function.__name__]
    costs = {x: getattr(model.config, x) for x in ("class_cost", "bbox_cost", "giou_cost")}
    return getattr(import_module(f"transformers.loss.{source}"), name)(**costs)


def _corners(boxes_cxcywh: Tensor) -> Tensor:
    return box_convert(boxes_cxcywh.float(), "cxcywh", "xyxy")
