"""Gather each question's scene graph, padded to the largest in the batch."""

from typing import NamedTuple

import numpy as np

from .....models.shared.words import PAD, UNKNOWN
from ....shard.reader import Columns, Shards


class Gathered(NamedTuple):
    """As `Graphs`, but in arrays, and with the words and relations that training lacks."""

    tokens: np.ndarray
    arcs: np.ndarray
    objects: np.ndarray
    boxes: np.ndarray
    relations: np.ndarray

    def as_known(self, known: dict[str, int]) -> "Gathered":
        """An unknown word is UNKNOWN, and an unknown relation is no edge."""
        tokens, objects = (
            np.where(x < known["words"], x, UNKNOWN) for x in (self.tokens, self.objects)
        )
        relations = np.where(self.relations[..., 1:2] < known["relations"], self.relations, -1)
        return self._replace(tokens=tokens, objects=objects, relations=relations)


def gather(rows: Columns, shards: Shards) -> Gathered:
    length = (rows["tokens"] != PAD).sum(1).max()
    heads = rows["heads"][:, :length].astype(np.int64)
    arcs = np.stack(np.broadcast_arrays(heads, 0, np.arange(length)), -1)
    objects, places = shards.columns("objects"), _rows_of(rows["objects"])
    words = np.where(places[..., None] >= 0, objects["words"][places], PAD)
    return Gathered(
        tokens=rows["tokens"][:, :length].astype(np.int64),
        arcs=np.where(heads[..., None] >= 0, arcs, -1),
        objects=words[..., (words != PAD).any((0, 1))].astype(np.int64),
        boxes=objects["box"][places] * (places[..., None] >= 0),
        relations=shards.columns("relations")["triple"][_rows_of(rows["relations"])].astype(
            np.int64
        ),
    )


def evidence_of(rows: Columns) -> np.ndarray:
    objects = np.arange(rows["objects"][:, 1].max())
    return (rows["needed"][:, :, None] == objects).any(1).astype(np.float32)


def _rows_of(spans: np.ndarray) -> np.ndarray:
    """[batch, 2] of first rows and counts -> [batch, the largest count], then -1."""
    steps = np.arange(spans[:, 1].max())
    return np.where(steps < spans[:, 1:], spans[:, :1] + steps, -1)
