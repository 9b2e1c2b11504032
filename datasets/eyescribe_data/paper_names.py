"""File names as paper 2 gives them: the ultrasound number, then the eye and the image's order."""

import re
from typing import NamedTuple

from eyescribe_data.record import Eye

EYE_DIGITS: dict[Eye, str] = {"left": "1", "right": "2"}


class PaperName(NamedTuple):
    number: str
    eye: Eye
    order: str
    """Empty for an eye's first image."""

    @classmethod
    def of(cls, stem: str) -> "PaperName | None":
        if match := re.fullmatch(r"(.+)_([12])(\d?)", stem):
            return cls(match[1], "left" if match[2] == "1" else "right", match[3])
        return None

    @property
    def of_eye(self) -> "PaperName":
        """The name that all images of this eye share."""
        return self._replace(order="")

    def __str__(self) -> str:
        return f"{self.number}_{EYE_DIGITS[self.eye]}{self.order}"
