"""Write a row for each picture.

    picture    [size, size, 3]
    label      []
    evidence   [cells]           the share of each cell inside the mask; all 0 without one
    IMAGE_ID   []                the photograph that it shows
    subgroup   []                in the test split, its place in `Info.subgroups`, or -1
    unbiased   [size, size, 3]   in training, where a cue was planted: with one that tells nothing

Validation also has its masked objects on the backgrounds of other classes. Where a cue is planted,
the test split has each photograph twice: with its own class's cue, and with another's. The table
MASKED holds the training pictures that have masks, and BACKBONE the pretrained weights.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from .....models.guide.losses import background_of, paste
from ....core.errors import InputError
from ....core.files import check_room
from ....core.settings import SettingError
from ....datasets.evidence import evidence_from_mask
from ....datasets.partly_masked import (
    PartlyMasked,
    read_class_folders,
    read_pets,
    read_waterbirds,
)
from ....datasets.settings import BACKBONE
from ....datasets.shard_writer import ShardJob
from ....datasets.shards import IMAGE_ID, Columns
from ....datasets.split import divide_by_class
from ..network import dump_tensors
from ..settings import MASKED, Data, Info
from .masks import share_masks
from .planting import draw_cues, hue_of, plant
from .pretrained import open_pretrained

CHUNK = 32  # pictures at a time
SWAPS = 4  # the most backgrounds on which a validation object is shown


class Example(NamedTuple):
    photo: int  # its number among the pictures
    cue: int  # the class whose cue it gets, if any is planted
    background: "Example | None" = None  # whose background it gets in place of its own


def write_shards(settings: Data, job: ShardJob) -> Info:
    pictures = _read(settings, job)
    splits, notes = divide_by_class(pictures, settings)
    splits, masked = share_masks(pictures, splits, settings.masks)
    notes += _check_masks(pictures, splits, masked, settings, job)
    model, side = open_pretrained(settings, pictures.classes, job.workspace.root)
    rows = _Rows(pictures, settings, model.size, side, {*masked, *splits["test"]})
    examples = _choose_examples(pictures, splits, masked, settings)
    count = sum(map(len, examples.values())) + len(splits["train"]) + len(masked)
    remedy = "Make room, or ask for fewer with data.train, or for a smaller data.image_size."
    check_room(job.workspace.root, 6 * count * model.size**2, "the shards", remedy)
    named = [_subgroup(pictures, x, settings.plant) for x in examples["test"]]
    subgroups, centre = sorted({*filter(None, named)}), np.zeros(side**2)
    if subgroups and None in named:
        notes.append(f"{named.count(None):,} test picture(s) have no subgroup.")
    places = np.array([subgroups.index(x) if x else -1 for x in named])
    unbiased = _with_cues(pictures, splits["train"], 1 / len(pictures.classes), settings.seed + 1)

    def chunks(split: str) -> Iterator[Columns]:
        for start in range(0, len(examples[split]), CHUNK):
            part = slice(start, start + CHUNK)
            columns = rows.columns(examples[split][part])
            if split == "train":
                centre[:] += columns["evidence"].sum(0)
            if split == "train" and settings.plant != "none":
                columns["unbiased"] = rows.columns(unbiased[part])["picture"]
            if split == "test":
                columns["subgroup"] = places[part]
            job.display.progress(
                f"{split} images", start + len(columns["label"]), len(examples[split])
            )
            yield columns

    for split in splits:
        job.writer.write_split(split, chunks(split))
    guides = [x for x in examples["train"] if x.photo in masked]
    job.writer.write_table(MASKED, (rows.with_mask(x) for x in guides))
    weights = np.frombuffer(dump_tensors(model.weights), np.uint8)
    job.writer.write_table(BACKBONE, [{"safetensors": weights}])
    return Info(
        name=pictures.name,
        classes=pictures.classes,
        grid=(side, side),
        extent_xywh=[0, 0, 1, 1],
        centre_prior=(centre / centre.sum()).tolist(),
        config=model.config,
        size=model.size,
        mean=model.mean,
        std=model.std,
        revision=model.revision,
        plant=settings.plant,
        masks={"train": len(guides), "validation": len(masked) - len(guides)},
        subgroups=subgroups,
        notes=[*notes, *pictures.doubts()],
    )


def _read(settings: Data, job: ShardJob) -> PartlyMasked:
    objects = settings.objects or ()
    if settings.format == "pets":
        return read_pets(job.path, objects, job.workspace.store / "unpacked")
    read = read_waterbirds if settings.format == "waterbirds" else read_class_folders
    return read(job.path, objects)


def _check_masks(
    pictures: PartlyMasked,
    splits: dict[str, list[int]],
    masked: set[int],
    settings: Data,
    job: ShardJob,
) -> list[str]:
    """Give notes on what the masks cannot do, or refuse them."""
    every = [x for own in splits.values() for x in own]
    if settings.plant == "background" and (bare := [x for x in every if not pictures.has_mask[x]]):
        cause = (
            f"a new background needs every picture's mask, and {pictures.files[bare[0]]} has none"
        )
        raise SettingError(("plant",), f"{cause}.")
    counts = {
        k: Counter(pictures.labels[x] for x in own if x in masked) for k, own in splits.items()
    }
    if len(counts["train"]) < 2:
        raise InputError(
            f"{job.path}: a cure needs masks in at least two classes of the training split, which "
            f"has them in {len(counts['train'])}. Give four or more for each class."
        )
    sizes = f"{counts['train'].total():,} training and {counts['validation'].total():,} validation"
    notes = [f"Masks guide {sizes} pictures."]
    if lacking := [x for n, x in enumerate(pictures.classes) if n not in counts["train"]]:
        notes.append(f"{len(lacking)} class(es) have no mask in training, such as {lacking[0]}.")
    if not counts["validation"]:
        notes.append("With no mask in validation, selection cannot see a shortcut.")
    return notes


def _with_cues(pictures: PartlyMasked, photos: list[int], bias: float, seed: int) -> list[Example]:
    random = np.random.default_rng(seed)
    cues = draw_cues(pictures.labels[photos], len(pictures.classes), bias, random)
    return [*map(Example, photos, cues.tolist())]


def _choose_examples(
    pictures: PartlyMasked, splits: dict[str, list[int]], masked: set[int], settings: Data
) -> dict[str, list[Example]]:
    labels, seed = pictures.labels, settings.seed
    train, validation = (
        _with_cues(pictures, splits[x], settings.bias, seed) for x in ("train", "validation")
    )
    donors, random = (
        [x for x in (*validation, *train) if x.photo in masked],
        np.random.default_rng(seed),
    )
    for own in [x for x in validation if x.photo in masked]:
        others = [x for x in donors if labels[x.photo] != labels[own.photo]]
        validation += [
            own._replace(background=others[n]) for n in random.permutation(len(others))[:SWAPS]
        ]
    biases = (1,) if settings.plant == "none" else (1, 0)
    pairs = zip(*(_with_cues(pictures, splits["test"], x, seed) for x in biases), strict=True)
    return {"train": train, "validation": validation, "test": [x for pair in pairs for x in pair]}


def _subgroup(pictures: PartlyMasked, example: Example, planted: str) -> str | None:
    label, known = pictures.labels[example.photo], pictures.subgroups[example.photo]
    cue = f"{'own' if example.cue == label else 'other'} {planted}" if planted != "none" else None
    return ", ".join(filter(None, (pictures.classes[label], known, cue))) if known or cue else None


class _Rows(NamedTuple):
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
        if not mask.any():
            raise InputError(
                f"{self.pictures.files[example.photo]}: its mask is empty. Remove that."
            )
        masked = np.dstack([pixels, np.rint(255 * mask).astype(np.uint8)])
        return {"rgba": masked[None], "label": self.pictures.labels[[example.photo]]}

    def _view(self, example: Example) -> tuple[np.ndarray, np.ndarray]:
        pixels, mask = self.pictures.read(example.photo, self.size)
        if (kind := self.settings.plant) != "none":
            random = np.random.default_rng([self.settings.seed, example.photo])
            pixels = plant(
                kind, pixels, mask, hue_of(example.cue, len(self.pictures.classes)), random
            )
        if example.background:
            behind = background_of(*_as_tensors(*self._view(example.background)))
            swapped = paste(*_as_tensors(pixels, mask), behind)
            pixels = swapped[0].permute(1, 2, 0).round().byte().numpy()
        return pixels, mask


def _as_tensors(pixels: np.ndarray, mask: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.tensor(pixels).permute(2, 0, 1)[None].float(), torch.tensor(mask)[
        None, None
    ].float()
