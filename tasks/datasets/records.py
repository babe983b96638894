"""Examples as the rows of a table: a DataFrame, a Hugging Face data set, Parquet, or mappings."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ..core.errors import InputError, unknown
from .maps.columns import plain

Columns = Mapping[str, str]  # our name -> the user's


def parse_columns(text: str | None, keys: Sequence[str]) -> dict[str, str]:
    """Read a list such as "text=review,evidence=rationale"."""
    columns = {}
    for key, sign, name in (x.partition("=") for x in (text or "").split(",") if x.strip()):
        if not (sign and name.strip()):
            raise InputError(f"--columns: {key!r} must be OURS=YOURS, such as {keys[0]}=my_column.")
        if plain(key) not in keys:
            raise InputError(f"--columns: {unknown('column', key.strip(), keys)}")
        columns[plain(key)] = name.strip()
    return columns


def as_rows(examples: Any, place: str = "examples") -> Sequence[Any]:
    """Give rows that can be indexed. A data set that reads its own on demand stays as it is."""
    if isinstance(examples, pd.DataFrame):
        if not examples.columns.is_unique:
            twice = examples.columns[examples.columns.duplicated()][0]
            raise InputError(f"{place}: has the column {twice} twice.")
        return examples.to_dict("records")
    if is_parquet(examples):
        with reading_parquet(Path(examples).expanduser()) as table:
            return table.read().to_pylist()
    if isinstance(examples, pa.Table):
        return examples.to_pylist()
    if isinstance(examples, Mapping):
        keys = ", ".join(map(str, [*examples][:5]))
        raise InputError(
            f"{place}: has the keys {keys}. Give one split, or a row for each example."
        )
    if hasattr(examples, "__len__") and hasattr(examples, "__getitem__"):
        return [*examples] if isinstance(examples, pd.Series) else examples
    return [*examples]


def fields_of(row: Mapping[Any, Any], columns: Columns, place: object) -> dict[str, Any]:
    """Give a row's fields under our names, without those that are empty."""
    fields = {plain(str(name)): value for name, value in row.items()}
    for name in columns.values():
        if plain(name) not in fields:
            raise MissingColumn(f"{place}: {unknown('column', name, map(str, row))}")
    chosen = {key: fields[plain(name)] for key, name in columns.items()}
    others = {k: x for k, x in fields.items() if k not in map(plain, columns.values())}
    return {k: x for k, x in (others | chosen).items() if not _is_missing(x)}


class MissingColumn(InputError):
    """A row lacks a column that the user named."""


def _is_missing(value: Any) -> bool:
    return value is None or value is pd.NA or (isinstance(value, float) and np.isnan(value))


def class_names(examples: Any, columns: Columns) -> Sequence[str]:
    """The names that a data set of Hugging Face's or torchvision's has for its labels' numbers."""
    while hasattr(examples, "indices") and hasattr(examples, "dataset"):  # a Subset
        examples = examples.dataset
    if is_folder(examples):
        return examples.classes
    features = getattr(examples, "features", None)
    if is_parquet(examples):
        with reading_parquet(Path(examples).expanduser()) as table, suppress(KeyError, ValueError):
            about = (table.schema_arrow.metadata or {})[b"huggingface"]
            features = json.loads(about)["info"]["features"]
    by_name = {plain(k): x for k, x in features.items()} if isinstance(features, Mapping) else {}
    label = by_name.get(plain(columns.get("label", "label")))
    return label.get("names", ()) if isinstance(label, dict) else getattr(label, "names", ())


def is_parquet(examples: Any) -> bool:
    return isinstance(examples, str | os.PathLike) and Path(examples).suffix.lower() == ".parquet"


def is_folder(examples: Any) -> bool:
    """Whether it is an ImageFolder that still gives a picture and its class."""
    return getattr(type(examples), "__getitem__", repr).__qualname__ == "DatasetFolder.__getitem__"


@contextmanager
def reading_parquet(file: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(file) as table:
            yield table
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file}: damaged or unreadable ({error}).") from error
