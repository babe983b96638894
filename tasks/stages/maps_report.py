"""Write the report on a set of maps into a folder, and replace only what we wrote there."""

import hashlib
import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import matplotlib

from ..core.errors import InputError
from ..core.files import dump_json, hash_file, read_json, write_whole
from ..core.results import SUMMARY, write_table
from ..core.version import __version__
from ..datasets.maps.examples import Examples
from ..metrics.map_sets import Judged
from ..report.export import Folder
from ..report.look import STYLE
from ..report.maps import Parts, build_section
from ..report.pages import render

PAGE, SCORES, HEADS, EXPORTS = "index.html", "scores.parquet", "heads.parquet", "exports"
WRITTEN = ".sdc-written.json"  # the hashes of our files


def check_folder(folder: Path) -> dict[Path, str]:
    """The files of an earlier report, with their hashes. Any other in their places is an error."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, and the report needs a folder.")
    ours = []
    with suppress(InputError):
        ours = read_json(folder / WRITTEN).get("hashes", [])
    places = [*(folder / x for x in (PAGE, SUMMARY, SCORES, HEADS)), *(folder / EXPORTS).glob("*")]
    found = {file: hash_file(file).hex() for file in places if file.is_file()}
    for file in (x for x, digest in found.items() if digest not in ours):
        cause = "is not as a report of ours left it, so it stays"
        raise InputError(f"{file}: {cause}. Move it, or choose another folder.")
    return found


def write_report(
    folder: Path,
    examples: Examples,
    judged: Judged,
    build_parts: Callable[[Examples, Judged], Parts] = lambda *_: Parts(),
) -> None:
    exports = Folder(f"{EXPORTS}/")
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        parts = build_parts(examples, judged)
        section = render("maps.html", section=build_section(examples, judged, parts, exports))
    page = render(
        "page.html", overview=None, sections={"": section}, version=__version__, numbers=SUMMARY
    )
    files = {**exports.files, SUMMARY: dump_json(judged.summary)}
    for name, table in ((SCORES, judged.scores), (HEADS, judged.heads)):
        if len(table):
            write_table(stream := io.BytesIO(), table)
            files[name] = stream.getvalue()
    files[PAGE] = page.encode()
    earlier, hashes = check_folder(folder), [hashlib.sha256(x).hexdigest() for x in files.values()]
    # With both sets, so that a report which is cut short can be replaced.
    write_whole(folder / WRITTEN, dump_json({"hashes": [*earlier.values(), *hashes]}))
    for file in earlier:
        file.unlink()
    for name, content in files.items():
        write_whole(folder / name, content)
