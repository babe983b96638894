"""Run a model over a split, as it is and with each edit of its maps."""

from collections import defaultdict
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from .....models.change.losses import caption_loss
from ....datasets.shards import Columns
from ....datasets.text import Words, spell
from ....metrics.interventions import overrides
from ....scoring.parts import TrainedModel
from ....scoring.splits import NotFinite
from ....training.feed import in_order
from ..settings import Info
from ..training import ChangeTask


class Outcomes(NamedTuple):
    pairs: pd.DataFrame  # a score is NaN where it does not apply
    maps: np.ndarray  # [pairs, 2, cells]
    evidence: np.ndarray
    references: list[list[Words]]


@torch.no_grad()
def run_split(trained: TrainedModel[Info], split: str, limit: int | None) -> Outcomes:
    parts, references = defaultdict(list), []
    for rows in in_order(trained.shards, split, trained.task.evaluation_batch_size, limit):
        for name, column in _run_batch(trained, split, rows).items():
            parts[name].extend(column)
        references += [
            [spell(x, trained.shards.info.classes)[0] for x in own if x.any()]
            for own in rows["words"]
        ]
    maps, evidence = (np.array(parts.pop(name)) for name in ("maps", "evidence"))
    return Outcomes(pd.DataFrame(parts), maps, evidence, references)


def edited_maps(maps: np.ndarray, evidence: np.ndarray, decoy: np.ndarray) -> dict[str, np.ndarray]:
    """A flat or masked map keeps its sum, and so the gate. A corrected one is 0 for no change."""
    valid, total = np.ones(maps.shape, bool), maps.sum(-1, keepdims=True)
    oracle, uniform, masked = overrides(maps, evidence, valid).values()
    return {
        "oracle": oracle * evidence.any(-1, keepdims=True),
        "uniform": uniform * total,
        "masked": masked * total,
        "zeroed": np.zeros_like(maps),
        "moved": overrides(maps, decoy, valid)["accuracy_oracle"],
    }


def _run_batch(
    trained: TrainedModel[Info], split: str, rows: Columns
) -> dict[str, np.ndarray | list]:
    model, task = trained.model, cast(ChangeTask, trained.task)
    batch, reading = task.collate(split, rows), task.reading
    encoded = model.encode(batch.inputs)
    (words, logits), maps, _ = model.decode(encoded)
    if not (maps.isfinite().all() and logits.isfinite().all()):
        raise NotFinite
    edits = edited_maps(maps.cpu().numpy(), rows["evidence"], rows["decoy_evidence"])
    generated = {
        name: model.decoder.generate(model.attend(encoded, torch.from_numpy(x).to(maps)).memory)
        for name, x in edits.items()
    }
    said = {name: reading.spell(x.cpu().numpy()) for name, x in {"own": words, **generated}.items()}
    kinds, objects, located = rows["kinds"], rows["objects"], rows["located"]
    changed, movable = kinds[:, 1:].sum(-1) > 0, (rows["decoy"] >= 0) & (objects[:, 0] >= 0)
    own_kinds, zeroed_kinds = (reading.kinds(said[x]) for x in ("own", "zeroed"))

    def only(where: ArrayLike, scores: ArrayLike) -> np.ndarray:
        return np.where(where, scores, np.nan)

    return {
        "name": rows["id"].tolist(),
        "caption": said["own"],
        "zeroed_caption": said["zeroed"],
        "maps": maps.cpu().numpy(),
        "evidence": rows["evidence"],
        "located": located,
        "size": rows["size"],
        "changes": only(kinds[:, 0] >= 0, kinds[:, 1:].sum(-1)),
        "label": only(kinds[:, 0] >= 0, kinds.argmax(-1)),
        "prediction": only(own_kinds.any(-1), own_kinds.argmax(-1)),
        "loss": caption_loss(logits, batch.label).cpu().numpy(),
        "accuracy": reading.has_kinds(said["own"], kinds),
        "accuracy_oracle": only(located, reading.has_kinds(said["oracle"], kinds)),
        "accuracy_uniform": reading.has_kinds(said["uniform"], kinds),
        "accuracy_masked": only(located, reading.has_kinds(said["masked"], kinds)),
        "found": only(changed, own_kinds[:, 1:].any(-1)),
        "found_zeroed": only(changed, zeroed_kinds[:, 1:].any(-1)),
        "zeroed_no_change": (zeroed_kinds[:, 0] > 0) & ~zeroed_kinds[:, 1:].any(-1),
        "object": reading.has_objects(said["own"], objects),
        "object_oracle": only(located, reading.has_objects(said["oracle"], objects)),
        "object_moved": only(movable, reading.has_objects(said["moved"], objects)),
        "decoy": only(movable, reading.has_objects(said["own"], rows["decoy"][:, None])),
        "decoy_moved": only(movable, reading.has_objects(said["moved"], rows["decoy"][:, None])),
    }
