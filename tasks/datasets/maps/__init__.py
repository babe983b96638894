"""Read maps from Parquet, JSON Lines, NPZ or CSV."""

import csv
import json
import math
import zipfile
import zlib
from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...core.errors import InputError
from ..values import as_array
from .columns import ANSWERS, DESIGN, find_arrays, find_columns, find_scalars, plain, scalar
from .rows import (
    AMBIGUOUS,
    LONG_FORM,
    MAP_COLUMNS,
    MAX_VALUES,
    TOO_MANY,
    Maps,
    Ragged,
    as_ragged,
    is_square,
)
from .spreadsheet import read_csv

MAX_BYTES = 2**31  # of a file, and of what it unpacks to


def read_maps(path: Path, by: Sequence[str] = ()) -> Maps:
    """`by` names the columns to keep, beside any id, label and prediction."""
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder, not a' if path.is_dir() else 'no such'} file.")
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path}: its name must end in one of {', '.join(READERS)}.")
    _check_size(path, path.stat().st_size)
    try:
        return _with_padding(READERS[path.suffix.lower()](path, by), path)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text ({error.reason}). Save it as UTF-8.") from error
    except (
        pa.ArrowException,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        csv.Error,
    ) as error:
        raise InputError(f"{path}: damaged or unreadable ({error}).") from error


def _with_padding(maps: Maps, path: Path) -> Maps:
    """A segment whose attention and evidence are both missing is padding."""
    (attention, lengths), (evidence, others) = maps.attention, maps.evidence
    if lengths.max() == 1:
        raise InputError(f"{path}: {LONG_FORM}.")
    if not all(np.array_equal(lengths, x) for x in (others, (maps.valid or maps.evidence).lengths)):
        return maps  # the scorer names the row
    if not (missing := np.isnan(attention) & np.isnan(evidence)).any():
        return maps
    valid = np.where(missing, 0, maps.valid.values if maps.valid else 1)
    return replace(maps, valid=Ragged(valid, lengths))


def _read_parquet(path: Path, by: Sequence[str]) -> Maps:
    file = pq.ParquetFile(path)
    names, metadata = file.schema_arrow.names, file.metadata
    chunks = [
        metadata.row_group(group).column(column)
        for group in range(metadata.num_row_groups)
        for column in range(metadata.num_columns)
    ]
    scalars = find_scalars(names, by, path)
    arrays = {k: [names[x] for x in np.ravel(at)] for k, at in find_arrays(names, path).items()}
    for own in arrays.values():
        if sum(x.num_values for x in chunks if x.path_in_schema.split(".")[0] in own) > MAX_VALUES:
            raise InputError(f"{path}: {TOO_MANY}")
    table = file.read([*{*scalars.values(), *(name for own in arrays.values() for name in own)}])
    ragged = {
        name: _from_arrow(table.select(own), f"{path}: {name}") for name, own in arrays.items()
    }
    columns = {name: table[own].to_pylist() for name, own in scalars.items()}
    return _assemble(path, ragged, columns, lambda row: f"{path}, row {row} (from 0)")


def _from_arrow(table: pa.Table, place: str) -> Ragged:
    """From one column of lists, or from a column for each segment."""
    first = table.column(0)
    if not hasattr(first.type, "value_type"):
        cells = np.column_stack([_numbers(column, place) for column in table.columns])
        present = np.column_stack([column.is_valid().to_numpy() for column in table.columns])
        kept = np.logical_or.accumulate(present[:, ::-1], axis=1)[:, ::-1]  # all but trailing nulls
        return Ragged(cells[kept], kept.sum(1))
    lists = first.cast(pa.large_list(first.type.value_type)).combine_chunks()
    if hasattr(lists.type.value_type, "value_type"):
        raise InputError(f"{place}: its rows are lists of lists, which {AMBIGUOUS}.")
    return Ragged(_numbers(lists.flatten(), place), lists.value_lengths().fill_null(0).to_numpy())


def _numbers(values: Any, place: str) -> np.ndarray:
    """A null becomes NaN."""
    if pa.types.is_boolean(values.type) or pa.types.is_decimal(values.type):
        values = values.cast(pa.float64())
    return as_array(values.to_numpy(zero_copy_only=False), place)


def _read_npz(path: Path, by: Sequence[str]) -> Maps:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {
                k: file[x] for k, x in find_columns(file, MAP_COLUMNS, ["valid"], path).items()
            }
            columns = {k: file[x].ravel().tolist() for k, x in find_scalars(file, by, path).items()}
    except (ValueError, MemoryError) as error:
        raise InputError(
            f"{path}: damaged, or it holds pickled objects, which are never loaded ({error}). For "
            "rows of different lengths, pad them and add `valid`, or use JSON Lines."
        ) from error
    ragged = {name: as_ragged(values, f"{path}: {name}") for name, values in arrays.items()}
    for name in (x for x in DESIGN if x in columns and x not in by):
        if len(columns[name]) != len(ragged["attention"].lengths):  # it is of the whole file
            del columns[name]
    maps = _assemble(path, ragged, columns, lambda row: f"{path}, row {row} (from 0)")
    return replace(maps, square=is_square(arrays["attention"]) and not (columns or maps.valid))


def _read_json_lines(path: Path, by: Sequence[str]) -> Maps:
    arrays = {name: (array("d"), array("q")) for name in (*MAP_COLUMNS, "valid")}
    columns: dict[str, list[Any]] = {name: [] for name in (*by, *ANSWERS, "id", *DESIGN)}
    lines, seen = array("q"), {}

    @lru_cache(64)
    def layout(keys: tuple[str, ...]) -> tuple[dict[str, list[int] | int], dict[str, str]]:
        seen.update(dict.fromkeys(keys))
        place = f"{path}, line {lines[-1]}"
        return find_arrays(keys, place), find_columns(keys, (), [*columns], place)

    with path.open(encoding="utf-8-sig") as file:
        for line, text in enumerate(file, start=1):
            if not text.strip():
                continue
            lines.append(line)
            found = _parse_object(text, f"{path}, line {line}")
            (positions, scalars), given = layout(tuple(found)), [*found.values()]
            row = {name: found[own] for name, own in scalars.items()}
            for name, at in positions.items():
                row[name] = [given[x] for x in at] if isinstance(at, list) else given[at]
            for name, (values, lengths) in arrays.items():
                # A row without `valid` has no padding.
                cells = row[name] if name in row else [1] * arrays["attention"][1][-1]
                values.extend(_json_numbers(cells, f"{path}, line {line}: {name}"))
                lengths.append(len(cells))
            for name, values in columns.items():
                values.append(row.get(name))
            if len(arrays["attention"][0]) > MAX_VALUES:
                raise InputError(f"{path}: {TOO_MANY}")
    ragged = {name: Ragged(*map(np.asarray, pair)) for name, pair in arrays.items()}
    present = find_scalars(dict.fromkeys(map(plain, seen)), by if lines else (), path)
    columns = {name: columns[name] for name in present}
    return _assemble(path, ragged, columns, lambda row: f"{path}, line {lines[row]}")


def _parse_object(text: str, place: str) -> dict[str, Any]:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise InputError(f"{place}: not JSON ({cause}). Each line must be one object.") from error
    if not isinstance(found, dict):
        raise InputError(f"{place}: each line must be an object, with attention and evidence.")
    return found


def _json_numbers(cells: Any, place: str) -> array:
    if type(cells) is float:
        raise InputError(f"{place} {LONG_FORM}.")
    if not isinstance(cells, list):
        raise InputError(f"{place} must be a list of numbers, not {json.dumps(cells):.40}.")
    for index, cell in enumerate(cells):
        if isinstance(cell, list):
            raise InputError(f"{place} is a list of lists, which {AMBIGUOUS}.")
        if not isinstance(cell, int | float | None) or (
            isinstance(cell, int) and abs(cell) > 1e308
        ):
            raise InputError(f"{place}[{index}] is {json.dumps(cell):.40}, and must be a number.")
    return array("d", (math.nan if cell is None else cell for cell in cells))


def _assemble(
    path: Path,
    arrays: dict[str, Ragged],
    columns: dict[str, list[Any]],
    name_row: Callable[[int], str],
) -> Maps:
    rows = len(arrays["attention"].lengths)
    if not rows:
        raise InputError(f"{path}: has no rows.")
    if len(arrays["attention"].values) > MAX_VALUES:
        raise InputError(f"{path}: {TOO_MANY}")
    for name, values in columns.items():
        if len(values) != rows:
            raise InputError(f"{path}: {name} has {len(values):,} values for {rows:,} rows.")
    return Maps(
        attention=arrays["attention"],
        evidence=arrays["evidence"],
        valid=arrays.get("valid"),
        columns={name: list(map(scalar, values)) for name, values in columns.items()},
        name_row=name_row,
    )


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path}: larger than the limit of {MAX_BYTES:,} bytes. Score it in parts."
        )


READERS = {
    ".parquet": _read_parquet,
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
    ".npz": _read_npz,
    ".csv": read_csv,
    ".tsv": read_csv,
    ".txt": read_csv,
}
