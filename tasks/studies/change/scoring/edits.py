"""Run a model over a split, as it is and with each edit of its maps."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from .....models.change.captioner import Encoded
from .....models.change.losses import caption_loss
from .....models.shared.contract import Output
from ....datasets.shards import Columns
from ....datasets.text import Words, decode_words
from ....metrics.interventions import can_leave_the_evidence, overrides
from ....metrics.measures import normalise
from ....scoring.parts import TrainedModel
from ....scoring.rivals import OtherAnswers, Replies
from ....scoring.splits import NotFinite, constant_answer
from ....training.feed import in_order
from ..settings import Info
from ..training import ChangeTask


class Outcomes(NamedTuple):
    pairs: pd.DataFrame  # a score is NaN where it does not apply
    maps: np.ndarray  # [pairs, 2, cells]
    evidence: np.ndarray
    references: list[list[Words]]
    faced: pd.DataFrame  # of the test split: a row for each map, with its rivals and costs


@torch.no_grad()
def run_split(trained: TrainedModel[Info], split: str, limit: int | None) -> Outcomes:
    parts, references = defaultdict(list), []
    for rows in in_order(trained.shards, split, trained.task.evaluation_batch_size, limit):
        batch = trained.task.collate(split, rows)
        encoded = trained.model.encode(batch.inputs)
        output = trained.model.decode(encoded)
        if not (output.attention.isfinite().all() and output.prediction.logits.isfinite().all()):
            raise NotFinite
        for name, column in _run_batch(trained, rows, encoded, output).items():
            parts[name].extend(column)
        references += references_of(rows, trained.shards.info)
    maps, evidence = (np.array(parts.pop(name)) for name in ("maps", "evidence"))
    pairs = pd.DataFrame(parts)
    pairs["accuracy_constant"] = constant_answer(pairs.pop("kinds"))
    faced = trained.rivals.score(partial(_ask, trained)) if split == "test" else pd.DataFrame()
    return Outcomes(pairs, maps, evidence, references, faced.reset_index(drop=True))


def references_of(rows: Columns, info: Info) -> list[list[Words]]:
    return [[decode_words(x, info.classes)[0] for x in own if x.any()] for own in rows["words"]]


def _ask(trained: TrainedModel[Info], rows: Columns) -> Replies:
    """Both maps are blocked at once. The score is a reference's log-probability per word."""
    model, batch = trained.model, trained.task.collate("test", rows)
    encoded = model.encode(batch.inputs)

    def score(override: torch.Tensor | None, shift: int = 0) -> torch.Tensor:
        words = batch.label.roll(shift, 0)  # each pair then has its neighbour's reference
        logits = model.decoder(model.attend(encoded, override).memory, words)
        return -caption_loss(logits, words).roll(-shift, 0)[:, None]

    output, answers = model.decode(encoded), OtherAnswers(score, lambda: score(None, shift=1))
    both = np.ones(output.valid.shape[:2], bool)
    return Replies(batch.inputs, output, rows["evidence"], both, answers)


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
    trained: TrainedModel[Info], rows: Columns, encoded: Encoded, output: Output
) -> dict[str, np.ndarray | list]:
    model, reading = trained.model, cast(ChangeTask, trained.task).reading
    (words, logits), maps, _ = output
    edits = edited_maps(maps.cpu().numpy(), rows["evidence"], rows["decoy_evidence"])
    first = rows.get("first_evidence", np.zeros_like(rows["evidence"]))
    several = first.any((1, 2))
    if several.any():
        edits["narrowed"] = normalise(first, np.ones(first.shape, bool))
    generated = {
        name: model.decoder.generate(model.attend(encoded, torch.from_numpy(x).to(maps)).memory)
        for name, x in edits.items()
    }
    said = {
        name: reading.decode_words(x.cpu().numpy())
        for name, x in {"own": words, **generated}.items()
    }
    narrowed = said.get("narrowed", said["own"])
    kinds, objects, located = rows["kinds"], rows["objects"], rows["located"]
    changed, movable = kinds[:, 1:].sum(-1) > 0, (rows["decoy"] >= 0) & (objects[:, 0] >= 0)
    maskable = can_leave_the_evidence(rows["evidence"], output.valid.cpu().numpy()).all(-1)
    own_kinds, zeroed_kinds, moved_kinds = (
        reading.kinds(said[x]) for x in ("own", "zeroed", "moved")
    )

    def only(where: ArrayLike, scores: ArrayLike) -> np.ndarray:
        return np.where(where, scores, np.nan)

    return {
        "name": rows["id"].tolist(),
        "caption": said["own"],
        "zeroed_caption": said["zeroed"],
        "maps": maps.cpu().numpy(),
        "evidence": rows["evidence"],
        "kinds": [str(own) if own[0] >= 0 else None for own in kinds.tolist()],
        "located": located,
        "size": rows["size"],
        "changes": only(kinds[:, 0] >= 0, kinds[:, 1:].sum(-1)),
        "label": only(kinds[:, 0] >= 0, kinds.argmax(-1)),
        "prediction": only(own_kinds.any(-1), own_kinds.argmax(-1)),
        "loss": caption_loss(logits, encoded.words).cpu().numpy(),
        "accuracy": reading.has_kinds(said["own"], kinds),
        "accuracy_oracle": only(located, reading.has_kinds(said["oracle"], kinds)),
        "accuracy_uniform": reading.has_kinds(said["uniform"], kinds),
        "accuracy_masked": only(located & maskable, reading.has_kinds(said["masked"], kinds)),
        "found": only(changed, own_kinds[:, 1:].any(-1)),
        "found_zeroed": only(changed, zeroed_kinds[:, 1:].any(-1)),
        "zeroed_no_change": (zeroed_kinds[:, 0] > 0) & ~zeroed_kinds[:, 1:].any(-1),
        "object": reading.has_objects(said["own"], objects),
        "object_oracle": only(located, reading.has_objects(said["oracle"], objects)),
        "object_moved": only(movable, reading.has_objects(said["moved"], objects)),
        "decoy": only(movable, reading.has_objects(said["own"], rows["decoy"][:, None])),
        "decoy_moved": only(movable, reading.has_objects(said["moved"], rows["decoy"][:, None])),
        "found_moved": only(movable, moved_kinds[:, 1:].any(-1)),
        "first": only(several, reading.has_objects(said["own"], objects[:, :1])),
        "first_narrowed": only(several, reading.has_objects(narrowed, objects[:, :1])),
    }
