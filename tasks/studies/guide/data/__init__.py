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

from collections.abc import Iterator

import numpy as np

from ....core.counts import counted
from ....core.files import check_room
from ....datasets.partly_masked import PartlyMasked, read_class_folders, read_pets, read_waterbirds
from ....datasets.settings import BACKBONE
from ....datasets.shard_writer import ShardJob
from ....datasets.shards import Columns
from ....datasets.split import divide_by_class
from ..network import dump_tensors
from ..settings import MASKED, Data, Info
from .examples import Renderer, choose_examples, subgroup_of, with_cues
from .masks import share_masks
from .pretrained import open_pretrained

CHUNK = 32  # pictures at a time


def write_shards(settings: Data, job: ShardJob) -> Info:
    pictures = _read(settings, job)
    splits, notes = divide_by_class(pictures, settings)
    division = share_masks(pictures, splits, settings)
    splits, masked, notes = division.splits, division.masked, [*notes, *division.notes]
    model, side = open_pretrained(settings, pictures.classes, job.workspace.root)
    rows = Renderer(pictures, settings, model.size, side, {*masked, *splits["test"]})
    examples = choose_examples(pictures, division, settings)
    count = sum(map(len, examples.values())) + len(splits["train"]) + len(masked)
    remedy = "Make room, or ask for fewer with data.train, or for a smaller data.image_size."
    check_room(job.workspace.root, 6 * count * model.size**2, "the shards", remedy)
    named = [subgroup_of(x, pictures, settings.plant) for x in examples["test"]]
    subgroups, centre = sorted({*filter(None, named)}), np.zeros(side**2)
    if subgroups and None in named:
        notes.append(f"{counted(named.count(None), 'test picture[s] [has|have]')} no subgroup.")
    places = np.array([subgroups.index(x) if x else -1 for x in named])
    unbiased = with_cues(pictures, splits["train"], 1 / len(pictures.classes), settings.seed + 1)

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
            done = start + len(columns["label"])
            job.display.progress(f"{split} images", done, len(examples[split]))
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
