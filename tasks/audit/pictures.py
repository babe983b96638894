"""A model of pictures and its examples, as the subject of an audit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..core.errors import InputError
from ..datasets.evidence import evidence_from_mask
from ..datasets.maps.examples import Examples
from ..datasets.maps.masks import Marked, spread_over
from ..datasets.marked_pictures import MarkedPictures
from ..metrics.map_sets import Progress
from .attributions import attribute, find_features, without
from .batch import OWN_TOP, Answer, Batch, Run
from .checks import check_passes, check_probe, choose_maps
from .layers import list_heads
from .layout import Layout, find_layout
from .loading import require
from .model import Model
from .probe import Unreadable
from .settings import ATTENTION, ATTRIBUTIONS, VIEWS, Options
from .subject import Subject, Whole
from .views import Framing, Views, choose_others

PIXELS_AT_ONCE = {"cpu": 4 * 224**2, "cuda": 32 * 224**2}
SEARCHED = 200  # examples, of which some must show evidence
CENTRED = {
    "place": "The evidence lies in much the same place in these pictures, so place can hardly be "
    "beaten. Use --view corner or --view mosaic, which can tell."
}


@dataclass(frozen=True, kw_only=True)
class Pictures(Batch):
    pixels: Tensor
    layout: Layout

    @classmethod
    def of(cls, pixels: Tensor, layout: Layout, classes: Tensor | None = None) -> Self:
        """With no evidence yet."""
        count = layout.grid[0] * layout.grid[1]
        return cls(
            examples=[*range(len(pixels))],
            evidence=pixels.new_zeros(len(pixels), count),
            sizes=[count] * len(pixels),
            layers=layout.layers,
            answer=None if classes is None else Answer(classes[:, None]),
            pixels=pixels,
            layout=layout,
        )

    def ready(self, model: Model) -> Run:
        def run() -> Tensor:
            return model(self.pixels.detach().requires_grad_(torch.is_grad_enabled()))[:, None]

        return run

    def without(self, removed: Tensor) -> Self:
        return replace(self, pixels=without(self.pixels, removed, self.layout))

    def attribute(self, name: str, model: Model, answer: Answer) -> Tensor:
        return attribute(name, model, self.layout, self.pixels, answer.classes[:, 0]).flatten(1)


def picture_subject(
    model: Model, pictures: MarkedPictures, options: Options, progress: Progress
) -> Subject:
    whole = whole_views(model, pictures)
    pair = torch.stack([whole[0].pixels, whole[1].pixels]).to(model.device)
    model, layout, unreadable = examine(model, pair)
    lacking = dict.fromkeys(ATTENTION, unreadable) if unreadable else {}
    names = choose_maps(model, options.maps, ["grad-cam"] if unreadable else ATTENTION, lacking)
    if {*ATTRIBUTIONS} & {*names}:
        require("captum")
    wanted = labelled = _labelled_classes(model, pictures, pair)

    def batches(views: Views, examples: Sequence[int]) -> Iterator[Pictures]:
        for part, pixels, evidence in in_batches(views, layout, examples, model.device):
            # A mosaic's evidence is that of its own tile's class, whichever class the model says.
            answer = Answer(torch.tensor(wanted[part])[:, None], is_fixed=views.kind == "mosaic")
            batch = replace(Pictures.of(pixels, layout), examples=part, evidence=evidence)
            yield replace(batch, answer=answer) if model.has_head else batch

    views, answered, top = replace(whole, kind=options.view), labelled != OWN_TOP, None
    if model.has_head and (
        options.view == "mosaic" or (options.view != "whole" and answered.all())
    ):
        top = _top_classes(model, batches(whole, range(len(wanted))), wanted, progress)
    if options.view == "mosaic":  # the class to explain is that of the picture alone
        kinds = [] if pictures.labels is None else [numbered(pictures.labels)]
        if top is not None:
            kinds.append(top)
            wanted = np.where(answered, labelled, top)
        views = replace(views, others=choose_others(kinds, pictures.place))
    accuracy = float(np.mean(top == labelled)) if top is not None and answered.all() else None
    notes = [f"The model gets attribution maps alone, since {unreadable}."] if unreadable else []
    spelt = dict(enumerate(x.partition(",")[0] for x in model.classes))
    return Subject(
        model=model,
        heads=list_heads(layout.layers),
        maps=names,
        examples=as_examples(views, layout, notes),
        batches=partial(batches, views),
        grid=lambda _: layout.grid,
        lengths=np.zeros(len(wanted)),
        answered=answered,
        spell=lambda _, classes: spelt.get(classes[0], str(classes[0])),
        about={"data": pictures.place, "view": options.view, "measure": "logit"},
        whole=None if options.view == "whole" else Whole(partial(batches, whole), accuracy),
        remedies=CENTRED if options.view == "whole" else {},
    )


def whole_views(model: Model, pictures: MarkedPictures) -> Views:
    whole = Views("whole", pictures, Framing(model.transform, pictures.read(0)[0]))
    if not torch.equal(whole[0].pixels, whole[0].pixels):
        raise InputError("transform: gives another result each time. Leave out its random steps.")
    return whole


def examine(model: Model, pixels: Tensor) -> tuple[Model, Layout, str | None]:
    """From two inputs: the model as it proves to be, its layout, and why it has no layers."""
    blank, shape = Layout((1, 1), (1, 1)), str([*pixels.shape])
    check_passes(model, Pictures.of(pixels, blank), Pictures.of(pixels[1:], blank), shape)
    model = replace(model, has_head=model.has_head and model(pixels[1:]).ndim == 2)
    try:
        layout = find_layout(model, pixels[:1])
    except Unreadable as cause:
        if not model.has_head:
            fault = f"has no map to judge: {cause}, and it has no head of classes"
            raise InputError(f"{model.name}: {fault}.") from cause
        return model, find_features(model, pixels[:1]), str(cause)
    check_probe(model, Pictures.of(pixels, layout), Pictures.of(pixels[1:], layout))
    return model, layout, None


def in_batches(
    views: Views, layout: Layout, examples: Sequence[int], device: torch.device
) -> Iterator[tuple[list[int], Tensor, Tensor]]:
    """The examples, their pixels, and their evidence."""
    (height, width), grid = layout.extent_hw, layout.grid
    size = int(np.clip(PIXELS_AT_ONCE[device.type] // (height * width), 1, 64))
    for start in range(0, len(examples), size):
        shown = [views[x] for x in examples[start : start + size]]
        shares = np.array([evidence_from_mask(x.evidence[:height, :width], grid) for x in shown])
        pixels = torch.stack([x.pixels for x in shown])
        yield [*examples[start : start + size]], pixels, torch.tensor(shares, dtype=torch.float32)


def numbered(labels: Sequence[str | int]) -> np.ndarray:
    return pd.factorize(np.array(labels, object))[0]


def as_examples(views: Views, layout: Layout, notes: Sequence[str]) -> Examples:
    """The judge sees what the model saw."""
    view = lru_cache(1)(views.__getitem__)
    height, width = layout.extent_hw
    pictures = views.pictures

    def evidence(example: int) -> Marked:
        shares = view(example).evidence[:height, :width]
        return Marked(shares.shape, partial(evidence_from_mask, shares))

    def picture(example: int, _: Marked) -> np.ndarray:
        return view(example).pixels[:, :height, :width].permute(1, 2, 0).numpy()

    count = len(pictures.names)
    if not any(evidence(x).on(layout.grid).any() for x in spread_over(count, SEARCHED)):
        raise InputError(f"{pictures.place}: no evidence lies in what the model is shown.")
    cells = "The segments are {}×{} cells.".format(*layout.grid)
    return Examples(
        names=pictures.names,
        maps={},
        evidence=evidence,
        groups=pictures.groups,
        picture=picture,
        columns={} if pictures.labels is None else {"label": [*map(str, pictures.labels)]},
        notes=[*pictures.notes, VIEWS[views.kind], cells, *notes],
    )


def _labelled_classes(model: Model, pictures: MarkedPictures, pixels: Tensor) -> np.ndarray:
    """Each label's class, or `OWN_TOP` if the model does not know it."""
    if pictures.labels is None or not model.has_head:
        return np.full(len(pictures.names), OWN_TOP)
    known = model.find_classes(pictures.labels, model(pixels[:1]).size(1), pictures.place)
    return np.array([known.get(label, OWN_TOP) for label in pictures.labels])


def _top_classes(
    model: Model, batches: Iterator[Pictures], every: np.ndarray, progress: Progress
) -> np.ndarray:
    top = []
    for batch in batches:
        top += model(batch.pixels.to(model.device)).argmax(1).tolist()
        progress("each picture alone", len(top), len(every))
    return np.array(top)
