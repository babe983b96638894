"""Pairs made from COCO's photographs, by painting an object out.

A pair with no change has a patch of background painted over, or the smear would give it away.
"""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from ....datasets.boxes import Faults
from ....datasets.coco.annotations import Picture, read_corpus, without_repeats
from ....datasets.coco.objects import Thing
from ....datasets.entries import Files
from ....datasets.picture import read_picture
from ....datasets.split import divide
from ....datasets.text import tokenise
from ..settings import Data
from .kinds import NONE
from .pair import NO_BOXES, Pair, Scene, Splits, View, relight

AREAS = 0.01, 0.25  # of the picture, for an object to be painted out
MOST_OVERLAP = 0.05  # of a background patch, with the objects
PLACES_TRIED, LIGHT, CAMERA_SHIFT = 50, 0.15, 0.02


def read_painted(path: Path, settings: Data, faults: Faults) -> Splits:
    corpus, random = read_corpus(Files(path), ["*.json"]), np.random.default_rng(settings.seed)
    given = {}
    for split, pictures in without_repeats(corpus).items():
        given[split] = [(x, scene) for x in pictures if (scene := _scene(x, x.id, random))]
        faults["image[s] with no object and background to paint, left out"] += len(pictures) - len(
            given[split]
        )
    faults.update(corpus.faults)
    splits = divide(given, settings)
    # These come last, so that the held-out pairs are the same however many there are.
    for number in range(1, settings.paintings):
        for picture, scene in splits["train"]:
            scene += _scene(picture, f"{picture.id}-{number}", random)
    return {split: [scene for _, scene in own] for split, own in splits.items()}


def _scene(picture: Picture, name: str, random: Generator) -> Scene:
    things = [picture.things[x] for x in random.permutation(len(picture.things))]
    for thing in (x for x in things if AREAS[0] <= np.prod(x.box_xywh[2:]) <= AREAS[1]):
        sides = np.array(thing.box_xywh[2:])
        corners = random.uniform(0, 1 - sides, (PLACES_TRIED, 2))
        patches = np.column_stack([corners, np.broadcast_to(sides, corners.shape)])
        covered = sum(_overlap(patches, x.box_xywh) for x in things)
        if np.min(covered) <= MOST_OVERLAP * sides.prod():
            return _pairs(picture, name, thing, patches[np.argmin(covered)], random)
    return []


def _pairs(
    picture: Picture, name: str, thing: Thing, patch: np.ndarray, random: Generator
) -> Scene:
    box, side = np.array(thing.box_xywh), int(random.integers(2))
    kind, verb = (("add", "appeared"), ("drop", "disappeared"))[side]
    apart = (x for x in picture.things if not _overlap(box, x.box_xywh))
    others = [x for x in apart if x.category != thing.category]
    decoy = max(others, key=lambda x: np.prod(x.box_xywh[2:]), default=None)
    change = Pair(
        id=f"{name}-change",
        captions=[tokenise(f"the {thing.category} {verb}")],
        view=partial(_view, picture, box, side, True, decoy, int(random.integers(2**32))),
        kinds=(kind,),
        objects=(thing.category,),
        decoy=decoy.category if decoy else None,
    )
    side, seed = random.integers([2, 2**32]).tolist()
    view = partial(_view, picture, patch, side, False, None, seed)
    return [
        change,
        Pair(
            id=f"{name}-same",
            captions=[tokenise("there is no change")],
            view=view,
            kinds=NONE,
        ),
    ]


def _overlap(boxes: np.ndarray, box_xywh: tuple[float, ...]) -> np.ndarray:
    start, end = np.array(box_xywh[:2]), np.add(box_xywh[:2], box_xywh[2:])
    sides = np.minimum(boxes[..., :2] + boxes[..., 2:], end) - np.maximum(boxes[..., :2], start)
    return sides.clip(0).prod(-1)


def _view(
    picture: Picture,
    hole: np.ndarray,
    side: int,
    is_change: bool,
    decoy: Thing | None,
    seed: int,
    size: int,
) -> View:
    random, mask = np.random.default_rng(seed), np.zeros((size, size), np.uint8)
    left, top = np.floor(hole[:2] * size).astype(int)
    right, bottom = np.ceil((hole[:2] + hole[2:]) * size).astype(int)
    mask[top:bottom, left:right] = 1
    pixels = [read_picture(picture.entry.file, size, picture.size_wh)] * 2
    pixels[side] = cv2.inpaint(pixels[side], mask, 3, cv2.INPAINT_TELEA)
    most = round(CAMERA_SHIFT * size)
    x, y = random.integers(-most, most + 1, 2)
    rows, columns = ((np.arange(size) - by).clip(0, size - 1) for by in (y, x))
    pixels[1] = pixels[1][rows][:, columns]

    def boxes(box: np.ndarray) -> list[np.ndarray]:
        return [box[None], box[None] + np.array([x, y, 0, 0]) / size]

    return View(
        [*map(relight, pixels, random.uniform(1 - LIGHT, 1 + LIGHT, 2))],
        boxes(hole) if is_change else NO_BOXES,
        boxes(np.array(decoy.box_xywh)) if decoy else NO_BOXES,
    )
