"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009), in the binary and the Python layout."""

import hashlib
import pickle
from typing import Any

import numpy as np

from ..core.errors import InputError
from .collect import File
from .images import Images, join_splits

CIFAR10_CLASSES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
PIXELS = 3 * 32 * 32


def read_cifar10_binary(*batches: File) -> Images:
    *train, test = (_parse_records(batch, label_bytes=1, classes=10) for batch in batches)
    return join_splits("CIFAR-10", CIFAR10_CLASSES, train, test)


def read_cifar100_binary(train: File, test: File, names: File) -> Images:
    classes = tuple(names.content.decode("utf-8-sig", errors="replace").split())
    if len(classes) != 100:
        raise InputError(f"{names.place}: has {len(classes)} class names, not 100.")
    parts = [_parse_records(file, label_bytes=2, classes=100) for file in (train, test)]
    return join_splits("CIFAR-100", classes, parts[:1], parts[1])


def read_cifar10_python(*batches: File) -> Images:
    *train, test = (_parse_pickle(batch, "labels") for batch in batches)
    return join_splits("CIFAR-10", CIFAR10_CLASSES, train, test)


def read_cifar100_python(train: File, test: File, meta: File) -> Images:
    classes = tuple(_unpickle_official(meta)["fine_label_names"])
    parts = [_parse_pickle(file, "fine_labels") for file in (train, test)]
    return join_splits("CIFAR-100", classes, parts[:1], parts[1])


def official_checksums() -> set[str]:
    """The MD5 of every pickle in the two official Python archives."""
    from torchvision.datasets import CIFAR10, CIFAR100

    batches = CIFAR10.train_list + CIFAR10.test_list + CIFAR100.train_list + CIFAR100.test_list
    return {md5 for _, md5 in batches} | {CIFAR100.meta["md5"]}


def _parse_records(file: File, label_bytes: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """A record is its labels, the fine one last, then a red, a green and a blue plane."""
    size = label_bytes + PIXELS
    count, left_over = divmod(len(file.content), size)
    if left_over or not count:
        raise InputError(
            f"{file.place}: truncated in record {count + 1}, after {left_over:,} of its "
            f"{size:,} bytes."
        )
    records = np.frombuffer(file.content, np.uint8).reshape(count, size)
    labels = records[:, label_bytes - 1]
    if labels.max() >= classes:
        record = np.argmax(labels >= classes)
        raise InputError(
            f"{file.place}: corrupt: record {record + 1} has label {labels[record]}, and there "
            f"are {classes} classes."
        )
    return _from_planes(records[:, label_bytes:]), labels


def _parse_pickle(file: File, label_key: str) -> tuple[np.ndarray, np.ndarray]:
    batch = _unpickle_official(file)
    if label_key not in batch:
        raise InputError(f"{file.place}: an official CIFAR file, but not the one of this name.")
    return _from_planes(batch["data"]), np.array(batch[label_key])


def _unpickle_official(file: File) -> dict[str, Any]:
    # A pickle can run code, so only the very bytes that were checked are loaded.
    if hashlib.md5(file.content).hexdigest() not in official_checksums():
        raise InputError(
            f"{file.place}: corrupt, truncated or altered: its checksum is not an official one. "
            "The Python layout is a pickle, which can run code, so only the official files are "
            "loaded. Use the binary layout for a changed copy."
        )
    return pickle.loads(file.content, encoding="latin1")


def _from_planes(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
