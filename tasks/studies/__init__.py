"""The registry of studies."""

from .interface import Study

STUDIES = {
    "mosaic": Study(f"{__name__}.mosaic"),
    "captioning": Study(f"{__name__}.captioning", extra=("pycocoevalcap", "pycocotools", "timm")),
}
