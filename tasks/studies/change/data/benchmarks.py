"""CLEVR-Change and Spot-the-Diff, in their official layouts."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ....core.errors import InputError
from ....datasets.boxes import Box, Faults, as_shares
from ....datasets.documents import Id, MaybeBox, check_tree, read_tree
from ....datasets.entries import Files
from ....datasets.split import divide
from ....datasets.text import tokenise
from ..settings import CLEVR_BOXES, Data
from .kinds import NONE
from .pair import Pair, Scene, Splits, read_captions, view_files

SPLITS = {"train": "train", "val": "validation", "test": "test"}

_ClevrKind = Literal["color", "material", "add", "drop", "move"]


@dataclass(frozen=True)
class _ClevrBoxes:
    bbox_before: MaybeBox
    bbox_after: MaybeBox


@dataclass(frozen=True)
class _Spotted:
    img_id: Id
    sentences: list[str]


def read_clevr_change(path: Path, settings: Data, faults: Faults) -> Splits:
    files = Files(path)
    numbers = _read(files, "splits.json", dict[Literal["train", "val", "test"], list[int]])
    _check_apart(numbers, path / "splits.json")
    by_kind = _read(files, "type_mapping.json", dict[_ClevrKind, list[str]])
    kinds = {x: (kind.replace("color", "colour"),) for kind, own in by_kind.items() for x in own}
    names = {"semantic": "change_captions.json", "nonsemantic": "no_change_captions.json"}
    captions = {x: _read(files, name, dict[str, list[str]]) for x, name in names.items()}
    boxes = (
        _read(files, CLEVR_BOXES, dict[int, _ClevrBoxes]) if CLEVR_BOXES in files.by_name else {}
    )

    def keep(number: int, box: Box, size_wh: tuple[int, int]) -> bool:
        inside = bool(as_shares(box, size_wh))
        if not inside:
            faults[f"box of scene {number} lies outside its picture, left out"] += 1
        return inside

    def scene(number: int, split: str) -> Scene:
        default, pairs, found = f"CLEVR_default_{number:06d}.png", [], boxes.get(number)
        for version, file in names.items():
            place, is_change = f"{path / file}: {default}", version == "semantic"
            both = default, default.replace("default", version)
            own = [[], []] if boxes and not is_change else None
            if is_change and found and (found.bbox_before or found.bbox_after):
                own = [[box] if box else [] for box in (found.bbox_before, found.bbox_after)]
            entries = [files.picture(name, split, place) for name in both]
            pair = Pair(
                id=f"{number}-{version}",
                captions=read_captions(captions[version].get(default, []), place),
                view=partial(view_files, entries, own, partial(keep, number)),
                kinds=kinds.get(f"{number:06d}.png") if is_change else NONE,
            )
            pairs.append(pair)
        return pairs

    splits = divide({SPLITS[split]: own for split, own in numbers.items()}, settings)
    return {split: [scene(number, split) for number in own] for split, own in splits.items()}


def read_spot_the_diff(path: Path, settings: Data, faults: Faults) -> Splits:
    """The official files list some pairs twice, and have some empty sentences."""
    files, given = Files(path), {}
    for name, split in SPLITS.items():
        sentences = defaultdict(list)
        for item in _read(files, f"{name}.json", list[_Spotted]):
            said = [text for text in item.sentences if tokenise(text)]
            sentences[item.img_id] += said
            if len(said) < len(item.sentences):
                faults[f"empty caption[s] in {name}.json, left out"] += len(item.sentences) - len(
                    said
                )
        given[split] = {key: texts for key, texts in sentences.items() if texts}
    for later, earlier in (("train", "test"), ("train", "validation"), ("validation", "test")):
        for key in given[later].keys() & given[earlier].keys():
            faults["repeat[s] of a pair, left out"] += 1
            del given[later][key]

    def scene(key: str, texts: list[str], split: str) -> Scene:
        place = f"{path}: the {split} pair {key}"
        entries = [files.picture(name, split, place) for name in (f"{key}.png", f"{key}_2.png")]
        view = partial(view_files, entries, None, None)
        return [Pair(id=key, captions=read_captions(texts, place), view=view)]

    splits = divide({split: [*own.items()] for split, own in given.items()}, settings)
    return {split: [scene(key, x, split) for key, x in own] for split, own in splits.items()}


def _read(files: Files, name: str, kind: Any) -> Any:
    file = files.only(name).file
    return check_tree(read_tree(file), kind, file)


def _check_apart(numbers: dict[str, list[int]], file: Path) -> None:
    if "train" not in numbers:
        raise InputError(f"{file}: has no split named train.")
    splits: dict[int, str] = {}
    for split, own in numbers.items():
        for number in own:
            if splits.setdefault(number, split) != split:
                raise InputError(f"{file}: scene {number} is in {splits[number]} and in {split}.")
