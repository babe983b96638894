"""`sdc.audit`, and the work of `sdc audit`: a pretrained model and examples -> verdicts."""

import dataclasses
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..audit.loading import load_model
from ..audit.model import Transform
from ..audit.opening import cache_folder, open_subject
from ..audit.settings import Options
from ..audit.slices import Runner, Worker
from ..audit.subject import Subject
from ..audit.verdicts import judge_subject
from ..core.device import best_device, check_gpu
from ..core.display import Display, Silent
from ..core.errors import InputError
from ..core.names import last_name, shown_name, without_folders
from ..core.settings import SettingError
from ..datasets.maps.groups import Groups
from ..datasets.records import is_folder
from ..datasets.walk import SOURCES
from ..report.audit import build_parts
from ..report.notebook import MapResults
from ..stored.origin import AUDITED
from ..stored.sources import dump_sources
from .maps_report import check_folder, put_in_place, report_files


def audit(
    model: Any,
    examples: str | Path | Iterable[Any],
    *,
    view: str = "whole",
    maps: str | Sequence[str] = (),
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
) -> dict[str, Any]:
    """Judge a model's maps. Gives summary.json, with the tables `heads` and `scores`.

    `model` is a hub name, a folder or an `nn.Module`, which is left as it is. `examples` is a path,
    a built-in name, or rows: (picture, mask), with a label or not, or {"text", "evidence", ...}.
    `groups` says which examples were not sampled apart, such as one patient's scans.
    `columns` maps our names, such as text, to a table's own.
    `out` is a folder for the report. docs/audit.md has the rest.
    """
    display, names = display or Silent(), maps.split(",") if isinstance(maps, str) else maps
    if isinstance(columns, Mapping):
        columns = ",".join(f"{ours}={theirs}" for ours, theirs in columns.items())
    if transform is None and is_folder(examples):
        transform = getattr(examples, "transform", None)
    try:
        options = Options(
            view=view.lower(),
            maps=tuple(x.strip().lower() for x in names if x.strip()) or None,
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
        )
    except SettingError as error:
        raise InputError(f"--{error.keys[0]}: {error.cause}") from error
    if out is not None:
        check_folder(Path(out))
    check_gpu(None, display)
    with torch.inference_mode(False):
        loaded = load_model(model, best_device(), transform, tokenizer, revision)
        subject = open_subject(loaded, examples, options, display, groups)
        runner = partial(map, Worker(subject.model).do)
        found, files = run_audit(subject, options, runner, out is not None, display)
    if out is not None:
        given = {"transform": transform, "tokenizer": tokenizer}
        in_memory = [name for name, x in given.items() if x is not None]
        put_in_place(
            Path(out), {SOURCES: dump_sources(model, examples, options, in_memory)} | files
        )
    return found


def run_audit(
    subject: Subject, options: Options, runner: Runner, with_report: bool, display: Display
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Give the results and any report's files. Neither has more of a path than its last name."""
    model, data = subject.model.name, subject.about["data"]
    paths = [x for x in (model, data, options.masks, options.groups) if x and shown_name(x) != x]
    notes = [without_folders(x, [*paths, cache_folder()]) for x in subject.examples.notes]
    subject = replace(
        subject,
        model=replace(subject.model, name=shown_name(model)),
        about={**subject.about, "data": shown_name(data)},
        examples=replace(subject.examples, notes=notes),
    )
    shown = {x.name: getattr(options, x.name) for x in dataclasses.fields(Options)}
    shown |= {x: last_name(shown[x]) for x in AUDITED if shown.get(x)}
    with tempfile.TemporaryFile() as scratch:
        judged = judge_subject(subject, runner, options, scratch, display.progress)
        judged.summary["options"] = shown
        files = report_files(subject.examples, judged, build_parts) if with_report else {}
    return MapResults(judged.summary, heads=judged.heads, scores=judged.scores), files
