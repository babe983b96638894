"""Edit the model and its inputs on a sample, which grows while a verdict is unclear."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from ..metrics.intervals import Measurement
from ..metrics.interventions import COSTS
from ..metrics.judge import Trial, judge
from ..metrics.map_sets import CURVES, cues_of
from ..metrics.margins import class_margins, has_one_answer
from ..metrics.rivals import Rivals
from .settings import OWN
from .slices import RANDOM, SALIENCE, SHARES, CostSlice, GradientSlice, Head
from .sweep import Sweep

BY_GRADIENT, BY_MASS = 10, 6  # the heads that are edited, unless all are
CHEAP = 10**8  # heads times parameters, up to which all are
EFFECTS = ("effect", "effect_exact", "effect_low", "effect_high")

NO_HEAD = "The model has no head of classes, so it gives no answer."
_NOT_ATTENTION = "Only the model's own attention can be used or not. For other maps, see faithful."
_UNREACHABLE = (
    "What these queries read in this layer cannot reach the answer, whatever the weights, so it "
    "cannot be tested this way."
)
NO_MARGIN = "The input does not make the answer likelier on average, so it has no margin to lose."

Test = tuple[str, str]  # a map, and `used` or `faithful`


class Costs:
    """All that the edits found. Each cost is a share of its sample's mean margin."""

    def __init__(self, sweep: Sweep, samples: Sequence[np.ndarray]) -> None:
        self._sweep, self._samples = sweep, samples
        self.tables = {name: pd.DataFrame(index=pd.Index([], int)) for name in sweep.made}
        self.effects = pd.DataFrame(np.nan, range(len(sweep.subject.heads)), [*EFFECTS])
        self.curves: dict[str, dict[str, list[float]]] = {}
        self.edited = 0  # examples
        self._untested: dict[Test, str] = {
            (name, "used"): _NOT_ATTENTION for name in sweep.made if name not in OWN
        }
        self._tests = [(name, key) for name in sweep.made for key in ("used", "faithful")]
        self._found: dict[str, dict[int, np.ndarray]] = {}
        if not sweep.subject.model.has_head:
            self._untested = dict.fromkeys(self._tests, NO_HEAD)

    def trial(self, name: str) -> Trial:
        return Trial(
            edits={"used": "values", "faithful": "removal"},
            untested={key: x for (own, key), x in self._untested.items() if own == name},
            remedies=self._sweep.subject.remedies,
            looks=len(self._samples),
        )

    def measure(self, heads: pd.DataFrame, rivals: Rivals, curves: bool) -> None:
        """The heads' effects and the curves are of the first sample alone."""
        means, first = self._mean_values(), self._samples[0]
        slopes = self._first_order(means) if len(heads) else np.zeros(0)
        chosen = self._choose_heads(slopes, heads)
        pending = [x for x in self._tests if x not in self._untested]
        for sample in self._samples:
            edited = [self._sweep.subject.heads[x] for x in chosen if sample is first]
            cut = partial(self._cut, pending, rivals, means, edited, curves and sample is first)
            found = self._sweep.gather(sample[self.edited :], cut, "edits").by_example
            self._found = {k: self._found.get(k, {}) | found[k] for k in {*self._found, *found}}
            self.edited = len(sample)
            if not (margin := self._margin(sample)) > 0:
                self._untested |= dict.fromkeys(pending, NO_MARGIN)
                break
            if sample is first:
                self._keep_effects(slopes / margin, chosen, margin)
            for test in pending:
                self._keep_costs(*test, margin)
            if not (pending := [x for x in pending if self._is_unclear(*x)]):
                break
        for name in (*self.tables, RANDOM) if curves else ():
            self._keep_curves(name)

    def _mean_values(self) -> list[np.ndarray]:
        """By layer, [2, heads, channels]: what replaces the evidence's values, and the others'."""
        sweep, layers = self._sweep, len({layer for layer, _ in self._sweep.subject.heads})
        sums = [sweep.sums[f"values {layer}"] for layer in range(layers)]
        means = [x[..., :-1] / x[..., -1:].clip(min=1) for x in sums]
        if has_one_answer(self._answers(self._samples[0])):  # the evidence's mean would give it too
            return [x[[1, 1]] for x in means]
        return means

    def _answers(self, sample: np.ndarray) -> np.ndarray:
        return np.array([self._sweep.answers["followed"][x] for x in sample])

    def _first_order(self, means: Sequence[np.ndarray]) -> np.ndarray:
        """Each head's mean effect, or NaN where only other rows than ours reach the answer."""
        sweep, sample = self._sweep, self._samples[0]
        cut = partial(GradientSlice, means=[x[0] for x in means])
        sums = sweep.gather(sample, lambda _: cut, "gradients").sums
        is_cut_off = (sums["reach"][:, 0] == 0) & (sums["reach"][:, 1] > 0)
        for name in (x for x in sweep.made if x in OWN and is_cut_off[sweep.head_of(x)[0]]):
            self._untested[name, "used"] = _UNREACHABLE
        layers = [layer for layer, _ in sweep.subject.heads]
        return np.where(is_cut_off[layers], np.nan, sums["effects"] / len(sample))

    def _choose_heads(self, slopes: np.ndarray, heads: pd.DataFrame) -> list[int]:
        """A gradient misses a head behind a saturated unit, so mass chooses some too."""
        sizes = pd.Series(abs(slopes)).dropna()
        parameters = sum(x.numel() for x in self._sweep.subject.model.module.parameters())
        if len(sizes) <= BY_GRADIENT + BY_MASS or len(sizes) * parameters <= CHEAP:
            return sizes.index.tolist()
        by_mass = heads["choosing_mass"].iloc[sizes.index].nlargest(BY_MASS)
        return sorted({*sizes.nlargest(BY_GRADIENT).index, *by_mass.index})

    def _cut(
        self,
        pending: Sequence[Test],
        rivals: Rivals,
        means: Sequence[np.ndarray],
        heads: Sequence[Head],
        curves: bool,
        part: Sequence[int],
    ) -> partial[CostSlice]:
        sweep, spool = self._sweep, self._sweep.spool
        orders = {
            name: {x: spool.read(name, x) for x in part if spool.has(name)[x]}
            for name, key in pending
            if key == "faithful"
        }
        if orders:
            orders |= {RANDOM: {}, SALIENCE: {x: self._salience(rivals, x) for x in part}}
        own = {name: sweep.head_of(name) for name, key in pending if key == "used"}
        return partial(CostSlice, means=means, own=own, heads=heads, orders=orders, curves=curves)

    def _salience(self, rivals: Rivals, example: int) -> np.ndarray:
        subject = self._sweep.subject
        cues = cues_of(subject.examples, example)(grid := subject.grid(example))
        assert cues is not None
        return rivals.salience(cues[None], grid, rivals.folds[[example]])[0]

    def _margin(self, sample: np.ndarray) -> float:
        if "logits" not in self._found:
            return float(np.mean([self._found["margin"][x] for x in sample]))
        logits = np.array([self._found["logits"][x] for x in sample])
        return float(class_margins(logits, self._answers(sample)).mean())

    def _keep_costs(self, name: str, key: str, margin: float) -> None:
        sources = {x: f"{name}/{x}" for x in COSTS}
        if key == "faithful":
            orders = {"removal": name, "removal_random": RANDOM, "removal_salience": SALIENCE}
            sources = {column: f"{order}/removal" for column, order in orders.items()}
        costs = pd.DataFrame(
            {k: pd.Series(self._found[x], dtype=float) for k, x in sources.items()}
        )
        if key == "faithful":
            costs = costs.loc[self._sweep.spool.has(name)[costs.index]]
        self.tables[name] = (costs / margin).combine_first(self.tables[name])

    def _is_unclear(self, name: str, key: str) -> bool:
        table = self._with_groups(self.tables[name])
        return judge(table, self.trial(name)).verdicts[key].word == "unclear"

    def _with_groups(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(seed=0, group=self._sweep.subject.examples.groups[table.index])

    def _keep_effects(self, first_order: np.ndarray, chosen: Sequence[int], margin: float) -> None:
        self.effects["effect"] = first_order
        for column, head in enumerate(chosen):
            falls = {example: x[column] / margin for example, x in self._found["effects"].items()}
            table = self._with_groups(pd.DataFrame({"effect": falls}))
            found = Measurement.of(table, "effect").estimate()
            self.effects.loc[head, [*EFFECTS[1:]]] = np.array([*found.values()], float)

    def _keep_curves(self, name: str) -> None:
        for kind in CURVES:
            found = self._found[f"{name}/{kind}"].items()
            own = {k: x for k, x in found if name == RANDOM or self._sweep.spool.has(name)[k]}
            if own:
                self.curves.setdefault(name, {})[kind] = np.mean([*own.values()], 0).tolist()
            if own and name != RANDOM:
                areas = pd.DataFrame({kind: {k: np.trapezoid(x, SHARES) for k, x in own.items()}})
                self.tables[name] = areas.combine_first(self.tables[name])
