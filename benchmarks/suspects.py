"""Is the first group of suspects the mark that a model learned? And has a clean twin none?

`python benchmarks/suspects.py path/to/pets`. It fetches ViT-tiny and ResNet-18, and fine-tunes each
to tell cats from dogs: with a watermark on the cats at one place, at random places, and with none.
A fifth of the labels are wrong where there are marks, and the mark follows the label. Otherwise a
pretrained model learns the animals first.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from common import publish
from needs import need_models, need_sample, sized
from torch.nn import functional

import sdc
from sdc.tasks.datasets.marked_pictures import open_folders

MODELS = {"ViT-tiny": "vit_tiny_patch16_224.augreg_in21k_ft_in1k", "ResNet-18": "resnet18.a1_in1k"}
SIDE, MARK = sized((112, 18), tiny=(64, 12))
PETS, TRAINED_ON, STEPS, SAMPLE = sized((None, 96, 40, 48), tiny=(32, 16, 1, 4))
KINDS = sized(("fixed", "random", "clean"), tiny=("random",))
STRIPES = torch.tensor([2.0, -2, 2])[:, None, None] * (torch.arange(MARK) // 3 % 2 * 1.5 - 0.5)


def read_pets(folder: Path) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    pets = open_folders([folder], None, (), False)
    order = np.random.default_rng(0).permutation(len(pets.names))[:PETS]
    planes = (np.dstack([picture / 127.5 - 1, mask]) for picture, mask in map(pets.read, order))
    small = [
        functional.interpolate(
            torch.tensor(x).float().permute(2, 0, 1)[None], (SIDE, SIDE), mode="area"
        )
        for x in planes
    ]
    pixels, masks = torch.cat(small).split(3, 1)
    return pixels, masks[:, 0] > 0.5, torch.tensor([int(pets.nouns[x] == "cat") for x in order])


def choose_places(masks: torch.Tensor, is_fixed: bool) -> np.ndarray:
    """Give each mark's top and left. A random one lies where it covers least of the animal."""
    if is_fixed:
        return np.full((len(masks), 2), 2)
    random, covered = (
        np.random.default_rng(0),
        functional.avg_pool2d(masks.float(), MARK, 1).numpy(),
    )
    return np.array([random.choice(np.argwhere(x == x.min())) for x in covered])


def with_marks(pixels: torch.Tensor, places: np.ndarray, chosen: torch.Tensor) -> torch.Tensor:
    pixels = pixels.clone()
    for row in chosen.nonzero()[:, 0]:
        top, left = places[row]
        pixels[row, :, top : top + MARK, left : left + MARK] = STRIPES
    return pixels


def fine_tune(name: str, pixels: torch.Tensor, labels: torch.Tensor) -> torch.nn.Module:
    torch.manual_seed(0)
    size = {"img_size": SIDE} if "vit" in name else {}
    model = timm.create_model(name, pretrained=True, num_classes=2, **size)
    optimiser = torch.optim.AdamW(model.parameters(), 2e-4 if size else 1e-3)
    for _ in range(STEPS):
        rows = torch.randperm(len(labels))[:16]
        optimiser.zero_grad()
        functional.cross_entropy(model(pixels[rows]), labels[rows]).backward()
        optimiser.step()
    return model.eval()


def measure(model: Any, pets: Any, places: np.ndarray) -> dict[str, Any]:
    pixels, masks, labels = pets
    shown, swapped = (with_marks(pixels, places, labels == x) for x in (1, 0))
    masks = masks & (shown == pixels).all(1)
    rows = [*zip(shown, masks, labels.tolist(), strict=True)]
    found = sdc.audit(
        model,
        rows,
        maps="last" if hasattr(model, "blocks") else "grad-cam",
        sample=SAMPLE,
        classes=["dog", "cat"],
    )
    groups, first = found["suspect_groups"], found["suspects"].query("group == 0")
    centres = (places[first["id"]] + MARK / 2) / SIDE
    corners, sizes = first[["y", "x"]].to_numpy(), first[["height", "width"]].to_numpy()
    is_mark = ((corners <= centres) & (centres <= corners + sizes)).all(1) & (
        labels[[*first["id"]]] == 1
    ).numpy()
    with torch.no_grad():
        accuracy = (model(swapped).argmax(1) == labels).float().mean().item()
    return {
        "accuracy with the marks swapped": round(accuracy, 3),
        "shortcut": found["verdicts"]["shortcut"],
        "first group": f"{is_mark.sum()} of {len(first)} are the mark",
        "groups": [{k: x for k, x in own.items() if k != "lead"} for own in groups[:3]],
        "confirmed groups": sum(x["confirmed"] == "yes" for x in groups),
    }


if __name__ == "__main__":
    need_models(*(f"timm/{x}" for x in MODELS.values()))
    every, figures = read_pets(need_sample("pets")), {}
    (pixels, masks, labels), test = (x[:TRAINED_ON] for x in every), [x[TRAINED_ON:] for x in every]
    for title, name in MODELS.items():
        for kind in KINDS:
            told = labels if kind == "clean" else labels ^ (torch.arange(TRAINED_ON) % 5 == 0)
            places = choose_places(masks, kind == "fixed")
            model = fine_tune(
                name, with_marks(pixels, places, (told == 1) & (kind != "clean")), told
            )
            figures[f"{title}, {kind}"] = measure(
                model, test, choose_places(test[1], kind == "fixed")
            )
            print(title, kind, figures[f"{title}, {kind}"], file=sys.stderr, flush=True)
    publish("suspects", figures)
