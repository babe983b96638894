"""A fingerprint is a hash of some modules and of all that they import. No code runs to find it.

It follows our package, a workspace's plug-ins and studies, and whatever those import from outside
site-packages. A file that a module names, by its path from that module, counts as part of it.
"""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import all_suffixes
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import NamedTuple

from .files import hash_file
from .settings import PLUGINS
from .study import STUDIES_PACKAGE, own_studies_folder
from .syntax import Syntax, read_syntax

PACKAGE = Path(__file__).resolve().parents[2]


class Fingerprint(NamedTuple):
    package: str  # of our code, which an upgrade changes
    own: str  # of the user's, if any

    def __str__(self) -> str:
        return f"{self.package}.{self.own}" if self.own else self.package


class Module(NamedTuple):
    name: str
    file: Path | None  # none for a folder without __init__.py
    folders: tuple[Path, ...] = ()  # where a package's modules lie

    @property
    def is_ours(self) -> bool:
        return self.name.partition(".")[0] == "sdc" and not self.is_in(own_studies_folder())

    def is_in(self, folder: Path | None) -> bool:
        return folder is not None and (self.file or self.folders[0]).is_relative_to(folder)


class Code:
    """The code as it is now. Each file is read once, so make another to see later edits."""

    def __init__(self, workspace: Path | None = None, package: Path = PACKAGE) -> None:
        self.package, self.plugins = package, workspace and workspace / PLUGINS
        for name in ("fingerprint", "source", "syntax", "_find", "_imports", "_digest"):
            setattr(self, name, cache(getattr(self, name)))

    def fingerprint(self, *starts: str | Module) -> Fingerprint:
        modules = sorted(self.closure(*starts), key=lambda module: module.name)
        ours, own = ([x for x in modules if x.is_ours == is_ours] for is_ours in (True, False))
        return Fingerprint(self._combine(ours), self._combine(own) if own else "")

    def closure(self, *starts: str | Module) -> set[Module]:
        """The modules that run when these are imported, or when their functions are called."""
        waiting = [x for start in starts for x in self._start(start)]
        found = set()
        while waiting:
            if (module := waiting.pop()) not in found:
                found.add(module)
                waiting += self._imports(module)
        return {module for module in found if module.file}

    def plugin(self, path: str) -> Module:
        """By its path from the workspace's root."""
        assert self.plugins
        *folders, name = Path(path).with_suffix("").parts
        return Module(".".join([*folders, name.replace(".", "_")]), self.plugins.parent / path)

    def neighbours(self, module: Module) -> dict[str, str]:
        """The bare names by which a plug-in's module imports others, with their full names."""
        if not module.is_in(self.plugins):
            return {}
        names = {use.partition(".")[0] for use in self.syntax(module).uses} - {"", "sdc", PLUGINS}
        found = {
            name: other.name
            for name in names
            for package in (PLUGINS, _package_of(module))  # the nearer one wins
            if (other := self._find(f"{package}.{name}")) not in (None, module) and other
        }
        return {k: x for k, x in found.items() if not any(map(_is_installed, _places(k)))}

    def source(self, module: Module) -> bytes:
        return module.file.read_bytes() if module.file and module.file.is_file() else b""

    def syntax(self, module: Module) -> Syntax:
        return read_syntax(self.source(module))

    def _start(self, start: str | Module) -> list[Module]:
        if isinstance(start, str):
            return [*self._reach(start)]
        return [*self._reach(_package_of(start)), start]

    def _imports(self, module: Module) -> list[Module]:
        found, neighbours = [], self.neighbours(module)
        is_ours = module.is_ours
        for use in self.syntax(module).uses:
            top, dot, rest = use.partition(".")
            if not is_ours or top in ("", "sdc"):  # our libraries are never followed
                with suppress(ImportError):  # more dots than packages
                    name = resolve_name(neighbours.get(top, top) + dot + rest, _package_of(module))
                    found += self._reach(name)
        return found

    def _reach(self, dotted: str) -> Iterator[Module]:
        """The modules along a dotted name, and those behind a name that is exported lazily."""
        parts, last = dotted.split("."), None
        for count, part in enumerate(parts, start=1):
            if not (module := self._find(".".join(parts[:count]))):
                for name, source in self.syntax(last).exports.items() if last else ():
                    if last and part in (name, "*"):
                        yield from self._reach(resolve_name(source, _package_of(last)))
                return
            yield (last := module)

    def _find(self, name: str) -> Module | None:
        parent, _, last = name.rpartition(".")
        if parent:
            folders = package.folders if (package := self._find(parent)) else ()
            if parent == STUDIES_PACKAGE and (own := own_studies_folder()):
                folders = (*folders, own)
            return next(filter(None, (_module_at(name, x / last) for x in folders)), None)
        if name in ("sdc", PLUGINS):
            folder = self.package if name == "sdc" else self.plugins
            return folder and _module_at(name, folder)
        places = [place for place in _places(name) if not _is_installed(place)]
        if places and places[0].is_file():
            return Module(name, places[0])
        found = _module_at(name, places[0]) if places else None
        return found and found._replace(folders=tuple(places))

    def _combine(self, modules: list[Module]) -> str:
        return hashlib.sha256("".join(map(self._digest, modules)).encode()).hexdigest()[:32]

    def _digest(self, module: Module) -> str:
        digest = hashlib.sha256(f"{module.name} {self.syntax(module).digest}".encode())
        for file in self._named_files(module):
            digest.update(hash_file(file))
        return digest.hexdigest()

    def _named_files(self, module: Module) -> Iterator[Path]:
        assert module.file
        is_ours = module.is_ours
        for text in self.syntax(module).strings:
            path = module.file.parent / text
            if self.plugins and "/" in text and not is_ours and not path.exists():
                path = self.plugins.parent / text  # a stage runs in the workspace's root
            if path.is_file() and path.suffix != ".py":
                yield path
            elif is_ours and text == "templates":
                yield from sorted(path.glob("[!.]*"))


def _package_of(module: Module) -> str:
    return module.name if module.folders else module.name.rpartition(".")[0]


def _module_at(name: str, stem: Path) -> Module | None:
    if (stem / "__init__.py").is_file():
        return Module(name, stem / "__init__.py", (stem,))
    for suffix in all_suffixes():
        if (file := stem.with_name(stem.name + suffix)).is_file():
            return Module(name, file)
    return Module(name, None, (stem,)) if stem.is_dir() else None


def _places(name: str) -> list[Path]:
    """Where Python would find a top-level name: its folders, or its one file."""
    with suppress(ImportError, ValueError):
        if name not in sys.stdlib_module_names and (spec := find_spec(name)):
            return [*map(Path, spec.submodule_search_locations or filter(None, [spec.origin]))]
    return []


def _is_installed(place: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(place.parts)
