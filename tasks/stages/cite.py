"""`sdc.cite` and `sdc.fit_heads`, and the work of `sdc cite`: a model and prompts -> citations."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..cite import heads as fitting
from ..cite.citing import Citer, Data, draw_sample, open_prompts
from ..cite.heads import FittedHeads
from ..cite.model import Model, Runner, Worker, load_generator
from ..cite.results import cite_and_check
from ..cite.settings import CHECKED, FITTED, NEW_TOKENS, Options
from ..core.counts import counted
from ..core.device import check_gpu
from ..core.display import Display, Silent
from ..core.errors import InputError
from ..core.settings import SettingError
from ..datasets.marked_texts.sourced import read_prompts
from ..report.citations import CitedResults, render_page
from ..stored.citation_files import dump_citations
from .maps_report import PAGE, check_folder, put_in_place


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
    if data is None:
        given = read_prompts([("", record)], "the prompt", {})
    else:
        given = open_prompts(data, options)
    if not isinstance(heads, FittedHeads | None):
        heads = FittedHeads.read(os.fspath(heads))
    loaded, runner = _load(model, tokenizer, revision, display)
    found = CitedResults(cite_and_check(loaded, given, options, heads, runner, display.progress))
    if out is not None:
        put_in_place(Path(out), dump_citations(found) | {PAGE: render_page(found).encode()})
    if data is None:
        found.update(found["answers"].loc[0, ["answer", "thinking"]])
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
    given = open_prompts(data, options)
    loaded, runner = _load(model, tokenizer, revision, display)
    citer = Citer(loaded, given, options, (), runner, display.progress)
    several = draw_sample(citer.answer(), most)
    found = fitting.fit(loaded, citer.cite(several, to_fit=True) if several else [], given.place)
    if citer.faults:
        place, cause = citer.faults[0]
        display.note(
            f"Left out {counted(len(citer.faults), 'record[s]')}. The first is {place}: {cause}."
        )
    if file:
        found.save(file)
    return found


def _load(
    model: Any, tokenizer: Any, revision: str | None, display: Display
) -> tuple[Model, Runner]:
    check_gpu(None, display)
    with torch.inference_mode(False):
        loaded = load_generator(model, None, tokenizer, revision)
    return loaded, partial(map, Worker(loaded).do)


def _options(columns: str | Mapping[str, str] | None, **settings: Any) -> Options:
    if isinstance(columns, Mapping):
        columns = ",".join(f"{ours}={theirs}" for ours, theirs in columns.items())
    try:
        return Options(columns=columns, **settings)
    except SettingError as error:
        raise error.as_option_error() from error
