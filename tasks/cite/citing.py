"""Prompts -> their answers, and a score for each statement and source."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..datasets.marked_texts import Span
from ..datasets.marked_texts.files import numbered, open_records
from ..datasets.marked_texts.sourced import (
    KEYS,
    SOURCE_KEYS,
    BadPrompt,
    Fault,
    Prompt,
    Prompts,
    find_sentences,
    nothing_to_cite,
    read_prompts,
)
from ..datasets.records import as_rows, parse_columns
from ..metrics.map_sets import Progress
from .model import Model, Runner
from .passes import Tokens
from .prompter import Prompter, Rendered
from .settings import Options
from .thinking import Reply
from .work import Generate, Head, Measure, Measured

MAX_STATEMENTS = 500

Data = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


@dataclass(frozen=True, eq=False)
class Answered:
    prompt: Prompt
    rendered: Rendered
    reply: Reply
    statements: Sequence[Span]  # in the answer
    tokens: Tokens
    is_cut: bool  # whether its generation was stopped at the limit


class Cited(NamedTuple):
    answered: Answered
    measured: Measured


class Citer:
    """It cites one set of prompts. Those that cannot be cited are gathered in `faults`."""

    def __init__(
        self,
        model: Model,
        given: Prompts,
        options: Options,
        heads: Sequence[Head],
        runner: Runner,
        progress: Progress,
    ) -> None:
        self.given, self.options, self.heads = given, options, tuple(heads)
        self._runner, self._progress = runner, progress
        self.prompter, self.faults = Prompter(model, options.template), [*given.faults]

    def answer(self) -> list[Answered]:
        """Generate the answers that are not given, and split each into its statements."""
        ready: list[tuple[Prompt, Rendered, Generate | None]] = []
        for prompt in self.given.prompts:
            with self._counting_faults(prompt):
                rendered, piece = self.prompter.render(prompt), None
                if prompt.answer is None:
                    ids, room = self.prompter.to_continue(rendered)
                    piece = Generate(ids, min(room, self.options.max_new_tokens))
                ready.append((prompt, rendered, piece))
        written, answered = self._runner(x for *_, x in ready if x), []
        for done, (prompt, rendered, piece) in enumerate(ready, 1):
            text = next(written) if piece else prompt.answer or ""
            with self._counting_faults(prompt):
                reply = self.prompter.read_reply(rendered, text)
                if len(statements := find_sentences(reply.answer)) > MAX_STATEMENTS:
                    raise BadPrompt(f"its answer is over the limit of {MAX_STATEMENTS} sentences")
                tokens = self.prompter.tokens(rendered, reply, statements)
                is_cut = piece is not None and len(text) == piece.most
                answered.append(Answered(prompt, rendered, reply, statements, tokens, is_cut))
            self._progress("answers", done, len(ready))
        self._require(answered)
        return answered

    def cite(
        self, answered: Sequence[Answered], checked: Iterable[Answered] = (), to_fit: bool = False
    ) -> list[Cited]:
        """From the `checked` prompts each source is also really deleted in turn."""
        checked, cited = {*checked}, []
        pieces = (self._piece(x, x in checked, every_head=to_fit) for x in answered)
        for one, measured in zip(answered, self._run(pieces, "citing", len(answered)), strict=True):
            if all(np.isfinite(x).all() for x in vars(measured).values()):
                cited.append(Cited(one, measured))
            else:
                self.faults.append(Fault(one.prompt.place, "the model's output is not finite"))
        self._require(cited)
        return cited

    def cite_untrained(self, answered: Sequence[Answered], seed: int) -> list[Measured]:
        pieces = (self._piece(x, untrained=seed) for x in answered)
        return [*self._run(pieces, f"untrained model {seed + 1}", len(answered))]

    def _piece(
        self,
        one: Answered,
        is_checked: bool = False,
        every_head: bool = False,
        untrained: int | None = None,
    ) -> Measure:
        method = self.options.chosen_method
        sources = range(one.tokens.source_count * (is_checked or method == "deletion"))
        deleted = tuple(self.prompter.without(one.rendered, one.reply, {x}) for x in sources)
        return Measure(one.tokens, method, self.heads, deleted, every_head, untrained)

    def _run(self, pieces: Iterable[Measure], label: str, count: int) -> Iterator[Measured]:
        for done, measured in enumerate(self._runner(pieces), 1):
            self._progress(label, done, count)
            yield measured

    @contextmanager
    def _counting_faults(self, prompt: Prompt) -> Iterator[None]:
        try:
            yield
        except BadPrompt as cause:
            self.faults.append(Fault(prompt.place, str(cause)))

    def _require(self, usable: Sequence[object]) -> None:
        if not usable:
            raise nothing_to_cite(self.given.place, self.faults)


def open_prompts(data: Data, options: Options) -> Prompts:
    """Read a file of prompts, or rows in memory."""
    columns = parse_columns(options.columns, KEYS)
    if not isinstance(data, str | os.PathLike):
        records, place = numbered(as_rows(data, "data")), "data"
    elif (file := Path(data).expanduser()).exists():
        records, place = open_records(file, columns, SOURCE_KEYS)(), str(file)
    else:
        raise InputError(f"{file}: no such file.")
    return read_prompts(records, place, columns, options.examples)


def draw_sample(answered: Iterable[Answered], most: int) -> list[Answered]:
    """Draw prompts that have sources to choose among. Adding prompts leaves most of the draw."""
    several = (x for x in answered if x.tokens.source_count > 1)
    return sorted(several, key=lambda x: hashlib.sha256(x.rendered.text.encode()).digest())[:most]


def groups_of(cited: Sequence[Cited]) -> np.ndarray:
    """Number the groups of prompts. By default, those with the same sources are one."""
    numbers: dict[str, int] = {}
    names = (x.answered.prompt.group or x.answered.prompt.context for x in cited)
    return np.array([numbers.setdefault(x, len(numbers)) for x in names], int)
