"""A language model that is shown a picture as tokens, which are then the segments."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ....models.shared.probe import Unreadable
from ...core.errors import InputError
from ..batch import Pools
from ..checks import blaming
from ..labels import as_noun
from ..layers import list_heads
from ..layout import ONE_CELL, Layout, calls_kept_apart, find_cells
from ..methods import Need
from ..model import Model, noise_like
from ..pictures import PictureBatch, PictureTask, blank_cells, numbered
from ..prompts import Prompt
from ..queries import QuerySet
from ..task import GENERATION, Architecture
from ..tokens import TokenBatch
from ..views import Views, choose_others
from .generate import ContinuedBatch, Continuer, fix_the_date, has_picture_tokens, render_chat

QUESTION, LEAD = "What colour is the {}?", " The {} is"
SIDE = 448  # of the square that a model is shown, if it takes pictures of any size
_LANGUAGE_ONLY = "only its language model's attention is read"


@dataclass(frozen=True)
class Packing:
    """This says how a picture's pixels become the model's `pixel_values`."""

    shape: tuple[int, ...]  # of those, for one picture
    sources: Tensor | None = None  # each value's pixel, counted on through any further copies

    def pack(self, pixels: Tensor) -> Tensor:
        if self.sources is not None:
            pixels = pixels.flatten(1)[:, self.sources % pixels[0].numel()]
        return pixels.reshape(-1, *self.shape[1:])


class Unpacker:
    """This is the transform of a processor that cuts a picture into patches, or repeats it."""

    def __init__(self, name: str, processor: Any, side: int) -> None:
        self._processor, self._side, count = processor, side, 3 * side * side
        numbers, sources = np.arange(count).reshape(3, side, side).transpose(1, 2, 0), 0
        for place in (1, 256, 256**2):  # each pixel's number goes through as three bytes
            digits = Image.fromarray((numbers // place % 256).astype(np.uint8))
            values = self._values(digits, do_rescale=False, do_normalize=False)
            sources = sources + place * values.long().flatten()
        copies, order = len(sources) // count, torch.as_tensor(sources).argsort(stable=True)
        if not torch.equal(sources[order], torch.arange(count).repeat_interleave(copies)):
            raise InputError(
                f"{name}: its processor cuts a picture into parts, which we cannot place."
            )
        sources[order] += count * torch.arange(copies).repeat(count)
        self.packing, self._firsts = Packing(tuple(values.shape), sources), order[::copies]

    def __call__(self, picture: Image.Image) -> Tensor:
        square = picture.resize((self._side, self._side), Image.Resampling.BICUBIC)
        return self._values(square).flatten()[self._firsts].view(3, self._side, self._side)

    def _values(self, picture: Image.Image, **options: bool) -> Tensor:
        return self._processor(picture, return_tensors="pt", **options)["pixel_values"]


@dataclass(frozen=True, kw_only=True)
class ShownBatch(ContinuedBatch):
    layout: Layout
    packing: Packing

    def other_inputs(self) -> dict[str, Tensor]:
        others = {name: x.flatten(0, 1) for name, x in self.others.items() if name != "pixels"}
        return others | {"pixel_values": self.packing.pack(self.others["pixels"])}

    def without(self, removed: Tensor) -> Self:
        """Blank the pixels. Hiding their tokens would leave what the others saw of them."""
        return self._showing(blank_cells(self.others["pixels"], removed, self.layout))

    def inputs(self, model: Model) -> Tensor:
        return self.others["pixels"]

    def baseline(self, model: Model) -> Tensor:
        return PictureBatch.of(self.others["pixels"], self.layout).baseline(model)

    def run_on(self, model: Model, inputs: Tensor) -> Tensor:
        return self._showing(inputs).whole().bind(model)()

    def pools(self, inputs: Tensor) -> Pools:
        return replace(PictureBatch.of(inputs, self.layout), layers=self.layers).pools(inputs)

    def _showing(self, pixels: Tensor) -> Self:
        return replace(self, others=self.others | {"pixels": pixels})


class Shower(Continuer):
    batch_class = ShownBatch

    def __init__(self, model: Model, packing: Packing) -> None:
        super().__init__(model)
        self.packing, self.layout = packing, ONE_CELL
        self.blank = 0  # it is never used, so there is none to find
        self.lacking[Need.CHAIN] = self.lacking[Need.GRID] = _LANGUAGE_ONLY

    def own_fields(self, prompts: Sequence[Prompt], tokens: dict[str, Tensor]) -> dict[str, Any]:
        return super().own_fields(prompts, tokens) | {
            "layout": self.layout,
            "packing": self.packing,
        }

    def collate(self, prompts: Sequence[Prompt], examples: Sequence[int] = ()) -> TokenBatch:
        """The picture is always in the cached part, so its own calls of attention never count."""
        return super().collate(prompts, examples).shortened()

    def check_causal(self, prompt: Prompt, plain: Tensor) -> None:
        """Only the next token is explained, so the prompt's tokens may all see each other."""


class VisionLanguage(PictureTask):
    name, kind, heads = "vision-language", "vision-language", (GENERATION,)
    options = (*PictureTask.options, "question")

    @classmethod
    def allows(cls, architecture: Architecture) -> bool:
        return super().allows(architecture) and has_picture_tokens(architecture)

    @classmethod
    def processor_class(cls, architecture: Architecture) -> str:
        return "AutoProcessor"

    @classmethod
    def adapt(cls, model: Model) -> Model:
        """A model that would cut a large picture into tiles is given one tile."""
        if hasattr(model.config, "image_grid_pinpoints"):
            model.config.image_grid_pinpoints = [[model.config.vision_config.image_size] * 2]
        return model

    @classmethod
    def with_processor(cls, model: Model, processor: Any) -> Model:
        if not hasattr(processor, "image_processor"):
            raise InputError(f"{model.name}: its processor is unknown. Give it as `tokenizer=`.")
        fix_the_date(processor, model.name)
        own = processor.image_processor
        own.do_image_splitting = False
        if hasattr(own, "image_grid_pinpoints"):
            own.image_grid_pinpoints = model.config.image_grid_pinpoints
        model = replace(super().with_processor(model, processor), processor=processor)
        inputs = own(Image.new("RGB", (SIDE, SIDE)), return_tensors="pt")
        if (values := inputs["pixel_values"]).ndim >= 4 and values.shape[:-3].numel() == 1:
            return model
        grid = inputs.get("image_grid_thw")
        side = values.size(-1) if grid is None else int(grid[0, 1]) * own.patch_size
        preprocessing = f"{model.preprocessing}, after stretching to {side}×{side} pixels"
        return replace(
            model, transform=Unpacker(model.name, own, side), preprocessing=preprocessing
        )

    def prepare(self, pair: Tensor) -> None:
        self._size_hw = pair.shape[2:]

    def ask(self, whole: Views) -> QuerySet:
        options, pictures, count = self.request.options, whole.pictures, len(whole.pictures.names)
        nouns = [as_noun(x) for x in pictures.nouns or pictures.labels or ["object"] * count]
        question, lead = (options.question, "") if options.question else (QUESTION, LEAD)
        if options.view == "mosaic" and "{}" not in question:
            raise InputError(
                "--question: in a mosaic it must pick the tile, with {} for its label."
            )
        asked = {
            x: self._encode(question.replace("{}", x), lead.replace("{}", x)) for x in {*nouns}
        }
        shower = Shower(self.model, self._packing)
        shower.layout, cells = self._find_tokens(shower, asked[nouns[0]], whole[0].pixels)
        others = (
            choose_others([numbered(nouns)], pictures.place) if options.view == "mosaic" else None
        )
        views = replace(whole, kind=options.view, others=others)

        def prompts(batch: PictureBatch) -> dict[int, Prompt]:
            found = {}
            for example, pixels, shares in zip(
                batch.examples, batch.pixels, batch.evidence, strict=True
            ):
                own = asked[nouns[example]]
                segments = own.segments.copy()
                segments[segments >= 0], shown = cells, {**own.others, "pixels": pixels}
                found[example] = replace(
                    own, segments=segments, evidence=shares.numpy(), others=shown
                )
            return found

        def batches(views: Views, examples: Sequence[int]) -> Iterator[Any]:
            for batch in self.in_batches(views, shower.layout, examples):
                yield from shower.batches(prompts(batch), batch.examples)

        lengths = np.array([len(asked[x].segments) for x in nouns])
        ends = np.argsort(lengths, kind="stable")[[-1, 0]].tolist()
        longer, shorter = (
            x for y in self.in_batches(views, shower.layout, ends) for x in prompts(y).values()
        )
        shower.examine(longer, shorter)
        note = f"It is asked “{question.replace('{}', nouns[0])}”, or the like."
        return self.as_queries(
            *(views, shower.layout, shower.lacking, batches, "log-probability", [note]),
            heads=list_heads(shower.layers),
            lengths=lengths,
        )

    def _encode(self, question: str, lead: str) -> Prompt:
        """Each of the picture's tokens is segment 0, until their order is known."""
        processor, blank = self.model.processor, Image.new("RGB", tuple(self._size_hw)[::-1])  # type: ignore
        with blaming(self.model.name, "cannot be asked about a picture"):
            text = f"{processor.image_token}{question}"
            if processor.chat_template:
                parts = [{"type": "image"}, {"type": "text", "text": question}]
                text = render_chat(processor, parts) + lead
            has_bos = text.startswith(processor.tokenizer.bos_token or "")
            options = {"add_special_tokens": not has_bos} if processor.chat_template else {}
            inputs = processor(text=text, images=[blank], return_tensors="pt", **options)
            ids, shape = inputs["input_ids"], tuple(inputs.pop("pixel_values").shape)
        self._packing = getattr(self.model.transform, "packing", Packing(shape))
        inputs = {k: x for k, x in inputs.items() if k not in ("attention_mask", "labels")}
        tokens = {name: x[0].numpy() for name, x in inputs.items() if x.shape == ids.shape}
        return Prompt(
            tokens=tokens,
            segments=(ids[0].numpy() == self.model.config.image_token_id) - 1,
            evidence=np.zeros(1, np.float32),
            others={name: x for name, x in inputs.items() if name not in tokens},
        )

    @torch.enable_grad()
    def _find_tokens(
        self, shower: Shower, prompt: Prompt, pixels: Tensor
    ) -> tuple[Layout, np.ndarray]:
        """Find the grid, and the cell of each of the picture's tokens, or -1 for a separator."""
        copies = math.prod(shower.packing.shape) // pixels.numel()
        noise = noise_like(pixels.expand(copies, -1, -1, -1)).to(self.model.device).requires_grad_()
        batch = shower.on_device(
            [replace(prompt, others={**prompt.others, "pixels": noise.flatten(0, 1)})]
        )
        places, segments = np.flatnonzero(prompt.segments >= 0), np.full_like(prompt.segments, -1)
        with blaming(self.model.name, "its picture's tokens cannot be placed on the picture"):
            calls = calls_kept_apart(batch.bind(self.model))
            first = next(x for x in calls if x.values.size(2) == len(prompt.segments))
            found = [find_cells(first, noise, 0, copy) for copy in range(copies)]
            for cells, _ in found:
                if not np.isin(tokens := cells.flatten().cpu().numpy(), places).all():
                    raise Unreadable("its text has seen the picture before the first layer")
                segments[tokens] = np.arange(len(tokens))
        cells, extent = found[0]
        return Layout((cells.size(0), cells.size(1)), extent), segments[places]
