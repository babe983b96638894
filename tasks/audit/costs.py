"""Edit the model and its inputs on a sample, which grows while a verdict is unclear."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..metrics.intervals import Measurement
from ..metrics.interventions import COSTS, REMOVALS
from ..metrics.judge import Trial, judge
from ..metrics.map_sets import cues_of
from ..metrics.margins import class_margins, has_one_answer
from ..metrics.rivals import Rivals
from .collector import Collector
from .edit_slices import RANDOM, SALIENCE, SHARES, EditSlice, Falls, GradientSlice, RemovalSlice
from .methods import Need

BY_GRADIENT, BY_MASS = 10, 6  # the heads that are edited, unless all are
CHEAP = 10**8  # heads times parameters, up to which all are
ALL_UP_TO = 24  # heads times the share of a pass that each edit runs, likewise
LEAST_SHARE = 1 / 64  # of a pass, which an edit costs however few tokens it runs
EFFECTS = ("effect", "effect_exact", "effect_low", "effect_high")

NO_HEAD = "The model has no classification head, so it gives no answer."
_NOT_ATTENTION = "The model does not apply these weights itself, so “used” cannot be tested."
_UNREACHABLE = (
    "What these queries read in this layer cannot reach the answer, whatever the weights, so it "
    "cannot be tested this way."
)
NO_MARGIN = "The input does not make the answer likelier on average, so it has no margin to lose."

Means = Mapping[int, np.ndarray]
HeadEdit = tuple[int, int | None, bool]  # a part of an `EditSlice`
Test = tuple[str, str]  # a map, and `used` or `faithful`


class Costs:
    """This holds all that the edits found. Each cost is a share of its sample's mean margin."""

    def __init__(self, collector: Collector, samples: Sequence[np.ndarray]) -> None:
        self._collector, self._queries, self._samples = collector, collector.queries, samples
        self.tables = {name: pd.DataFrame(index=pd.Index([], int)) for name in collector.made}
        self.effects = pd.DataFrame(np.nan, range(len(self._queries.heads)), [*EFFECTS])
        self.curves: dict[str, dict[str, list[float]]] = {}
        self._own = {name: x for name in collector.made if (x := collector.head_of(name))}
        self._untested: dict[Test, str] = {
            (name, "used"): _NOT_ATTENTION for name in collector.made if name not in self._own
        }
        self._tests = [(name, key) for name in collector.made for key in ("used", "faithful")]
        self._falls: dict[HeadEdit | str, dict[int, Any]] = defaultdict(dict)  # and by example
        self._logits: dict[int, np.ndarray] = {}
        self._margins: dict[int, float] = {}
        if not self._queries.gives_answers:
            self._untested = dict.fromkeys(self._tests, NO_HEAD)

    @property
    def edited(self) -> int:
        return len(self._logits) + len(self._margins)

    def trial(self, name: str, no_untrained: str | None = None) -> Trial:
        untested = {key: x for (own, key), x in self._untested.items() if own == name}
        return Trial(
            edits={"used": "values", "faithful": "removal"},
            untested=untested | ({"learned": no_untrained} if no_untrained else {}),
            remedies=self._queries.remedies,
            looks=len(self._samples),
        )

    def measure(self, heads: pd.DataFrame, rivals: Rivals, curves: bool) -> None:
        """The heads' effects and the curves are of the first sample alone."""
        means, first = self._mean_values(), self._samples[0]
        has_slopes = len(heads) and Need.BACKWARD not in self._queries.lacking
        slopes = self._first_order(means) if has_slopes else np.full(len(heads), np.nan)
        chosen = self._choose_heads(slopes, heads) if len(heads) else []
        pending = [x for x in self._tests if x not in self._untested]
        for sample in self._samples:
            new, tested = sample[self.edited :], [self._own[k] for k, x in pending if x == "used"]
            edits = [(*self._queries.heads[x], True) for x in chosen if sample is first]
            self._edit(new, means, [*edits, *((*x, y) for x in tested for y in (True, False))])
            removed = [name for name, key in pending if key == "faithful"]
            self._remove(new, removed, rivals, curves and sample is first)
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

    def _mean_values(self) -> dict[int, np.ndarray]:
        """Give [2, heads, channels] by layer: what replaces the evidence's values, and others'."""
        sums = self._collector.value_sums
        means = {layer: x[..., :-1] / x[..., -1:].clip(min=1) for layer, x in sums.items()}
        if has_one_answer(self._answers(self._samples[0])):  # the evidence's mean would give it too
            return {layer: x[[1, 1]] for layer, x in means.items()}
        return means

    def _answers(self, sample: np.ndarray) -> np.ndarray:
        return np.array([self._collector.predictions[x].followed for x in sample])

    def _first_order(self, means: Mapping[int, np.ndarray]) -> np.ndarray:
        """Give each head's mean effect, or NaN where only other rows than ours reach the answer."""
        sample = self._samples[0]
        cut = partial(GradientSlice, means={layer: x[0] for layer, x in means.items()})
        found = [*self._collector.gather(sample, lambda _: cut, "gradients")]
        through_rows = np.any([x.through_rows for x in found], 0)
        cut_off = np.array([*means])[np.any([x.through_any for x in found], 0) & ~through_rows]
        for name in (k for k, (layer, _) in self._own.items() if layer in cut_off):
            self._untested[name, "used"] = _UNREACHABLE
        is_cut_off = np.isin([layer for layer, _ in self._queries.heads], cut_off)
        return np.where(is_cut_off, np.nan, np.sum([x.effects for x in found], 0) / len(sample))

    def _choose_heads(self, slopes: np.ndarray, heads: pd.DataFrame) -> list[int]:
        """A gradient misses a head behind a saturated unit, so mass chooses some too."""
        has_gradients = Need.BACKWARD not in self._queries.lacking
        sizes = pd.Series(abs(slopes)).dropna() if has_gradients else heads["choosing_mass"]
        is_small = len(sizes) * self._queries.model.parameters <= CHEAP
        if len(sizes) * self._share_run_again() <= ALL_UP_TO or is_small:
            return sizes.index.tolist()
        by_mass = heads["choosing_mass"].iloc[sizes.index].nlargest(BY_MASS)
        return sorted({*sizes.nlargest(BY_GRADIENT).index, *by_mass.index})

    def _share_run_again(self) -> float:
        """Give the share of the tokens that an edit runs. A causal model caches all but a few."""
        [batch] = self._queries.batches(
            [int(max(self._samples[0], key=self._queries.lengths.item))]
        )
        whole, short = (sum(y.query.numel() for y in x.layers) for x in (batch, batch.shortened()))
        return max(short / max(1, whole), LEAST_SHARE)

    def _edit(self, examples: np.ndarray, means: Means, edits: Sequence[HeadEdit]) -> None:
        cut = partial(EditSlice, means=means, parts=dict.fromkeys(edits))
        for found in self._collector.gather(examples, lambda _: cut, "edits"):
            self._keep(found)

    def _remove(
        self, examples: np.ndarray, names: Sequence[str], rivals: Rivals, curves: bool
    ) -> None:
        spool = self._collector.spool

        def cut(part: Sequence[int]) -> partial[RemovalSlice]:
            orders = {k: {x: spool.read(k, x) for x in part if spool.has(k)[x]} for k in names}
            orders |= {RANDOM: {}, SALIENCE: {x: self._salience(rivals, x) for x in part}}
            is_rough = self._collector.is_rough
            return partial(RemovalSlice, parts=orders, curves=curves, is_rough=is_rough)

        for found in self._collector.gather(examples, cut, "removals") if names else ():
            self._keep(found)

    def _keep(self, found: Falls) -> None:
        self._logits |= found.logits
        self._margins |= found.margins
        for part, falls in found.by_part.items():
            self._falls[part] |= falls

    def _salience(self, rivals: Rivals, example: int) -> np.ndarray:
        cues = cues_of(self._queries.examples, example)(grid := self._queries.grid(example))
        assert cues is not None
        return rivals.salience(cues[None], grid, rivals.folds[[example]])[0]

    def _margin(self, sample: np.ndarray) -> float:
        if self._margins:
            return float(np.mean([self._margins[x] for x in sample]))
        logits, model = np.array([self._logits[x] for x in sample]), self._queries.model
        return float(class_margins(logits, self._answers(sample), model.is_multi_label).mean())

    def _keep_costs(self, name: str, key: str, margin: float) -> None:
        if key == "used":
            parts = [self._falls[*self._own[name], x] for x in (True, False)]
            rows = {k: [x[k] for x in parts] for k in parts[1]}
        else:
            has_map = self._collector.spool.has(name)
            parts = [self._falls[x] for x in (name, RANDOM, SALIENCE)]
            rows = {k: [x[k][0] for x in parts] for k in parts[0] if has_map[k]}
        columns = COSTS if key == "used" else REMOVALS
        costs = pd.DataFrame([*rows.values()], pd.Index([*rows], int), [*columns], float)
        self.tables[name] = (costs / margin).combine_first(self.tables[name])

    def _is_unclear(self, name: str, key: str) -> bool:
        table = self._with_groups(self.tables[name])
        return judge(table, self.trial(name)).verdicts[key].word == "unclear"

    def _with_groups(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(seed=0, group=self._queries.examples.groups[table.index])

    def _keep_effects(self, first_order: np.ndarray, chosen: Sequence[int], margin: float) -> None:
        self.effects["effect"] = first_order
        for row in chosen:
            falls = {k: x / margin for k, x in self._falls[*self._queries.heads[row], True].items()}
            table = self._with_groups(pd.DataFrame({"effect": falls}))
            found = Measurement.of(table, "effect").estimate()
            self.effects.loc[row, [*EFFECTS[1:]]] = np.array([*found.values()], float)

    def _keep_curves(self, name: str) -> None:
        has_map = self._collector.spool.has(name) | (name == RANDOM)
        own = {k: x[1:] for k, x in self._falls[name].items() if len(x) > 1 and has_map[k]}
        curves = {
            "deletion": [x[: len(SHARES)] for x in own.values()],
            "insertion": [x[len(SHARES) :] for x in own.values()],
        }
        if own:
            self.curves[name] = {kind: np.mean(x, 0).tolist() for kind, x in curves.items()}
        if own and name != RANDOM:
            areas = pd.DataFrame({k: np.trapezoid(x, SHARES) for k, x in curves.items()}, [*own])
            self.tables[name] = areas.combine_first(self.tables[name])
