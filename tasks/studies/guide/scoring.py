"""What the guide study adds to a picture classifier's scores: the worst group, and the shortcut."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import interpolate

from ....models.shared.blanking import blank
from ...core.results import Detail
from ...datasets.shards import IMAGE_ID, Shards
from ...metrics.comparisons import by_variant, significance
from ...metrics.judge import decide_shortcut
from ...metrics.margins import class_margins, has_one_answer, share_left
from ...metrics.salience import of_pictures
from ...metrics.verdicts import Findings, Verdict
from ...scoring.parts import RunScores, Tables, TrainedModel
from ...scoring.pictures import BLIND_METRICS, add_test_scores, draw, measure_pictures
from ...scoring.rivals import Salience
from ...scoring.study import Scoring
from ...training.feed import in_order
from .settings import PLAIN, TWIN, Info

UNTESTED = "This test needs test pictures with masks, on which the model's answers vary."
DESCRIPTIONS = {
    PLAIN: "plain fine-tuning",
    "Attention": "fine-tuning with a loss on the map's mass outside the masks",
    "Gradient": "fine-tuning with a penalty on input gradients outside the masks",
    "Swap": "fine-tuning with the masked objects also pasted onto each other's backgrounds",
    TWIN: "plain fine-tuning on the same photographs, with cues that tell nothing of the class",
}


def measure(trained: TrainedModel[Info]) -> RunScores:
    metrics, maps, tables = measure_pictures(trained)
    scores = tables[Detail.CLASSES][["id", "accuracy"]].copy()
    subgroups = [rows["subgroup"].copy() for rows in in_order(trained.shards, "test", len(scores))]
    scores["subgroup"] = np.concatenate(subgroups)
    own = {"worst_group": in_worst_group(scores), "shortcut": margin_left(trained)}
    metrics["test"] |= {name: float(pd.Series(x).mean()) for name, x in own.items()}
    add_test_scores(tables, own)
    return RunScores(metrics, maps, tables | {Detail.SUBGROUPS: scores.assign(**own)})


def in_worst_group(scores: pd.DataFrame) -> np.ndarray:
    """Give each example's accuracy if its subgroup has the lowest mean, and NaN otherwise."""
    means = scores.query("subgroup >= 0").groupby("subgroup")["accuracy"].mean()
    is_worst = scores["subgroup"].isin(means.sort_values(kind="stable").index[:1])
    return scores["accuracy"].where(is_worst).to_numpy()


@torch.no_grad()
def margin_left(trained: TrainedModel[Info]) -> np.ndarray:
    """Give each test picture's share of the margin without its evidence, as an audit measures it.

    Every cell that touches the evidence is blanked. A picture with no such cell, or no other, has
    NaN, and so have all if the model has no margin to lose.
    """
    model, task, shards, *_ = trained
    is_tested, logits = [], []
    for rows in in_order(shards, "test", task.evaluation_batch_size):
        touched = rows["evidence"] > 0
        is_tested.append(wanted := touched.any(1) & ~touched.all(1))
        if wanted.any():
            pixels, _, evidence = task.collate("test", {k: x[wanted] for k, x in rows.items()})
            cells = (evidence > 0).view(-1, 1, *shards.info.grid).float()
            covered = interpolate(cells, pixels.shape[2:], mode="nearest-exact")
            both = [model.logits(x) for x in (pixels, blank(pixels, covered))]
            logits.append(torch.stack(both).cpu().numpy())
    shares = np.full(shards.size("test"), np.nan)
    if logits:
        whole, without = np.concatenate(logits, 1).astype(float)
        margins = class_margins(whole, answers := whole.argmax(1))
        if not has_one_answer(answers) and margins.mean() > 0:
            shares[np.concatenate(is_tested)] = share_left(class_margins(without, answers), margins)
    return shares


def conclude(runs: pd.DataFrame, tables: Tables, shards: Shards[Info]) -> dict[str, Any]:
    test, examples = runs.query("split == 'test'"), tables.get(Detail.SUBGROUPS)
    models = {}
    for variant, share in by_variant(test, "shortcut", examples).items():
        verdict = decide_shortcut(share.estimate())
        found = verdict if len(share.seeds) else Verdict(None, reason=UNTESTED)
        models[variant] = Findings({"shortcut": found}).as_json()
    worst = {k: x for k, x in by_variant(test, "worst_group", examples).items() if len(x.seeds)}
    gains = {
        other: significance({x: worst[x] - worst[other] for x in worst if x not in (PLAIN, TWIN)})
        for other in (PLAIN, TWIN)
        if other in worst
    }
    return {"models": models, "worst_group_less": gains}


SCORING = Scoring(
    draw=draw,
    salience=Salience(
        "a cell's brightness, its contrast and its distance from the picture's mean colour",
        lambda rows, shards: of_pictures(rows["picture"], shards.info.grid),
    ),
    groups=lambda rows: rows[IMAGE_ID],
    measure=measure,
    metrics=("worst_group", "shortcut", *BLIND_METRICS),
    conclude=conclude,
    descriptions=DESCRIPTIONS,
)
