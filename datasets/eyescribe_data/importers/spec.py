"""Which of a file's columns holds each field of a record."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from eyescribe_data.documents import Document, Section, parse, read_yaml
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.record import FLOW_FIELDS
from eyescribe_data.text import Language, normalise

# Headers that need no spec. The first that a file has is taken.
USUAL_HEADERS = {
    "id": ("id", "uid"),
    "patient_id": ("patient_id", "subject_id"),
    "eye": ("eye",),
    "image": ("image", "images", "image_path"),
    "report": ("report", "finding"),
    "keywords": ("keywords",),
    "split": ("split",),
    **{name: (name,) for name in FLOW_FIELDS},
}


def header_key(header: str) -> str:
    """`Patient ID ` and `patient_id` are the same header."""
    return re.sub(r"[\s_-]+", "_", normalise(header).strip().lower())


class Column(Section):
    column: str
    pattern: re.Pattern[str] | None = None
    """The field is this expression's first group, and empty where it does not match."""

    @model_validator(mode="before")
    @classmethod
    def _from_header(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value

    def extract(self, cell: str) -> str:
        if self.pattern is None:
            return cell
        match = self.pattern.search(cell)
        return (match[min(1, self.pattern.groups)] or "") if match else ""


class ByEye(Section):
    """A row holds this field for both eyes. Its `eye` says which applies."""

    left: Column
    right: Column


def _kind(value: Any) -> str:
    sided = isinstance(value, dict) and value.keys() & ByEye.model_fields.keys()
    return "by eye" if sided or isinstance(value, ByEye) else "column"


Mapped = Annotated[
    Annotated[Column, Tag("column")] | Annotated[ByEye, Tag("by eye")], Discriminator(_kind)
]
Columns = dict[tuple[str, str | None], Column]
"""By field, and by eye if the field has a column for each."""


class Spec(Document):
    columns: dict[str, Mapped] = Field(default_factory=dict)
    """By field. Fields that are left out are looked for under their usual headers."""
    images: Path = Path()
    """The image folder, from the folder of the imported file."""
    language: Language | None = None
    dictionary: list[str] = Field(default_factory=list)
    split_seed: int = 0

    @field_validator("columns")
    @classmethod
    def _known_fields(cls, columns: dict[str, Mapped]) -> dict[str, Mapped]:
        for field in columns.keys() - USUAL_HEADERS.keys():
            raise ValueError(f"unknown field {field}. {nearest(field, USUAL_HEADERS)}".rstrip("."))
        return columns

    def locate(self, headers: Iterable[str]) -> Columns:
        """Each field's column among `headers`, by `header_key`. Raises if they will not do."""
        present = {header_key(header) for header in headers}
        found: Columns = {}
        for field, mapped in self.columns.items():
            for eye, named in mapped if isinstance(mapped, ByEye) else [(None, mapped)]:
                key = header_key(named.column)
                if key not in present:
                    raise InputError(f"there is no column {named.column}, which the spec names")
                found[field, eye] = named.model_copy(update={"column": key})
        for field, usual in USUAL_HEADERS.items():
            if field not in self.columns and (matches := [key for key in usual if key in present]):
                found[field, None] = Column(column=matches[0])
        fields = {field for field, _ in found}
        if "image" not in fields or not fields & {"report", "keywords"}:
            raise InputError("it needs an `image` column, and `report` or `keywords`")
        return found


def load_spec(path: Path | None) -> Spec:
    return parse(Spec, read_yaml(path), str(path)) if path else Spec()
