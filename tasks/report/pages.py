"""The templates of the report and of `sdc inspect`. They escape every value."""

import base64
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..core.names import shown_setting
from .glossary import TERMS, explained
from .numbers import ESTIMATE

TEMPLATES = Path(__file__).with_name("templates")


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def split_estimate(cell: str) -> tuple[str, str]:
    """A mean and its interval, or else the whole cell and nothing."""
    found = ESTIMATE.fullmatch(cell)
    return (found[1], cell[found.end(1) :]) if found else (cell, "")


def render(template: str, folder: Path = TEMPLATES, **values: object) -> str:
    """A template in another folder may include ours."""
    templates = Environment(
        loader=FileSystemLoader([folder, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"data_url": data_url, "split_estimate": split_estimate}
    templates.filters |= {"explained": explained, "shown_setting": shown_setting}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template(template).render(terms=TERMS, **values)
