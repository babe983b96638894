from functools import partial
from typing import Any

from PIL import Image

from sdc.tasks.score.classifier import answer as answer
from sdc.tasks.score.classifier import measure_classifier
from sdc.tasks.score.drawing import Drawing, draw_tiles
from sdc.tasks.score.parts import Measured, Subject, Tables
from sdc.tasks.shard.reader import Shards

OWN_METRICS = ()


def measure(subject: Subject) -> Measured:
    return measure_classifier(subject, partial(draw, subject.shards))[0]


def conclude(tables: Tables, shards: Shards) -> dict[str, Any]:
    return {}


def draw(shards: Shards, example: int) -> Drawing:
    [segments] = shards.row("test", example)["segments"]
    return draw_tiles([Image.new("L", (32, 32), int(255 * size)) for size, _ in segments])
