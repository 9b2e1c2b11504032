"""A font for drawing Chinese into pictures."""

from matplotlib import font_manager

_CHINESE_FONTS = ("wqy", "notosanscjk", "sourcehansans", "msyh", "simhei", "pingfang", "stheiti")


def chinese_font() -> str | None:
    files = sorted(font_manager.findSystemFonts())
    return next((file for name in _CHINESE_FONTS for file in files if name in file.lower()), None)
