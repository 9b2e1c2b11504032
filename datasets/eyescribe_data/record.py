"""The record, in Python and in Parquet."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import pyarrow as pa
from typing_extensions import TypedDict  # pydantic refuses typing's before Python 3.12

from eyescribe_data.privacy.patients import OWN, Patient

Split = Literal["train", "val", "test"]
Eye = Literal["left", "right"]
SPLITS: tuple[Split, ...] = get_args(Split)
EYES: tuple[Eye, ...] = get_args(Eye)

# Ophthalmic, central retinal and posterior ciliary artery, each with its peak systolic
# velocity and end-diastolic velocity (cm/s) and resistance index.
ARTERIES, INDICES = ("oa", "cra", "pca"), ("psv", "edv", "ri")
FLOW_FIELDS = tuple(f"{artery}_{index}" for artery in ARTERIES for index in INDICES)
Flow = dict[str, float | None]


class Box(TypedDict):
    """Where a finding is, in the pixels of `images[image]`."""

    image: int
    finding: str
    left: int
    top: int
    right: int
    bottom: int


class Grade(TypedDict):
    """A record's place on an ordered scale that a spec declares."""

    name: str
    band: str
    bands: list[str]
    """All of the scale's, from the lowest up."""


class Cell(TypedDict):
    """A record's value in one of the user's own columns. It is a number or a text."""

    name: str
    number: float | None
    text: str | None


KIND_COLUMN, ULTRASOUND = "image_kind", "ultrasound"
"""The column in which a DICOM import says what its images are, and one of its values."""


def shown(value: str | float) -> str:
    """A cell's value as a person writes it."""
    return value if isinstance(value, str) else f"{value:.12g}"


@dataclass(frozen=True, kw_only=True)
class Record:
    id: str
    patient_id: str | None = None
    eye: Eye | None = None
    images: list[bytes] = field(repr=False)
    """The files without their tags, but PNG for DICOM."""
    report: str | None = field(default=None, repr=False)
    keywords: list[str] = field(default_factory=list)
    blood_flow: Flow | None = None
    boxes: list[Box] = field(default_factory=list)
    split: Split
    grades: list[Grade] = field(default_factory=list)
    columns: list[Cell] = field(default_factory=list)
    source: str | None = None
    """Whose patient id it has. None is the user's own hospital."""

    @property
    def patient(self) -> Patient:
        return _patient(self.id, self.patient_id, self.source)


class Entry(NamedTuple):
    """A record without its images."""

    row: int
    id: str
    split: Split
    report: str
    keywords: list[str]
    flow: Flow | None
    patient_id: str | None
    eye: Eye | None
    grades: Sequence[Grade] = ()
    columns: Sequence[Cell] = ()
    source: str | None = None

    @property
    def values(self) -> dict[str, str | float]:
        """All that records can be grouped by: the user's columns, the grades and the eye."""
        values: dict[str, str | float] = {"eye": self.eye} if self.eye else {}
        values |= {cell["name"]: cell["text"] or cell["number"] or 0.0 for cell in self.columns}
        return values | {grade["name"]: grade["band"] for grade in self.grades}

    @property
    def patient(self) -> Patient:
        return _patient(self.id, self.patient_id, self.source)


def _patient(record_id: str, patient_id: str | None, source: str | None) -> Patient:
    return Patient.of(patient_id, source or OWN) if patient_id else Patient.of_record(record_id)


_BOX = pa.struct(
    (name, pa.string() if kind is str else pa.int32()) for name, kind in Box.__annotations__.items()
)
_GRADE = pa.struct([("name", pa.string()), ("band", pa.string()), ("bands", pa.list_(pa.string()))])
_CELL = pa.struct([("name", pa.string()), ("number", pa.float64()), ("text", pa.string())])
SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("patient_id", pa.string()),
        ("eye", pa.string()),
        ("images", pa.list_(pa.binary())),
        ("report", pa.string()),
        ("keywords", pa.list_(pa.string())),
        ("blood_flow", pa.struct((name, pa.float64()) for name in FLOW_FIELDS)),
        ("boxes", pa.list_(_BOX)),
        ("split", pa.string()),
        ("grades", pa.list_(_GRADE)),
        ("columns", pa.list_(_CELL)),
        ("source", pa.string()),
    ]
)
OPTIONAL_COLUMNS = ("grades", "columns", "source")
"""A shard may lack these, and where they are empty they do not count in a fingerprint."""
