"""`sdc.audit`, and the work of `sdc audit`: a pretrained model and examples -> verdicts."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import platformdirs
import torch

from ..audit.checks import check_names
from ..audit.loading import load_model
from ..audit.model import Transform
from ..audit.pictures import Plan, audit_pictures
from ..audit.views import VIEWS
from ..core.display import Display, Silent
from ..core.errors import InputError, unknown
from ..datasets import marked_pictures
from ..datasets.entries import unpack
from ..datasets.marked_pictures import LEAST, MarkedPictures
from ..datasets.sources import SOURCES
from ..datasets.sources.fetch import fetch
from ..report.audit import build_parts
from .maps_report import check_folder, write_report

DRAWN, DOWNLOADED = "shapes", ("pets", "cub")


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
    display: Display | None = None,
) -> dict[str, Any]:
    """Judge a model's maps. Gives summary.json, with the tables `heads` and `scores`.

    `model` is a hub name, a folder or an `nn.Module`, which is left as it is. `examples` is a
    folder, a built-in name, or rows of (picture, mask) or (picture, mask, label). `out` is a folder
    for the report. docs/audit.md has the rest.
    """
    display, names = display or Silent(), maps.split(",") if isinstance(maps, str) else maps
    names, view = [x.strip().lower() for x in names if x.strip()], view.lower()
    check_names(names)
    if view not in VIEWS:
        raise InputError(f"--view: {unknown('view', view, VIEWS)}")
    if limit is not None and limit < LEAST:
        raise InputError(f"--examples: must be at least {LEAST}, not {limit}.")
    if out is not None:
        check_folder(Path(out))
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    # Gradients are needed, and TF32 would blur those that find the tokens' cells.
    with torch.inference_mode(False), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        loaded = load_model(model, transform, device)
        pictures = _open(examples, masks and Path(masks), objects, view == "mosaic", display)
        pictures = marked_pictures.readable(marked_pictures.cut(pictures, limit), display.progress)
        plan = Plan(view=view, maps=names, curves=curves, device=device)
        with tempfile.TemporaryFile() as scratch:
            shown, judged = audit_pictures(loaded, pictures, plan, scratch, display.progress)
            if out is not None:
                write_report(Path(out), shown, judged, build_parts)
    return judged.summary | {"heads": judged.heads, "scores": judged.scores}


def _open(
    examples: Any, masks: Any, objects: Sequence[int], by_tile: bool, display: Display
) -> MarkedPictures:
    """A folder of a built-in name comes before that set."""
    if not isinstance(examples, str | os.PathLike):
        if not isinstance(examples, Iterable) and not hasattr(examples, "__getitem__"):
            raise InputError("examples: must be a folder, or rows of (picture, mask).")
        return marked_pictures.in_memory(examples)
    roots, name = [Path(examples).expanduser()], os.fspath(examples)
    if not roots[0].exists():
        if name == DRAWN:
            return marked_pictures.drawn_shapes()
        if name not in DOWNLOADED:
            raise InputError(
                f"{name}: no such folder, and {unknown('set', name, (DRAWN, *DOWNLOADED))}"
            )
        source, cache = SOURCES[name], platformdirs.user_cache_path("sdc-bench")
        display.note(f"{name} is kept in {cache}")
        archives = [fetch(source.url, x, cache, display, source.query) for x in source.files]
        roots = [unpack(archive, cache / "unpacked") for archive in archives]
    return replace(marked_pictures.open_folders(roots, masks, objects, by_tile), place=name)
