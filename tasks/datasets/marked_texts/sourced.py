"""Prompts to cite: a question with its sources, and perhaps an answer and its evidence."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import regex
from sentencex import get_sentence_boundaries  # pyright: ignore[reportAttributeAccessIssue]

from ...core.errors import InputError, near_miss
from ..records import Columns, MissingColumn
from . import Span, Unusable
from .files import (
    MAX_CHARACTERS,
    TEXT_KEYS,
    Cells,
    Damaged,
    Record,
    as_fields,
    from_cell,
    read_evidence,
    string_field,
    with_first_answer,
)
from .words import check_offsets

SOURCE_KEYS = ("sources", "passages", "documents", "contexts", *TEXT_KEYS)
KEYS = (*SOURCE_KEYS, "question", "messages", "answer", "evidence", "id", "group")
MAX_SOURCES = 2000
SEPARATOR = "\n\n"  # between the sources of a list
_PASSAGE_KEYS = ("text", "content", "page_content")
_LIST_ITEM = regex.compile(r"\n(?=[ \t]*(?:[-*•]|\d+[.)])\s)")
_LETTER_OR_DIGIT = regex.compile(r"[\p{L}\p{N}]")


class BadPrompt(Exception):
    """Why one prompt cannot be cited."""


class Message(NamedTuple):
    role: str
    content: str


@dataclass(frozen=True, kw_only=True)
class Prompt:
    id: str
    place: str  # such as "line 3"
    context: str  # all the sources, with the space between them
    spans: Sequence[Span]  # each source, in the context
    question: str | None = None
    messages: Sequence[Message] = ()
    answer: str | None = None
    evidence: Sequence[int] = ()  # the numbers of the sources that the answer should depend on
    group: str | None = None  # prompts that share one were not sampled apart

    @property
    def sources(self) -> list[str]:
        return [self.context[start:end] for start, end in self.spans]

    @property
    def copies(self) -> np.ndarray:
        """Number the distinct sources from 0. Copies share a number, and an empty source has -1."""
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(x, len(numbers)) if x else -1 for x in self.sources])


class Fault(NamedTuple):
    place: str
    cause: str


@dataclass(frozen=True, kw_only=True)
class Prompts:
    place: str
    prompts: Sequence[Prompt]
    faults: Sequence[Fault] = ()  # of the records that are left out
    notes: Sequence[str] = ()


def read_prompts(
    records: Iterable[Record], place: str, columns: Columns, most: int | None = None
) -> Prompts:
    """Give `most` of the prompts at random, or all. A bad record is counted, and the rest go on."""
    kept: list[tuple[float, int, Prompt]] = []
    faults, offsets, places, unread, random = [], [], {}, {}, np.random.default_rng(0)
    for number, (where, record) in enumerate(records):
        try:
            fields = _fields_of(record, columns, where)
            unread |= dict.fromkeys(x for x in fields if x not in KEYS)
            prompt = _read_prompt(fields, where, number, offsets)
            if (first := places.setdefault(prompt.id, where)) != where:
                raise Damaged(f"its id {prompt.id!r:.40} is that of {first} too")
        except (Damaged, MissingColumn) as cause:
            faults.append(Fault(where, str(cause).removeprefix(f"{where}: ")))
        except Unusable as cause:
            faults.append(Fault(where, f"it is a prompt {cause}"))
        else:
            keep = heapq.heappushpop if len(kept) == most else heapq.heappush
            keep(kept, (random.random(), number, prompt))
    if not kept:
        raise nothing_to_cite(place, faults)
    check_offsets(offsets, place)
    notes = [f"These columns were not read: {', '.join([*unread][:12])}."] * bool(unread)
    if len(kept) < len(places):
        notes.append(f"These are {len(kept):,} of {len(places):,} prompts, drawn at random.")
    return Prompts(
        place=place,
        prompts=[prompt for *_, prompt in sorted(kept, key=lambda x: x[1])],
        faults=faults,
        notes=notes,
    )


def nothing_to_cite(place: str, faults: Sequence[Fault]) -> InputError:
    if not faults:
        return InputError(f"{place}: has no prompts.")
    where, cause = ", ".join(filter(None, (place, faults[0].place))), faults[0].cause.rstrip(".")
    others = f" None of its {len(faults):,} records can be cited." * (len(faults) > 1)
    return InputError(f"{where}: {cause}{'' if cause.endswith('?') else '.'}{others}")


def find_sentences(text: str) -> list[Span]:
    """Split a text into its sentences and the items of its lists, without the space around them.

    A piece with no letter or digit, such as a rule or a stray quote, joins the one before it.
    """
    starts = {x["start_index"] for x in get_sentence_boundaries("en", text)}
    edges = sorted({0, *starts, *(x.end() for x in _LIST_ITEM.finditer(text)), len(text)})
    spans: list[Span] = []
    for start, end in (_trimmed(text, x) for x in pairwise(edges)):
        if start < end and spans and not _LETTER_OR_DIGIT.search(text, start, end):
            spans[-1] = spans[-1][0], end
        elif start < end:
            spans.append((start, end))
    return spans


def _trimmed(text: str, span: Span) -> Span:
    piece = text[slice(*span)]
    start = span[1] - len(piece.lstrip())
    return start, start + len(piece.strip())


def _fields_of(record: Any, columns: Columns, where: str) -> dict[str, Any]:
    """Give a record's fields with its sources under `sources`, and a CSV file's lists parsed."""
    fields = with_first_answer(as_fields(record, columns, where))
    named = [x for x in SOURCE_KEYS if x in columns] or [x for x in SOURCE_KEYS if x in fields]
    if len(named) != 1 or named[0] not in fields:
        raise Damaged(_why_no_sources(named, fields))
    if "answers" in fields and "answer" not in fields:
        raise Damaged("it has the key `answers`. Give one `answer`, or none to have it generated")
    fields["sources"] = fields.pop(named[0])
    if isinstance(record, Cells):
        fields |= {x: from_cell(fields[x], "") for x in ("sources", "messages") if x in fields}
        is_number = regex.fullmatch(r"\d+(\.0)?", str(fields.get("evidence")))
        if is_number and isinstance(fields["sources"], list):
            fields["evidence"] = float(fields["evidence"])
    return fields


def _read_prompt(
    fields: Mapping[str, Any], where: str, number: int, offsets: list[tuple[str, Span]]
) -> Prompt:
    evidence = fields.get("evidence", [])
    if isinstance(fields["sources"], list):
        context, spans = _join_sources(fields["sources"])
        chosen, evidence = _numbered_evidence(evidence, spans)
    else:
        context, chosen = string_field(fields, "sources") or "", set()
        spans = find_sentences(context)
    if not context.strip():
        raise Damaged("it has no source that is not empty")
    if len(spans) > MAX_SOURCES:
        raise Damaged(f"its {len(spans):,} sources are over the limit of {MAX_SOURCES:,}")
    for start, end in read_evidence(context, evidence, offsets):
        chosen |= {n for n, x in enumerate(spans) if max(start, x[0]) < min(end, x[1])}
    question, messages = (
        string_field(fields, "question"),
        _read_messages(fields.get("messages", [])),
    )
    if not (question or messages):
        raise Damaged("it needs a `question` or `messages`. Name yours with --columns")
    if (answer := string_field(fields, "answer")) is None and "answer" in fields:
        raise Damaged("its answer is empty. Leave the answer out to have one generated")
    return Prompt(
        id=string_field(fields, "id") or str(number),
        place=where,
        context=context,
        spans=spans,
        question=question,
        messages=messages,
        answer=answer,
        evidence=sorted(chosen),
        group=string_field(fields, "group"),
    )


def _why_no_sources(named: Sequence[str], fields: Mapping[str, Any]) -> str:
    if len(named) > 1:
        return (
            f"both `{named[0]}` and `{named[1]}` could be its sources. Choose one, as in "
            f"--columns sources={named[0]}"
        )
    hints = filter(None, (near_miss(x, SOURCE_KEYS[:1]) for x in fields))
    found, hint = ", ".join([*fields][:12]), next(hints, "Name yours with --columns sources=NAME")
    return f"it needs `sources`, as a list or one text, and has {found or 'nothing'}. {hint}"


def _join_sources(given: Sequence[Any]) -> tuple[str, list[Span]]:
    """An empty source keeps its number, and takes no room."""
    texts = [_source_text(number, x).strip() for number, x in enumerate(given)]
    ends = [*accumulate(len(x + SEPARATOR) if x else 0 for x in texts)]
    if len(context := SEPARATOR.join(filter(None, texts))) > MAX_CHARACTERS:
        raise Damaged(f"its sources are over the limit of {MAX_CHARACTERS:,} characters")
    starts = (min(x, len(context)) for x in (0, *ends))
    return context, [(start, start + len(x)) for start, x in zip(starts, texts, strict=False)]


def _source_text(number: int, source: Any) -> str:
    """Retrievers often give an object, of which the model is shown the title and the text."""
    name = f"source {number}"
    if not isinstance(source, Mapping):
        return string_field({name: "" if source is None else source}, name) or ""
    if len(keys := [x for x in _PASSAGE_KEYS if x in source]) != 1:
        raise Damaged(
            f"its {name} must be text, or an object with one of {', '.join(_PASSAGE_KEYS)}"
        )
    parts = (string_field({name: source.get(x) or ""}, name) for x in ("title", keys[0]))
    return ": ".join(filter(None, parts))


def _numbered_evidence(evidence: Any, spans: Sequence[Span]) -> tuple[set[int], list[str]]:
    """Give the sources that the evidence names by number, and its quotations."""
    numbers, quotations = set(), []
    for item in evidence if isinstance(evidence, list | tuple) else [evidence]:
        if isinstance(item, str) and item.strip() in map(str, range(len(spans))):
            raise Damaged(
                f"its evidence {item!r} may be a source's number or a quotation. Write a number "
                "without quotes, or quote more words"
            )
        if isinstance(item, str):
            quotations.append(item)
        elif type(item) not in (int, float) or item % 1:
            raise Damaged(f"its evidence must be sources' numbers or quotations, not {item!r:.40}")
        elif not 0 <= item < len(spans):
            raise Damaged(f"its evidence names source {item:g}, and they are 0 to {len(spans) - 1}")
        elif spans[int(item)][0] == spans[int(item)][1]:
            raise Damaged(f"its evidence names source {item:g}, which is empty")
        else:
            numbers.add(int(item))
    return numbers, quotations


def _read_messages(given: Any) -> list[Message]:
    if not isinstance(given, list):
        raise Damaged(f"its messages must be a list, not {given!r:.40}")
    messages = []
    for number, message in enumerate(given):
        if not isinstance(message, Mapping) or not {"role", "content"} <= {*message}:
            raise Damaged(f"its message {number} must have a `role` and a `content`")
        content = message["content"]
        if isinstance(content, list) and all(isinstance(x, Mapping) for x in content):
            parts = [x.get("text") for x in content]
            content = "".join(parts) if all(isinstance(x, str) for x in parts) else content
        fields = {"role": message["role"], "content": content}
        messages.append(Message(*(string_field(fields, x) or "" for x in Message._fields)))
    if messages and messages[-1].role == "assistant":
        raise Damaged("its last message is the assistant's. Give that one as the `answer`")
    return messages
