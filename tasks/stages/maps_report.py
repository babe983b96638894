"""Write the report on a set of maps into a folder. An earlier audit is kept, as is all else."""

import hashlib
import logging
import os
import re
import shutil
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

import matplotlib
from filelock import FileLock

from ..core.errors import InputError
from ..core.files import dump_json, hash_file, read_json, whole_folder, write_whole
from ..core.results import SUMMARY
from ..core.version import __version__
from ..datasets.maps.examples import Examples
from ..datasets.walk import SOURCES, WRITTEN
from ..metrics.map_sets import Judged
from ..report.audit import build_parts
from ..report.export import Folder
from ..report.look import STYLE
from ..report.maps import Parts, build_page
from ..report.model_card import as_markdown
from ..report.pages import render
from ..stored.citation_files import TABLES
from ..stored.map_files import (
    ALIGNMENT,
    EXAMPLES,
    HEADS,
    MAPS,
    SCORES,
    SUSPECTS,
    dump_scores,
    load_audit,
    shareable,
)

PAGE, CARD, EXPORTS = "index.html", "summary.md", "exports"
EARLIER, LOCK, STAGED = "earlier", ".sdc-lock", ".sdc-staged"

BuildParts = Callable[[Examples, Judged], Parts]


def check_folder(folder: Path) -> dict[str, str]:
    """The files of an earlier report, with their hashes. Any other in their places is an error."""
    folder = folder.expanduser()
    nearest = next(x for x in (folder, *folder.parents) if os.path.lexists(x))
    for path in (nearest, folder / EXPORTS, folder / EARLIER):
        if os.path.lexists(path) and not path.is_dir():
            raise InputError(f"{path}: is a file, and the report needs a folder there.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest}: is read-only. Choose another folder for the report.")
    places = [folder / x for x in (PAGE, SUMMARY, SCORES, HEADS, MAPS, EXAMPLES, SUSPECTS, SOURCES)]
    places += [folder / x for x in (CARD, ALIGNMENT, *TABLES.values())]
    exports = [x for x in (folder / EXPORTS).glob("[!.]*") if x.is_file()]
    found, ours = {}, []
    for file in filter(os.path.lexists, [*places, *exports]):
        with suppress(FileNotFoundError):  # another report may be taking its place just now
            found[file] = hash_file(file).hex() if file.is_file() else ""
    with suppress(InputError):
        ours = read_json(folder / WRITTEN).get("hashes", [])
    for file, digest in found.items():
        if digest not in ours:
            cause = "is not as a report of ours left it, so it stays"
            raise InputError(f"{file}: {cause}. Move it, or choose another folder.")
    return {file.relative_to(folder).as_posix(): digest for file, digest in found.items()}


def draw_page(examples: Examples, judged: Judged, parts: BuildParts) -> dict[str, bytes]:
    """Give the page, the figures and tables that it exports, and its answer in Markdown."""
    exports = Folder(f"{EXPORTS}/")
    shown = judged._replace(summary=shareable(judged.summary, examples))
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        values = build_page(examples, shown, parts(examples, shown), exports)
    page = render("maps.html", version=__version__, numbers=SUMMARY, **values)
    return exports.files | {PAGE: page.encode(), CARD: as_markdown(values, shown.summary).encode()}


def audit_page(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Draw an audit's page from its stored files alone."""
    return draw_page(*load_audit(files), build_parts)


def write_report(folder: Path, examples: Examples, judged: Judged) -> None:
    page = draw_page(examples, judged, lambda *_: Parts())
    put_in_place(folder, dump_scores(examples, judged) | page)


def put_in_place(folder: Path, files: Mapping[str, bytes]) -> None:
    """The earlier report is not touched until the new one, and any copy of it, are on the disk."""
    folder = folder.expanduser()
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK):
        earlier = check_folder(folder)
        try:
            for name, content in files.items():
                write_whole(folder / STAGED / name, content)
            is_another = earlier.get(SUMMARY, hashes[SUMMARY]) != hashes[SUMMARY]
            if is_another and (model := read_json(folder / SUMMARY).get("model")):
                kept = _keep(folder, earlier, str(model))
                logging.getLogger(__name__).warning("The earlier audit is now in %s.", kept)
            # With both sets, so that a report which is cut short can be replaced.
            write_whole(folder / WRITTEN, _listing({*earlier.values(), *hashes.values()}))
            for name in files:
                (folder / name).parent.mkdir(exist_ok=True)
                shutil.move(folder / STAGED / name, folder / name)
            for name in earlier.keys() - files.keys():
                (folder / name).unlink()
        finally:
            shutil.rmtree(folder / STAGED, ignore_errors=True)


def _keep(folder: Path, files: Mapping[str, str], model: str) -> Path:
    """Copy an audit to earlier/, under the day on which it was made and its model's name."""
    day = time.strftime("%Y-%m-%d", time.localtime((folder / SUMMARY).stat().st_mtime))
    stem = re.sub(r"[^\w.-]+", "-", f"{day}-{Path(model).name}")[:60]
    places = (folder / EARLIER / (f"{stem}-{n}" if n > 1 else stem) for n in count(1))
    with whole_folder(place := next(x for x in places if not os.path.lexists(x))) as copy:
        write_whole(copy / WRITTEN, _listing({*files.values()}))
        for name in files:
            write_whole(copy / name, (folder / name).read_bytes())
    return place


def _listing(hashes: set[str]) -> bytes:
    return dump_json({"hashes": sorted(hashes)})
