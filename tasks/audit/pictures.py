"""What the tasks on pictures share: reading them, their views, and a batch of pixels."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn import functional

from ...models.shared.blanking import blank
from ...models.shared.probe import Unreadable
from ..core.errors import InputError
from ..datasets import marked_pictures
from ..datasets.maps.examples import Examples
from ..datasets.maps.groups import digest_of
from ..datasets.maps.masks import EvidenceMask, spread_over
from .batch import Batch, Pools, Run
from .checks import check_probe, has_gradients, without_gradients
from .data import open_pictures
from .features import Features, find_features
from .labels import in_models_terms
from .layers import list_heads
from .layout import ONE_CELL, Layout, find_layout
from .methods import Need
from .model import Model, as_classes
from .queries import QuerySet, WholePictures
from .settings import PICTURE_SETS, VIEWS
from .target import Target
from .task import Architecture, Task
from .views import Framing, Views

PIXELS_PER_TOKEN = 14**2  # by which batches of pictures are sized
SEARCHED = 200  # examples, of which some must show evidence
CELLS = 14  # along the longer side, where the model has no grid of its own
CENTRED = {
    "place": "The evidence is in much the same place in every picture, so a map that ignores the "
    "picture is hard to beat. Use --view corner or --view mosaic, which move it."
}
_NO_GRADIENT = "it gives no gradient by its pixels"
_OUTPUTS = ("logits", "image_embeds", "pooler_output", "last_hidden_state")  # the first is taken
_PROCESSOR_SETTINGS = ("size", "crop_size", "crop_pct", "image_mean", "image_std")


def outputs_of(model: Model, pixels: Tensor) -> Tensor:
    """Give the logits or the features of a model that takes pixels alone."""
    output: Any = model.module(pixels)
    if isinstance(output, Mapping):
        output = next((output[x] for x in _OUTPUTS if output.get(x) is not None), None)
    output = output[0] if isinstance(output, tuple | list) else output
    if not isinstance(output, Tensor) or output.ndim == 0 or len(output) != len(pixels):
        raise InputError(f"{model.name}: must return logits or features for each picture.")
    return as_classes(output)


@dataclass(frozen=True, kw_only=True)
class PictureBatch(Batch):
    pixels: Tensor
    layout: Layout

    @classmethod
    def of(cls, pixels: Tensor, layout: Layout = ONE_CELL, target: Target | None = None) -> Self:
        """Make one that has no evidence yet."""
        count = layout.grid[0] * layout.grid[1]
        return cls(
            examples=[*range(len(pixels))],
            evidence=pixels.new_zeros(len(pixels), count),
            sizes=[count] * len(pixels),
            layers=layout.layers,
            target=target,
            pixels=pixels,
            layout=layout,
        )

    def bind(self, model: Model) -> Run:
        return partial(self.run_on, model, self.pixels)

    def run_on(self, model: Model, inputs: Tensor) -> Tensor:
        return outputs_of(model, inputs)[:, None]

    def without(self, removed: Tensor) -> Self:
        return replace(self, pixels=blank_cells(self.pixels, removed, self.layout))

    def inputs(self, model: Model) -> Tensor:
        return self.pixels

    def baseline(self, model: Model) -> Tensor:
        return self.pixels.mean((2, 3), keepdim=True).expand_as(self.pixels)

    def pools(self, inputs: Tensor) -> Pools:
        (channels, *size), (height, width) = inputs.shape[1:], self.layout.extent_hw

        def of_pixels(weights: Tensor) -> Tensor:
            covered = weights.reshape(len(weights), -1, *size).sum(1)[:, :height, :width]
            return functional.adaptive_avg_pool2d(covered, self.layout.grid).flatten(1)

        pools: dict[tuple[int, ...], Callable[[Tensor], Tensor]] = dict.fromkeys(
            [(channels, *size), (1, *size), (*size,)], of_pixels
        )
        pools |= {(x.segments.size(1),): x.to_segments for x in self.layers[-1:]}
        return pools | dict.fromkeys([self.layout.grid, (1, *self.layout.grid)], torch.nn.Flatten())

    @property
    def features(self) -> Features | None:
        return self.layout.features


def blank_cells(pixels: Tensor, removed: Tensor, layout: Layout) -> Tensor:
    """Give those segments, [examples, segments], the mean colour of what is left."""
    (height, width), (down, across) = pixels.shape[2:], layout.extent_hw
    cells = removed.view(-1, 1, *layout.grid).float()
    covered = functional.interpolate(cells, (down, across), mode="nearest-exact")
    covered = functional.pad(covered, (0, width - across, 0, height - down))
    return blank(pixels, covered)


def examine(
    model: Model,
    pair: PictureBatch,
    find: Callable[[Callable[[Tensor], Tensor], Tensor], Layout] = find_layout,
    layer: str | None = None,
) -> tuple[Layout, dict[Need, str]]:
    """Find the model's segments from a batch of two pictures, and say what it lacks.

    The segments are the cells of its last attention, or else those of its last grid of features.
    """
    second, size, lacking = pair.take([1]), (pair.pixels.size(2), pair.pixels.size(3)), {}

    def run(pixels: Tensor) -> Tensor:
        return second.run_on(model, pixels)[:, 0]

    cells = (min(x, max(1, round(CELLS * x / max(size)))) for x in size)
    layout = Layout((next(cells), next(cells)), size)
    gives_gradients = has_gradients(model, second)
    try:
        if model.is_quantised and not gives_gradients:
            raise Unreadable("it gives no gradient that would show where its tokens lie")
        laid_out = with_layout(pair, find(run, second.pixels))
        check_probe(model, laid_out, laid_out.take([1]))
        layout = laid_out.layout
    except Unreadable as cause:
        lacking[Need.ATTENTION] = str(cause)
    if not gives_gradients:
        lacking |= {Need.GRID: _NO_GRADIENT} | without_gradients(model, _NO_GRADIENT)
    elif pair.target and (layer or not layout.layers):
        try:
            features = find_features(model.module, run, second.pixels, layer)
            layout = layout if layout.layers else Layout(features.grid, size)
            if features.grid != layout.grid:
                grids = "{}×{} cells, and its attention {}×{}".format(*features.grid, *layout.grid)
                raise InputError(f"--layer: {layer} has {grids}.")
            layout = replace(layout, features=features)
        except Unreadable as cause:
            lacking[Need.GRID] = str(cause)
    return layout, lacking


def with_layout(batch: PictureBatch, layout: Layout) -> PictureBatch:
    laid_out = PictureBatch.of(batch.pixels, layout)
    return replace(
        batch, **{x: getattr(laid_out, x) for x in ("evidence", "sizes", "layers", "layout")}
    )


class PictureTask(Task):
    kind, takes, sets = "pictures", "pictures", PICTURE_SETS
    options = ("view", "masks", "objects", "forbid")

    @classmethod
    def processor_class(cls, architecture: Architecture) -> str:
        return "AutoImageProcessor"

    @classmethod
    def with_processor(cls, model: Model, processor: Any) -> Model:
        if processor is None:
            return model
        own = getattr(processor, "image_processor", processor)
        is_grey = getattr(model.config, "num_channels", 3) == 1
        settings = own.to_dict()
        listed = ", ".join(f"{x} {settings[x]}" for x in _PROCESSOR_SETTINGS if settings.get(x))
        return replace(
            model,
            transform=partial(_pixels, model.name, own, is_grey),
            preprocessing=f"{type(own).__name__}{', in grey' * is_grey}, with {listed}",
        )

    def open(self, data: Any) -> QuerySet:
        pictures, in_folders = open_pictures(data, self.request)
        every_label = [*(pictures.labels or ())]
        pictures = marked_pictures.cut(pictures, self.request.options.examples)
        pictures = marked_pictures.readable(pictures, self.request.display.progress)
        whole = Views("whole", pictures, Framing(self.model.transform, pictures.read(0)[0]))
        whole = replace(whole, in_whole_cells=bool(self.request.options.forbid))
        if not torch.equal(pixels := whole[0].pixels, whole.framing.pixels(whole.framing.first)):
            raise InputError(
                "transform: gives another result each time. Leave out its random steps."
            )
        count = self.prepare(torch.stack([pixels, whole[1].pixels]).to(self.model.device))
        if pictures.labels:
            labels, notes = in_models_terms(
                every_label, self.model, count, pictures.classes, in_folders
            )
            renamed = dict(zip(every_label, labels, strict=True))
            labels = [renamed[x] for x in pictures.labels]
            pictures = replace(pictures, labels=labels, notes=[*pictures.notes, *notes])
        queries = self.ask(replace(whole, pictures=pictures))
        digests = {**pictures.digests, "preprocessing": digest_of(pixels.numpy()).hex()[:16]}
        return replace(queries, about={**queries.about, "digests": digests})

    @abstractmethod
    def prepare(self, pair: Tensor) -> int | None:
        """Check the model on two inputs, and give the number of its classes, if it has any."""

    @abstractmethod
    def ask(self, whole: Views) -> QuerySet: ...

    def in_batches(
        self, views: Views, layout: Layout, examples: Sequence[int]
    ) -> Iterator[PictureBatch]:
        """Give batches that have their pixels and their evidence, and no target yet."""
        (height, width), grid = layout.extent_hw, layout.grid
        size = self.model.examples_at_once(height * width / PIXELS_PER_TOKEN)
        for start in range(0, len(examples), size):
            shown = [views[x] for x in examples[start : start + size]]
            shares = np.array([views.shares(x.evidence[:height, :width], grid) for x in shown])
            yield replace(
                PictureBatch.of(torch.stack([x.pixels for x in shown]), layout),
                examples=[*examples[start : start + size]],
                evidence=torch.tensor(shares, dtype=torch.float32),
            )

    def as_queries(
        self,
        views: Views,
        layout: Layout,
        lacking: Mapping[Need, str],
        batches: Callable[[Views, Sequence[int]], Iterator[Batch]],
        measure: str,
        notes: Sequence[str] = (),
        **fields: Any,
    ) -> QuerySet:
        """`fields` are those of the `QuerySet` that are the task's own."""
        count, is_whole = len(views.pictures.names), views.kind == "whole"
        whole = WholePictures(partial(batches, replace(views, kind="whole", others=None)))
        about = {"data": views.pictures.place, "view": views.kind, "measure": measure}
        if cause := lacking.get(Need.ATTENTION):
            notes = [*notes, f"The model gets attribution maps alone, since {cause}."]
        if layout.features:
            about["grad_cam_layer"] = layout.features.layer
            notes = [*notes, f"Grad-CAM is taken at the output of {layout.features.layer}."]
        elif not layout.layers and (cause := lacking.get(Need.GRID)):
            notes = [*notes, f"It has no Grad-CAM, since {cause}."]
        examples = as_examples(views, layout, notes)
        searched = (
            examples.evidence(x).on(layout.grid).any() for x in spread_over(count, SEARCHED)
        )
        if self.request.has_evidence and not any(searched):
            raise InputError(
                f"{views.pictures.place}: no evidence lies in what the model is shown."
            )
        usual = {
            "heads": list_heads(layout.layers),
            "lengths": np.zeros(count),
            "answered": np.zeros(count, bool),
            "decode": lambda _, tokens: self.model.processor.decode(tokens).strip(),
        }
        return QuerySet(
            model=self.model,
            lacking=lacking,
            examples=examples,
            batches=partial(batches, views),
            grid=lambda _: layout.grid,
            about=about,
            whole=None if is_whole else whole,
            remedies=CENTRED if is_whole else {},
            **usual | fields,
        )


class PictureTextTask(PictureTask):
    """Its model takes text as well, and so keeps the processor that has its tokeniser."""

    @classmethod
    def processor_class(cls, architecture: Architecture) -> str:
        return "AutoProcessor"

    @classmethod
    def with_processor(cls, model: Model, processor: Any) -> Model:
        if not (hasattr(processor, "image_processor") and hasattr(processor, "tokenizer")):
            raise InputError(f"{model.name}: its processor is unknown. Give it as `tokenizer=`.")
        return replace(super().with_processor(model, processor), processor=processor)


def numbered(labels: Sequence[str | int]) -> np.ndarray:
    return pd.factorize(np.array(labels, object))[0]


def as_examples(views: Views, layout: Layout, notes: Sequence[str]) -> Examples:
    """The judge sees what the model saw."""
    view = lru_cache(1)(views.__getitem__)
    height, width = layout.extent_hw
    pictures = views.pictures

    def evidence(example: int) -> EvidenceMask:
        shares = view(example).evidence[:height, :width]
        return EvidenceMask(shares.shape, partial(views.shares, shares))

    def picture(example: int, _: EvidenceMask) -> np.ndarray:
        return view(example).pixels[:, :height, :width].permute(1, 2, 0).numpy()

    cells = "The segments are {}×{} cells.".format(*layout.grid)
    return Examples(
        names=pictures.names,
        maps={},
        evidence=evidence,
        groups=pictures.groups,
        picture=picture,
        colours=lambda example: views.framing.colours(view(example).pixels[:, :height, :width]),
        columns={} if pictures.labels is None else {"label": [*map(str, pictures.labels)]},
        notes=[*pictures.notes, VIEWS[views.kind], cells, *notes],
    )


def _pixels(name: str, processor: Any, is_grey: bool, picture: Image) -> Tensor:
    picture, options = (
        (picture.convert("L"), {"do_convert_rgb": False}) if is_grey else (picture, {})
    )
    pixels = processor(picture, return_tensors="pt", **options)["pixel_values"]
    if pixels.ndim < 4 or pixels.shape[:-3].numel() != 1:
        raise InputError(f"{name}: its processor cuts a picture into parts, which we cannot place.")
    return pixels.reshape(pixels.shape[-3:])[: 1 if is_grey else None]
