"""Compose mosaics: one foreground segment at a uniformly random place, among backgrounds.

Each split is a table with the columns `label` and `place`. A mosaic of points holds its
`segments`. A mosaic of images holds a `layout`: rows of a pool table, which has each image once,
and with a backbone also its `features`.
"""

import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from ...core.errors import unknown
from ...core.settings import SettingError
from ...datasets.features import Embeddings
from ...datasets.images import Images, describe_split, split_images
from ...datasets.points import Points
from ...datasets.read import read_dataset
from ...datasets.shard_writer import ShardJob, ShardWriter
from ...datasets.shards import Columns
from .settings import Data, Info

CHUNK = 4096  # mosaics composed at a time
BACKGROUND = -1  # the label of a background image in a pool


def write_shards(settings: Data, job: ShardJob) -> Info:
    base = read_dataset(job.path, settings.format, settings.image_size)
    foreground = _choose_foreground(base, settings)
    if isinstance(base, Points):
        particulars = _write_points(base, foreground, settings, job.writer)
    else:
        particulars = _write_images(base, foreground, settings, job)
    return Info(
        source=base.name,
        classes=[base.classes[index] for index in foreground],
        background_classes=len(base.classes) - len(foreground),
        segments=settings.segments,
        **particulars,
    )


def compose(
    foregrounds: list[np.ndarray],
    backgrounds: np.ndarray,
    count: int,
    segments: int,
    random: Generator,
) -> Iterator[Columns]:
    """Lay out mosaics from the ids in `backgrounds`, and in `foregrounds[label]`."""
    sizes = np.array([len(members) for members in foregrounds])
    starts, members = sizes.cumsum() - sizes, np.concatenate(foregrounds)
    for done in range(0, count, CHUNK):
        size = min(CHUNK, count - done)
        label = random.integers(len(foregrounds), size=size)
        place = random.integers(segments, size=size)
        layout = random.choice(backgrounds, size=(size, segments))
        layout[np.arange(size), place] = members[starts[label] + random.integers(sizes[label])]
        yield {"label": label, "place": place, "layout": layout}


def _choose_foreground(base: Images | Points, settings: Data) -> list[int]:
    classes = base.classes
    default = base.foreground if isinstance(base, Points) else classes[: min(3, len(classes) - 1)]
    names = [str(name) for name in settings.foreground or default]
    names = [x if x in classes else unicodedata.normalize("NFC", x) for x in names]
    for name in names:
        if name not in classes:
            raise SettingError(("foreground",), unknown("class", name, classes))
    if not 2 <= len(names) < len(classes):
        cause = f"of the {len(classes)} classes, two must be foreground and one background."
        raise SettingError(("foreground",), cause)
    return [classes.index(name) for name in names]


def _stream(settings: Data, purpose: str) -> Generator:
    """Each split has its own stream, so that resizing one leaves the others as they were."""
    return np.random.default_rng([settings.seed, *purpose.encode()])


def _write_points(
    base: Points, foreground: list[int], settings: Data, writer: ShardWriter
) -> dict[str, Any]:
    if settings.test_seen:
        raise SettingError(("test_seen",), "applies to images only; points are always drawn anew.")
    if settings.backbone:
        raise SettingError(("backbone",), "applies to images only, and this data is points.")
    deviation = base.deviation if settings.noise is None else settings.noise
    foregrounds = [np.array([index]) for index in foreground]
    backgrounds = np.setdiff1d(np.arange(len(base.classes)), foreground)

    def draw(count: int, random: Generator) -> Iterator[Columns]:
        for chunk in compose(foregrounds, backgrounds, count, settings.segments, random):
            layout = chunk.pop("layout")
            points = random.normal(base.means[layout], deviation)
            if base.widths.any():
                points += base.widths[layout] * random.uniform(-0.5, 0.5, points.shape)
            yield {**chunk, "segments": points.astype(np.float32)}

    for split, count in settings.counts().items():
        writer.write_split(split, draw(count, _stream(settings, split)))
    sample = next(draw(min(settings.train, CHUNK), _stream(settings, "train")))["segments"]
    return {
        "segment_shape": [base.means.shape[1]],
        "deviation": deviation,
        "foreground_means": base.means[foreground].tolist(),
        "background_means": base.means[backgrounds].tolist(),
        "foreground_widths": base.widths[foreground].tolist(),
        "background_widths": base.widths[backgrounds].tolist(),
        **_moments(sample),
    }


def _write_images(
    base: Images, foreground: list[int], settings: Data, job: ShardJob
) -> dict[str, Any]:
    if settings.noise is not None:
        raise SettingError(("noise",), "applies to points only, and this data is images.")
    random = _stream(settings, "split")
    members = split_images(base, settings.validation_share, settings.test_share, random)
    to_label = np.full(len(base.classes), BACKGROUND)
    to_label[foreground] = np.arange(len(foreground))
    names = {**dict(enumerate(base.classes[i] for i in foreground)), BACKGROUND: "the background"}

    embed = None
    if settings.backbone and settings.image_size:
        embed = Embeddings(settings.backbone, settings.weights, settings.image_size, job)

    pools, features = {}, {}
    for split, count in settings.counts().items():
        origin = "train" if split == "test_seen" else split
        pools[split] = f"{origin}-pool"
        indices = members[origin]
        label = to_label[base.labels[indices]]
        groups = {value: np.flatnonzero(label == value) for value in names}
        for value, group in groups.items():
            if not len(group):
                raise SettingError((), f"the {origin} split has no image of {names[value]}.")
        if split == origin:
            pool = {"image": base.pixels[indices], "label": label, "source_index": indices}
            if embed:
                pool["features"] = features[split] = embed(pool["image"], f"{split} images")
            job.writer.write_table(pools[split], [pool])
        *foregrounds, backgrounds = groups.values()
        mosaics = compose(
            foregrounds, backgrounds, count, settings.segments, _stream(settings, split)
        )
        job.writer.write_split(split, mosaics)

    if embed:
        sample = features["train"]
        shape = sample.shape[1:]
    else:
        sample = base.pixels[random.permutation(members["train"])[:CHUNK]] / 255
        shape = sample.shape[3], *sample.shape[1:3]  # channels first
    return {
        "segment_shape": [*shape],
        "pools": pools,
        "images": {split: len(indices) for split, indices in members.items()},
        "source_images": len(base.labels),
        "notes": [*base.notes, *describe_split(base, members)],
        **_moments(sample),
    }


def _moments(sample: np.ndarray) -> dict[str, list[float]]:
    """Mean and deviation for each channel, the last axis, from a sample of the training data."""
    values = sample.reshape(-1, sample.shape[-1]).astype(np.float64)
    deviation = np.where(values.std(0) > 0, values.std(0), 1)
    return {"mean": values.mean(0).round(6).tolist(), "std": deviation.round(6).tolist()}
