"""What a model says of a batch, and of single test images for the report and `sdc inspect`."""

from functools import partial
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from .....models.captioning.captioner import Captioner, Seen
from .....models.shared.contract import Output
from ....datasets.drawing import Drawing, as_png, grid_regions
from ....datasets.shards import Shards
from ....datasets.text import Phrases, Words, decode_words, split_captions
from ....scoring.gallery import gallery
from ....scoring.parts import Answer, Edit, TrainedModel
from ....scoring.splits import NotFinite
from ....training.task import Batch, Task
from ..settings import Info, Score
from ..training import CaptioningTask

PICTURED_IMAGES = 4
DECODING = (
    "This is the greedy caption, so that an edit leaves the earlier words alone. The one that was "
    "scored came from a search as wide as score.beam, and may differ."
)
LONGEST_SHAPE = 2  # a longer picture is shown squeezed


class Said(NamedTuple):
    words: Tensor  # [batch, max_words + 1]
    captions: list[Words]
    links: Tensor  # like `words`: the concept of the phrase that starts there, or -1
    output: Output
    evidence: Tensor
    seen: Seen  # with those words


@torch.no_grad()
def say(
    model: Captioner,
    batch: Batch,
    info: Info,
    beam: int,
    max_words: int,
    attention: Tensor | None = None,
) -> Said:
    seen = model.encode(batch.inputs)
    words, output = model.generate(seen, beam, max_words, attention)
    if not (output.attention.isfinite().all() and output.prediction.isfinite().all()):
        raise NotFinite
    captions = [decode_words(row, info.classes)[0] for row in words.cpu().numpy()]
    links, phrases = torch.full_like(words, -1), Phrases(info.phrases)
    for row, caption in zip(links, captions, strict=True):
        row[: len(caption)] = row.new_tensor(phrases.link(caption))
    evidence = batch.evidence.evidence(links)
    return Said(words, captions, links, output, evidence, seen._replace(words=words))


def draw(shards: Shards[Info], example: int) -> Drawing:
    row = shards.row("test", example)
    image, size_wh = Image.fromarray(row["picture"][0]), row["size_wh"][0]
    shape = np.maximum(size_wh / size_wh.max(), 1 / LONGEST_SHAPE)
    width, height = np.round(image.width * shape).astype(int).tolist()
    return Drawing(as_png(image.resize((width, height))), grid_regions(*shards.info.grid))


def answer(model: Captioner, task: Task, batch: Batch, edit: Edit | None) -> Answer:
    """A caption is wrong if it names an object that the picture lacks."""
    override = edit and edit.as_override(Score.max_words + 1)
    said = say(model, batch, cast(CaptioningTask, task).info, 1, Score.max_words, override)
    count = len(said.captions[0])
    absent = said.words[(said.links >= 0) & ~said.evidence.any(-1)].tolist()
    return Answer(
        said=said.words[0, :count].tolist(),
        expected=split_captions(batch.evidence.references[0].numpy()),
        correct=not absent,
        output=said.output,
        evidence=said.evidence,
        decoding=DECODING,
        absent=tuple(absent),
    )


def word_gallery(maps: pd.DataFrame, captions: list[Words], shards: Shards[Info]) -> pd.DataFrame:
    """Choose among the judged maps. A word is right if the picture has the object that it names."""
    is_there = [bool(x.any()) for x in maps["evidence"]]
    said = [
        f"At “{word}” in its own caption, “{' '.join(captions[example])}”."
        + " The picture has no such object marked." * (not right)
        for example, word, right in zip(maps["id"], maps["word"], is_there, strict=True)
    ]
    return gallery(maps.assign(said=said), is_there, partial(draw, shards))


def linked_boxes(categories: np.ndarray, concept: int, info: Info) -> np.ndarray:
    return np.isin(categories, info.concepts[concept] if concept >= 0 else [])


def strips(trained: TrainedModel[Info]) -> pd.DataFrame:
    """The first test images, never the best-looking: a row for each, with lists over its words."""
    model, task, shards, settings, *_ = trained
    rows = []
    for example in range(min(PICTURED_IMAGES, shards.size("test"))):
        row = shards.row("test", example)
        said = say(model, task.collate("test", row), shards.info, settings.beam, settings.max_words)
        [caption] = said.captions
        links = said.links[0, : len(caption)].tolist()
        rows.append(
            {
                "id": example,
                "png": draw(shards, example).png,
                "grid": task.grid,
                "words": caption,
                "linked": [link >= 0 for link in links],
                "attention": said.output.attention[0, : len(caption)].tolist(),
                "evidence": said.evidence[0, : len(caption)].tolist(),
            }
        )
    return pd.DataFrame(rows)
