"""HTML pages. The browser draws all their text, so Chinese needs no font here."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

HERE = Path(__file__).parent


def render(template: Path, /, **values: Any) -> bytes:
    """The template may extend `base.html`. Values are escaped."""
    templates = Environment(
        loader=FileSystemLoader([template.parent, HERE]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    return templates.get_template(template.name).render(values).encode(errors="replace")


def write_page(path: Path, template: str, **values: Any) -> None:
    path.write_bytes(render(HERE / template, **values))
