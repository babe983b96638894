"""`sdc.cite` and `sdc.fit_heads`, and the work of `sdc cite`: a model and prompts -> citations."""

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..cite import heads as fitting
from ..cite.citing import Citer, draw_sample, nothing_to_cite
from ..cite.heads import FittedHeads
from ..cite.model import Model, load_generator
from ..cite.results import Results, cite_and_check
from ..cite.settings import CHECKED, FITTED, NEW_TOKENS, Options
from ..cite.work import Runner, Worker
from ..core.device import best_device, check_gpu
from ..core.display import Display, Silent
from ..core.errors import InputError
from ..core.files import dump_json
from ..core.results import SUMMARY, write_table
from ..core.settings import SettingError
from ..datasets.marked_texts.files import numbered, open_records
from ..datasets.marked_texts.sourced import KEYS, SOURCE_KEYS, Prompts, read_prompts
from ..datasets.records import as_rows, parse_columns
from ..report.citations import CitedResults, render_page
from .maps_report import PAGE, check_folder, put_in_place

Data = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


def cite(
    model: Any,
    *,
    question: str | None = None,
    sources: str | Sequence[Any] | None = None,
    answer: str | None = None,
    messages: Sequence[Mapping[str, Any]] | None = None,
    data: Data | None = None,
    tokenizer: Any = None,
    template: str | None = None,
    method: str | None = None,
    heads: str | os.PathLike[str] | FittedHeads | None = None,
    check: int | None = None,
    max_new_tokens: int = NEW_TOKENS,
    limit: int | None = None,
    columns: str | Mapping[str, str] | None = None,
    revision: str | None = None,
    out: str | os.PathLike[str] | None = None,
    display: Display | None = None,
) -> CitedResults:
    """Score how much each statement of an answer depends on each source.

    `model` is a hub name, a folder or a module of transformers. Give one prompt, as `sources` with
    a `question` or `messages`, or many as `data`, which is a file or rows with those keys. Without
    an `answer`, the model writes one. `method` is blocks, heads or deletion. `check` is the number
    of prompts on which the citations are checked by deletion; by default one prompt is not checked.

    The result is summary.json, with the tables `citations`, `statements`, `sources` and `answers`.
    For one prompt it also has the `answer` and the `thinking`. docs/cite.md has the rest.
    """
    display = display or Silent()
    record = {"question": question, "sources": sources, "answer": answer, "messages": messages}
    if (data is None) == all(x is None for x in record.values()):
        raise InputError("give either `sources` with a `question` or `messages`, or else `data`.")
    options = _options(
        method=method,
        heads="given in Python" if isinstance(heads, FittedHeads) else heads and os.fspath(heads),
        template=template,
        check=CHECKED * (data is not None) if check is None else check,
        examples=limit,
        max_new_tokens=max_new_tokens,
        columns=columns,
    )
    if out is not None:
        check_folder(Path(out))
    given = (
        read_prompts([("", record)], "the prompt", {})
        if data is None
        else open_prompts(data, options)
    )
    if not given.prompts:
        raise nothing_to_cite(given.place, given.faults)
    fitted = heads if isinstance(heads, FittedHeads) else read_heads(options)
    check_gpu(None, display)
    with torch.inference_mode(False):
        loaded = load_generator(model, best_device(), tokenizer, revision)
        results = run_citing(
            loaded, given, options, fitted, partial(map, Worker(loaded).do), display
        )
    if out is not None:
        put_in_place(Path(out), result_files(results))
    found = CitedResults(results.summary | results.tables)
    if data is None:
        found.update(results.tables["answers"].loc[0, ["answer", "thinking"]])
    return found


def fit_heads(
    model: Any,
    data: Data,
    *,
    tokenizer: Any = None,
    template: str | None = None,
    max_new_tokens: int = NEW_TOKENS,
    limit: int | None = None,
    columns: str | Mapping[str, str] | None = None,
    revision: str | None = None,
    out: str | os.PathLike[str] | None = None,
    display: Display | None = None,
) -> FittedHeads:
    """Learn which heads cite as late blocks do, for `sdc.cite(..., heads=)`. No label is read.

    It uses `limit` of the prompts, by default 50, and saves the weights in the JSON file `out`.
    """
    display, file = display or Silent(), None if out is None else Path(out).expanduser()
    most = FITTED if limit is None else limit
    options = _options(
        template=template, examples=most, max_new_tokens=max_new_tokens, columns=columns
    )
    if file:
        fitting.check_may_save(file)
    if not (given := open_prompts(data, options)).prompts:
        raise nothing_to_cite(given.place, given.faults)
    check_gpu(None, display)
    with torch.inference_mode(False):
        loaded = load_generator(model, best_device(), tokenizer, revision)
        citer = Citer(loaded, given, options, (), partial(map, Worker(loaded).do), display.progress)
        several = draw_sample(citer.answer(), most)
        found = fitting.fit(
            loaded, citer.cite(several, to_fit=True) if several else [], given.place
        )
    for place, cause in citer.faults[:1]:
        display.note(f"Left out {len(citer.faults):,} record(s). The first is {place}: {cause}.")
    if file:
        found.save(file)
    return found


def open_prompts(data: Data, options: Options) -> Prompts:
    columns = parse_columns(options.columns, KEYS)
    if not isinstance(data, str | os.PathLike):
        return read_prompts(numbered(as_rows(data, "data")), "data", columns, options.examples)
    file = Path(data).expanduser()
    if not file.exists():
        raise InputError(f"{file}: no such file.")
    records = open_records(file, columns, SOURCE_KEYS)
    return read_prompts(records(), str(file), columns, options.examples)


def read_heads(options: Options) -> FittedHeads | None:
    return FittedHeads.read(Path(options.heads).expanduser()) if options.heads else None


def run_citing(
    model: Model,
    given: Prompts,
    options: Options,
    fitted: FittedHeads | None,
    runner: Runner,
    display: Display,
) -> Results:
    if fitted:
        fitted.check_model(model, options.heads)
    citer = Citer(model, given, options, fitted.heads if fitted else (), runner, display.progress)
    return cite_and_check(model, citer, display.progress)


def result_files(results: Results) -> dict[str, bytes]:
    files = {SUMMARY: dump_json(results.summary)}
    for name, table in results.tables.items():
        write_table(stream := io.BytesIO(), table)
        files[f"{name}.parquet"] = stream.getvalue()
    return files | {PAGE: render_page(results.summary | results.tables).encode()}


def _options(columns: str | Mapping[str, str] | None, **settings: Any) -> Options:
    if isinstance(columns, Mapping):
        columns = ",".join(f"{ours}={theirs}" for ours, theirs in columns.items())
    try:
        return Options(columns=columns, **settings)
    except SettingError as error:
        raise InputError(f"--{str(error.keys[0]).replace('_', '-')}: {error.cause}") from error
