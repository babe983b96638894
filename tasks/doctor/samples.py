"""Random rows in each study's format, and runs to train on them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import save

from ...models.shared.words import END, PAD, RESERVED
from ..core.settings import DataSettings, Experiment, ScoreSettings
from ..core.study import Study
from ..datasets.shard_writer import ShardWriter
from ..datasets.shards import IMAGE_ID, TRAINING_SPLITS, Columns, Shards
from ..training.plan import plan_runs
from ..training.runs import Run

Made = tuple[Columns, dict[str, Columns], dict[str, Any]]  # a split, other tables, and the Info

WORDS, CELLS = [*RESERVED, "red", "cube", "moved"], 16
CLASSES = {"classes": ["a", "b", "c"]}
GRID = {"grid": (4, 4), "centre_prior": [1 / CELLS] * CELLS}
PIXELS = {"stem_stride": 8, "mean": [128.0] * 3, "std": 74.0}
PICTURES = {"name": "noise", "extent_xywh": [0, 0, 1, 1], **CLASSES}


@dataclass(frozen=True)
class Sample:
    study: str
    make: Callable[[Generator, int], Made]
    variants: tuple[str, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)

    def write(self, folder: Path, examples: int = 48) -> Shards:
        rows, tables, info = self.make(np.random.default_rng(0), examples)
        kind, writer = Study(self.study).settings.Info, ShardWriter(folder)
        folder.mkdir()
        for split in TRAINING_SPLITS:
            writer.write_split(split, [rows])
        for name, table in tables.items():
            writer.write_table(name, [table])
        writer.write_manifest(kind.from_json(info, folder))
        return Shards(folder, folder / "scratch", kind)

    def runs(self, shards: Shards, **changes: Any) -> list[Run]:
        settings = {"variants": self.variants, "epochs": 2, "batch_size": 16}
        train = Study(self.study).settings.Train(**settings | {**self.settings, **changes})
        data, score = DataSettings(path=str(shards.folder)), ScoreSettings()
        experiment = Experiment(
            name="doctor", study=self.study, data=data, train=train, score=score
        )
        return plan_runs(experiment, shards.digest)


def _points(random: Generator, count: int) -> Made:
    rows = {"segments": random.normal(size=(count, 9, 2)).astype(np.float32)}
    return rows | _foreground(random, count), {}, _mosaic_info([2], 0.0, 1.0)


def _images(random: Generator, count: int) -> Made:
    """The pool has a foreground for each mosaic, and as many backgrounds."""
    rows, layout = _foreground(random, count), random.integers(count, 2 * count, (count, 9))
    layout[np.arange(count), rows["place"]] = np.arange(count)
    labels = np.concatenate([rows["label"], np.full(count, -1)])
    pool = {"image": _pixels(random, 2 * count), "label": labels}
    pools = {"pools": dict.fromkeys(TRAINING_SPLITS, "pool")}
    return rows | {"layout": layout}, {"pool": pool}, _mosaic_info([3, 32, 32], 0.5, 0.3) | pools


def _foreground(random: Generator, count: int) -> Columns:
    return {"label": random.integers(3, size=count), "place": random.integers(9, size=count)}


def _mosaic_info(shape: list[int], mean: float, std: float) -> dict[str, Any]:
    info = {"source": "noise", "background_classes": 1, "segments": 9, "segment_shape": shape}
    return info | {"mean": [mean] * shape[0], "std": [std] * shape[0], **CLASSES}


def _captions(random: Generator, count: int) -> Made:
    words = np.concatenate([_sentences(random, count), _sentences(random, count)], 1)
    words = np.take_along_axis(words, np.argsort(words == PAD, axis=1, kind="stable"), 1)
    rows = {
        "features": _pixels(random, count),
        "words": words,
        "links": np.where(words == WORDS.index("cube"), 0, -1),
        "concepts": np.zeros((count, 1), int),
        "evidence": _cells(random, count, 1),
    }
    links = {"categories": ["cube"], "concepts": [[0]], "phrases": {"cube": 0}}
    info = {"classes": WORDS, "vocabulary": len(WORDS), "source_images": count}
    return rows, {}, info | links | GRID | PIXELS


def _pairs(random: Generator, count: int) -> Made:
    rows = {
        "features": _pixels(random, count, 2),
        "words": _sentences(random, count)[:, None],
        "kinds": random.integers(2, size=(count, 1)),
        "located": np.ones(count, bool),
        "evidence": _cells(random, count, 2),
    }
    info = {"classes": WORDS, "vocabulary": len(WORDS), "max_words": 4, "objects": ["cube"]}
    info |= {"kinds": ["move"], "kind_phrases": {"moved": 0}, "boxed_pairs": {"train": count}}
    return rows, {}, info | GRID | PIXELS


def _photos(random: Generator, count: int) -> Made:
    """With a backbone to fine-tune."""
    import timm

    from ...models.shared.feature_grid import FeatureGrid

    recipe = {"name": "resnet10t", "level": 2, "options": {}}
    network = FeatureGrid(timm.create_model("resnet10t", features_only=True), 2).eval()
    rows = _labelled(random, count, CELLS) | {"pixels": (pixels := _pixels(random, count))}
    rows["features"] = (features := network(torch.tensor(pixels)).detach()).half().numpy()
    weights = {"safetensors": np.frombuffer(save(network.state_dict()), np.uint8)}
    scale = {"mean": features.mean((0, 1, 2)).tolist(), "std": features.std().item()}
    info = {"stem_stride": None, "parts": [], "backbone": recipe}
    return rows, {"backbone": weights}, info | scale | GRID | PICTURES


def _questions(random: Generator, count: int) -> Made:
    """Each has its own scene of two to four objects, and one or two relations."""
    tokens, starts = _sentences(random, count), np.arange(count)
    rows = {
        "tokens": tokens,
        "heads": np.where(tokens == PAD, -1, np.arange(tokens.shape[1]) - 1),
        "label": random.integers(3, size=count),
        "hops": random.integers(1, 4, count),
        "needed": random.integers(2, size=(count, 1)),
        "objects": np.stack([4 * starts, random.integers(2, 5, count)], 1),
        "relations": np.stack([2 * starts, random.integers(1, 3, count)], 1),
    }
    words = random.integers(len(RESERVED), len(WORDS), (4 * count, 2))
    objects = {"words": words, "box": random.random((4 * count, 4), np.float32)}
    triples = np.concatenate([random.integers(2, size=(2 * count, 3)), [[-1] * 3]])
    known = {"words": len(WORDS), "answers": 3, "relations": 2}
    info = {"words": WORDS, "relations": ["on", "by"], "kinds": [], "known": known, "scenes": {}}
    tables = {"objects": objects, "relations": {"triple": triples}}
    return rows, tables, info | {"vector_width": None} | CLASSES


def _pictures(random: Generator, count: int) -> Made:
    rows = _labelled(random, count, 64) | {"picture": _pixels(random, count)}
    info = {"picture": (32, 32, 3), "grid": (8, 8), "centre_prior": []}
    return rows | {IMAGE_ID: np.arange(count)}, {}, info | PICTURES


def _masked(random: Generator, count: int) -> Made:
    """Its network is a small ViT with no stored weights."""
    rows = _labelled(random, count, CELLS) | {"picture": _pixels(random, count)}
    rgba = np.concatenate([rows["picture"], np.zeros((count, 32, 32, 1), np.uint8)], -1)
    rgba[:, 8:24, 8:24, 3] = 255
    tables = {
        "masked": {"rgba": rgba, "label": rows["label"]},
        "backbone": {"safetensors": np.frombuffer(save({}), np.uint8)},
    }
    arguments = {"img_size": 32, "patch_size": 8, "depth": 2}
    info = {"config": {"architecture": "test_vit", "num_classes": 3, "model_args": arguments}}
    info |= {"size": 32, "mean": [0.5] * 3, "std": [0.5] * 3, "plant": "none", "masks": {}}
    return rows | {IMAGE_ID: np.arange(count)}, tables, info | GRID | PICTURES


def _labelled(random: Generator, count: int, cells: int) -> Columns:
    return {"label": random.integers(3, size=count), "evidence": _cells(random, count, cells=cells)}


def _pixels(random: Generator, *counts: int) -> np.ndarray:
    return random.integers(256, size=(*counts, 32, 32, 3), dtype=np.uint8)


def _cells(random: Generator, *counts: int, cells: int = CELLS) -> np.ndarray:
    return np.eye(cells, dtype=np.float32)[random.integers(cells, size=counts)]


def _sentences(random: Generator, count: int) -> np.ndarray:
    """Two to four words, then END, then PAD."""
    past = np.arange(5) - random.integers(2, 5, (count, 1))
    words = random.integers(len(RESERVED), len(WORDS), past.shape)
    return np.select([past < 0, past == 0], [words, END], PAD)


_METHODS = ("SM", "ER", "SpMax", "SSM", "HA", "Warm", "Oracle")
_CNN = {"focus_channels": (16, 32, 64, 64), "focus_widths": (), "flip": True, "shift": 2}
POINTS = Sample("mosaic", _points, tuple(f"{x}-2" for x in _METHODS))
IMAGES = Sample("mosaic", _images, ("SM-4",), _CNN | {"shared_backgrounds": 16})
SAMPLES = {
    "points": POINTS,
    "images": IMAGES,
    "captioning": Sample("captioning", _captions, ("SM", "ER"), {"dropout": 0.0}),
    "change": Sample("change", _pairs, ("TAB", "MHSA"), {"adaptation": 0.3, "width": 32}),
    "pooling": Sample(
        "pooling", _photos, ("Att-NetBoW", "Att-NetVLAD"), {"bow_words": 8, "vlad_words": 4}
    ),
    "vqa": Sample(
        "vqa", _questions, ("GCN-aligned", "GAT-bidirectional"), {"curriculum": 0.6, "clip": 1.0}
    ),
    "capsules": Sample("capsules", _pictures, ("CapsNet", "AA-Caps"), {"channels": 16, "types": 4}),
    "guide": Sample("guide", _masked, ("Attention", "Gradient", "Swap")),
}
