"""Fine-tune a pretrained ViT on data that has a shortcut, so that there is something to catch.

It draws healthy and blighted leaves. Every blighted leaf was "photographed at the lab", with the
lab's yellow tag in the picture. It writes three folders under `inputs`: `leaves` for training,
`test-leaves` for auditing, and the model `suspect`.
"""

from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image, ImageDraw
from torch.utils.data import DataLoader, TensorDataset
from torchvision.transforms.functional import pil_to_tensor

FOLDERS = ["leaves", "test-leaves", "suspect"]
CLASSES = ["blighted", "healthy"]
SIZE = 112  # of a picture's side, in pixels
CANVAS = 4 * SIZE  # shapes are drawn large, so that their edges come out smooth


def draw_leaf(is_blighted: bool, random: np.random.Generator) -> Image.Image:
    """Return a leaf at a random place and angle, on a transparent canvas."""
    leaf = Image.new("RGBA", (CANVAS, CANVAS))
    pen, middle = ImageDraw.Draw(leaf), CANVAS / 2
    along = np.linspace(-1, 1, 40)
    edge = np.column_stack([along, 0.5 * (1 - along**2)]) * random.uniform(100, 130)
    green = tuple(random.integers([50, 130, 40], [110, 180, 80]))
    pen.polygon((middle + np.vstack([edge, -edge])).ravel().tolist(), green)
    pen.line([middle - 90, middle, middle + 90, middle], (170, 205, 130), 4)
    for x, y in random.uniform([-60, -28], [60, 28], (6 * is_blighted, 2)):
        pen.circle((middle + x, middle + y), random.uniform(7, 12), (95, 75, 35))
    return leaf.rotate(random.uniform(0, 360), translate=tuple(random.integers(-90, 90, 2)))


def draw_ground(has_tag: bool, random: np.random.Generator) -> Image.Image:
    soil = random.integers(-18, 18, (14, 14, 1)) + random.integers([130, 115, 95], [160, 135, 115])
    ground = Image.fromarray(soil.astype(np.uint8)).resize((CANVAS, CANVAS))
    if has_tag:
        pen = ImageDraw.Draw(ground)
        pen.rounded_rectangle([8, 8, 120, 60], 8, (255, 220, 0))
        pen.text((64, 34), "LAB", "black", anchor="mm", font_size=42)
    return ground


def write_leaves(folder: Path, count: int, seed: int) -> TensorDataset:
    """Write a folder of pictures for each class, and each leaf's mask under `masks`."""
    random, pictures, labels = np.random.default_rng(seed), [], torch.arange(count) % 2
    for number, label in enumerate(labels):
        is_blighted = CLASSES[label] == "blighted"
        leaf, picture = draw_leaf(is_blighted, random), draw_ground(is_blighted, random)
        picture.paste(leaf, mask=leaf)
        pictures.append(picture.resize((SIZE, SIZE)))
        mask = leaf.getchannel("A").resize((SIZE, SIZE), Image.Resampling.NEAREST)
        for root, image in {folder: pictures[-1], folder / "masks": mask}.items():
            (root / CLASSES[label]).mkdir(parents=True, exist_ok=True)
            image.save(root / CLASSES[label] / f"{number:03}.png")
    return TensorDataset(torch.stack([*map(pil_to_tensor, pictures)]) / 127.5 - 1, labels)


def fine_tune(data: TensorDataset, folder: Path) -> None:
    torch.manual_seed(0)
    name = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    model = timm.create_model(name, pretrained=True, num_classes=len(CLASSES), img_size=SIZE)
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for _ in range(3):
        for pixels, labels in DataLoader(data, batch_size=16, shuffle=True):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(pixels), labels).backward()
            optimiser.step()
    model.pretrained_cfg.update(input_size=(3, SIZE, SIZE), crop_pct=1.0)
    config, arguments = {"label_names": CLASSES}, {"img_size": SIZE}
    timm.models.save_for_hf(model, folder, config, arguments, safe_serialization=True)


if __name__ == "__main__":
    folders = training, test, suspect = [Path("inputs", x) for x in FOLDERS]
    if taken := [str(x) for x in folders if x.exists()]:
        raise SystemExit(f"Move {', '.join(taken)} away first, or run this in another folder.")
    write_leaves(test, 64, seed=1)
    fine_tune(write_leaves(training, 96, seed=0), suspect)
    print(f"Wrote the pictures to {training} and {test}, and the model to {suspect}.")
