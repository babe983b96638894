"""Ask an audited model about single examples, with one head's attention moved or blocked."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...models.shared.probe import Call
from ..audit.batch import Batch
from ..audit.data import kind_of
from ..audit.edits import FLOOR, Editor, shift
from ..audit.layers import watching
from ..audit.loading import load_model
from ..audit.opening import open_queries
from ..audit.target import UNUSED, Target
from ..audit.task import Request
from ..core.errors import InputError
from ..core.results import parse_table, read_audit
from ..datasets.drawing import as_png, grid_regions
from ..metrics.measures import score_queries
from ..report.audit import format_effect, largest_effects
from ..report.gallery import as_picture, as_view
from ..report.numbers import format_value
from ..stored.map_files import HEADS
from ..stored.origin import ORIGIN
from ..stored.sources import read_sources
from .bench import ANSWERS_SHOWN, check_range
from .edits import AskedAttention, as_attention

NAMES_SHOWN = 5


class AuditBench:
    """Its `runs` are the heads: those with the largest effects first, and then layer by layer."""

    def __init__(self, folder: Path) -> None:
        """It opens only on the model and the examples that were audited."""
        summary, settings = read_audit(folder), replace(read_sources(folder), groups=None)
        task, takes = settings.task, kind_of(settings.data, settings.columns)
        name, again = settings.model, "Put that back, or audit again."
        model = load_model(
            name, torch.device("cpu"), None, None, settings.revision, task, takes, settings.dtype
        )
        if model.revision != settings.revision:
            raise InputError(f"{name}: its weights have changed since the audit. {again}")
        self.queries = queries = open_queries(model, settings.data, Request(settings))
        stored = summary["digests"]
        if (folder / ORIGIN).exists():  # it may be another machine's, which rounds in its own way
            stored = {k: x for k, x in stored.items() if k != "preprocessing"}
        if changed := [k for k, x in queries.about["digests"].items() if stored.get(k, x) != x]:
            cause = f"cannot show what was audited, after a change in the {' and '.join(changed)}"
            raise InputError(f"{folder}: {cause}. {again}")
        self.notice = summary.get("unchecked", "")
        if not (queries.heads and queries.gives_answers):
            raise InputError(f"{name}: has no attention to edit, or no answer that would change.")
        self.effects = _read_effects(folder)
        best = next((x for x in summary["maps"].values() if "head" in x), {})
        best = best.get("layer"), best.get("head")
        layers = sorted({(x, -1) for x, _ in queries.heads} | {*queries.heads})
        first = [*self.effects, *(x for x in queries.heads if x == best)]
        self._heads, self.examples = [*dict.fromkeys([*first, *layers])], len(queries.lengths)
        self.runs = [
            f"layer {x}, {'every head' if y < 0 else f'head {y}'}"
            + " (most mass)" * ((x, y) == best)
            for x, y in self._heads
        ]
        self._open, self._lock = lru_cache(1)(self._open_example), Lock()

    @torch.no_grad()
    def ask(
        self, run: int, example: int, asked: AskedAttention | None = None, query: int | None = None
    ) -> dict[str, Any]:
        check_range("head", run, len(self._heads))
        check_range("example", example, self.examples)
        place, head = self._heads[run]
        with self._lock:
            batch, editor, target, calls = self._open(example)
            [layer], output = (x for x in batch.layers if x.number == place), editor.output
            call, chosen = calls[layer.number], slice(None) if head < 0 else slice(head, head + 1)

            def read(rows: Tensor) -> Tensor:
                by_token = layer.mix(layer.query[..., layer.rows], rows)[:, chosen].mean(1)
                return layer.to_segments(by_token)[0].double()

            own = now = read(rows := call.weights(layer.rows))
            weights, evidence = (own / (own.sum() + FLOOR)).numpy(), np.asarray(batch.evidence[0])
            if asked is not None:
                wanted = as_attention(asked, weights, evidence, np.ones(len(own), bool))
                opening = torch.tensor(wanted) / (own + FLOOR)
                blocked = (1 - opening / opening.max())[None]
                now = read(rows + shift(layer, call, blocked)).relu()
                output = editor.blocking(blocked, place, None if head < 0 else head)
            likeliest = editor.output[0, 0].topk(min(ANSWERS_SHOWN - 1, output.size(2))).indices
            shown = {target.classes[0, 0].item(), *likeliest.tolist(), output[0, 0].argmax().item()}
            return self._draw(example) | {
                "name": self.queries.examples.names[example],
                "query": 0,
                "queries": [],
                "gated": False,
                "onlyBlocks": "",
                "mayBlock": True,
                "view": as_view(weights, evidence),
                "decoding": "",
                "labels": [self.queries.decode(example, target.classes[0].tolist())],
                "measure": self.queries.about["measure"] if self.queries.is_lone else "",
                "known": bool(self.queries.answered[example]),
                "own": self._describe(batch, target, editor.output, own, shown),
                "now": self._describe(batch, target, output, now, shown),
            }

    @torch.no_grad()
    def is_wrong(self, run: int, example: int) -> bool:
        if not self.queries.answered[example]:
            return False
        with self._lock:
            _, editor, target, _ = self._open(example)
            return not target.is_right(editor.output)

    def find(self, name: str) -> int:
        """Give the example with that name, or else the only one whose name holds it."""
        names, part = self.queries.examples.names, name.strip().casefold()
        found = [n for n, x in enumerate(names) if x == name.strip()]
        found = found or [n for n, x in enumerate(names) if part in x.casefold()]
        if not found:
            raise InputError(f"no example has “{name}” in its name.")
        if len(found) > 1:
            some = "; ".join(f"{names[n]} (example {n})" for n in found[:NAMES_SHOWN])
            raise InputError(f"{len(found):,} examples have “{name}” in their names: {some}.")
        return found[0]

    def _open_example(self, example: int) -> tuple[Batch, Editor, Target, dict[int, Call]]:
        [batch] = (x.shortened() for x in self.queries.batches([example]))
        run, calls = batch.bind(self.queries.model), {}
        with watching(batch.layers, lambda layer, call: calls.update({layer.number: call})):
            output = run()
        assert batch.target
        return (
            batch,
            Editor(self.queries.model.module, run, batch),
            batch.target.settled(output),
            calls,
        )

    def _describe(
        self, batch: Batch, target: Target, logits: Tensor, weights: Tensor, shown: set[Any]
    ) -> dict[str, Any]:
        [example], shares = batch.examples, target.probabilities(logits)[0, 0]
        [mass] = score_queries(weights[None], batch.evidence)["mass"]
        said = logits[0, : target.said(logits)[0]].argmax(-1).tolist()
        likeliest = [] if target.is_lone else sorted(shown, key=lambda x: -shares[x].item())
        return {
            "attention": (weights / (weights.sum() + FLOOR)).tolist(),
            "answer": self.queries.decode(example, said),
            "correct": bool(target.is_right(logits)),
            **self._contrast(example, target, logits, said),
            "shares": [(self.queries.decode(example, [x]), shares[x].item()) for x in likeliest],
            "score": target.score(logits).item(),
            "probability": target.probability(logits).item(),
            "mass": None if np.isnan(mass) else float(mass),
        }

    def _contrast(
        self, example: int, target: Target, logits: Tensor, said: list[int]
    ) -> dict[str, Any]:
        """Name the wrong answer that the data sets against the right one, or a reply's slip."""
        if target.foils is not None and (foil := int(target.foils[0])) != UNUSED:
            share = target.probabilities(logits)[0, 0, foil].item()
            return {"foil": (self.queries.decode(example, [foil]), share)}
        wanted = int(target.classes[0, len(said) - 1])
        if target.in_log and len(said) > 1 and said[-1] != wanted:
            return {"slip": [self.queries.decode(example, [x]) for x in (said[-1], wanted)]}
        return {}

    def _draw(self, example: int) -> dict[str, Any]:
        examples = self.queries.examples
        if examples.words:
            pieces, question = examples.words(example)
            return {"words": [*pieces], "question": question or ""}
        assert examples.colours
        png = as_png(Image.fromarray(examples.colours(example)))
        regions = grid_regions(*self.queries.grid(example))
        return {"picture": as_picture(png, regions), "question": ""}


def _read_effects(folder: Path) -> dict[tuple[int, int], dict[str, str]]:
    """Give the mass and the effect of the heads with the largest effects, either way."""
    heads = parse_table(file.read_bytes(), HEADS) if (file := folder / HEADS).exists() else None
    if heads is None or "effect_low" not in heads:  # the effects of 0.2.0 are in other units
        return {}
    return {
        (x["layer"], x["head"]): {
            "mass": format_value("mass", x["mass"]),
            "effect": format_effect(x),
        }
        for x in largest_effects(heads).to_dict("records")
    }
