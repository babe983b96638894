"""Simulations of how often a verdict is wrong. Each trial takes a generator, and gives a bool."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import nn

import sdc
from known_truth import HONEST, Wired, blobs, watermarked
from sdc.tasks.audit.collector import LOOKS
from sdc.tasks.metrics.intervals import Measurement
from sdc.tasks.metrics.judge import Trial, judge, judge_shortcut
from sdc.tasks.metrics.margins import class_margins, share_left
from sdc.tasks.metrics.measures import score_queries
from sdc.tasks.metrics.rivals import Block, Rivals, score_rivals

SIDE = 8
# ViT-tiny's grad-rollout on corners of pets: its leads' means, their deviations and their
# correlation, by weight and by order; and its own score, floor and ceiling.
GRAD_ROLLOUT = {
    "place": ((0.150, 0.072), (0.196, 0.086), 0.97),
    "salience": ((0.042, 0.024), (0.131, 0.065), 0.96),
}
ITS_SCORES = {"mass": (0.566, 0.184, 0.686), "rank_mass": (0.473, 0.293, 0.531)}
LIMITS = {"false yes": (0, 0.05), "false no": (0, 0.05), "coverage": (0.93, 1), "power": (0.8, 1)}


class Simulation(NamedTuple):
    rate: str
    case: str
    examples: int
    trial: Callable
    trials: int = 400

    def run(self, trials=None):
        seeds = np.random.SeedSequence([self.examples, *self.case.encode()])
        generators = map(np.random.default_rng, seeds.spawn(trials or self.trials))
        return float(np.mean([self.trial(x, self.examples) for x in generators]))


def judged(maps, masks, cues=None):
    count, grid = len(maps), maps.shape[1:]
    maps, masks = (x.reshape(count, -1) for x in (maps, masks))
    block = Block(np.arange(count), grid, maps, masks, cues)
    if cues is not None:  # with a flat untrained rival, only salience stands in the way
        block = block._replace(untrained=np.ones_like(maps)[:, None])
    rivals = score_rivals(Rivals(block.ids), lambda: [block])
    return judge(rivals.assign(**score_queries(maps, masks))).verdicts


def objects(random, count, spread):
    centres = random.normal((SIDE - 1) / 2, spread, (count, 2)).clip(0, SIDE - 1)
    return (blobs(centres, SIDE, 1.2) > 0.5).astype(float)


def random_blobs(random, count):
    maps = blobs(random.uniform(0, SIDE - 1, (count, 2)), SIDE, 1)
    return judged(maps, objects(random, count, 3))["points"].word == "yes"


def centre_blob(random, count):
    maps = blobs(random.normal((SIDE - 1) / 2, 0.1, (count, 2)), SIDE, 1.5)
    return judged(maps, objects(random, count, 1))["points"].word == "yes"


def cheap_cues(random, count):
    """The map is the best that can be made of two cues, neither of which is as good alone."""
    masks = objects(random, count, 3)
    cues = masks.reshape(count, 1, -1) + random.normal(size=(count, 2, SIDE**2))
    maps = np.exp(cues.sum(1)).reshape(masks.shape)
    return judged(maps, masks, cues)["learned"].word == "yes"


def never_trained(random, count):
    """Its best head is chosen among twelve, on data where a random head can find the object."""
    model = Wired(HONEST * 6)
    torch.manual_seed(int(random.integers(100, 2**31)))
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Conv2d):
            module.reset_parameters()
    model.out = nn.Identity()
    model.finish = lambda x: x[:, None]  # with no answer there are no edits, which take longest
    rows = watermarked(count, seed=int(random.integers(2**31)), noise=0.3, background=False)
    found = sdc.audit(model, [x[:2] for x in rows], maps="best-head")
    return found["maps"]["best-head"]["verdicts"]["learned"] == "yes"


def sharp_map(random, count, hits=0.1):
    """One cell of a hundred is the evidence, and one has all the weight."""
    places = random.integers(100, size=count)
    peaks = np.where(random.random(count) < hits, places, (places + random.integers(1, 100, count)))
    return np.eye(100)[peaks % 100][:, None], np.eye(100)[places][:, None]


def sharp_map_denied(random, count):
    return judged(*sharp_map(random, count))["points"].word == "no"


def used_while_unclear(costs, controls):
    """As an audit does, it looks again with a larger sample."""
    sizes = sorted({min(x, len(costs)) for x in LOOKS})
    for size in sizes:
        table = pd.DataFrame({"cost": costs[:size], "cost_random": controls[:size]})
        if (found := judge(table, Trial(looks=len(sizes))).verdicts["used"]).word != "unclear":
            break
    return found


def noise_used(random, count):
    return used_while_unclear(*random.normal(0, 0.6, (2, count))).word == "yes"


def seldom_used_denied(random, count):
    return used_while_unclear(1.0 * (random.random(count) < 0.1), np.zeros(count)).word == "no"


def use_covered(random, count):
    found = used_while_unclear(random.normal(0.08, 0.4, count), random.normal(0, 0.1, count))
    return found.size["low"] <= 0.08 <= found.size["high"]


def shortcut(random, count, left):
    answers = np.arange(count) % 2
    whole = np.eye(2)[answers] * random.gamma(4, 1, (count, 1))
    without = left * whole + random.normal(0, 1, whole.shape) + [3, 0]
    shares = share_left(class_margins(without, answers), class_margins(whole, answers))
    return judge_shortcut(shares, np.arange(count))


def shortcut_covered(random, count):
    size = shortcut(random, count, 0.3).size
    return size["low"] <= 0.3 <= size["high"]


def covers(scores, groups, truth):
    table = pd.DataFrame({"seed": 0, "group": groups, "mass": scores})
    found = Measurement.of(table, "mass").estimate()
    return found["low"] <= truth <= found["high"]


def hits_covered(random, count, hits):
    return covers(1.0 * (random.random(count) < hits), np.arange(count), hits)


def copies_covered(random, count):
    scenes = np.arange(8).repeat(count // 8)
    return covers(random.beta(2, 3, 8)[scenes], scenes, 0.4)


def lead_found(random, count, rival, key):
    means, deviations, correlation = GRAD_ROLLOUT[rival]
    covariance = np.outer(deviations, deviations) * [[1, correlation], [correlation, 1]]
    leads, table = random.multivariate_normal(means, covariance, count).T, {"mass_chance": 0.39}
    for (measure, (own, floor, ceiling)), lead in zip(ITS_SCORES.items(), leads, strict=True):
        table |= {measure: own, f"floor_{measure}": floor, f"ceiling_{measure}": ceiling}
        table |= {f"{x}_{measure}": 0.39 for x in ("place", "salience", "untrained")}
        table[f"{rival}_{measure}"] = own - lead
    return judge(pd.DataFrame(table)).verdicts[key].word == "yes"


def is_shortcut(random, count, left, word):
    return shortcut(random, count, left).word == word


SIMULATIONS = [
    *(Simulation("false yes", "random blobs", x, random_blobs) for x in (10, 160)),
    *(Simulation("false yes", "a centre blob", x, centre_blob) for x in (10, 160)),
    Simulation("false yes", "two cheap cues, added", 80, cheap_cues),
    Simulation("false yes", "the best head of a model never trained", 80, never_trained, 100),
    Simulation("false yes", "edits that only add noise", 256, noise_used),
    Simulation("false yes", "20% left", 64, partial(is_shortcut, left=0.2, word="yes"), 2000),
    *(Simulation("false no", "one-hot at ten times chance", x, sharp_map_denied) for x in (10, 40)),
    *(Simulation("false no", "used in a tenth", x, seldom_used_denied) for x in (10, 256)),
    Simulation("false no", "20% left", 64, partial(is_shortcut, left=0.2, word="no"), 2000),
    *(
        Simulation("coverage", f"hits {hits:.0%}", x, partial(hits_covered, hits=hits), 2000)
        for hits in (0.1, 0.3, 0.5)
        for x in (10, 20, 80)
    ),
    Simulation("coverage", "8 scenes in copies", 160, copies_covered, 2000),
    Simulation("coverage", "used, on a growing sample", 256, use_covered),
    *(Simulation("coverage", "shortcut", x, shortcut_covered, 2000) for x in (10, 64)),
    Simulation("power", "over place", 80, partial(lead_found, rival="place", key="points")),
    *(
        Simulation(
            "power", "over salience", x, partial(lead_found, rival="salience", key="learned")
        )
        for x in (80, 160)
    ),
]
