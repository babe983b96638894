"""Write a row for each picture: what `rows` makes of its annotations, and its `features`.

Those are the backbone's grid or, without a backbone, the pixels. Test rows keep a small `picture`.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from joblib import cpu_count

from ....core.counts import counted
from ....core.errors import InputError
from ....core.settings import SettingError
from ....datasets.coco.annotations import Picture, read_corpus, without_repeats
from ....datasets.entries import Files
from ....datasets.features import Features, shrink
from ....datasets.picture import read_picture
from ....datasets.shard_writer import ShardJob
from ....datasets.shards import Columns
from ....datasets.split import divide
from ..settings import Data, Info
from .rows import RowMaker
from .words import link_words

CHUNK = 16  # pictures at a time


def write_shards(settings: Data, job: ShardJob) -> Info:
    table = job.workspace.root / settings.words if settings.words else None
    if table and not table.is_file():
        raise SettingError(("words",), f"no such file: {settings.words}.")
    corpus = read_corpus(Files(job.path), settings.annotations)
    splits, links = divide(without_repeats(corpus), settings), link_words(corpus.categories, table)
    features = Features(settings, job, sum(map(len, splits.values())))
    maker = RowMaker(splits, corpus, links, features.grid, settings.min_count)
    if not any(map(maker.names_a_thing, splits["train"])):
        raise InputError(
            f"{job.path}: no word can be scored, since no training caption names a category that "
            f"its picture holds ({', '.join(corpus.categories[:5])}). Link the captions' words to "
            "the categories with a table in data.words."
        )
    if not any(picture.things for picture in splits["test"]):
        raise InputError(f"{job.path}: no word can be scored, since no test picture has a box.")
    centre = np.zeros(features.grid).ravel()  # the evidence of every training word, summed

    def read(picture: Picture) -> np.ndarray:
        return read_picture(picture.entry.file, settings.image_size, picture.size_wh)

    def chunks(split: str) -> Iterator[Columns]:
        for start in range(0, len(splits[split]), CHUNK):
            pictures = splits[split][start : start + CHUNK]
            pixels = np.stack([*readers.map(read, pictures)])
            rows = [maker.row(picture, split == "test") for picture in pictures]
            columns = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
            columns["features"] = features(pixels, split == "train")
            if split == "train":
                mentions = (columns["concepts"][:, :, None] == columns["links"][:, None]).sum(-1)
                centre[:] += np.einsum("ip,ipc->c", mentions, columns["evidence"])
            if split == "test":
                columns["picture"] = np.stack([shrink(x) for x in pixels])
            job.display.progress(f"{split} images", start + len(pictures), len(splits[split]))
            yield columns

    with ThreadPoolExecutor(min(cpu_count(), CHUNK)) as readers:
        for split in splits:
            job.writer.write_split(split, chunks(split))
    return Info(
        **maker.lexicon.describe(),
        **features.describe(),
        categories=corpus.categories,
        **links._asdict(),
        source_images=sum(map(len, corpus.splits.values())),
        centre_prior=(centre / (centre.sum() or 1)).tolist(),
        notes=[f"{counted(count, fault)}." for fault, count in corpus.faults.items() if count],
    )
