"""A vision-language model as the subject of an audit. Its segments are the picture's tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..core.errors import InputError
from ..datasets.marked_pictures import MarkedPictures
from .attributions import without
from .checks import blaming, choose_maps
from .layout import Layout, calls_kept_apart, find_cells, noise_like
from .model import Model
from .pictures import CENTRED, as_examples, in_batches, numbered, whole_views
from .probe import Unreadable
from .prompts import Prompt
from .sequences import Reader, Sequences
from .settings import ATTRIBUTIONS, OWN, ROLLED, Options
from .subject import Subject, Whole
from .texts import examine
from .views import Views, choose_others

QUESTION, LEAD = "What colour is the {}?", " The {} is"
_LACKING = dict.fromkeys((*ROLLED, *ATTRIBUTIONS), "only its language model's attention is read")


@dataclass(frozen=True, kw_only=True)
class PicturePrompts(Sequences):
    layout: Layout

    def without(self, removed: Tensor) -> Self:
        """It blanks the pixels. Hiding their tokens would leave what the others saw of them."""
        pixels = self.others["pixel_values"]
        blanked = without(pixels.view(len(removed), *pixels.shape[-3:]), removed, self.layout)
        return replace(self, others=self.others | {"pixel_values": blanked.view_as(pixels)})


def vision_language_subject(model: Model, pictures: MarkedPictures, options: Options) -> Subject:
    names, whole = choose_maps(model, options.maps, OWN, _LACKING), whole_views(model, pictures)
    count = len(pictures.names)
    nouns = [_as_noun(x) for x in pictures.nouns or pictures.labels or ["object"] * count]
    question, lead = (options.question, "") if options.question else (QUESTION, LEAD)
    if options.view == "mosaic" and "{}" not in question:
        raise InputError("--question: in a mosaic it must pick the tile, with {} for its label.")
    blank = Image.fromarray(np.zeros_like(whole.framing.first))
    asked = {
        x: _ask(model, blank, question.replace("{}", x), lead.replace("{}", x)) for x in {*nouns}
    }
    layout, order = _find_tokens(model, asked[nouns[0]], whole[0].pixels)
    others = choose_others([numbered(nouns)], pictures.place) if options.view == "mosaic" else None
    views = replace(whole, kind=options.view, others=others)

    def prompt(example: int, pixels: Tensor, evidence: Tensor) -> Prompt:
        own = asked[nouns[example]]
        segments = np.full_like(own.segments, -1)
        segments[np.flatnonzero(own.segments >= 0)[order]] = np.arange(len(order))
        return replace(_showing(own, pixels), segments=segments, evidence=evidence.numpy())

    def prompts(views: Views, examples: Sequence[int]) -> Iterator[tuple[list[int], list[Prompt]]]:
        for part, *shown in in_batches(views, layout, examples, model.device):
            yield part, [*map(prompt, part, *shown)]

    pair = [x for _, own in prompts(views, [0, count - 1]) for x in own]
    reader = examine(model, *sorted(pair, key=lambda x: -len(x.segments)))

    def batches(views: Views, examples: Sequence[int]) -> Iterator[Sequences]:
        for part, own in prompts(views, examples):
            yield PicturePrompts(**vars(reader.collate(own, part)), layout=layout)

    note = f"It is asked “{question.replace('{}', nouns[0])}”, or the like."
    return Subject(
        model=model,
        heads=reader.every_head,
        maps=names,
        examples=as_examples(views, layout, [note]),
        batches=partial(batches, views),
        grid=lambda _: layout.grid,
        lengths=np.array([len(asked[x].segments) for x in nouns]),
        answered=np.zeros(count, bool),
        spell=lambda _, said: model.processor.decode(said).strip(),
        about={"data": pictures.place, "view": options.view, "measure": "log-probability"},
        whole=None if options.view == "whole" else Whole(partial(batches, whole)),
        remedies=CENTRED if options.view == "whole" else {},
    )


def _as_noun(label: str | int) -> str:
    """CUB numbers its classes, as in 014.Indigo_Bunting."""
    return str(label).lstrip("0123456789.").replace("_", " ").lower() or str(label)


def _ask(model: Model, picture: Image.Image, question: str, lead: str) -> Prompt:
    """Each of the picture's tokens is segment 0, until their order is known."""
    content = [{"type": "image"}, {"type": "text", "text": question}]
    with blaming(model.name, "cannot be asked about a picture"):
        text = model.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        has_bos = text.startswith(model.processor.tokenizer.bos_token or "")
        inputs = model.processor(
            text=text + lead, images=[picture], add_special_tokens=not has_bos, return_tensors="pt"
        )
        is_picture = inputs["input_ids"][0].numpy() == model.config.image_token_id
    del inputs["attention_mask"]
    tokens = {k: x[0].numpy() for k, x in inputs.items() if x.shape == inputs["input_ids"].shape}
    pictures = {k: x for k, x in inputs.items() if k not in tokens}
    return Prompt(
        tokens=tokens, segments=is_picture - 1, evidence=np.zeros(1, np.float32), pictures=pictures
    )


def _showing(prompt: Prompt, pixels: Tensor) -> Prompt:
    shown = pixels.view_as(prompt.pictures["pixel_values"])
    return replace(prompt, pictures={**prompt.pictures, "pixel_values": shown})


@torch.enable_grad()
def _find_tokens(model: Model, prompt: Prompt, pixels: Tensor) -> tuple[Layout, np.ndarray]:
    """The grid, and each cell's place among the picture's tokens."""
    noise = noise_like(pixels)[None].to(model.device).requires_grad_()
    batch = Reader(model, {}).collate([_showing(prompt, noise)], [0]).to(model.device)
    with blaming(model.name, "its picture's tokens cannot be placed on the picture"):
        calls = calls_kept_apart(batch.ready(model))
        first = next(x for x in calls if x.values.size(2) == len(prompt.segments))
        cells, extent = find_cells(first, noise, 0)
        places, found = np.flatnonzero(prompt.segments >= 0), cells.flatten().cpu().numpy()
        if not np.isin(found, places).all():
            raise Unreadable("its text has seen the picture before the first layer")
    return Layout((cells.size(0), cells.size(1)), extent), np.searchsorted(places, found)
