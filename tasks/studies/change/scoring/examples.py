"""A test pair as one picture, and its two maps as one, for the report and for `sdc inspect`."""

import numpy as np
import torch
from PIL import Image

from .....models.change.captioner import ChangeCaptioner
from .....models.shared.contract import Output
from ....score.captions import split_captions
from ....score.drawing import Drawing, as_png, grid_regions
from ....score.parts import Answer, Edit
from ....shard.reader import Shards
from ...interface import Batch, Task

GAP = 0.04  # between the pictures, as a share of one


def draw(shards: Shards, example: int) -> Drawing:
    before, after = shards.row("test", example)["pictures"][0]
    side = len(before)
    both = np.hstack([before, np.full((side, round(GAP * side), 3), 255, np.uint8), after])
    share = side / both.shape[1]
    left = grid_regions(*shards.info["grid"]) * [share, 1, share, 1]
    right = left + np.array([1 - share, 0, 0, 0])
    return Drawing(as_png(Image.fromarray(both)), np.vstack([left, right]))


def answer(model: ChangeCaptioner, task: Task, batch: Batch, edit: Edit | None) -> Answer:
    """An edited map sums to 1 over each picture that has any weight."""
    override = None
    if edit:
        override = torch.from_numpy(edit.attention).float().view(1, 2, -1)
        override = torch.nn.functional.normalize(override, p=1, dim=-1)
    said, maps, valid = model(batch.inputs, override)
    return Answer(
        said=split_captions(said.words[0].numpy())[0],
        expected=split_captions(batch.label[0].numpy()),
        correct=None,
        output=Output(None, maps.reshape(1, 1, -1), valid.reshape(1, 1, -1)),
        evidence=batch.evidence.maps.reshape(1, 1, -1),
        gated=True,
    )
