"""SQuAD's and HotpotQA's formats, pairs of edited reviews, and the user's own rows of any table."""

import ast
import difflib
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from ...core.counts import counted
from ...core.errors import InputError, near_miss
from ..boxes import FEW
from ..documents import check_tree
from ..maps.columns import plain
from ..maps.groups import given_groups
from ..records import Columns, MissingColumn, as_rows, fields_of, reading_parquet
from ..tables import MAX_CELL, TextTable, open_table, reading_text
from . import LeftOut, MarkedTexts, Span, Text, Unusable
from .words import CHECKED, check_offsets, find_quotation, find_words

MAX_BYTES = 2**30
MAX_CHARACTERS = 1_000_000  # of a text
MAX_REVIEW_WORDS = 10_000  # comparing two takes quadratic time
CHECKED_BYTES = 2**24  # of a large file, which are read however few examples are wanted
TEXT_KEYS = ("text", "context", "prompt")
KEYS = (*TEXT_KEYS, "evidence", "question", "answer", "label", "id", "group", "word")
_REVIEWS = ("sentiment", "text", "batch_id")

Record = tuple[str, Any]  # its place, and its fields


class Damaged(Exception):
    """What is wrong with one record."""


class Cells(dict[str, str]):
    """A row of a CSV file, in which a list is written as text."""


def open_texts(file: Path, columns: Columns | None = None, most: int | None = None) -> MarkedTexts:
    """Give `most` examples at random, or all. A table or JSON Lines is read a row at a time."""
    columns = columns or {}
    records = open_records(file, columns)
    if file.suffix.lower() in (".tsv", ".csv"):
        with reading_text(file) as lines:
            header = [*map(plain, _open_table(lines, file, columns).header)]
        if {*_REVIEWS} <= {*header} and "evidence" not in (*header, *columns):
            return _open_reviews(file).cut(most)
    return _draw(records, str(file), columns, most, file.stat().st_size)


def open_records(
    file: Path, columns: Columns, keys: Sequence[str] = TEXT_KEYS
) -> Callable[[], Iterator[Record]]:
    """Give a function that reads the file anew. A CSV file's header has one of `keys`."""
    if not file.is_file():
        raise InputError(f"{file}: a model of text needs a file: JSON Lines, CSV or Parquet.")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file}: larger than the limit of {MAX_BYTES:,} bytes.")
    if (suffix := file.suffix.lower()) == ".parquet":
        return partial(_parquet_rows, file)
    if suffix in (".tsv", ".csv"):
        return partial(_csv_rows, file, columns, keys)
    return partial(_json_lines, file) if _has_json_lines(file) else [*_json_records(file)].__iter__


def in_memory(examples: Any, columns: Columns | None = None, groups: Any = None) -> MarkedTexts:
    """`groups` has a value for each row."""
    records = [*numbered(as_rows(examples))]
    texts, notes = _read_records(records, "examples", columns or {})
    if groups is not None:
        numbers = given_groups(groups, [where for where, _ in records])
        texts = {n: replace(x, group=f"group {numbers[n]}") for n, x in texts.items()}
    return MarkedTexts(place="examples", texts=[*texts.values()], notes=notes)


def _draw(
    records: Callable[[], Iterator[Record]],
    place: str,
    columns: Columns,
    most: int | None,
    size: int,
) -> MarkedTexts:
    """Only a random part of a large file is kept, and it grows until it has `most` usable texts."""
    count = sum(1 for _ in records()) if most else 0
    ranks = np.random.default_rng(0).permutation(count).argsort()
    part = max(2 * (most or 0), min(CHECKED, math.ceil(count * CHECKED_BYTES / max(1, size))))
    while most and part < count:
        drawn = (x for x, rank in zip(records(), ranks, strict=False) if rank < part)
        texts, notes = _read_records(drawn, place, columns)
        if len(texts) >= most:
            first = sorted(texts, key=ranks[ranks < part].__getitem__)[:most]
            note = f"These are {most:,} of {count:,} records, drawn at random. {part:,} were read."
            kept = [texts[x] for x in sorted(first)]
            return MarkedTexts(place=place, texts=kept, notes=[*notes, note])
        part *= 4
    texts, notes = _read_records(records(), place, columns)
    return MarkedTexts(place=place, texts=[*texts.values()], notes=notes).cut(most)


def numbered(rows: Iterable[Any]) -> Iterator[Record]:
    return ((f"record {n}", x) for n, x in enumerate(rows, start=1))


def _has_json_lines(file: Path) -> bool:
    with reading_text(file) as text:
        lines = filter(str.strip, iter(partial(text.readline, MAX_CELL), ""))
        first, second = next(lines, "").strip(), next(lines, "").strip()
    is_named = file.suffix.lower() in (".jsonl", ".ndjson")
    is_object = first.startswith("{") and first.endswith("}")
    return bool(second) and (is_object or (is_named and first != "{" and first[0] != "["))


def _json_lines(file: Path) -> Iterator[Record]:
    with reading_text(file) as text:
        for number, line in enumerate(iter(partial(text.readline, MAX_CELL), ""), start=1):
            if len(line) == MAX_CELL:
                raise InputError(f"{file}, line {number}: is over {MAX_CELL:,} characters long.")
            if not line.isspace():
                yield f"line {number}", line


def _json_records(file: Path) -> Iterator[Record]:
    try:
        with reading_text(file) as text:
            tree = json.load(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: is not JSON or JSON Lines ({error}).") from error
    except MemoryError as error:
        raise InputError(f"{file}: does not fit in memory. Save it as JSON Lines.") from error
    if isinstance(tree, dict) and "data" in tree:
        return _squad(tree, file)
    rows = tree if isinstance(tree, list) else [tree]
    if rows and isinstance(rows[0], dict) and "supporting_facts" in rows[0]:
        return _hotpot(rows, file)
    return numbered(rows)


def _parquet_rows(file: Path) -> Iterator[Record]:
    with reading_parquet(file) as table:
        yield from numbered(row for batch in table.iter_batches(64) for row in batch.to_pylist())


def _open_table(
    lines: Iterable[str], file: Path, columns: Columns, keys: Sequence[str] = TEXT_KEYS
) -> TextTable:
    """Its cells keep their spaces, which offsets count."""
    texts = [plain(x) for key, x in columns.items() if key in keys] or keys
    wanted = f"the column {texts[0]} (name another with --columns {keys[0]}=NAME)"
    return open_table(
        lines, file, lambda x: len(x) > 1 and bool({*map(plain, x)} & {*texts}), wanted, strip=False
    )


def _csv_rows(file: Path, columns: Columns, keys: Sequence[str] = TEXT_KEYS) -> Iterator[Record]:
    with reading_text(file) as lines:
        table = _open_table(lines, file, columns, keys)
        for name in filter(None, names := [*map(plain, table.header)]):
            if names.count(name) > 1:
                raise InputError(f"{file}: has the column {name} twice.")
        for line, cells in table.rows:
            yield f"line {line}", Cells(zip(table.header, cells, strict=False))


def _read_records(
    records: Iterable[Record], place: str, columns: Columns
) -> tuple[dict[int, Text], list[str]]:
    """Give each text by its number, and notes. Damaged ones are left out, up to one in twenty."""
    texts, left_out, damaged, offsets, count = {}, LeftOut(), [], [], 0
    for count, (where, record) in enumerate(records, start=1):
        try:
            texts[count - 1] = _read_record(where, as_fields(record, columns, where), offsets)
        except Unusable as cause:
            left_out[str(cause)].append(where)
        except Damaged as cause:
            damaged.append(f"{where}: {cause}.")
        except MissingColumn as cause:
            damaged.append(str(cause))
    check_offsets(offsets, place)
    if len(damaged) > max(1, FEW * count) or (damaged and not texts):
        raise InputError(f"{place}, {damaged[0]}")
    notes = [
        f"Left out {counted(len(damaged), 'damaged example[s]')}. The first is {x}"
        for x in damaged[:1]
    ]
    return texts, [*notes, *left_out.notes()]


def as_fields(record: Any, columns: Columns, where: str) -> dict[str, Any]:
    try:
        record = json.loads(record) if isinstance(record, str) else record
    except (ValueError, RecursionError) as error:
        raise Damaged(f"damaged JSON ({str(error).partition(': line')[0]})") from error
    if not isinstance(record, Mapping):
        raise Damaged('must be an object, such as {"text": ..., "evidence": ...}')
    fields = {k: _as_lists(x) for k, x in fields_of(record, columns, where).items()}
    if chosen := [x for x in TEXT_KEYS if x in columns]:
        fields = {k: x for k, x in fields.items() if k not in TEXT_KEYS or k in chosen}
    if "answers" not in fields and "evidence" in (*columns, *(plain(str(x)) for x in record)):
        fields.setdefault("evidence", "")  # an empty cell
    if not isinstance(record, Cells):
        return fields
    fields = {k: x if k in TEXT_KEYS else x.strip() for k, x in fields.items()}
    text = next((fields[x] for x in TEXT_KEYS if x in fields), "")
    fields |= {
        k: from_cell(fields[k], text) for k in ("evidence", "answers", "word") if k in fields
    }
    if re.fullmatch(r"\d+\.0", fields.get("label", "")):  # by pandas, if some label is missing
        fields["label"] = fields["label"].removesuffix(".0")
    return {k: x for k, x in fields.items() if x != "" or k == "evidence"}


def _as_lists(value: Any, depth: int = 3) -> Any:
    """pandas gives arrays where a table has lists."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if depth and isinstance(value, Mapping):
        return {key: _as_lists(x, depth - 1) for key, x in value.items()}
    is_nested = depth and isinstance(value, list | tuple)
    return [_as_lists(x, depth - 1) for x in value] if is_nested else value


def from_cell(cell: str, text: str) -> Any:
    """A cell that reads as a list is one, as Python or JSON writes it. Any other is a quotation."""
    if cell[:1] in ("[", "(", "{") and len(cell) < MAX_CHARACTERS:
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(found := parse(cell), list | tuple | dict):
                    if cell in text:
                        raise Unusable("whose evidence may be a list or a quotation")
                    return found
    return cell


def _read_record(where: str, fields: dict[str, Any], offsets: list[tuple[str, Span]]) -> Text:
    """It adds its bare offsets to `offsets`."""
    fields = with_first_answer(fields)
    plurals = (x for x in fields if x not in KEYS and x.rstrip("s") in {*KEYS} - {*fields, "word"})
    if key := next(plurals, None):
        raise Damaged(f"has the key {key!r}. {near_miss(key, KEYS)}".rstrip("?") + " instead")
    if len(named := [x for x in TEXT_KEYS if x in fields]) != 1 or "evidence" not in fields:
        found = ", ".join([*fields][:12]) or "none"
        raise Damaged(
            f"needs `evidence`, and one of `text`, `context` or `prompt`; it has {found}. Name "
            "yours with --columns, as in text=review,evidence=rationale"
        )
    text, label = string_field(fields, named[0]) or "", fields.get("label")
    if isinstance(label, bool | float) and label % 1 == 0:
        label = int(label)
    if not isinstance(label, str | int | None):
        raise Damaged(f"its label must be a name or a class's number, not {label!r:.40}")
    if not (spans := read_evidence(text, fields["evidence"], offsets)):
        raise Unusable("with no evidence")
    return Text(
        name=string_field(fields, "id") or where,
        text=text,
        spans=spans,
        group=string_field(fields, "group"),
        question=string_field(fields, "question"),
        answer=string_field(fields, "answer"),
        label=label,
        word=_read_word(text, fields.get("word")),
    )


def _read_word(text: str, given: Any) -> Span | None:
    """Only a tagger needs it, so one that is not found is no fault of the record."""
    with suppress(Unusable, Damaged):
        return _read_span(text, given)
    return None


def with_first_answer(fields: dict[str, Any]) -> dict[str, Any]:
    if isinstance(fields.get("answers"), Mapping):  # SQuAD, as a row of a table
        answers = fields.pop("answers")
        pairs = zip(answers.get("text", ()), answers.get("answer_start", ()), strict=False)
        fields = _span_answer([{"text": x, "answer_start": y} for x, y in pairs]) | fields
    return fields


def read_evidence(text: str, evidence: Any, offsets: list[tuple[str, Span]]) -> list[Span]:
    """It adds its bare offsets to `offsets`."""
    items = (
        evidence if isinstance(evidence, list | tuple) and not _is_pair(evidence) else [evidence]
    )
    offsets += [(text, span) for x in items if (span := _offsets(x)) and "text" not in x]
    return [_read_span(text, x) for x in items if x != ""]


def string_field(fields: Mapping[str, Any], key: str) -> str | None:
    if isinstance(value := fields.get(key, ""), bool) or not isinstance(value, str | int | float):
        raise Damaged(f"its {key} must be text, not {value!r:.40}")
    if (
        len(text := str(int(value) if isinstance(value, float) and value % 1 == 0 else value))
        > MAX_CHARACTERS
    ):
        raise Damaged(f"its {key} is over the limit of {MAX_CHARACTERS:,} characters")
    if text.encode(errors="replace").decode() != text:
        raise Damaged(f"its {key} has half of a surrogate pair")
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
        raise Damaged(
            f"evidence is a quotation or [start, end], or a list of those; not {item!r:.40}"
        )
    if not 0 <= span[0] < span[1] <= len(text):
        raise Damaged(f"the evidence {[*span]} is no span of its {len(text):,} characters")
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


def _open_reviews(file: Path) -> MarkedTexts:
    pairs = defaultdict(list)
    for where, cells in _csv_rows(file, {}):
        label, text, pair = (fields_of(cells, {}, where)[x].strip() for x in _REVIEWS)
        pairs[pair].append((where, label.lower(), text.replace("<br />", "\n")))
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
