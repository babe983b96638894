"""`sdc.audit`, and the work of `sdc audit`: a pretrained model and examples -> verdicts."""

import dataclasses
import os
import tempfile
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..audit.loading import load_model
from ..audit.model import Transform
from ..audit.opening import open_subject
from ..audit.settings import Options
from ..audit.slices import Runner, Worker
from ..audit.subject import Subject
from ..audit.verdicts import judge_subject
from ..core.device import best_device, check_gpu
from ..core.display import Display, Silent
from ..core.errors import InputError
from ..core.settings import SettingError
from ..datasets.maps.groups import Groups
from ..report.audit import build_parts
from ..report.notebook import MapResults
from .maps_report import check_folder, write_report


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
) -> dict[str, Any]:
    """Judge a model's maps. Gives summary.json, with the tables `heads` and `scores`.

    `model` is a hub name, a folder or an `nn.Module`, which is left as it is. `examples` is a path,
    a built-in name, or rows: (picture, mask), with a label or not, or {"text", "evidence", ...}.
    `groups` says which examples were not sampled apart, such as one patient's scans.
    `out` is a folder for the report. docs/audit.md has the rest.
    """
    display, names = display or Silent(), maps.split(",") if isinstance(maps, str) else maps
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
        return run_audit(subject, options, partial(map, Worker(subject.model).do), out, display)


def run_audit(
    subject: Subject, options: Options, runner: Runner, out: str | Path | None, display: Display
) -> dict[str, Any]:
    with tempfile.TemporaryFile() as scratch:
        judged = judge_subject(subject, runner, options, scratch, display.progress)
        judged.summary["options"] = {
            x.name: getattr(options, x.name) for x in dataclasses.fields(Options)
        }
        if out is not None:
            write_report(Path(out), subject.examples, judged, build_parts)
    return MapResults(judged.summary, heads=judged.heads, scores=judged.scores)
