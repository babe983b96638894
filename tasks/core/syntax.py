"""What one Python file does and imports, whatever its comments, docstrings and layout."""

import ast
import hashlib
import json
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from .files import write_whole

_FILE_NAME = re.compile(r"[\w.][\w./-]{0,200}")
_DEFINITIONS = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
_OWN_SOURCE = Path(__file__).read_bytes()  # a change here outdates what was parsed before


class Syntax(NamedTuple):
    digest: str
    uses: list[
        str
    ]  # imports, and attributes of them, as dotted names; relative ones lead with dots
    exports: dict[str, str]  # where each name of a module with a `__getattr__` comes from
    strings: list[str]  # those that could name a file
    summaries: list[str]  # the first line of each decorated definition's docstring


_known: dict[str, Any] = {}  # by the hash of the source
_used: set[str] = set()


def read_syntax(source: bytes) -> Syntax:
    key = hashlib.sha256(_OWN_SOURCE + source).hexdigest()[:32]
    if key not in _known:
        _known[key] = _parse(source)
    _used.add(key)
    return Syntax(*_known[key])


def load_parsed(file: Path) -> None:
    """Parsing the package takes seconds, so a workspace keeps the outcome."""
    with suppress(OSError, ValueError):
        _known.update(json.loads(file.read_bytes()))


def save_parsed(file: Path) -> None:
    content = json.dumps({key: _known[key] for key in sorted(_used)}).encode()
    if not file.exists() or file.read_bytes() != content:
        write_whole(file, content)


def _parse(source: bytes) -> Syntax:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError):  # whoever runs it will say so
        return Syntax(hashlib.sha256(source).hexdigest(), [], {}, [], [])
    nodes = [*_running(tree)]
    bound = dict(pair for node in nodes for pair in _imports(node))
    uses = {name for node in nodes for _, name in _imports(node)}
    uses |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    for node in nodes:
        match node:
            case ast.Attribute() if name := _dotted(node, bound):
                uses.add(name)
            case ast.Call(args=[ast.Constant(value=str(name)), *_]):
                if _dotted(node.func, bound) == "importlib.import_module":
                    uses.add(name)
    defined = {getattr(x, "id", None) or getattr(x, "name", None) for x in nodes}
    exports = (pair for x in ast.walk(tree) for pair in _imports(x) if pair[0] not in bound)
    texts = {x.value for x in nodes if isinstance(x, ast.Constant) and isinstance(x.value, str)}
    decorated = (x for x in nodes if isinstance(x, _DEFINITIONS) and x.decorator_list)
    return Syntax(
        digest=hashlib.sha256(_spell(tree).encode()).hexdigest(),
        uses=sorted(x for x in uses if x.partition(".")[0] not in sys.stdlib_module_names),
        exports=dict(exports) if "__getattr__" in defined else {},
        strings=sorted(filter(_FILE_NAME.fullmatch, texts)),
        summaries=[(ast.get_docstring(x) or "").partition("\n")[0] for x in decorated],
    )


def _is_idle(node: object) -> bool:
    """Docstrings, `pass`, the release's number, and what only a type checker reads."""
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Pass():
            return True
        case ast.Assign(targets=[ast.Name(id="__version__")]):
            return True
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            return not node.orelse
    return False


def _running(tree: ast.AST) -> Iterator[ast.AST]:
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        waiting += (child for child in ast.iter_child_nodes(node) if not _is_idle(child))


def _spell(value: object) -> str:
    """Unlike `ast.dump`, the same in every Python: newer ones add fields, which start empty."""
    if isinstance(value, list):
        return ",".join(_spell(item) for item in value if not _is_idle(item))
    if isinstance(value, ast.Constant):
        return ascii(value.value)
    if isinstance(value, ast.JoinedStr):  # some leave empty pieces in an f-string
        return f"f({_spell([x for x in value.values if getattr(x, 'value', None) != ''])})"
    if isinstance(value, ast.AST):
        fields = ((name, _spell(x)) for name, x in ast.iter_fields(value) if x is not None)
        return f"{type(value).__name__}({' '.join(f'{k}={x}' for k, x in fields if x)})"
    return ascii(value)


def _imports(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, with the dotted name of what it stands for."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top
    elif isinstance(node, ast.ImportFrom):
        start = "." * node.level + (f"{node.module}." if node.module else "")
        yield from ((alias.asname or alias.name, start + alias.name) for alias in node.names)


def _dotted(node: ast.AST, bound: dict[str, str]) -> str | None:
    if isinstance(node, ast.Attribute):
        return (start := _dotted(node.value, bound)) and f"{start}.{node.attr}"
    return bound.get(node.id) if isinstance(node, ast.Name) else None
