"""Run the model and its untrained self over the examples, and keep their maps on disk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import IO, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..datasets.evidence import evidence_from_mask
from ..metrics.heads import HeadScores
from ..metrics.map_sets import Progress
from .attributions import attribute
from .layout import Layout
from .maps import ATTRIBUTIONS, Reading, classes_of, read_attention
from .model import Model
from .views import Views

PIXELS_AT_ONCE = {"cpu": 4 * 224**2, "cuda": 32 * 224**2}
MAX_BATCH = 64


class Batch(NamedTuple):
    examples: np.ndarray
    pixels: Tensor
    evidence: Tensor  # [examples, rows, columns]


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A model, and what it is shown."""

    model: Model
    layout: Layout
    views: Views
    device: torch.device

    def batches(self, examples: np.ndarray, label: str, progress: Progress) -> Iterator[Batch]:
        (height, width), grid = self.layout.extent_hw, self.layout.grid
        size = int(np.clip(PIXELS_AT_ONCE[self.device.type] // (height * width), 1, MAX_BATCH))
        for start in range(0, len(examples), size):
            views = [self.views[x] for x in examples[start : start + size]]
            shares = np.array(
                [evidence_from_mask(x.evidence[:height, :width], grid) for x in views]
            )
            yield Batch(
                examples[start : start + size],
                torch.stack([x.pixels for x in views]).to(self.device),
                torch.tensor(shares, dtype=torch.float32, device=self.device).view(-1, *grid),
            )
            progress(label, start + len(views), len(examples))


class Spool:
    """Maps by name and example, in a file, so that memory does not grow with their number."""

    def __init__(self, file: IO[bytes], count: int, grid: tuple[int, int]) -> None:
        self._file, self._grid = file, grid
        self._starts = cache(lambda name: np.full(count, -1))

    def write(self, name: str, example: int, weights: np.ndarray) -> None:
        self._starts(name)[example] = self._file.seek(0, 2)
        self._file.write(weights.astype(np.float32).tobytes())

    def read(self, name: str, example: int) -> np.ndarray:
        self._file.seek(self._starts(name)[example])
        content = self._file.read(4 * self._grid[0] * self._grid[1])
        return np.frombuffer(content, np.float32).reshape(self._grid)

    def has(self, name: str) -> np.ndarray:
        return self._starts(name) >= 0


class Sweep:
    """The part for choosing goes first, so only the best head's maps need be kept."""

    def __init__(
        self, subject: Subject, names: Sequence[str], wanted: np.ndarray, spool: Spool
    ) -> None:
        """`wanted` is the class to explain in each example, or -1 for the model's top class."""
        self.subject, self.names, self.spool = subject, names, spool
        self.classes, self.top = wanted.copy(), np.full(len(wanted), -1)
        self.probability = np.full(len(wanted), np.nan)
        self.has_evidence = np.zeros(len(wanted), bool)
        self.blank = dict.fromkeys(names, 0)  # maps that are all zero, or not finite
        self.scores, self._untrained_scores = (HeadScores(subject.layout.heads) for _ in range(2))
        self._effects, self._special = np.zeros((2, len(subject.layout.heads)))

    def run(self, choosing: np.ndarray, progress: Progress) -> None:
        subject, order = self.subject, np.argsort(~choosing, kind="stable")
        untrained = subject.model.untrained(subject.device)
        for batch in subject.batches(order, "maps", progress):
            own = self._read(subject.model, batch, batch.evidence)
            self._note(batch, own)
            rival = self._read(untrained, batch, None)
            for row, example in enumerate(batch.examples.tolist()):
                evidence = batch.evidence[row].flatten().cpu().numpy()
                self._keep(
                    example, evidence, choosing[example], *(_row(x, row) for x in (own, rival))
                )

    @property
    def made(self) -> list[str]:
        return [name for name in self.names if self.spool.has(name).any()]

    @cached_property
    def best(self) -> list[int | None]:
        """The model's head, and the untrained one's, which is chosen in the same way."""
        return [x.best() for x in (self.scores, self._untrained_scores)]

    def heads(self) -> pd.DataFrame:
        table = self.scores.table().assign(special=self._special / len(self.top))
        effects = self._effects / self.has_evidence.sum() if self.subject.model.has_head else np.nan
        return table.assign(effect=effects, effect_exact=np.nan)

    def _read(self, model: Model, batch: Batch, evidence: Tensor | None) -> Reading:
        layout, pixels = self.subject.layout, batch.pixels
        wanted = torch.tensor(self.classes[batch.examples], device=pixels.device)
        if layout.layers:
            wanted = wanted if model.has_head else None
            found = read_attention(model, layout, pixels, self.names, wanted, evidence)
        else:
            with torch.no_grad():
                logits = model(pixels)
            heads = pixels.new_zeros(len(pixels), 0, *layout.grid)
            found = Reading(logits, classes_of(logits, wanted), {}, heads, None)
        for name in (x for x in self.names if x in ATTRIBUTIONS and x not in found.maps):
            assert found.classes is not None
            found.maps[name] = attribute(name, model, layout, pixels, found.classes)
        return found

    def _note(self, batch: Batch, own: Reading) -> None:
        self.has_evidence[batch.examples] = batch.evidence.flatten(1).any(1).tolist()
        self._special += (1 - own.heads.sum((2, 3))).clip(min=0).nansum(0).cpu().numpy()
        if own.effects is not None:
            self._effects += own.effects.nansum(0).cpu().numpy()
        if own.classes is not None:
            self.classes[batch.examples] = classes = own.classes.cpu().numpy()
            self.top[batch.examples] = own.output.argmax(1).tolist()
            self.probability[batch.examples] = pick(own.output.softmax(1), classes)

    def _keep(
        self,
        example: int,
        evidence: np.ndarray,
        choosing: bool,
        own: dict[str, np.ndarray],
        rival: dict[str, np.ndarray],
    ) -> None:
        if len(own["heads"]):
            self.scores.add(own["heads"], evidence, choosing)
            if choosing and "best-head" in self.names:
                self._untrained_scores.add(rival["heads"], evidence, choosing)
            elif not choosing and self.best[0] is not None:
                for maps, head in zip((own, rival), self.best, strict=True):
                    maps["best-head"] = maps["heads"][head or 0]
        for name in (x for x in self.names if x in own):
            if np.isfinite(own[name]).all() and own[name].any():
                self.spool.write(name, example, own[name])
                self.spool.write(f"untrained {name}", example, rival[name])
            else:
                self.blank[name] += 1


def pick(by_class: Tensor, classes: np.ndarray) -> np.ndarray:
    return by_class.cpu().numpy()[np.arange(len(classes)), classes]


def _row(reading: Reading, row: int) -> dict[str, np.ndarray]:
    maps = reading.maps | {"heads": reading.heads.flatten(2)}
    return {name: x[row].cpu().numpy() for name, x in maps.items()}
