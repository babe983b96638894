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

from ..audit.batch import Answer, Batch
from ..audit.edits import FLOOR, Editor, shift
from ..audit.loading import load_model
from ..audit.opening import open_subject
from ..audit.probe import Call, Probe
from ..core.display import Silent
from ..core.errors import InputError
from ..core.files import read_json
from ..core.results import SUMMARY
from ..datasets.drawing import as_png, grid_regions
from ..metrics.measures import score_queries
from ..report.gallery import as_picture, as_view
from ..stored.origin import ORIGIN
from ..stored.sources import read_sources
from .bench import ANSWERS_SHOWN, check_range
from .edits import Wish, as_attention

UNCHECKED = (
    "SDC Bench 0.2.0 made this audit, and kept no record of its examples or its model's config. "
    "If those have changed since, this is not what was audited."
)


class AuditBench:
    """Its `runs` are the heads: the best first, and each layer's together before its own."""

    def __init__(self, folder: Path) -> None:
        """It opens only on the model and the examples that were audited."""
        summary, settings = read_json(folder / SUMMARY), replace(read_sources(folder), groups=None)
        name, again = settings.model, "Put that back, or audit again."
        model = load_model(name, torch.device("cpu"), revision=settings.revision)
        if model.revision != settings.revision:
            raise InputError(f"{name}: its weights have changed since the audit. {again}")
        self.subject = subject = open_subject(model, settings.data, settings, Silent())
        stored = summary.get("digests", {})
        if (folder / ORIGIN).exists():  # it may be another machine's, which rounds in its own way
            stored = {k: x for k, x in stored.items() if k != "preprocessing"}
        if changed := [k for k, x in subject.about["digests"].items() if stored.get(k, x) != x]:
            cause = f"cannot show what was audited, after a change in the {' and '.join(changed)}"
            raise InputError(f"{folder}: {cause}. {again}")
        self.notice = "" if stored else UNCHECKED
        if not (subject.heads and subject.model.has_head):
            raise InputError(f"{name}: has no attention to edit, or no answer that would change.")
        best = summary["maps"].get("best-head", {})
        first = [x for x in subject.heads if x == (best.get("layer"), best.get("head"))]
        layers = sorted({(x, -1) for x, _ in subject.heads} | {*subject.heads} - {*first})
        self._heads, self.examples = [*first, *layers], len(subject.lengths)
        self.runs = [f"layer {x}, {'every head' if y < 0 else f'head {y}'}" for x, y in self._heads]
        self.runs[0] += " (the best)" * bool(first)
        self._open, self._lock = lru_cache(1)(self._open_example), Lock()

    @torch.no_grad()
    def ask(
        self, run: int, example: int, wish: Wish | None = None, query: int | None = None
    ) -> dict[str, Any]:
        check_range("head", run, len(self._heads))
        check_range("example", example, self.examples)
        place, head = self._heads[run]
        with self._lock:
            batch, editor, answer, calls = self._open(example)
            layer, output = batch.layers[place], editor.output
            call, chosen = calls[layer.number], slice(None) if head < 0 else slice(head, head + 1)

            def read(rows: Tensor) -> Tensor:
                by_token = layer.mix(layer.query[..., layer.rows], rows)[:, chosen].mean(1)
                return layer.to_segments(by_token)[0].double()

            own = now = read(rows := call.weights(layer.rows))
            weights, evidence = (own / (own.sum() + FLOOR)).numpy(), np.asarray(batch.evidence[0])
            if wish is not None:
                wanted = as_attention(wish, weights, evidence, np.ones(len(own), bool))
                opening = torch.tensor(wanted) / (own + FLOOR)
                blocked = (1 - opening / opening.max())[None]
                now = read(rows + shift(layer, call, blocked)).relu()
                output = editor.blocking(blocked, place, None if head < 0 else head)
            likeliest = editor.output[0, 0].topk(min(ANSWERS_SHOWN - 1, output.size(2))).indices
            shown = {answer.classes[0, 0].item(), *likeliest.tolist(), output[0, 0].argmax().item()}
            return self._draw(example) | {
                "query": 0,
                "queries": [],
                "gated": False,
                "onlyBlocks": "",
                "mayBlock": True,
                "view": as_view(weights, evidence),
                "decoding": "",
                "labels": [self.subject.spell(example, answer.classes[0].tolist())],
                "known": bool(self.subject.answered[example]),
                "own": self._describe(batch, answer, editor.output, own, shown),
                "now": self._describe(batch, answer, output, now, shown),
            }

    @torch.no_grad()
    def is_wrong(self, run: int, example: int) -> bool:
        if not self.subject.answered[example]:
            return False
        with self._lock:
            _, editor, answer, _ = self._open(example)
            return not answer.is_right(editor.output)

    def _open_example(self, example: int) -> tuple[Batch, Editor, Answer, list[Call]]:
        [batch] = (x.shortened() for x in self.subject.batches([example]))
        run, calls = batch.ready(self.subject.model), []
        with Probe(lambda _, call: calls.append(call)):
            output = run()
        assert batch.answer
        return (
            batch,
            Editor(self.subject.model.module, run, batch),
            batch.answer.settled(output),
            calls,
        )

    def _describe(
        self, batch: Batch, answer: Answer, logits: Tensor, weights: Tensor, shown: set[Any]
    ) -> dict[str, Any]:
        [example], shares = batch.examples, logits[0, 0].softmax(-1)
        [mass] = score_queries(weights[None], batch.evidence)["mass"]
        said = logits[0, : answer.said(logits)[0]].argmax(-1).tolist()
        likeliest = sorted(shown, key=lambda x: -shares[x].item())
        return {
            "attention": (weights / (weights.sum() + FLOOR)).tolist(),
            "answer": self.subject.spell(example, said),
            "correct": bool(answer.is_right(logits)),
            "shares": [(self.subject.spell(example, [x]), shares[x].item()) for x in likeliest],
            "probability": answer.probability(logits).item(),
            "mass": None if np.isnan(mass) else float(mass),
        }

    def _draw(self, example: int) -> dict[str, Any]:
        examples = self.subject.examples
        if examples.words:
            pieces, question = examples.words(example)
            return {"words": [*pieces], "question": question or ""}
        assert examples.picture
        pixels = examples.picture(example, examples.evidence(example))
        levels = 255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)
        png = as_png(Image.fromarray(levels.astype(np.uint8)))
        regions = grid_regions(*self.subject.grid(example))
        return {"picture": as_picture(png, regions), "question": ""}
