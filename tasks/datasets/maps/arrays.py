"""An array for each example, from a file or a folder, read one at a time."""

import math
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import count
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image
from safetensors import SafetensorError, safe_open

from ...core.errors import InputError
from ..picture import SUFFIXES, Held, Picture
from ..values import as_array
from ..walk import walk
from .columns import plain

MAX_EXAMPLES = 1_000_000
MAX_VALUES = 2**25  # of one example
MAX_WHOLE = 2**29  # bytes of an array in Fortran's order, which cannot be read in parts
REOPEN_EVERY = 64  # examples; what was read of a mapped file stays in memory until it is closed
ARRAY_FILES = (".npy", ".npz", ".safetensors")
PICKLES = (".pt", ".pth", ".pkl", ".pickle", ".joblib")
_NAMES = ("names", "name", "ids", "id", "files", "filenames", "file_names", "paths")
_PICKLED = (
    "is a pickle, which could run any code, so it is never loaded. Save a tensor with "
    '`np.save("maps.npy", maps.detach().cpu().float().numpy())`, and arrays of many sizes with '
    '`np.savez("maps.npz", **{name: array, ...})`.'
)


@dataclass(frozen=True)
class Arrays:
    place: str
    count: int
    read: Callable[[int], np.ndarray]
    names: Sequence[str] | None = None
    columns: Mapping[str, list[Any]] = field(default_factory=dict)  # what else each example has


class Stored(NamedTuple):
    shape: tuple[int, ...]
    read: Callable[[int | None], np.ndarray]  # one row of the first axis, or all


def open_arrays(
    source: Any,
    what: str,
    stack: ExitStack,
    batched: bool,
    read_picture: Callable[[Picture], np.ndarray],
) -> dict[str, Arrays]:
    """The sets in a file, a folder or memory, by key. Unless `batched`, an array is one example."""
    if not isinstance(source, str | os.PathLike):
        return _in_memory(source, what, batched, read_picture)
    path = Path(source).expanduser()
    if path.is_dir():
        return {"": _in_folder(path, what, read_picture)}
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder.")
    suffix = path.suffix.lower()
    if suffix not in ARRAY_FILES:
        cause = f"{what} must be a folder, or end in one of {', '.join(ARRAY_FILES)}."
        raise InputError(f"{path}: {_PICKLED if suffix in PICKLES else cause}")
    with _blaming(path):
        stored = _OPENERS[suffix](path, stack)
        return _as_sets(stored, str(path), batched)


def _in_memory(
    source: Any, what: str, batched: bool, read_picture: Callable[[Picture], np.ndarray]
) -> dict[str, Arrays]:
    def read(given: Any, place: str) -> np.ndarray:
        is_picture = isinstance(given, Image.Image)
        return read_picture(Held(given, place)) if is_picture else as_array(given, place)

    if isinstance(source, Mapping):
        return {
            str(key): _in_memory(x, f"{what}[{key!r}]", batched, read_picture)[""]
            for key, x in source.items()
        }
    if not isinstance(source, list | tuple):
        source = np.atleast_1d(read(source, what))
    rows = source if batched else [source]
    return {"": Arrays(what, len(rows), lambda n: read(rows[n], f"{what}[{n}]"))}


def _in_folder(folder: Path, what: str, read_picture: Callable[[Path], np.ndarray]) -> Arrays:
    found = [*walk(folder, strict=True)]
    files = [x for x in found if x.suffix.lower() in (".npy", *SUFFIXES)]
    if not files:
        if (file := next((x for x in found if x.suffix.lower() in PICKLES), None)) is not None:
            raise InputError(f"{file}: {_PICKLED}")
        raise InputError(f"{folder}: holds no {what}, as .npy files or pictures.")

    def read(index: int) -> np.ndarray:
        if (file := files[index]).suffix.lower() != ".npy":
            return read_picture(file)
        with _blaming(file), ExitStack() as stack:
            return _open_npy(file, stack)[""].read(None)

    return Arrays(str(folder), len(files), read, [x.relative_to(folder).as_posix() for x in files])


def _as_sets(stored: dict[str, Stored], place: str, batched: bool) -> dict[str, Arrays]:
    """Several arrays are each one example's, unless they have an axis of examples."""
    columns = {plain(k): x.read(None).tolist() for k, x in stored.items() if len(x.shape) == 1}
    names = next((columns[x] for x in _NAMES if x in columns and _are_text(columns[x])), None)
    arrays = {key: x for key, x in stored.items() if len(x.shape) > 1}
    if not arrays:
        raise InputError(f"{place}: holds no array with two axes or more.")
    has_batch = batched and any(_is_batch(x.shape) for x in arrays.values())
    if len(arrays) > 1 and not has_batch and "evidence" not in map(plain, arrays):
        keys, each = [*arrays], [*arrays.values()]
        numbered = keys == [f"arr_{n}" for n in range(len(keys))]  # as `np.savez(file, *maps)`
        return {
            "": Arrays(place, len(keys), lambda n: each[n].read(None), None if numbered else keys)
        }
    sets = {}
    for key, (shape, read) in arrays.items():
        own, size = f"{place}: {key}" if len(arrays) > 1 else place, shape[0] if batched else 1
        if names and len(names) != size:
            raise InputError(f"{own}: has {size:,} examples, and {len(names):,} names.")
        text = names and [os.fsdecode(x) if isinstance(x, bytes) else x for x in names]
        sets[key] = Arrays(own, size, read if batched else lambda _, f=read: f(None), text, columns)
    return sets


def _are_text(values: list[Any]) -> bool:
    return all(isinstance(x, str | bytes) for x in values)


def _is_batch(shape: tuple[int, ...]) -> bool:
    return shape[0] > 1 and (len(shape) in (3, 5) or shape[1] == 1)


def _open_npy(path: Path, stack: ExitStack) -> dict[str, Stored]:
    file = stack.enter_context(path.open("rb"))
    return {"": _stored_npy(lambda: file, path.stat().st_size, path)}


def _open_npz(path: Path, stack: ExitStack) -> dict[str, Stored]:
    archive = stack.enter_context(zipfile.ZipFile(path))

    @lru_cache(None)
    def unpacked(member: zipfile.ZipInfo) -> IO[bytes]:
        """A zip's member can only be read from its start."""
        if member.file_size > shutil.disk_usage(tempfile.gettempdir()).free // 2:
            raise InputError(f"{path}: unpacks to over half the free space. Save it as .npy.")
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(archive.open(member), copy)
        return copy

    return {
        x.filename.removesuffix(".npy"): _stored_npy(
            partial(archive.open, x), x.file_size, path, partial(unpacked, x)
        )
        for x in archive.infolist()
    }


def _stored_npy(
    open_file: Callable[[], IO[bytes]],
    size: int,
    place: Path,
    open_seekable: Callable[[], IO[bytes]] | None = None,
) -> Stored:
    file, formats = open_file(), np.lib.format
    is_first = formats.read_magic(file) == (1, 0)
    header = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
    (shape, fortran, dtype), start = header(file), file.tell()
    if dtype.hasobject:
        raise InputError(f"{place}: {_PICKLED}")
    if size < start + math.prod(shape) * dtype.itemsize:
        raise InputError(f"{place}: is cut short, and cannot hold its shape {[*shape]}.")
    if fortran and size > MAX_WHOLE:
        raise InputError(f"{place}: is in Fortran's order. Save `np.ascontiguousarray(maps)`.")

    def values(stream: IO[bytes], first: int, number: int) -> np.ndarray:
        with _blaming(place):
            stream.seek(start + first * dtype.itemsize)
            return np.frombuffer(stream.read(number * dtype.itemsize), dtype)

    def whole() -> np.ndarray:
        return values(open_file(), 0, math.prod(shape)).reshape(
            shape, order="F" if fortran else "C"
        )

    in_memory = lru_cache(1)(whole)

    def read(row: int | None) -> np.ndarray:
        number = _checked_size(shape if row is None else shape[1:], place)
        if row is None:
            return whole()
        if fortran:
            return in_memory()[row]
        with _blaming(place):
            return values((open_seekable or open_file)(), row * number, number).reshape(shape[1:])

    return Stored(shape, read)


def _open_safetensors(path: Path, _: ExitStack) -> dict[str, Stored]:
    reads = count()

    @lru_cache(1)
    def opened(framework: str, turn: int) -> Any:
        return safe_open(path, framework)

    def read(key: str, shape: tuple[int, ...], framework: str, row: int | None) -> np.ndarray:
        _checked_size(shape if row is None else shape[1:], path)
        with _blaming(path):
            file = opened(framework, next(reads) // max(REOPEN_EVERY, len(stored) // 32))
            values = file.get_tensor(key) if row is None else file.get_slice(key)[row : row + 1][0]
            return as_array(values, str(path))

    stored, file = {}, opened("numpy", 0)
    for key in file.keys():  # noqa: SIM118
        shape, kind = tuple(file.get_slice(key).get_shape()), file.get_slice(key).get_dtype()
        framework = "pt" if kind == "BF16" else "numpy"  # which has no such type
        stored[key] = Stored(shape, partial(read, key, shape, framework))
    return stored


def _checked_size(shape: Sequence[int], place: object) -> int:
    if (size := math.prod(shape)) > MAX_VALUES:
        limit = f"the limit of {MAX_VALUES:,} values for one example"
        raise InputError(f"{place}: the shape {[*shape]} is over {limit}.")
    return size


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        ValueError,
        OSError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
        SafetensorError,
    ) as error:
        raise InputError(f"{path}: damaged or unreadable ({error}).") from error


_OPENERS = {".npy": _open_npy, ".npz": _open_npz, ".safetensors": _open_safetensors}
