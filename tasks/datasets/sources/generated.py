"""Sources that need no network."""

from collections.abc import Sequence
from pathlib import Path

from ...core.files import dump_json
from ..settings import DIGITS_FILE, POINTS_FILE, RECIPE_FILE

Place = Sequence[float | tuple[float, float]]  # for each dimension, a mean or a range


def write_gaussians(folder: Path) -> None:
    """The synthetic data of Pandey et al. (2022), appendix D."""
    foreground = [(4, 6.5), (5.5, 6), (4.5, 4.5)]
    background = [(3, 3.5), (2.5, 5.5), (3.5, 8), (5.5, 8), (7, 6.5), (6.5, 4.5), (5, 3)]
    _write_points(folder, "Gaussians", foreground, background, deviation=0.1)


def write_line(folder: Path) -> None:
    """After figure 1 of the same supplement, which gives no numbers: the means are ours."""
    _write_points(folder, "points on a line", [(1,), (3,)], [(-1,)], deviation=0.25)


def write_error_mode(number: int, folder: Path) -> None:
    """Boxes on which the same paper's model answers well without looking at one class."""
    upper, lower = [(5, 6), (2, 4)], [(5, 6), (-5, -3)]
    foreground, background = {
        1: ([upper, lower, [(8, 9), (-2, 0)]], [(1, 2), (-1, 5)]),
        2: ([upper, lower, [(-3, -2), (-2, 0)]], [(1, 2), (-8, 5)]),
        3: ([[(1.5, 1.6), (y, y + 0.1)] for y in (7, 5, 3, 1, -1, -3)], [(2.1, 2.2), (2, 2.1)]),
    }[number]
    _write_points(folder, f"error mode {number}", foreground, [background], deviation=0)


def write_digits(folder: Path) -> None:
    import numpy as np
    from sklearn.datasets import load_digits

    pixels, labels = map(np.asarray, load_digits(return_X_y=True))
    images = pixels.reshape(-1, 8, 8).astype(np.uint8)
    np.savez(folder / DIGITS_FILE, images=images, labels=labels.astype(np.uint8))


def write_shapes(folder: Path) -> None:
    from .captioned_scenes import write_captioned_scenes

    write_captioned_scenes(folder)


def write_marked_shapes(folder: Path) -> None:
    from . import marked_shapes

    marked_shapes.write_marked_shapes(folder)


def write_masked_shapes(folder: Path) -> None:
    from . import masked_shapes

    masked_shapes.write_masked_shapes(folder)


def write_shape_pairs(folder: Path) -> None:
    """Only a recipe: the pairs are drawn as they are sharded."""
    recipe = {"camera_shift": 0.04, "light": 0.15, "two_changes": 0.3, "tiny_objects": 0.1}
    (folder / RECIPE_FILE).write_bytes(dump_json(recipe))


def _write_points(
    folder: Path,
    name: str,
    foreground: Sequence[Place],
    background: Sequence[Place],
    deviation: float,
) -> None:
    document = {
        "name": name,
        "deviation": deviation,
        "foreground": {f"fg{number}": mean for number, mean in enumerate(foreground, start=1)},
        "background": {f"bg{number}": mean for number, mean in enumerate(background, start=1)},
    }
    (folder / POINTS_FILE).write_bytes(dump_json(document))
