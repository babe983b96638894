"""A test question above its scene graph, with a card for each object."""

import math
import textwrap

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .....models.shared.words import PAD
from ....score.drawing import Drawing, as_png
from ....shard.reader import Shards
from ..training.batches import evidence_of, gather

CARD = np.array([132, 92])  # pixels
GAP, LINE, LETTER = 44, 25, 11.5
INK, FAINT, PAPER = "#1f2430", "#cfd3db", "#f1f5fb"


def draw(shards: Shards, example: int) -> Drawing:
    row, words = shards.row("test", example), shards.info["words"]
    tokens, _, objects, boxes, relations = (x[0] for x in gather(row, shards))
    [needed], columns = evidence_of(row), max(3, math.ceil(math.sqrt(len(objects))))
    width = columns * (CARD[0] + GAP)
    question = textwrap.wrap(" ".join(words[x] for x in tokens), int(width / LETTER))
    links = [x for x in relations if needed[x[0]] and needed[x[2]]]
    top = LINE * len(question) + 10
    corners = _arrange(boxes, columns) * (CARD + GAP) + [GAP // 2, top + 10]
    picture = Image.new("RGB", (width, int(corners[:, 1].max() + CARD[1] + 12)), "white")
    pen, centres = ImageDraw.Draw(picture), corners + CARD / 2
    pen.multiline_text((6, 4), "\n".join(question), INK, ImageFont.load_default(22), spacing=3)
    for subject, _, other in relations:
        pen.line([*centres[subject], *centres[other]], FAINT, 2)
    for subject, _, other in links:
        pen.line([*centres[subject], *centres[other]], INK, 4)
    font = ImageFont.load_default(19)
    for corner, own in zip(corners, objects, strict=True):
        pen.rectangle([*corner, *(corner + CARD)], PAPER, FAINT)
        text = textwrap.fill(
            " ".join(words[x] for x in own if x != PAD), 13, max_lines=3, placeholder="…"
        )
        pen.multiline_text((corner + CARD - 7).tolist(), text, INK, font, "rd", 1, "right")
    regions = np.hstack([corners, np.tile(CARD, (len(corners), 1))]) / np.tile(picture.size, 2)
    return Drawing(as_png(picture), regions)


def _arrange(boxes_xywh: np.ndarray, columns: int) -> np.ndarray:
    """Each object's column and row: from the top of the picture, and then from its left."""
    x, y = (boxes_xywh[:, :2] + boxes_xywh[:, 2:] / 2).T
    rows = y.argsort(kind="stable").argsort() // columns
    return np.column_stack([np.lexsort((x, rows)).argsort() % columns, rows])
