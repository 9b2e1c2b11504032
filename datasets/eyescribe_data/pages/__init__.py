"""Pages to open from disk. The browser draws all their text, so Chinese needs no font here."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def write_page(path: Path, template: str, **values: Any) -> None:
    templates = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    path.write_bytes(templates.get_template(template).render(values).encode(errors="replace"))
