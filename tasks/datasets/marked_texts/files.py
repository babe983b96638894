"""SQuAD's and HotpotQA's formats, pairs of edited reviews, and the user's own JSON Lines."""

import difflib
import io
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from ...core.errors import InputError, near_miss
from ...core.files import read_limited
from ..boxes import FEW
from ..documents import check_tree
from ..tables import open_table
from . import LeftOut, MarkedTexts, Span, Text, Unusable
from .words import check_offsets, find_quotation, find_words

MAX_BYTES = 2**30
MAX_CHARACTERS = 1_000_000  # of a text
MAX_REVIEW_WORDS = 10_000  # comparing two takes quadratic time
TEXT_KEYS = ("text", "context", "prompt")
KEYS = (*TEXT_KEYS, "evidence", "question", "answer", "label", "id", "group")

Record = tuple[str, Any]  # its place, and its fields


class _Damaged(Exception):
    """What is wrong with one record."""


def open_texts(file: Path) -> MarkedTexts:
    if not file.is_file():
        raise InputError(f"{file}: a model of text needs a file, such as JSON Lines.")
    raw = read_limited(file, MAX_BYTES)
    try:
        content = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        raise InputError(f"{file}: save it as UTF-8 ({error}).") from error
    if file.suffix.lower() in (".tsv", ".csv"):
        return _open_reviews(content, file)
    try:
        tree = json.loads(content)
    except (ValueError, RecursionError) as error:
        if file.suffix.lower() not in (".jsonl", ".ndjson") and "Extra data" not in str(error):
            raise InputError(f"{file}: is not JSON or JSON Lines ({error}).") from error
        lines = enumerate(io.StringIO(content, newline=None), start=1)
        return _from_records(((f"line {n}", x) for n, x in lines if x.strip()), str(file))
    if isinstance(tree, dict) and "data" in tree:
        return _from_records(_squad(tree, file), str(file))
    rows = tree if isinstance(tree, list) else [tree]
    if rows and isinstance(rows[0], dict) and "supporting_facts" in rows[0]:
        return _from_records(_hotpot(rows, file), str(file))
    return in_memory(rows, str(file))


def in_memory(rows: Iterable[Any], place: str = "examples") -> MarkedTexts:
    return _from_records(((f"record {n}", x) for n, x in enumerate(rows, start=1)), place)


def _from_records(records: Iterable[Record], place: str) -> MarkedTexts:
    """Damaged ones are left out and counted, up to one in twenty."""
    texts, left_out, damaged, offsets, count = [], LeftOut(), [], [], 0
    for where, record in records:
        count += 1
        try:
            texts.append(_read_record(where, record, offsets))
        except Unusable as cause:
            left_out[str(cause)].append(where)
        except _Damaged as cause:
            damaged.append(f"{where}: {cause}.")
    check_offsets(offsets, place)
    if len(damaged) > max(1, FEW * count) or (damaged and not texts):
        raise InputError(f"{place}, {damaged[0]}")
    notes = [f"Left out {len(damaged):,} damaged example(s). The first is {x}" for x in damaged[:1]]
    return MarkedTexts(place=place, texts=texts, notes=[*notes, *left_out.notes()])


def _read_record(where: str, record: Any, offsets: list[tuple[str, Span]]) -> Text:
    """It adds its bare offsets to `offsets`."""
    try:
        record = json.loads(record) if isinstance(record, str) else record
    except (ValueError, RecursionError) as error:
        raise _Damaged(f"damaged JSON ({str(error).partition(': line')[0]})") from error
    if not isinstance(record, Mapping):
        raise _Damaged('must be an object, such as {"text": ..., "evidence": ...}')
    fields = {str(k).strip().lower(): x for k, x in record.items() if x is not None and x == x}
    if isinstance(fields.get("answers"), Mapping):  # SQuAD, as a row of a table
        answers = fields.pop("answers")
        pairs = zip(answers.get("text", ()), answers.get("answer_start", ()), strict=False)
        fields = _span_answer([{"text": x, "answer_start": y} for x, y in pairs]) | fields
    for key in (x for x in fields if x not in KEYS and x.rstrip("s") in {*KEYS} - {*fields}):
        raise _Damaged(f"has the key {key!r}. {near_miss(key, KEYS)}".rstrip("?") + " instead")
    if len(named := [x for x in TEXT_KEYS if x in fields]) != 1 or "evidence" not in fields:
        found = ", ".join([*fields][:12]) or "none"
        raise _Damaged(
            f"needs `evidence`, and one of `text`, `context` or `prompt`; it has {found}"
        )
    text, label = _string(fields, named[0]) or "", fields.get("label")
    if isinstance(label, bool | float) and label % 1 == 0:
        label = int(label)
    if not isinstance(label, str | int | None):
        raise _Damaged(f"its label must be a name or a class's number, not {label!r:.40}")
    evidence = fields["evidence"]
    items = (
        evidence if isinstance(evidence, list | tuple) and not _is_pair(evidence) else [evidence]
    )
    offsets += [(text, span) for x in items if (span := _offsets(x)) and "text" not in x]
    if not (spans := [_read_span(text, x) for x in items if x != ""]):
        raise Unusable("with no evidence")
    return Text(
        name=_string(fields, "id") or where,
        text=text,
        spans=spans,
        group=_string(fields, "group"),
        question=_string(fields, "question"),
        answer=_string(fields, "answer"),
        label=label,
    )


def _string(fields: Mapping[str, Any], key: str) -> str | None:
    if isinstance(value := fields.get(key, ""), bool) or not isinstance(value, str | int | float):
        raise _Damaged(f"its {key} must be text, not {value!r:.40}")
    if (
        len(text := str(int(value) if isinstance(value, float) and value % 1 == 0 else value))
        > MAX_CHARACTERS
    ):
        raise _Damaged(f"its {key} is over the limit of {MAX_CHARACTERS:,} characters")
    if text.encode(errors="replace").decode() != text:
        raise _Damaged(f"its {key} has half of a surrogate pair")
    return text if text.strip() else None


def _is_pair(item: Any) -> bool:
    is_two = isinstance(item, list | tuple) and len(item) == 2
    return is_two and all(type(x) in (int, float) and x % 1 == 0 for x in item)


def _offsets(item: Any) -> Span | None:
    pair = (item.get("start"), item.get("end")) if isinstance(item, Mapping) else item
    return (int(pair[0]), int(pair[1])) if _is_pair(pair) else None  # type: ignore[arg-type]


def _read_span(text: str, item: Any) -> Span:
    """Offsets, a quotation, or both; where they differ, the quotation holds."""
    span, quoted = _offsets(item), item.get("text") if isinstance(item, Mapping) else item
    if isinstance(quoted, str) and quoted.strip():
        return (
            span
            if span and span[0] >= 0 and text[slice(*span)] == quoted
            else find_quotation(text, quoted)
        )
    if not span:
        raise _Damaged(
            f"evidence is a quotation or [start, end], or a list of those; not {item!r:.40}"
        )
    if not 0 <= span[0] < span[1] <= len(text):
        raise _Damaged(f"the evidence {[*span]} is no span of its {len(text):,} characters")
    return span


@dataclass
class _Answer:
    text: str
    answer_start: int


@dataclass
class _Question:
    question: str
    answers: list[_Answer]
    id: str | None = None


@dataclass
class _Paragraph:
    context: str
    qas: list[_Question]


@dataclass
class _Article:
    paragraphs: list[_Paragraph]


def _squad(tree: Any, file: Path) -> Iterator[Record]:
    articles = check_tree(tree["data"], list[_Article], file, "data")
    asked = ((x.context, y) for article in articles for x in article.paragraphs for y in x.qas)
    for number, (context, x) in enumerate(asked, start=1):
        fields = {"id": x.id, "text": context, "question": x.question}
        yield f"question {x.id or number}", fields | _span_answer([*map(vars, x.answers)])


def _span_answer(answers: list[dict[str, Any]]) -> dict[str, Any]:
    """The first one."""
    if not answers:
        return {"evidence": []}
    text, start = answers[0]["text"], answers[0]["answer_start"]
    end = start + len(text) if isinstance(start, int) and isinstance(text, str) else None
    return {"answer": text, "evidence": {"text": text, "start": start, "end": end}}


@dataclass
class _Hotpot:
    question: str
    answer: str
    supporting_facts: list[tuple[str, int]]
    context: list[tuple[str, list[str]]]


def _hotpot(rows: list[Any], file: Path) -> Iterator[Record]:
    for number, row in enumerate(check_tree(rows, list[_Hotpot], file)):
        pieces = {}
        for title, sentences in row.context:
            pieces[title, -1] = "\n\n" * bool(pieces) + f"{title}: "
            pieces |= {(title, place): sentence for place, sentence in enumerate(sentences)}
        ends = dict(zip(pieces, accumulate(map(len, pieces.values())), strict=True))
        evidence = [
            {"text": pieces[x], "start": ends[x] - len(pieces[x]), "end": ends[x]}
            for x in row.supporting_facts
            if pieces.get(x, "").strip()
        ]
        fields = {"id": rows[number].get("_id"), "question": row.question, "answer": row.answer}
        is_whole = len(evidence) == len(row.supporting_facts)
        text = "".join(pieces.values())
        yield f"record {number + 1}", fields | {"text": text, "evidence": evidence * is_whole}


def _open_reviews(content: str, file: Path) -> MarkedTexts:
    wanted, pairs = ("sentiment", "text", "batch_id"), defaultdict(list)
    table = open_table(
        io.StringIO(content, newline=""),
        file,
        lambda cells: {*wanted} <= {x.lower() for x in cells},
        "Sentiment, Text and batch_id",
    )
    places = [[x.lower() for x in table.header].index(name) for name in wanted]
    for line, cells in table.rows:
        label, text, pair = (cells[x] for x in places)
        pairs[pair].append((f"line {line}", label.lower(), text.replace("<br />", "\n")))
    texts, left_out = [], LeftOut()
    for pair, rows in pairs.items():
        for (where, label, text), (_, foil, other) in zip(rows, rows[::-1], strict=True):
            try:
                if len(rows) != 2 or label == foil or not (label and foil):
                    raise Unusable("whose batch_id is not that of two rows with two labels")
                own = {"label": label, "answer": label, "foil": foil, "group": f"pair {pair}"}
                texts.append(Text(name=where, text=text, spans=_changed(text, other), **own))
            except Unusable as cause:
                left_out[str(cause)].append(where)
    labels = " or ".join(sorted({str(x.label) for x in texts}))
    return MarkedTexts(
        place=str(file),
        texts=texts,
        notes=[
            "The evidence is the words in which a review differs from its twin.",
            *left_out.notes(),
        ],
        instruction=f"Is this review {labels}?",
    )


def _changed(text: str, other: str) -> list[Span]:
    own, theirs = ([x[start:end].lower() for start, end in find_words(x)] for x in (text, other))
    if max(len(own), len(theirs)) > MAX_REVIEW_WORDS:
        raise Unusable(f"of more than {MAX_REVIEW_WORDS:,} words")
    steps = difflib.SequenceMatcher(None, own, theirs, autojunk=False).get_opcodes()
    words = find_words(text).tolist()
    spans = [
        (words[i][0], words[j - 1][1]) for step, i, j, *_ in steps if step != "equal" and j > i
    ]
    if not spans:
        raise Unusable("with no word that their twin lacks")
    return spans
