"""A captioner that looks at the picture by cross-attention, such as BLIP."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ...core.errors import InputError
from ..checks import check_passes
from ..layers import find_layers
from ..layout import Layout, find_cross_layout
from ..methods import Need
from ..model import Model
from ..pictures import PictureBatch, PictureTask, PictureTextTask, examine
from ..queries import QuerySet
from ..target import OWN_TOP, Target
from ..task import GENERATION, Architecture
from ..views import Views
from .generate import has_picture_tokens

LEAD = "a picture of a"


@dataclass(frozen=True, kw_only=True)
class CaptionBatch(PictureBatch):
    lead: tuple[int, ...]  # the caption's first tokens

    def run_on(self, model: Model, inputs: Tensor) -> Tensor:
        name = "decoder_input_ids" if model.config.is_encoder_decoder else "input_ids"
        lead = torch.tensor([self.lead] * len(inputs), device=inputs.device)
        return model.module(pixel_values=inputs, **{name: lead}).logits[:, -1:]


class Caption(PictureTextTask):
    name, kind, heads = "caption", "vision-language", (GENERATION,)
    options = (*PictureTask.options, "question")

    @classmethod
    def allows(cls, architecture: Architecture) -> bool:
        return super().allows(architecture) and not has_picture_tokens(architecture)

    def prepare(self, pair: Tensor) -> None:
        options, config = self.request.options, self.model.config
        if options.view == "mosaic":
            raise InputError("--view: a captioner cannot be asked about one tile. Use corner.")
        start = getattr(config, "decoder_start_token_id", None)
        start = config.get_text_config().bos_token_id if start is None else start
        words = self.model.processor.tokenizer.encode(
            options.question or LEAD, add_special_tokens=False
        )
        self.lead = (start, *words)
        batch = self._captioning(PictureBatch.of(pair)).to(pair.device)
        check_passes(self.model, batch, batch.take([1]), str([*pair.shape]))
        self.layout, self.lacking = examine(self.model, batch, self._find_layout)

    def ask(self, whole: Views) -> QuerySet:
        def batches(views: Views, examples: Sequence[int]) -> Iterator[CaptionBatch]:
            return map(self._captioning, self.in_batches(views, self.layout, examples))

        views = replace(whole, kind=self.request.options.view)
        lacking = {Need.CHAIN: "only its cross-attention is read"} | self.lacking
        note = f"Its next word after “{self.request.options.question or LEAD}” is explained."
        return self.as_queries(views, self.layout, lacking, batches, "log-probability", [note])

    def _captioning(self, batch: PictureBatch) -> CaptionBatch:
        target = Target(torch.full([len(batch.sizes), 1], OWN_TOP), in_log=True)
        return CaptionBatch(**vars(replace(batch, target=target)), lead=self.lead)

    def _find_layout(self, run: Callable[[Tensor], Tensor], pixels: Tensor) -> Layout:
        module: Any = self.model.module
        encoder = getattr(module, "vision_model", None) or module.get_encoder(modality="image")
        found = find_layers(module, lambda: run(pixels), encoder)
        is_last = torch.arange(len(self.lead), device=pixels.device) == len(self.lead) - 1
        return find_cross_layout(run, pixels, [x for x, _ in found], is_last.float())
