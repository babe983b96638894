"""The templates of the report and of `sdc inspect`. They escape every value."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def render(template: str, **values: object) -> str:
    """`template` is a path from tasks/."""
    templates = Environment(
        loader=PackageLoader(__name__.rsplit(".", 2)[0], ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["data_url"] = data_url
    return templates.get_template(template).render(**values)
