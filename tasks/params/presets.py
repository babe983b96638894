"""Presets: the ready experiments in each study's presets.yaml, and the audits of the atlas."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from ruamel.yaml import CommentedMap

from ..core.fingerprint import PACKAGE
from ..core.study import Study
from ..core.yaml import parse_yaml
from ..studies import study_names

GROUPS = {"tour": "tour-*", "paper": "*-paper"}  # names for several presets at once
ATLAS = "atlas"  # likewise, for those of audits


@dataclass(frozen=True, kw_only=True)
class Preset:
    about: str
    cost: str  # a rough time
    source: str | None = None  # none if the data is the user's own
    default: bool = False  # whether a new workspace starts with it
    experiment: CommentedMap  # the block that goes into params.yaml, comments included


def load_presets(mentioning: str = "") -> dict[str, Preset]:
    """Parsing is slow, so `mentioning` passes over the files that lack this text."""
    files = {study: Study(study).folder / "presets.yaml" for study in study_names()}
    return {
        name: Preset(**entry)
        for study, file in files.items()
        if file.exists() and mentioning in file.read_text("utf-8")
        for name, entry in parse_yaml(file.read_text("utf-8"), f"{study}/{file.name}").items()
    }


def load_audit_presets() -> dict[str, CommentedMap]:
    return dict(parse_yaml((PACKAGE / "tasks/audit/presets.yaml").read_text("utf-8"), ATLAS))


def members(group: str) -> dict[str, Preset]:
    return {name: x for name, x in load_presets().items() if fnmatchcase(name, GROUPS[group])}
