"""Figures from Pandey, Vashisht and Ramaswamy (ACML 2022), shown only beside the same protocol."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from ....core.results import Results
from ....core.yaml import read_document
from ....report.parts import Published
from ..settings import Data, Info, Train

PRESETS = Path(__file__).parent / "../presets.yaml"
CIFAR_IMAGES = 60_000

# Accuracy and FT in %, then NNZ, dist and entropy.
_GAUSSIANS = {
    "SM-0": (98.89, 77.80, 2.407, 0.242, 0.677),
    "ER-0": (99.07, 77.33, 2.139, 0.159, 0.479),
    "SpMax-0": (98.57, 77.076, 1.612, 0.174, 0.394),
    "SSM-0": (96.16, 71.83, 3.294, 0.338, 1.038),
    "HA-0": (97.264, 12.07, 1.209, 0.037, 0.100),
    "SM-2": (99.67, 86.95, 4.766, 0.422, 1.469),
    "ER-2": (99.85, 87.89, 3.720, 0.325, 1.099),
    "SpMax-2": (99.76, 87.17, 2.722, 0.370, 0.979),
    "SSM-2": (99.79, 89.12, 4.962, 0.393, 1.380),
    "HA-2": (84.91, 10.64, 1.247, 0.0474, 0.121),
}
_CIFAR = {
    "SM-0": (95.04, 79.77),
    "ER-0": (94.76, 79.97),
    "SpMax-0": (95.80, 91.43),
    "SSM-0": (95.17, 91.07),
    "HA-0": (92.13, 87.63),
    "SM-6": (95.12, 86.21),
    "ER-6": (95.39, 83.64),
    "SpMax-6": (94.23, 85.54),
    "SSM-6": (95.07, 91.34),
    "HA-6": (74.45, 86.50),
}
_PAPER_RATES = {0.0005, 0.001, 0.003}
# What may differ from the preset. The classes are compared through the shards.
_FREE = ("path", "format", "foreground", "seed", "variants", "seeds", "lr")
_FREE += ("stream", "compile", "bfloat16", "plugins", "parameters", "sweep", "image_size")


def published(results: Results[Info]) -> Published | None:
    info = results.info
    gaussians = info.source == "Gaussians" and info.classes == ["fg1", "fg2", "fg3"]
    if gaussians and info.deviation == 0.1 and _follows(results, "gaussians-paper"):
        rates = ", ".join(map(str, results.about["train"]["lr"]))
        note = (
            "“Paper” is Table 1 in the supplement of Pandey, Vashisht and Ramaswamy (2022). It "
            "appears to be measured on training data, and searches the rates 0.0005, 0.001 and "
            f"0.003; ours used {rates}. Its FT for hard attention cannot be right: a "
            "model that sees only its chosen segment has an accuracy of at most FT + 1/3."
        )
        return Published(note=note, split="test", values=_as_fractions(_GAUSSIANS))
    whole_cifar = info.source == "CIFAR-10" and info.source_images == CIFAR_IMAGES
    paper_classes = set(info.classes) == {"airplane", "automobile", "bird"}
    if whole_cifar and paper_classes and _follows(results, "cifar-paper"):
        note = (
            "“Paper” is from Pandey, Vashisht and Ramaswamy (2022), whose test mosaics reuse "
            "training images. The layer sizes are theirs; docs/mosaic.md lists what differs."
        )
        return Published(note=note, split="test_seen", values=_as_fractions(_CIFAR))
    return None


def _follows(results: Results[Info], preset: str) -> bool:
    block = read_document(PRESETS)[preset]["experiment"]
    for section, settings in (("data", Data), ("train", Train)):
        protocol = {x.name: x.default for x in dataclasses.fields(settings)} | block[section]
        for name in protocol.keys() - {*_FREE}:
            wanted = json.loads(json.dumps(protocol[name]))
            if results.about[section].get(name, wanted) != wanted:  # it may be a later setting
                return False
    return set(results.about["train"]["lr"]) <= _PAPER_RATES


def _as_fractions(table: dict[str, Any]) -> dict[str, dict[str, float]]:
    names = ("accuracy", "ft", "nnz", "dist", "entropy")
    return {
        variant: dict(zip(names, (accuracy / 100, ft / 100, *sparsity), strict=False))
        for variant, (accuracy, ft, *sparsity) in table.items()
    }
