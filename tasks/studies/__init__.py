"""The registry of studies."""

from .interface import Study

STUDIES = {
    "mosaic": Study(f"{__name__}.mosaic"),
    "captioning": Study(f"{__name__}.captioning", extra=("pycocoevalcap", "pycocotools", "timm")),
    "change": Study(f"{__name__}.change", extra=("cv2", "pycocoevalcap", "timm")),
    "pooling": Study(f"{__name__}.pooling", extra=("timm",)),
    "vqa": Study(f"{__name__}.vqa", extra=("ijson",)),
    "capsules": Study(f"{__name__}.capsules"),
}
