"""HTML pages, whose text the browser draws, and a font for drawing Chinese into pictures."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from eyescribe_data.documents import write_file

TEMPLATES = Path(__file__).with_name("templates")

_CHINESE_FONTS = ("wqy", "notosanscjk", "sourcehansans", "msyh", "simhei", "pingfang", "stheiti")


def render(template: Path, /, **values: Any) -> bytes:
    """The template may extend `base.html`. Values are escaped."""
    templates = Environment(
        loader=FileSystemLoader([template.parent, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    return templates.get_template(template.name).render(values).encode(errors="replace")


def write_page(path: Path, template: str, **values: Any) -> None:
    write_file(path, render(TEMPLATES / template, **values))


def font_families(chinese: bool) -> list[str]:
    """The font families for matplotlib. Empty if Chinese is needed and no font has it."""
    from matplotlib import font_manager

    if not chinese:
        return ["DejaVu Sans"]
    if not (file := chinese_font()):
        return []
    font_manager.fontManager.addfont(file)
    return ["DejaVu Sans", font_manager.FontProperties(fname=file).get_name()]


def chinese_font() -> str | None:
    from matplotlib import font_manager  # slow to import, and pages do not need it

    files = sorted(font_manager.findSystemFonts())
    return next((file for name in _CHINESE_FONTS for file in files if name in file.lower()), None)
