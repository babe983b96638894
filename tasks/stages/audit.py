"""`sdc.audit`, and the work of `sdc audit`: a pretrained model and examples -> verdicts."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..audit.data import kind_of
from ..audit.loading import load_model
from ..audit.methods import Methods
from ..audit.model import Transform
from ..audit.opening import open_queries, without_paths
from ..audit.settings import Options
from ..audit.task import Request
from ..audit.verdicts import judge_queries
from ..audit.worker import Piece, Worker
from ..core.device import check_gpu, find_device
from ..core.display import Display, Silent
from ..core.errors import InputError
from ..core.process import prepare_process
from ..core.results import parse_table
from ..core.settings import SettingError
from ..core.threads import sharing_cores
from ..datasets.maps.groups import Groups
from ..datasets.records import is_folder
from ..datasets.walk import SOURCES
from ..params.plugins import find_maps
from ..report.notebook import MapResults
from ..stored.map_files import MAPS, dump_audit
from ..stored.sources import dump_sources
from .maps_report import audit_page, check_folder, put_in_place

Maps = str | Sequence[str | Callable[..., Any]] | Mapping[str, str | Callable[..., Any]]


def audit(
    model: Any,
    examples: str | Path | Iterable[Any],
    *,
    view: str = "whole",
    maps: Maps = (),
    limit: int | None = None,
    masks: str | Path | None = None,
    objects: Sequence[int] = (),
    transform: Transform | None = None,
    curves: bool = False,
    out: str | Path | None = None,
    tokenizer: Any = None,
    question: str | None = None,
    lengths: Sequence[int] = (),
    revision: str | None = None,
    display: Display | None = None,
    sample: int | None = None,
    groups: Groups | None = None,
    columns: str | Mapping[str, str] | None = None,
    show_examples: bool = True,
    task: str | None = None,
    layer: str | None = None,
    classes: str | Sequence[str] = (),
    multi_label: bool = False,
    generate: bool = False,
    language: str | None = None,
    forbid: str | Path | None = None,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    batch_size: int | None = None,
) -> dict[str, Any]:
    """Give summary.json of a model's maps, with the tables `heads`, `scores` and `weights`.

    `model` is a hub name, a folder or an `nn.Module`, which is left as it is. `examples` is a path,
    a built-in name, or rows: (picture, mask), with a label or not, or {"text", "evidence", ...}.
    `maps` lists the methods by name, or is a dict that names them and any functions of your own.
    `groups` says which examples were not sampled apart, such as one patient's scans.
    `columns` maps our names, such as text, to a table's own.
    `out` is a folder for the report. docs/audit.md has the rest.
    """
    display, methods = display or Silent(), find_asked_maps(maps)
    if isinstance(columns, Mapping):
        columns = ",".join(f"{ours}={theirs}" for ours, theirs in columns.items())
    if transform is None and is_folder(examples):
        transform = getattr(examples, "transform", None)
    try:
        options = Options(
            view=view.lower(),
            maps=tuple(methods) or None,
            examples=limit,
            masks=masks and os.fspath(masks),
            objects=tuple(objects) or None,
            curves=curves,
            lengths=tuple(dict.fromkeys(lengths)) or None,
            question=question,
            sample=sample,
            columns=columns,
            show_examples=show_examples,
            groups=os.fspath(groups) if isinstance(groups, str | os.PathLike) else None,
            task=task and task.strip().lower(),
            layer=layer,
            classes=tuple(map(str, listed(classes))) or None,
            multi_label=multi_label,
            generate=generate,
            language=language,
            forbid=forbid and os.fspath(forbid),
            dtype=dtype and str(dtype).lower().removeprefix("torch."),
            batch_size=batch_size,
        )
    except SettingError as error:
        raise error.as_option_error() from error
    if out is not None:
        check_folder(Path(out))
    if (place := find_device(device)) is None:
        check_gpu(None, display)
    prepare_process()
    examples = [*examples] if isinstance(examples, Iterator) else examples
    takes = kind_of(examples, columns)
    with torch.inference_mode(False), tempfile.TemporaryFile() as scratch, sharing_cores() as cores:
        loaded = load_model(
            model, place, transform, tokenizer, revision, options.task, takes, options.dtype
        )
        worker = Worker(loaded)

        def do(piece: Piece) -> Any:
            cores.adjust()
            return worker.do(piece)

        request = Request(options, display, methods, groups, partial(map, do))
        queries = without_paths(open_queries(loaded, examples, request), options)
        judged = judge_queries(queries, request, scratch)
        files = dump_audit(queries.examples, judged, queries.sources)
    if out is not None:
        given = {"transform": transform, "tokenizer": tokenizer}
        in_memory = [name for name, x in given.items() if x is not None]
        sources = {SOURCES: dump_sources(model, examples, options, in_memory)}
        put_in_place(Path(out), sources | files | audit_page(files))
    weights = parse_table(files[MAPS], MAPS)
    tables = {"heads": judged.heads, "scores": judged.scores, "weights": weights}
    return MapResults(judged.summary, **tables, suspects=judged.suspects)


def find_asked_maps(maps: Maps) -> Methods:
    """Plug-ins are looked for under the current folder."""
    asked = maps if isinstance(maps, Mapping) else listed([maps] if callable(maps) else maps)
    try:
        return find_maps(Path.cwd(), asked)
    except InputError as error:
        raise InputError(f"--maps: {error}") from error


def listed(given: str | Iterable[Any]) -> list[Any]:
    return (
        [x.strip() for x in given.split(",") if x.strip()] if isinstance(given, str) else [*given]
    )
