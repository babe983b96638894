"""The templates of the report and of `sdc inspect`. They escape every value."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..core.counts import counted
from ..core.names import shown_setting
from .glossary import Glossary
from .numbers import ESTIMATE

TEMPLATES = Path(__file__).with_name("templates")


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def split_estimate(cell: str) -> tuple[str, str]:
    """A mean and its interval, or else the whole cell and nothing."""
    found = ESTIMATE.fullmatch(cell)
    return (found[1], cell[found.end(1) :]) if found else (cell, "")


def render(
    template: str, folder: Path = TEMPLATES, names: Mapping[str, str] | None = None, **values: Any
) -> str:
    """A template in another folder may include ours. `names` adds meanings to the glossary."""
    glossary = Glossary(names or {})
    templates = Environment(
        loader=FileSystemLoader([folder, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"data_url": data_url, "split_estimate": split_estimate}
    templates.filters |= {"explained": glossary.explained, "terms_of": glossary.terms_of}
    templates.filters |= {"counted": counted, "shown_setting": shown_setting}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template(template).render(**values)
