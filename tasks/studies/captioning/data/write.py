"""Write a row for each picture: what `rows` makes of its annotations, and its `features`.

Those are the backbone's grid or, without a backbone, the pixels. Test rows keep a small `picture`.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from joblib import cpu_count
from PIL import Image

from .....models.shared.words import RESERVED
from ....datasets.picture import read_picture
from ....settings import SettingError
from ....shard.job import ShardJob
from ....shard.reader import Columns
from ..settings import Data
from .annotations import Picture, read_corpus
from .files import Files
from .rows import RowMaker
from .split import split_pictures
from .words import link_words

CHUNK = 16  # pictures at a time
SHOWN_SIDE = 160  # pixels


def write_shards(settings: Data, job: ShardJob) -> dict[str, Any]:
    table = job.workspace.root / settings.words if settings.words else None
    if table and not table.is_file():
        raise SettingError(("words",), f"no such file: {settings.words}.")
    corpus = read_corpus(Files(job.path), settings.annotations)
    splits, links = split_pictures(corpus, settings), link_words(corpus.categories, table)
    backbone, grid = _open_backbone(settings, job)
    maker, totals = RowMaker(splits, corpus, links, grid, settings.min_count), _Totals()
    if maker.vocabulary == len(RESERVED):
        raise SettingError(("min_count",), "no word is that common in the training captions.")

    def read(picture: Picture) -> np.ndarray:
        return read_picture(picture.entry.file, settings.image_size, picture.size_wh)

    def chunks(split: str) -> Iterator[Columns]:
        for start in range(0, len(splits[split]), CHUNK):
            pictures = splits[split][start : start + CHUNK]
            pixels = np.stack([*readers.map(read, pictures)])
            rows = [maker.row(picture, split == "test") for picture in pictures]
            columns = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
            columns["features"] = backbone(pixels) if backbone else pixels
            if split == "train":
                totals.add(columns)
            if split == "test":
                columns["picture"] = np.stack([_shrink(x) for x in pixels])
            job.display.progress(f"{split} images", start + len(pictures), len(splits[split]))
            yield columns

    with ThreadPoolExecutor(min(cpu_count(), CHUNK)) as readers:
        for split in splits:
            job.writer.write_split(split, chunks(split))
    return {
        "classes": maker.lexicon,
        "vocabulary": maker.vocabulary,
        "categories": corpus.categories,
        **links._asdict(),
        "grid": grid,
        "stem_stride": None if backbone else settings.stem_stride,
        "source_images": sum(map(len, corpus.splits.values())),
        **totals.describe(),
        "notes": [f"{count:,} {fault}." for fault, count in corpus.faults.items() if count],
    }


def _open_backbone(settings: Data, job: ShardJob) -> tuple[Any, tuple[int, int]]:
    if settings.backbone is None:
        side = settings.image_size // settings.stem_stride
        return None, (side, side)
    from ....datasets.backbone import Backbone  # timm takes seconds to import

    size, stride = settings.image_size, settings.stride
    backbone = Backbone(settings.backbone, settings.weights, size, stride, job)
    return backbone, (backbone.shape[0], backbone.shape[1])


def _shrink(pixels: np.ndarray) -> np.ndarray:
    image = Image.fromarray(pixels)
    image.thumbnail((SHOWN_SIDE, SHOWN_SIDE))
    return np.asarray(image)


class _Totals:
    """Sums over the training split, for scaling the features and for the centre prior."""

    def __init__(self) -> None:
        self.cells = 0
        self.values = self.squares = self.evidence = np.zeros(())

    def add(self, rows: Columns) -> None:
        features = rows["features"].reshape(-1, rows["features"].shape[-1]).astype(float)
        self.cells += len(features)
        self.values = self.values + features.sum(0)
        self.squares = self.squares + np.square(features).sum(0)
        mentions = (rows["concepts"][:, :, None] == rows["links"][:, None]).sum(-1)
        self.evidence = self.evidence + np.einsum("ip,ipc->c", mentions, rows["evidence"])

    def describe(self) -> dict[str, Any]:
        mean = self.values / self.cells
        # One deviation for all: a channel that is nearly always off would be blown up by its own.
        variance = np.mean(self.squares / self.cells - mean**2)
        centre = self.evidence / (self.evidence.sum() or 1)
        deviation = float(np.sqrt(variance)) if variance > 0 else 1.0
        return {"mean": mean.tolist(), "std": deviation, "centre_prior": centre.tolist()}
