"""Public names that are imported on first use, so that `sdc --help` needs no torch."""

import ast
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any


def export_lazily(module: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`, for what it imports under `if TYPE_CHECKING`."""
    own = sys.modules[module]

    @cache
    def sources() -> dict[str, str]:
        tree = ast.parse(Path(str(own.__file__)).read_bytes())
        return {
            alias.name: f"{'.' * node.level}{node.module}"
            for block in tree.body
            if isinstance(block, ast.If)
            for node in block.body
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }

    def get(name: str) -> Any:
        if name not in sources():
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(import_module(sources()[name], own.__package__), name)

    return get, lambda: [*sources()]
