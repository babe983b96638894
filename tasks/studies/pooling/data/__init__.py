"""Write a row for each picture.

    features   [...]      the backbone's grid, or else the pixels
    label      []
    evidence   [cells]    the share of each cell inside the box; all 0 without one
    parts      [P]        the cell of each part, or -1
    pixels     [...]      for fine-tuning, with the backbone's weights as the table `backbone`

Training rows may have `mirrored` features, with an IMAGE_ID that decides when they are used. Test
rows keep a small `picture`.
"""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from joblib import cpu_count

from ....core.counts import counted
from ....datasets.entries import open_files
from ....datasets.evidence import evidence_from_boxes
from ....datasets.features import Features, shrink
from ....datasets.layouts import Photos, read_aircraft, read_cars, read_cub, read_indoor
from ....datasets.shard_writer import ShardJob
from ....datasets.shards import IMAGE_ID, Columns
from ....datasets.split import divide_by_class
from ..settings import Data, Info
from .clutter import among_clutter
from .photos import BOXES, of_classes, read_own, view, with_sound_boxes

CHUNK = 16  # pictures at a time
LAYOUTS = {"cub": read_cub, "cars": read_cars, "aircraft": read_aircraft, "indoor": read_indoor}


def write_shards(settings: Data, job: ShardJob) -> Info:
    photos = _read(settings, job)
    photos = of_classes(photos, settings.classes) if settings.classes else photos
    (splits, notes), faults = divide_by_class(photos, settings), Counter()
    place = job.path / BOXES if settings.format == "folder" else job.path
    photos = with_sound_boxes(photos, [x for own in splits.values() for x in own], place, faults)
    pictures = sum(map(len, splits.values())) + settings.flip * len(splits["train"])
    features = Features(settings, job, pictures)
    read = partial(view, photos, size=settings.image_size, crop=settings.crop == "box")
    if settings.tiles > 1:
        read = among_clutter(photos, splits["train"], settings)
    centre = np.zeros(features.grid).ravel()

    def chunks(split: str) -> Iterator[Columns]:
        for start in range(0, len(splits[split]), CHUNK):
            indices = splits[split][start : start + CHUNK]
            views = [*readers.map(read, indices)]
            pixels = np.stack([x.pixels for x in views])
            evidence = [evidence_from_boxes(x.boxes_xywh, (1, 1), features.grid) for x in views]
            columns = {
                "features": features(pixels, split == "train"),
                "label": photos.labels[indices],
                "evidence": np.array(evidence, np.float32),
                "parts": part_cells(np.stack([x.parts_xy for x in views]), features.grid),
            }
            if settings.fine_tune:
                columns["pixels"] = pixels
            if split == "train":
                centre[:] += np.sum(evidence, 0)
            if split == "train" and settings.flip:
                columns["mirrored"] = features(pixels[:, :, ::-1].copy(), training=True)
                columns[IMAGE_ID] = np.array(indices)
            if split == "test":
                columns["picture"] = np.stack([*map(shrink, pixels)])
            faults[
                "box[es] [reaches|reach] outside [its|their] picture, and [was|were] clipped"
            ] += sum(x.clipped for x in views)
            faults["picture[s] [has|have] no box"] += sum(photos.boxes[x] is None for x in indices)
            job.display.progress(f"{split} images", start + len(views), len(splits[split]))
            yield columns

    with ThreadPoolExecutor(min(cpu_count(), CHUNK)) as readers:
        for split in splits:
            job.writer.write_split(split, chunks(split))
    return Info(
        name=photos.name,
        classes=photos.classes,
        parts=photos.parts,
        **features.describe(),
        extent_xywh=[0, 0, 1, 1],
        backbone=features.keep_backbone(job.writer) if settings.fine_tune else None,
        centre_prior=(centre / (centre.sum() or 1)).tolist(),
        notes=[*notes, *(f"{counted(count, fault)}." for fault, count in faults.items() if count)],
    )


def part_cells(parts_xy: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """[..., 2] in shares of the picture -> the cell, or -1 for a part hidden or cut off."""
    seen = ((parts_xy >= 0) & (parts_xy <= 1)).all(-1)
    cells = np.minimum(np.nan_to_num(parts_xy[..., ::-1]) * grid, np.subtract(grid, 1)).astype(int)
    return np.where(seen, cells @ [grid[1], 1], -1)


def _read(settings: Data, job: ShardJob) -> Photos:
    if settings.format == "folder":
        return read_own(job.path)
    return LAYOUTS[settings.format](open_files(job.path, job.workspace.store))
