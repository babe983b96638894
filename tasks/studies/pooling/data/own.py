"""A user's folder of images by class, with an optional boxes.json."""

import unicodedata
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ....datasets.documents import check_tree, read_tree
from ....datasets.folder import list_folder
from ....errors import InputError, near_miss
from .photos import Photos

BOXES = "boxes.json"

Pixels = Annotated[float, Field(allow_inf_nan=False)]


def read_own(root: Path) -> Photos:
    given = [x for x in root.glob("*") if x.name.lower() == BOXES]
    listing = list_folder(root, also_read=given)
    names = [_plain(Path(str(file)).relative_to(root).as_posix()) for file in listing.files]
    boxes = {}
    for file in given:
        tree = check_tree(read_tree(file), dict[str, tuple[Pixels, Pixels, Pixels, Pixels]], file)
        boxes = {_plain(name): box for name, box in tree.items()}
        for name in sorted(boxes.keys() - names):
            hint = near_miss(name, names) or "Give each image's path from that file's folder."
            raise InputError(f"{file}: no class has the image {name!r}. {hint}")
    return Photos(**vars(listing), boxes=[boxes.get(name) for name in names])


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
