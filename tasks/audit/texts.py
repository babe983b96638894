"""What the tasks on text share: reading it, fitting it to the model's window, and its words."""

import hashlib
import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from torch import nn

from ..core.counts import counted
from ..core.errors import InputError
from ..datasets.evidence import evidence_from_mask
from ..datasets.maps.examples import Examples, Words
from ..datasets.maps.masks import EvidenceMask
from ..datasets.marked_texts import LeftOut, MarkedTexts, Text, Unusable
from ..datasets.records import class_names
from ..metrics.salience import of_words
from .data import open_texts
from .labels import in_models_terms
from .layers import list_heads
from .methods import Need
from .model import Model
from .placement import TOKENS_AT_ONCE
from .prompts import Prompt, cut_to_window, tokenize
from .queries import QuerySet
from .settings import LONGEST, TEXT_SETS
from .target import OWN_TOP
from .task import Architecture, Request, Task
from .tokens import Collator

ROLLED_UP_TO = 512  # tokens; a rollout needs each layer's whole matrix
_ANSWERS_ALONE = (
    "The evidence is only each answer, and other words make a passage relevant too. Mark all of "
    "those to test for a shortcut."
)


class TextTask(Task):
    takes, sets = "text", TEXT_SETS
    collator_class: ClassVar[type[Collator]]
    measure: ClassVar[str] = "logit"

    def __init__(self, model: Model, request: Request) -> None:
        super().__init__(model, request)
        if model.processor is None:
            raise InputError(f"{model.name}: its tokeniser is unknown. Give `tokenizer=`.")
        self.tokenizer, self.collator = model.processor, self.collator_class(model)

    @classmethod
    def processor_class(cls, architecture: Architecture) -> str:
        return "AutoTokenizer"

    @classmethod
    def with_processor(cls, model: Model, processor: Any) -> Model:
        if processor is None:
            raise InputError(f"{model.name}: its tokeniser is unknown. Give `tokenizer=`.")
        own = getattr(processor, "tokenizer", processor)
        if not getattr(own, "is_fast", False) or len(own) <= len(own.all_special_ids):
            cause = "has no tokeniser that gives offsets, as tokenizer.json does"
            raise InputError(f"{model.name}: {cause}.")
        own.chat_template = own.chat_template or processor.chat_template
        preprocessing = f"{type(own).__name__}, with {len(own):,} tokens"
        return replace(model, processor=own, preprocessing=preprocessing)

    @abstractmethod
    def encode(self, text: Text) -> Prompt:
        """Give the whole prompt for a text, or raise `Unusable`."""

    @abstractmethod
    def ask(self, kept: MarkedTexts, prompts: list[Prompt]) -> QuerySet:
        """Settle the targets, and give `as_queries` of them."""

    def fit(self, text: Text, prompt: Prompt, seed: int) -> Prompt:
        """Cut a prompt that is too long to a window that holds its evidence."""
        return cut_to_window(prompt, self.window, False, seed)

    def instead(self, given: MarkedTexts) -> "type[TextTask] | None":
        """Name a wider task, for data that lacks what this one needs. It gets the same module."""
        return None

    def question_for(self, text: Text, instruction: str | None) -> Text:
        """Give the text as this model is asked it. `instruction` is a set's own question."""
        return text

    def cues(self, prompt: Prompt) -> list[np.ndarray]:
        """Give any more orders of the words that a map could have without doing the task."""
        return []

    @cached_property
    def window(self) -> int:
        """Some models, such as RoBERTa, count their positions from after the padding's."""
        positions = getattr(self.model.config.get_text_config(), "max_position_embeddings", 0)
        limits = [self.tokenizer.model_max_length, positions]
        for name, table in self.model.module.named_modules():
            if "position" in name and isinstance(table, nn.Embedding) and table.padding_idx:
                limits.append(table.num_embeddings - table.padding_idx - 1)
        return min(LONGEST, *(int(x) for x in limits if x and x > 0))

    def prompt(self, text: Text, seed: int) -> Prompt:
        if any(token in f"{text.text} {text.question} {text.answer}" for token in self.forbidden):
            raise Unusable("that [holds|hold] one of the model's special tokens")
        prompt = self.fit(text, self.encode(text), seed)
        if len(prompt.segments) > self.window and not self.request.has_evidence:
            raise Unusable(
                f"that [is|are] longer than the model's window of {self.window:,} tokens"
            )
        if self.request.has_evidence and not prompt.evidence.any():
            raise Unusable("whose evidence is in no token that is a segment")
        if prompt.evidence.min() == 1:
            raise Unusable("that [is|are] all evidence")
        return prompt

    @cached_property
    def forbidden(self) -> set[str]:
        added = self.tokenizer.added_tokens_decoder.values()
        return {*self.tokenizer.all_special_tokens, *(x.content for x in added if x.special)}

    def count_tokens(self, sentence: str) -> int:
        return len(tokenize(self.tokenizer, f" {sentence}", special=False).offsets)

    def open(self, data: Any) -> QuerySet:
        given, columns = open_texts(data, self.request, self._needle)
        if not self.request.options.task and (other := self.instead(given)):
            return other(replace(self.model, task=other.name), self.request).open(given)
        texts, count = [*given.texts], len(self.model.classes) or None
        labelled = {n: x.label for n, x in enumerate(texts) if x.label is not None}
        names = class_names(data, columns)
        labels, notes = in_models_terms([*labelled.values()], self.model, count, names)
        for number, label in zip(labelled, labels, strict=True):
            texts[number] = replace(texts[number], label=label)
        given = replace(given, texts=texts, notes=[*given.notes, *notes])
        given = given.cut(self.request.options.examples)
        kept, prompts = self._as_prompts(given)
        if self.request.has_evidence and kept.groups.max() == 0:
            cause = (
                "all its examples share one text or group, so none is left to test a chosen head on"
            )
            raise InputError(f"{kept.place}: {cause}.")
        queries = self.ask(kept, prompts)
        tokens = self.tokenizer(given.texts[0].text[:200], verbose=False)["input_ids"]
        digests = {
            "examples": _digest((x.text, x.question, x.answer, x.label) for x in given.texts),
            "evidence": _digest([[*map(int, span)] for span in x.spans] for x in given.texts),
            "preprocessing": _digest(tokens),
        }
        return replace(queries, about={**queries.about, "digests": digests})

    def with_labels(self, kept: MarkedTexts, prompts: Sequence[Prompt]) -> list[Prompt]:
        """Explain each text's label, if it is one of the model's classes."""
        labels = ["" if x.label is None else x.label for x in kept.texts]
        known = self.model.find_classes(labels, len(self.model.classes), kept.place)
        wanted = (known.get(label, OWN_TOP) for label in labels)
        return [replace(x, wanted=(y,)) for x, y in zip(prompts, wanted, strict=True)]

    def examine(self, prompts: Sequence[Prompt], finds_row: bool = False) -> None:
        """Check the model on the shortest prompt, and on the longest that could share its batch."""
        ordered = sorted(prompts, key=self.collator.length)
        paired = [x for x in ordered if 2 * self.collator.length(x) <= TOKENS_AT_ONCE["cpu"]]
        longer = next(
            (x for x in ordered if len(x.segments) > len(ordered[0].segments)), ordered[0]
        )
        self.collator.examine(
            max([longer, *paired], key=self.collator.length), ordered[0], finds_row
        )

    def as_queries(
        self,
        kept: MarkedTexts,
        prompts: Sequence[Prompt],
        query: str,
        notes: Iterable[str] = (),
        **fields: Any,
    ) -> QuerySet:
        """`query` names the rows that are read, and `fields` are the task's own."""
        collator, lengths = self.collator, np.array([*map(self.collator.length, prompts)])
        lacking = {Need.GRID: "that is for pictures", **collator.lacking}
        if lengths.max() > ROLLED_UP_TO:
            lacking.setdefault(Need.CHAIN, f"that is for prompts of up to {ROLLED_UP_TO} tokens")
        notes = [*kept.notes, *self._notes(prompts, query), *notes]
        measure = "logit difference" if prompts[0].foil >= 0 else self.measure
        usual = {
            "lacking": lacking | fields.pop("lacking", {}),
            "answered": np.array([x.wanted[0] != OWN_TOP for x in prompts]),
            "decode": lambda _, tokens: self.tokenizer.decode(tokens).strip(),
        }
        return QuerySet(
            model=self.model,
            heads=list_heads(collator.layers),
            examples=replace(_as_examples(kept, prompts, self.cues), notes=notes),
            batches=partial(collator.batches, prompts),
            grid=lambda example: (1, len(prompts[example].evidence)),
            lengths=lengths,
            about={"data": kept.place, "view": None, "measure": measure},
            **usual | fields,
        )

    def as_relevance(self, kept: MarkedTexts, prompts: Sequence[Prompt]) -> QuerySet:
        """Give the queries of a model that has one score for a passage and its question."""
        marks_answers = all([x.text[slice(*y)] for y in x.spans] == [x.answer] for x in kept.texts)
        return self.as_queries(
            *(kept, prompts, self.row_in_words),
            decode=lambda *_: "",
            is_lone=True,
            no_shortcut=_ANSWERS_ALONE if marks_answers else None,
        )

    @property
    def row_in_words(self) -> str:
        row = self.collator.row
        names = {None: "every token, averaged", 0: "the first token", -1: "the last token"}
        return names.get(row, f"token {-(row or 0)} from the end")

    def _as_prompts(self, given: MarkedTexts) -> tuple[MarkedTexts, list[Prompt]]:
        texts, prompts, left_out = [], [], LeftOut()
        for number, text in enumerate(self.question_for(x, given.instruction) for x in given.texts):
            try:
                prompts.append(self.prompt(text, seed=number))
                texts.append(text)
            except Unusable as cause:
                left_out[str(cause)].append(text.name)
            self.request.display.progress("reading", number + 1, len(given.texts))
        return replace(given, texts=texts, notes=[*given.notes, *left_out.notes()]), prompts

    def _needle(self) -> MarkedTexts:
        from ..datasets.marked_texts import generated

        options = self.request.options
        usual = [x for x in generated.LENGTHS if x <= self.window] or generated.LENGTHS[:1]
        if max(lengths := sorted(options.lengths or usual)) > self.window:
            cause = f"{max(lengths):,} is past the model's window of {self.window:,} tokens"
            raise InputError(f"lengths: {cause}.")
        return generated.needle(options.examples, lengths, self.count_tokens)

    def _notes(self, prompts: Sequence[Prompt], query: str) -> Iterator[str]:
        lacking = self.collator.lacking
        yield (
            "The segments are the text's words. The question, special tokens and a causal model's "
            "first token do not count as segments."
        ) + f" The query is {query}." * (Need.ATTENTION not in lacking)
        if cause := lacking.get(Need.ATTENTION):
            yield f"The model gets attribution maps alone, since {cause}."
        elif cause := lacking.get(Need.CHAIN):
            yield f"It has no rollouts, since {cause}."
        if cut := sum(x.is_cut for x in prompts):
            yield (
                f"{counted(cut, 'text[s] [is|are]')} cut to {self.window:,} tokens that hold the "
                "evidence."
            )
        own = np.concatenate([x.tokens["input_ids"][x.segments >= 0] for x in prompts])
        if (unknown := np.mean(own == self.tokenizer.unk_token_id)) > 0.001:
            yield f"The model does not know {unknown:.1%} of the texts' tokens."


def _digest(values: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for value in values:
        digest.update(json.dumps([value]).encode())
    return digest.hexdigest()[:16]


def _as_examples(
    kept: MarkedTexts, prompts: Sequence[Prompt], cues: Callable[[Prompt], list[np.ndarray]]
) -> Examples:
    texts = kept.texts

    def pieces(example: int) -> list[str]:
        return [texts[example].text[x:y] for x, y in pairwise(prompts[example].edges)]

    def evidence(example: int) -> EvidenceMask:
        shares = prompts[example].evidence[None]
        return EvidenceMask(shares.shape, partial(evidence_from_mask, shares))

    def foil(example: int) -> np.ndarray:
        starts, numbers = prompts[example].edges[:-1], np.zeros(len(prompts[example].evidence), int)
        for number, spans in enumerate(texts[example].foil_spans, 1):
            for start, end in spans:
                numbers[(start <= starts) & (starts < end)] = number
        return numbers

    once = np.unique(kept.groups, return_index=True)[1]
    counts = Counter(word.strip().lower() for x in once for word in pieces(x))
    columns = {key: [x.columns[key] for x in texts] for key in texts[0].columns}
    if any(x.label is not None for x in texts):
        columns["label"] = ["" if x.label is None else str(x.label) for x in texts]
    return Examples(
        names=[x.name for x in texts],
        maps={},
        evidence=evidence,
        groups=kept.groups,
        words=lambda example: Words(pieces(example), texts[example].question),
        salience=lambda example: of_words(pieces(example), counts) + cues(prompts[example]),
        foil=foil if any(x.foil_spans for x in texts) else None,
        columns=columns,
    )
