"""Recognise the data set in a folder by the names of its files, and read it."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from . import cifar, smallnorb
from .collect import File, loose_files, packed_files
from .digits import read_digits
from .folder import DEFAULT_SIZE, read_folder
from .images import Images
from .mnist import read_fashion_mnist, read_mnist
from .points import Points, read_points
from .settings import DIGITS_FILE, POINTS_FILE, Format
from .svhn import read_svhn


class Layout(NamedTuple):
    format: Format
    files: tuple[str, ...]
    read: Callable[..., Images | Points]  # takes those files, in order
    recognised: bool = True  # by the names of its files alone


_CIFAR10 = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")
_MNIST = tuple(
    f"{split}-{kind}-ubyte"
    for split in ("train", "t10k")
    for kind in ("images-idx3", "labels-idx1")
)
LAYOUTS = (
    Layout("points", (POINTS_FILE,), read_points),
    Layout("digits", (DIGITS_FILE,), read_digits),
    Layout("mnist", _MNIST, read_mnist),
    Layout("fashion-mnist", _MNIST, read_fashion_mnist, recognised=False),
    Layout("svhn", ("train_32x32.mat", "test_32x32.mat"), read_svhn),
    Layout("smallnorb", smallnorb.FILES, smallnorb.read_smallnorb),
    Layout("cifar10", tuple(f"{name}.bin" for name in _CIFAR10), cifar.read_cifar10_binary),
    Layout("cifar10", _CIFAR10, cifar.read_cifar10_python),
    Layout(
        "cifar100", ("train.bin", "test.bin", "fine_label_names.txt"), cifar.read_cifar100_binary
    ),
    Layout("cifar100", ("train", "test", "meta"), cifar.read_cifar100_python),
)


def read_dataset(
    path: Path, format: Format | None = None, image_size: int | None = None
) -> Images | Points:
    """Read the folder or archive at `path`. Archives are opened if the loose files fall short."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    if format == "folder":
        return read_folder(path, image_size or DEFAULT_SIZE)
    layouts = [x for x in LAYOUTS if (x.format == format if format else x.recognised)]
    names = {name for layout in layouts for name in layout.files}
    found: dict[str, File] = {}
    for search in (loose_files, packed_files):
        _gather(search(path, names), found)
        if complete := [layout for layout in layouts if found.keys() >= set(layout.files)]:
            break
    else:
        raise InputError(f"{path}: {_explain_shortfall(layouts, found)}")
    if len(formats := sorted({layout.format for layout in complete})) > 1:
        raise InputError(f"{path}: holds {' and '.join(formats)}. Choose one with data.format.")
    return complete[0].read(*(found[name] for name in complete[0].files))


def _gather(files: Iterable[tuple[str, File]], found: dict[str, File]) -> None:
    for name, file in files:
        if found.setdefault(name, file).content != file.content:
            raise InputError(
                f"{found[name].place} and {file.place} have the same name and different "
                "contents. Give a folder that holds only the one you mean."
            )


def _explain_shortfall(layouts: list[Layout], found: dict[str, File]) -> str:
    nearest = max(layouts, key=lambda layout: len(found.keys() & set(layout.files)))
    if found:
        missing = ", ".join(name for name in nearest.files if name not in found)
        return f"an incomplete copy of {nearest.format}: it lacks {missing}."
    expected = "; ".join(f"{layout.files[0]} ({layout.format})" for layout in layouts)
    return (
        f"no data set here, loose or in an archive. Looked for {expected}. For images in a folder "
        "for each class, set data.format to folder."
    )
