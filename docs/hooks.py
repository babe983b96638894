"""What the site takes from elsewhere: the README, the changelog, two examples and docstrings."""

import inspect
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

import sdc

ROOT = Path(__file__).parents[1]
OUTSIDE = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "examples/tutorial.ipynb": "tutorial.ipynb",
    "examples/leaves.py": "leaves.txt",  # which a browser shows, where it would save a .py file
}


def on_files(files: Files, config: Any) -> None:
    for source, name in OUTSIDE.items():
        text = (ROOT / source).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, name, content=text))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    for source, name in OUTSIDE.items():
        markdown = markdown.replace(f"](../{source}", f"]({name}").replace(
            f"]({source}", f"]({name}"
        )
    if page.file.src_uri != "reference.md":
        return markdown
    names = [x for x in dir(sdc) if x[0] != "_" and callable(getattr(sdc, x))]
    return "\n\n".join([markdown, *map(describe, sorted(names, key=str.swapcase))])


def describe(name: str) -> str:
    thing = getattr(sdc, name)
    parts = [f"## sdc.{name}", _entry(f"sdc.{name}", thing)]
    for key, method in vars(thing).items() if inspect.isclass(thing) else ():
        if key[0] != "_" and inspect.isfunction(method) and method.__doc__:
            parts.append(_entry(f"{name}.{key}", method))
    return "\n\n".join(parts)


def _entry(name: str, thing: Any) -> str:
    if not thing.__doc__:
        raise ValueError(f"{name} has no docstring")
    signature = inspect.signature(thing)
    bare = [
        x.replace(annotation=x.empty) for x in signature.parameters.values() if x.name != "self"
    ]
    text = inspect.cleandoc(thing.__doc__)
    return f"**`{name}{inspect.Signature(bare)}`**\n\n{text}"
