"""The studies: those built in, and those in a workspace's `studies` folder."""

import os
import pkgutil
import sys
from importlib.util import find_spec
from pathlib import Path

from ..core.errors import InputError
from ..core.study import OWN_VARIABLE, own_studies_folder

# Each with the modules of the optional dependencies that bear its name.
BUILT_IN = {
    "mosaic": (),
    "captioning": ("pycocoevalcap", "pycocotools", "timm"),
    "change": ("cv2", "pycocoevalcap", "timm"),
    "pooling": ("timm",),
    "vqa": ("ijson",),
    "capsules": (),
    "guide": ("timm",),
}


def study_names() -> list[str]:
    return [
        *dict.fromkeys([*BUILT_IN, *(x.name for x in pkgutil.iter_modules(__path__) if x.ispkg)])
    ]


def check_extra(study: str) -> None:
    if missing := [module for module in BUILT_IN.get(study, ()) if not find_spec(module)]:
        raise InputError(
            f"the {study} study needs {', '.join(missing)}. "
            f"Install with: pip install 'sdc-bench[{study}]'"
        )


def use_own_studies(folder: Path) -> None:
    """Each package in `folder` becomes one of ours, and so can be moved in unchanged."""
    for module in (x for x in pkgutil.iter_modules([str(folder)]) if x.ispkg):
        if module.name in BUILT_IN or not module.name.isidentifier():
            cause = "a study's name must be a Python name that no built-in study has"
            raise InputError(f"{folder / module.name}: {cause}.")
    if folder != own_studies_folder():  # another workspace may have a study of the same name
        for name in [x for x in sys.modules if x.startswith(f"{__name__}.")]:
            if name.removeprefix(f"{__name__}.").partition(".")[0] not in BUILT_IN:
                del sys.modules[name]
    os.environ[OWN_VARIABLE] = str(folder)
    __path__[1:] = [str(folder)]


__path__[1:] = filter(None, [os.environ.get(OWN_VARIABLE)])
