"""What each split shows: which photograph, with which cue, and on whose background."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .....models.guide.losses import background_of, paste
from ....datasets.evidence import evidence_from_mask
from ....datasets.partly_masked import PartlyMasked
from ....datasets.shards import IMAGE_ID, Columns
from ..settings import Data
from .masks import Division
from .planting import draw_cues, hue_of, plant

SWAPS = 4  # the most backgrounds on which a validation object is shown


class Example(NamedTuple):
    photo: int  # its number among the pictures
    cue: int  # the class whose cue it gets, if any is planted
    background: "Example | None" = None  # whose background it gets in place of its own


def with_cues(pictures: PartlyMasked, photos: list[int], bias: float, seed: int) -> list[Example]:
    random = np.random.default_rng(seed)
    cues = draw_cues(pictures.labels[photos], len(pictures.classes), bias, random)
    return [*map(Example, photos, cues.tolist())]


def choose_examples(
    pictures: PartlyMasked, division: Division, settings: Data
) -> dict[str, list[Example]]:
    (splits, masked, _), labels, seed = division, pictures.labels, settings.seed
    train, validation = (
        with_cues(pictures, splits[x], settings.bias, seed) for x in ("train", "validation")
    )
    donors = [x for x in (*validation, *train) if x.photo in masked]
    random = np.random.default_rng(seed)
    for own in [x for x in validation if x.photo in masked]:
        others = [x for x in donors if labels[x.photo] != labels[own.photo]]
        drawn = random.permutation(len(others))[:SWAPS]
        validation += [own._replace(background=others[x]) for x in drawn]
    biases = (1,) if settings.plant == "none" else (1, 0)
    pairs = zip(*(with_cues(pictures, splits["test"], x, seed) for x in biases), strict=True)
    return {"train": train, "validation": validation, "test": [x for pair in pairs for x in pair]}


def subgroup_of(example: Example, pictures: PartlyMasked, planted: str) -> str | None:
    """Name it by its class, by the user's subgroup, and by whose cue it has."""
    label, known = pictures.labels[example.photo], pictures.subgroups[example.photo]
    cue = f"{'own' if example.cue == label else 'other'} {planted}" if planted != "none" else None
    return ", ".join(filter(None, (pictures.classes[label], known, cue))) if known or cue else None


class Renderer(NamedTuple):
    """It turns examples into rows of the shards."""

    pictures: PartlyMasked
    settings: Data
    size: int
    side: int  # of the grid
    known: set[int]  # the photographs whose masks may be stored

    def columns(self, examples: Sequence[Example]) -> Columns:
        views, photos = [*map(self._view, examples)], np.array([x.photo for x in examples])
        evidence = [evidence_from_mask(mask, (self.side, self.side)) for _, mask in views]
        is_known = np.array([x.photo in self.known for x in examples])
        return {
            "picture": np.stack([pixels for pixels, _ in views]),
            "label": self.pictures.labels[photos],
            "evidence": np.array(evidence, np.float32) * is_known[:, None],
            IMAGE_ID: photos,
        }

    def with_mask(self, example: Example) -> Columns:
        pixels, mask = self._view(example)
        rgba = np.dstack([pixels, np.rint(255 * mask).astype(np.uint8)])
        return {"rgba": rgba[None], "label": self.pictures.labels[[example.photo]]}

    def _view(self, example: Example) -> tuple[np.ndarray, np.ndarray]:
        pixels, mask = self.pictures.read(example.photo, self.size)
        if (kind := self.settings.plant) != "none":
            random = np.random.default_rng([self.settings.seed, example.photo])
            hue = hue_of(example.cue, len(self.pictures.classes))
            pixels = plant(kind, pixels, mask, hue, random)
        if example.background:
            behind = background_of(*_as_tensors(*self._view(example.background)))
            swapped = paste(*_as_tensors(pixels, mask), behind)
            pixels = swapped[0].permute(1, 2, 0).round().byte().numpy()
        return pixels, mask


def _as_tensors(pixels: np.ndarray, mask: np.ndarray) -> tuple[Tensor, Tensor]:
    planes = torch.tensor(pixels).permute(2, 0, 1)
    return planes[None].float(), torch.tensor(mask)[None, None].float()
