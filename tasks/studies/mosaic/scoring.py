"""What mosaics add to a classifier's scores: the threshold curve, the plane and the ceiling."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageDraw

from ....models.shared.contract import AttentionModel
from ...core.results import Detail
from ...datasets.drawing import Drawing, draw_tiles
from ...datasets.shards import Columns, Shards
from ...metrics.outcomes import OUTCOMES
from ...metrics.salience import of_tiles
from ...scoring.classifier import measure_classifier
from ...scoring.parts import RunScores, Tables, TrainedModel
from ...scoring.rivals import Salience
from ...scoring.study import Scoring
from ...training.feed import in_order
from ...training.task import Task
from .distribution import Distribution
from .settings import Info

DESCRIPTIONS = {
    "HA": "hard attention, which predicts from the top segment alone and is measured by its "
    "softmax weights",
    "LVML": "a mixture of the segments' own answers, trained on its likelihood",
    "Hybrid": "soft attention for half the training, then hard attention",
    "Gated": "gated attention, as in multiple-instance learning",
    "Warm": "softmax, after a third of the training spent on each segment alone, without the "
    "evidence",
    "Contrast": "softmax, trained to find more of a class in its own mosaics than in others, "
    "without the evidence",
    "Oracle": "attention put on the evidence",
}
THRESHOLDS = np.linspace(0, 1, 51)
VALUES_PER_BLOCK = 2**20

log_sum = np.logaddexp.reduce
PROBES = 128  # along each axis
SIDE = 192  # a map is drawn at this size and then shrunk, which smooths it
HEADROOM = 0.2  # of a tile, where its weight is written
FOREGROUND, BACKGROUND, POINT = "#8fc1ee", "#d0d3da", "#111111"


def measure(trained: TrainedModel[Info]) -> RunScores:
    (metrics, maps, tables), queries = measure_classifier(trained, draw)
    mass = queries["mass"].to_numpy()  # with one-hot evidence, α on the foreground
    shares = [(mass > threshold).mean() for threshold in THRESHOLDS]
    tables[Detail.THRESHOLDS] = pd.DataFrame({"threshold": THRESHOLDS, "share": shares})
    if trained.pictured:
        tables |= probe(trained.model, trained.task, trained.shards)
    return RunScores(metrics, maps, tables)


def salience(rows: Columns, shards: Shards[Info]) -> list[np.ndarray]:
    if "segments" in rows:
        points = rows["segments"]
        return [np.linalg.norm(x, axis=-1) for x in (points, points - points.mean(1)[:, None])]
    ids, layout = np.unique(rows["layout"], return_inverse=True)
    pool = shards.columns(shards.info.pools["test"])
    cues = [*of_tiles(pool["image"][ids])]
    if shards.info.has_features:
        cues.append(np.linalg.norm(pool["features"][ids], axis=-1))
    return [x[layout] for x in cues]


def foregrounds(rows: Columns) -> np.ndarray | None:
    """Mosaics of images reuse them. Points are drawn anew."""
    layout = rows.get("layout")
    return None if layout is None else layout[np.arange(len(layout)), rows["place"]]


def conclude(runs: pd.DataFrame, tables: Tables, shards: Shards[Info]) -> dict[str, Any]:
    return {"ceiling": best} if (best := ceiling(shards)) else {}


def ceiling(shards: Shards[Info]) -> dict[str, float] | None:
    """The Bayes rule, which knows the distribution. No model beats it beyond sampling error."""
    if shards.info.pools:
        return None
    foreground, background = Distribution.of(shards.info)
    values = shards.info.segments * (foreground.means.size + background.means.size)
    right = focused = 0
    for rows in in_order(shards, "test", max(1, VALUES_PER_BLOCK // values)):
        mixture = log_sum(background.log_density(rows["segments"]), -1, keepdims=True)
        # log p_c(x_j) / p_0(x_j), [mosaics, segments, classes]: the odds of class c at place j.
        odds = foreground.log_density(rows["segments"]) - mixture
        right += np.sum(log_sum(odds, 1).argmax(-1) == rows["label"])
        focused += np.sum(log_sum(odds, 2).argmax(-1) == rows["place"])
    return {"accuracy": right / shards.size("test"), "ft": focused / shards.size("test")}


@torch.no_grad()
def probe(
    model: AttentionModel[Any, Any], task: Task, shards: Shards[Info]
) -> dict[str, pd.DataFrame]:
    """Put each probe in a mosaic of background means, and ask through the contract alone.

    In two dimensions a probe is the first segment, and the answer is that with all the attention
    on it. In one, a probe is the first two segments, and the answer is the model's own.
    """
    info = shards.info
    is_plane = not info.pools and info.segment_shape in ([1], [2])
    if not is_plane or task.role:  # a control has no focus to map
        return {}
    [dimensions], distribution = info.segment_shape, Distribution.of(info)
    low, high = (np.resize(corner, 2) for corner in distribution.frame())
    centres = low + (high - low) * (np.arange(PROBES)[:, None] + 0.5) / PROBES
    probes = np.stack(np.meshgrid(*centres.T), -1).reshape(-1, 2 // dimensions, dimensions)
    filling = np.resize(distribution.background.means, (info.segments, dimensions))
    focus, answers = [], []
    for start in range(0, len(probes), task.evaluation_batch_size):
        part = probes[start : start + task.evaluation_batch_size]
        segments = np.tile(filling.astype(np.float32), (len(part), 1, 1))
        segments[:, : part.shape[1]] = part
        unused = np.zeros(len(part), dtype=np.int64)
        batch = task.collate("test", {"segments": segments, "label": unused, "place": unused})
        encoded = model.encode(batch.inputs)
        output = model.decode(encoded)
        focus.append(output.attention[:, 0, 0])
        if dimensions == 2:
            output = model.decode(encoded, task.judge(batch, output).evidence)  # place 0
        answers.append(output.prediction.argmax(-1))
    row = {"focus": torch.cat(focus).cpu().numpy(), "answer": torch.cat(answers).cpu().numpy()}
    return {Detail.PLANE: pd.DataFrame([row])}


def draw(shards: Shards[Info], example: int) -> Drawing:
    """As tiles: its images, or for each point a small map with the point on it."""
    mosaics = shards.columns("test")
    if "segments" in mosaics:
        return draw_tiles(_maps(mosaics["segments"][example], Distribution.of(shards.info)))
    images = shards.columns(shards.info.pools["test"])["image"][mosaics["layout"][example]]
    return draw_tiles([Image.fromarray(x[..., 0] if x.shape[-1] == 1 else x) for x in images])


def _maps(points: np.ndarray, distribution: Distribution) -> list[Image.Image]:
    low, high = distribution.frame()

    def in_pixels(places: np.ndarray) -> np.ndarray:
        """Of the first two coordinates; a line lies at half height."""
        shares = np.pad((places - low) / (high - low), ((0, 0), (0, 1)), constant_values=0.5)
        across, up = shares[:, :2].clip(0, 1).T
        return SIDE * np.column_stack([across, 1 - (1 - HEADROOM) * up])

    empty = Image.new("RGB", (SIDE, SIDE), "white")
    for classes, colour in zip(distribution[::-1], (BACKGROUND, FOREGROUND), strict=True):
        corners = np.sort([in_pixels(corner) for corner in classes.extents()], axis=0)
        for first, last, widths in zip(*corners, classes.widths, strict=True):
            pen = ImageDraw.Draw(empty)
            shape = pen.rectangle if widths.any() else pen.ellipse
            shape([*(first - 6), *(last + 6)], colour)  # so that it shows around a point
    tiles = [empty.copy() for _ in points]
    for tile, centre in zip(tiles, in_pixels(points), strict=True):
        ImageDraw.Draw(tile).circle(tuple(centre), 9, POINT)
    return tiles


SCORING = Scoring(
    draw=draw,
    salience=Salience(
        "an image's brightness, contrast and, with a backbone, its feature's norm; or to a point's "
        "distances from the origin and from its mosaic's mean",
        salience,
    ),
    groups=foregrounds,
    measure=measure,
    metrics=tuple(OUTCOMES),
    conclude=conclude,
    descriptions=DESCRIPTIONS,
)
