"""Single test images, for the report and for `sdc inspect`."""

from typing import Any, cast

import numpy as np
import pandas as pd
from PIL import Image

from .....models.captioning.captioner import Captioner
from ....score.captions import split_captions
from ....score.drawing import Drawing, as_png, grid_regions
from ....score.parts import Answer, Edit, Subject
from ....shard.reader import Shards
from ...interface import Batch, Task
from ..settings import Score
from ..training.task import CaptioningTask
from .said import say

PICTURED_IMAGES = 6
LONGEST_SHAPE = 2  # a longer picture is shown squeezed


def draw(shards: Shards, example: int) -> Drawing:
    row = shards.row("test", example)
    image, size_wh = Image.fromarray(row["picture"][0]), row["size_wh"][0]
    shape = np.maximum(size_wh / size_wh.max(), 1 / LONGEST_SHAPE)
    width, height = np.round(image.width * shape).astype(int).tolist()
    return Drawing(as_png(image.resize((width, height))), grid_regions(*shards.info["grid"]))


def answer(model: Captioner, task: Task, batch: Batch, edit: Edit | None) -> Answer:
    """Greedy, so that an edit leaves the earlier words as they were."""
    override = edit and edit.as_override(Score.max_words + 1)
    said = say(model, batch, cast(CaptioningTask, task).info, 1, Score.max_words, override)
    count = len(said.captions[0])
    return Answer(
        said=said.words[0, :count].tolist(),
        expected=split_captions(batch.evidence.references[0].numpy()),
        correct=None,
        output=said.output,
        evidence=said.evidence,
    )


def linked_boxes(categories: np.ndarray, concept: int, info: dict[str, Any]) -> np.ndarray:
    return np.isin(categories, info["concepts"][concept] if concept >= 0 else [])


def strips(subject: Subject) -> pd.DataFrame:
    """The first test images, never the best-looking: a row for each, with lists over its words."""
    model, task, shards, settings, _ = subject
    rows = []
    for example in range(min(PICTURED_IMAGES, shards.size("test"))):
        row = shards.row("test", example)
        said = say(model, task.collate("test", row), shards.info, settings.beam, settings.max_words)
        [caption], [boxes], [categories] = said.captions, row["boxes"], row["categories"]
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
                "boxes": [boxes[linked_boxes(categories, x, shards.info)].ravel() for x in links],
            }
        )
    return pd.DataFrame(rows)
