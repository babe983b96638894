"""A model such as CLIP, which classifies a picture by its likeness to each class's text.

The score to explain is the label's logit, less the mean logit of all the classes.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...core.errors import InputError
from ..checks import agree, blaming
from ..data import open_pictures
from ..labels import as_noun
from ..model import Model
from ..pictures import PictureBatch, PictureTask, PictureTextTask
from ..queries import QuerySet
from ..target import Target
from ..task import Architecture
from .classify_image import ClassifyImage

TEMPLATE = "This is a photo of {}."  # as in the pipeline of transformers
TEXTS_AT_ONCE = 64


@dataclass(frozen=True, kw_only=True)
class LikenessBatch(PictureBatch):
    directions: np.ndarray  # [classes, channels], the texts' embeddings, scaled and centred

    def run_on(self, model: Model, inputs: Tensor) -> Tensor:
        module: Any = model.module
        features = module.get_image_features(pixel_values=inputs).pooler_output.float()
        return (functional.normalize(features) @ features.new_tensor(self.directions).T)[:, None]


class ZeroShot(PictureTextTask, ClassifyImage):
    name, heads, measure = "zero-shot", (), "logit above the classes' mean"
    options = (*PictureTask.options, "layer", "classes", "question")

    @classmethod
    def allows(cls, architecture: Architecture) -> bool:
        return architecture.head is None and {"pictures", "text"} <= architecture.inputs

    @classmethod
    def fits(cls, architecture: Architecture) -> bool:
        """By default such a model is audited on its image tower alone."""
        return False

    @classmethod
    def adapt(cls, model: Model) -> Model:
        return model

    def open(self, data: Any) -> QuerySet:
        options, (pictures, _) = self.request.options, open_pictures(data, self.request)
        names = sorted({x for x in pictures.labels or () if isinstance(x, str) and x})
        classes = [*(options.classes or pictures.classes or names)]
        if len({*classes}) < 2:
            cause = "zero-shot needs two classes or more. Name them with --classes"
            raise InputError(f"{pictures.place}: {cause}.")
        if "{}" not in (template := options.question or TEMPLATE):
            raise InputError('--question: needs {} for the class, as in "a photo of a {}".')
        self._texts = [template.replace("{}", as_noun(x)) for x in classes]
        self.model = replace(self.model, classes=classes)
        note = f"Its {len(classes):,} classes are texts such as “{self._texts[0]}”"
        return super().open(replace(pictures, notes=[*pictures.notes, note]))

    def prepare(self, pair: Tensor) -> int:
        self._directions = self._embed_texts(pair[:1])
        return super().prepare(pair)

    def classifying(self, batch: PictureBatch, target: Target) -> PictureBatch:
        return LikenessBatch(**vars(replace(batch, target=target)), directions=self._directions)

    @torch.no_grad()
    def _embed_texts(self, pixels: Tensor) -> np.ndarray:
        """They are embedded once. The model's own logits show whether that comes to the same."""
        module: Any = self.model.module
        # SigLIP reads its text at the last position, and was trained with all of them filled.
        padding = "max_length" if "siglip" in module.config.model_type else True
        longest, outputs = module.config.get_text_config().max_position_embeddings, []
        with blaming(self.model.name, "cannot compare a picture with a text"):
            for start in range(0, len(self._texts), TEXTS_AT_ONCE):
                tokens = self.model.processor.tokenizer(
                    self._texts[start : start + TEXTS_AT_ONCE],
                    **{"padding": padding, "truncation": True, "max_length": longest},
                    return_tensors="pt",
                )
                outputs.append(module(**tokens.to(pixels.device), pixel_values=pixels))
            texts = torch.cat([x.text_embeds for x in outputs]).float()
            directions = (texts - texts.mean(0)) * module.logit_scale.exp().item()
            logits = torch.cat([x.logits_per_image for x in outputs], 1).float()
            ours = outputs[0].image_embeds.float() @ directions.T
        if not agree(self.model, logits, ours + logits.mean()):
            raise InputError(f"{self.model.name}: its logits are not scaled cosines.")
        return directions.cpu().numpy()
