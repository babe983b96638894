"""The registry of studies: those built in, and those in a workspace's `studies` folder."""

import os
import pkgutil
from pathlib import Path

from ..errors import InputError
from .interface import Study

OWN_VARIABLE = "SDC_OWN_STUDIES"  # tells the workers on this machine of that folder

BUILT_IN = {
    "mosaic": Study(f"{__name__}.mosaic"),
    "captioning": Study(f"{__name__}.captioning", extra=("pycocoevalcap", "pycocotools", "timm")),
    "change": Study(f"{__name__}.change", extra=("cv2", "pycocoevalcap", "timm")),
    "pooling": Study(f"{__name__}.pooling", extra=("timm",)),
    "vqa": Study(f"{__name__}.vqa", extra=("ijson",)),
    "capsules": Study(f"{__name__}.capsules"),
}
STUDIES = dict(BUILT_IN)


def use_own_studies(folder: Path) -> None:
    """Each package in `folder` becomes one of ours, and so can be moved in unchanged."""
    for module in (x for x in pkgutil.iter_modules([str(folder)]) if x.ispkg):
        if module.name in (*BUILT_IN, "interface") or not module.name.isidentifier():
            cause = "a study's name must be a Python name that no built-in study has"
            raise InputError(f"{folder / module.name}: {cause}.")
    os.environ[OWN_VARIABLE] = str(folder)
    _discover()


def _discover() -> None:
    __path__[1:] = filter(None, [os.environ.get(OWN_VARIABLE)])
    found = {
        x.name: Study(f"{__name__}.{x.name}") for x in pkgutil.iter_modules(__path__) if x.ispkg
    }
    STUDIES.clear()
    STUDIES.update(BUILT_IN | found | BUILT_IN)


_discover()
