"""`sdc.explain`: a model's maps of some inputs, with no evidence and so with no verdicts."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from ..audit.checks import require
from ..audit.loading import load_model
from ..audit.map_slices import MapSlice
from ..audit.methods import Need, choose_methods
from ..audit.model import Transform
from ..audit.opening import open_queries, without_paths
from ..audit.queries import QuerySet
from ..audit.settings import Options
from ..audit.slices import in_slices
from ..audit.suspects import find_suspects
from ..audit.task import Input, Request
from ..audit.tasks import TASKS
from ..core.device import check_gpu
from ..core.display import Display, Silent
from ..core.errors import InputError
from ..core.files import dump_json
from ..core.results import SUMMARY
from ..core.settings import SettingError
from ..datasets import unmarked
from ..datasets.picture import SUFFIXES
from ..report.explanation import Explanation
from ..stored.map_files import MAPS, SUSPECTS, as_parquet
from .audit import Maps, find_asked_maps, listed
from .maps_report import PAGE, check_folder, put_in_place

SEARCHED, LEAST_TO_GROUP = 64, 8  # inputs, among which decisive regions are grouped


def explain(
    model: Any,
    inputs: Any,
    *,
    maps: Maps = (),
    limit: int | None = None,
    task: str | None = None,
    layer: str | None = None,
    classes: str | Sequence[str] = (),
    transform: Transform | None = None,
    tokenizer: Any = None,
    revision: str | None = None,
    out: str | Path | None = None,
    display: Display | None = None,
) -> Explanation:
    """Give the maps of the model's own answer to each input. A notebook shows them.

    `inputs` is a picture, a text, a file or a folder, or a list of those. The result has the tables
    `answers` and `weights`. For a classifier with enough inputs, `suspects` has decisive regions.
    """
    display, inputs = display or Silent(), _as_list(inputs)
    try:
        options = Options(examples=limit, layer=layer, classes=tuple(listed(classes)) or None)
    except SettingError as error:
        raise error.as_option_error() from error
    request = Request(options, display, find_asked_maps(maps), has_evidence=False)
    if out is not None:
        check_folder(Path(out))
    check_gpu(None, display)
    with torch.inference_mode(False):
        loaded = load_model(model, None, transform, tokenizer, revision, task, _kind(inputs[0]))
        if TASKS[loaded.task].takes == "text":
            count = len(texts := unmarked.unmarked_texts(inputs))
            data: Any = unmarked.padded_texts(texts)
        elif TASKS[loaded.task].takes == "audio":
            require("soundfile")
            longest = loaded.processor.feature_extractor.chunk_length
            count, data = 0, unmarked.unmarked_recordings(inputs, longest)
        else:
            count = len((pictures := unmarked.unmarked_pictures(inputs)).names)
            data = unmarked.padded_pictures(pictures)
        queries = without_paths(open_queries(loaded, data, request), options)
        if queries.sources is not None:  # an input has several, and only the padding repeats them
            count = len({*queries.examples.names})
        found = _explain(queries, request, min(count, len(queries.lengths)))
    if out is not None:
        put_in_place(Path(out), _files(found))
    return found


def _explain(queries: QuerySet, request: Request, count: int) -> Explanation:
    model, examples, runner = queries.model, queries.examples, request.runner_of(queries.model)
    lacking = {**queries.lacking, Need.BEST_HEAD: "a head is chosen by the evidence"}
    methods = choose_methods(model.name, request.methods, lacking)
    cut, rows, answers = partial(MapSlice, parts=methods, choosing=False), [], {}
    parts = in_slices(range(count), queries)
    for done, batches in enumerate(runner(cut(batches=[*queries.batches(x)]) for x in parts), 1):
        for batch in batches:
            rows += [
                (example, examples.names[example], name, queries.grid(example), weights.clip(min=0))
                for name, own in batch.by_part.items()
                for example, weights in own.items()
            ]
            answers |= {
                example: (
                    queries.decode(example, x.predicted),
                    queries.decode(example, x.explained),
                    x.score,
                )
                for example, x in batch.predictions.items()
            }
        request.display.progress("maps", done, len(parts))
    weights = pd.DataFrame(rows, columns=["id", "name", "map", "grid", "weights"])
    table = pd.DataFrame(
        {"name": examples.names[:count]} | {k: x[:count] for k, x in examples.columns.items()}
    )
    if answers:
        table = table.join(
            pd.DataFrame([*answers.values()], [*answers], ["prediction", "explained", "score"])
        )
    suspects = None
    if queries.regions and count >= LEAST_TO_GROUP:
        sample = np.random.default_rng(0).permutation(count)[:SEARCHED].tolist()
        suspects = find_suspects(queries, sample, runner, request.display.progress, confirm=False)
    summary = {
        "model": model.name,
        "revision": model.revision,
        **{x: queries.about[x] for x in ("task", "preprocessing")},
        "methods": {name: x.about for name, x in methods.items()},
        "suspect_groups": suspects.groups if suspects else [],
        "notes": [x for x in examples.notes if "copies" not in x or count == len(queries.lengths)],
    }
    tables = {
        "answers": table,
        "weights": weights.sort_values("id", kind="stable", ignore_index=True),
    }
    return Explanation(examples, summary | tables | {"suspects": suspects and suspects.table})


def _files(found: Explanation) -> dict[str, bytes]:
    summary = {k: x for k, x in found.items() if k not in ("answers", "weights", "suspects")}
    maps = found["weights"].merge(
        found["answers"].drop(columns="name"), left_on="id", right_index=True
    )
    files = {SUMMARY: dump_json(summary), MAPS: as_parquet(maps), PAGE: found.page().encode()}
    return files if found["suspects"] is None else files | {SUSPECTS: as_parquet(found["suspects"])}


def _as_list(inputs: Any) -> list[Any]:
    """An array of four axes is a batch, and one of three is a picture."""
    is_one = isinstance(inputs, str | os.PathLike | Mapping | Image.Image)
    is_one = is_one or getattr(inputs, "ndim", None) == 3 or not isinstance(inputs, Iterable)
    if not (found := [inputs] if is_one else [*inputs]):
        raise InputError("inputs: there are none.")
    return found


def _kind(given: Any) -> Input:
    if isinstance(given, str | os.PathLike):
        is_picture = Path(given).suffix.lower() in SUFFIXES or os.path.isdir(given)  # noqa: PTH112
        return "pictures" if is_picture else "text"
    return "text" if isinstance(given, Mapping) else "pictures"
