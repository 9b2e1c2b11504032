"""Which of a file's columns holds each field of a record: by its usual header, or by a spec."""

import math
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Discriminator, Field, Tag, field_validator, model_validator

from eyescribe_data.documents import Document, Section, parse, read_yaml
from eyescribe_data.errors import InputError, nearest, shortened
from eyescribe_data.fields import ARTERY_NAMES, EYE_NAMES, INDEX_NAMES
from eyescribe_data.privacy.columns import is_prose
from eyescribe_data.privacy.patients import source_named
from eyescribe_data.record import Eye
from eyescribe_data.splits import SHARES, Shares, Splitting
from eyescribe_data.text import Language, normalise

# By field. The first that a file has is taken.
USUAL_HEADERS = {
    "id": ("id", "uid", "record_id", "image_id"),
    "patient_id": (
        *("patient_id", "subject_id", "患者编号", "患者id", "病历号", "mrn", "patient_number"),
        *("patient_no", "pid", "pt_id", "medical_record_number", "medical_record_no"),
        *("hospital_number", "hospital_no", "nhs_number", "participant_id", "patient", "subject"),
        *("subject_number", "subject_no", "participant_number"),
        *("病人id", "病人编号", "患者号", "病人号", "病案号", "住院号", "门诊号", "登记号"),
    ),
    "number": ("ultrasound_number", "ultrasound_no", "ultrasound_id", "超声号", "检查号"),
    "source": ("patient_source",),
    "eye": ("eye", "side", "laterality", "眼别"),
    "image": (
        *("image", "images", "image_path", "image_paths", "图像", "图片"),
        *("image_name", "image_file", "filename", "fundus", "文件名"),
    ),
    "report": (
        *("report", "finding", "findings", "clinical_description", "报告", "report_text"),
        *("description", "描述", "所见", "检查所见", "超声所见", "影像所见", "超声描述"),
    ),
    "impression": (
        *("impression", "impressions", "conclusion", "conclusions", "diagnosis", "assessment"),
        *(
            "超声提示",
            "超声诊断",
            "影像诊断",
            "诊断意见",
            "检查结论",
            "印象",
            "提示",
            "结论",
            "诊断",
        ),
    ),
    "keywords": ("keywords", "keyword", "关键词", "diagnostic_keywords"),
    "split": ("split", "划分"),
    "lesion_boxes": ("lesion_boxes",),
    **{f"{a}_{i}": (f"{a}_{i}",) for a in ARTERY_NAMES for i in INDEX_NAMES},
}
_OF_THE_ROW = {"id", "patient_id", "source", "number", "eye", "split"}
Usual = dict[tuple[str, Eye | None], list[str]]

# For the header keys of columns that no field takes.
_PATIENT = re.compile(
    r"patient|subject|participant|(?:^|_)(?:mrn|pt|pat|uhid|emr|ehr|nhs|chart|person)(?:_|id|no|$)"
    r"|(?:hosp\w*|record|admission|case|clinic)_?(?:no|num|id|#)|患者|病人|病[历案例]|住院|门诊|卡号"
)
_ABOUT_A_PATIENT = re.compile(
    r"(?:^|_|patient)(?:age|sex|gender|dob|birth|race|ethnic|history|type|class|date|note|positi)"
    r"|年龄|性别|出生|类型|来源|病史|日期|时间|科室"
)
_NAME = re.compile(r"(?:(?:patient|pt|full)_?)?name|(?:患者|病人)?姓名")
_REPORT = re.compile(
    r"impress|conclu|diagnos|finding|report|interpret|opinion|诊断|印象|提示|结论|所见|报告"
)
_ABOUT_A_REPORT = re.compile(
    r"(?:^|_)(?:id|no|number|date|time|by|code|icd\d*|status|type|path|file|doctor|physician)(?:_|$)"
    r"|referr|reporter|reporting|clinical_diag|临床诊断|日期|时间|医[生师]|状态|[号码人者]$"
)

GRADE, LABEL, OWN = "grade ", "label ", "own "
"""With its name, the field of a grade, of a yes-or-no label, and of one of the user's columns."""
MAX_BANDS = 30

SPEC_FILE = "eyescribe-spec.yaml"
"""Beside the imported file, it applies unless another is named."""


def header_key(header: str) -> str:
    """A header in the form that is compared, so that `Patient ID ` is `patient_id`."""
    return re.sub(r"[\s_()\[\].:-]+", "_", normalise(header).lower()).strip("_")


def usual_columns(keys: Iterable[str]) -> Usual:
    """The columns whose headers need no spec.

    By field, and by eye for headers such as `left_image`. Only images have several columns.
    """
    by_name: Usual = {}
    for key in keys:
        name, eye = _without_eye(key)
        name = re.sub(r"^(image|image_path|图像|图片)_?\d{1,2}$", r"\1", flow_field(name) or name)
        by_name.setdefault((name.replace("_", ""), eye), []).append(key)
    found = {}
    for field, names in USUAL_HEADERS.items():
        for eye in [None] if field in _OF_THE_ROW else [None, *EYE_NAMES]:
            for name in names:
                if columns := by_name.get((name.replace("_", ""), eye)):
                    found[field, eye] = columns
                    break
            if (field, None) in found:
                break
    return found


def check_distinct(usual: Usual, used: Iterable[str], headers: Sequence[str]) -> None:
    twice = [key for key in used if headers.count(key) > 1]
    twice += [field for (field, _), keys in usual.items() if keys[1:] and field != "image"]
    if twice:
        raise InputError(f"it has two columns named {twice[0]}. Rename one.")


def flow_field(key: str) -> str | None:
    """The blood-flow field that a header names: `SVp (OA)` and `眼动脉PSV` are both oa_psv."""
    for artery, arteries in ARTERY_NAMES.items():
        for index, indices in INDEX_NAMES.items():
            either_way = f"(?:{arteries})_?(?:{indices})|(?:{indices})_?(?:{arteries})"
            if re.fullmatch(f"(?:{either_way})(?:_cm/s)?", key):
                return f"{artery}_{index}"
    return None


def named(key: str, names: Mapping[str, str]) -> str | None:
    """Which artery, or which index, a header or a cell stands for."""
    return next((n for n, way in names.items() if re.fullmatch(f"(?:{way})(?:_cm/s)?", key)), None)


def side_named(key: str) -> Eye | None:
    """The eye that a header or a folder stands for, if it says nothing else."""
    word = key.removesuffix("_eye").removesuffix("_eyes")
    return next((eye for eye, names in EYE_NAMES.items() if word in names), None)


def _without_eye(key: str) -> tuple[str, Eye | None]:
    for eye, names in EYE_NAMES.items():
        latin = "|".join(name for name in names if name.isascii())
        chinese = "|".join(sorted((name for name in names if not name.isascii()), reverse=True))
        side = rf"^(?:{latin})(?:_eye)?_|_(?:{latin})(?:_eye)?$|^(?:{chinese})_?|_?(?:{chinese})$"
        rest, count = re.subn(side, "", key, count=1)
        if count:
            return rest, eye
    return key, None


class Column(Section):
    column: tuple[str, ...] = Field(min_length=1)
    """Several are joined, a line each."""
    pattern: re.Pattern[str] | None = None
    """The field is this expression's first group, and empty where it does not match."""
    values: dict[str, str] = Field(default_factory=dict)
    """What each text stands for, whatever its case. Any other is left as it is."""
    optional: bool = False
    """In a file without this column, the field is looked for under its usual headers."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _from_headers(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str | list) else value

    @field_validator("column", mode="before")
    @classmethod
    def _from_header(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("values", mode="before")
    @classmethod
    def _quoted(cls, values: Any) -> Any:
        if isinstance(values, dict) and any(
            isinstance(v, bool) for v in [*values, *values.values()]
        ):
            raise ValueError("put yes, no, true and false in quotation marks")
        return values

    def extract(self, cells: Mapping[str, str]) -> str:
        text = "\n".join(filter(None, map(cells.get, self.column)))
        if self.pattern:
            match = self.pattern.search(text)
            text = (match[min(1, self.pattern.groups)] or "") if match else ""
        spellings = text.casefold(), text.removesuffix(".0")  # pandas writes the code 1 as 1.0
        return next((new for old, new in self.values.items() if old.casefold() in spellings), text)


class ByEye(Section):
    """A row holds this field for both eyes. Its `eye`, if it has one, says which applies."""

    left: Column
    right: Column


def _kind(value: Any) -> str:
    sided = isinstance(value, dict) and value.keys() & ByEye.model_fields.keys()
    return "by eye" if sided or isinstance(value, ByEye) else "column"


Mapped = Annotated[
    Annotated[Column, Tag("column")] | Annotated[ByEye, Tag("by eye")], Discriminator(_kind)
]
Columns = dict[tuple[str, Eye | None], Column]
"""By field, and by eye if the field has a column for each."""


class GradeColumn(Section):
    """An ordered label: numbers by the lower bound of each band, or texts by their `order`."""

    column: Mapped
    bands: dict[str, float] = Field(default_factory=dict)
    order: list[str] = Field(default_factory=list)

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="after")
    def _one_scale(self) -> Self:
        if bool(self.bands) == bool(self.order) or not 2 <= len(self.names) <= MAX_BANDS:
            raise ValueError(f"give either `bands` or `order`, with 2 to {MAX_BANDS} names")
        alike = len({name.casefold() for name in self.names}) < len(self.names)
        if alike or len(set(self.bands.values())) < len(self.bands):
            raise ValueError("each band needs a name and a lower bound of its own")
        return self

    @property
    def names(self) -> list[str]:
        return self.order or sorted(self.bands, key=self.bands.__getitem__)

    def band_of(self, cell: str) -> str | None:
        """The band of a value, or None if it is in none."""
        text, number = normalise(cell).strip().casefold(), math.nan
        with suppress(ValueError):
            number = float(text.replace(",", "."))
        if self.order:  # a spreadsheet may hold the grade 2 as 2.0
            return next((n for n in self.order if n.casefold() in (text, f"{number:g}")), None)
        reached = [name for name in self.names if self.bands[name] <= number < math.inf]
        return reached[-1] if reached else None


class Spec(Document):
    columns: dict[str, Mapped] = Field(default_factory=dict)
    """By field. Fields that are left out are looked for under their usual headers."""
    grades: dict[str, GradeColumn] = Field(default_factory=dict)
    """By the name of what is graded."""
    labels: dict[str, Mapped] = Field(default_factory=dict)
    """Columns of 1 and 0, by the keyword that a 1 gives. A list stands for their own headers."""
    keep: dict[str, Mapped] = Field(default_factory=dict)
    """Columns to keep whatever they look like, by the names that they get. Or a list, likewise."""
    ignore: list[str] = Field(default_factory=list)
    """Columns that are left out on purpose."""
    sheet: str | None = None
    """The workbook's sheet, if several have a table."""
    source: str | None = None
    """Whose patient ids these are. By default they are the user's own hospital's."""
    images: Path = Path()
    """The image folder, from the folder of the imported file."""
    flow: Path | None = None
    """A separate blood-flow table, likewise."""
    eye_from_name: bool | None = None
    """Whether images are named as in paper 2. By default, only in that paper's own layout."""
    flow_for_both_eyes: bool = False
    """Blood flow that names no eye belongs to both."""
    last_row_counts: bool = False
    """The file is a history, in which a row replaces any earlier one with its id."""
    language: Language | None = None
    dictionary: list[str] = Field(default_factory=list)
    synthetic: bool = False
    split: Splitting = "stated"
    split_seed: int = 0
    split_shares: Shares = SHARES

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @field_validator("labels", "keep", mode="before")
    @classmethod
    def _by_name(cls, value: Any) -> Any:
        return {str(header): str(header) for header in value} if isinstance(value, list) else value

    @field_validator("split_shares")
    @classmethod
    def _whole(cls, shares: Shares) -> Shares:
        if min(shares) < 0 or not math.isclose(sum(shares), 1):
            raise ValueError("the shares of train, val and test must add up to 1")
        return shares

    @field_validator("columns")
    @classmethod
    def _known_fields(cls, columns: dict[str, Mapped]) -> dict[str, Mapped]:
        for field in columns.keys() - USUAL_HEADERS.keys():
            raise ValueError(f"unknown field {field}. {nearest(field, USUAL_HEADERS)}".rstrip("."))
        return columns

    @property
    def draw(self) -> tuple[int, Shares] | None:
        """What decides a patient's split where no file states it."""
        return (self.split_seed, self.split_shares) if self.split in ("stated", "patient") else None

    @property
    def stated_source(self) -> str | None:
        return None if self.source is None else source_named(self.source)

    @property
    def kept_columns(self) -> list[str]:
        return [*map(header_key, self.keep)]

    def named_headers(self) -> list[str]:
        mapped = [*self.labels.values(), *self.keep.values()]
        sides = (c for m in mapped for c in ([m.left, m.right] if isinstance(m, ByEye) else [m]))
        return [header for column in sides for header in column.column]

    def locate(self, headers: Sequence[str]) -> Columns:
        """Each field's columns among `headers`. Raises if they will not do."""
        found: Columns = {}
        headers = [key for key in headers if key not in map(header_key, self.ignore)]
        graded = {GRADE + name: grade.column for name, grade in self.grades.items()}
        graded |= {LABEL + name: column for name, column in self.labels.items()}
        kept = {OWN + header_key(name): column for name, column in self.keep.items()}
        for field, mapped in (self.columns | graded | kept).items():
            sides: dict[Eye | None, Column] = (
                {"left": mapped.left, "right": mapped.right}
                if isinstance(mapped, ByEye)
                else {None: mapped}
            )
            for eye, named in sides.items():
                keys = tuple(map(header_key, named.column))
                if not (lacking := [n for n in named.column if header_key(n) not in headers]):
                    found[field, eye] = named.model_copy(update={"column": keys})
                elif not named.optional:
                    raise InputError(
                        f"there is no column {lacking[0]}, which the spec or --keep names. "
                        f"Correct either. {headers_seen(headers)}"
                    )
        # A spec that names the report's columns has named all of them.
        taken = {field for field, _ in found} | (
            {"impression"} if "report" in self.columns else set()
        )
        of_grades = {key for (field, _), c in found.items() if field in graded for key in c.column}
        others = usual_columns(key for key in headers if key not in of_grades)
        usual = {key: columns for key, columns in others.items() if key[0] not in taken}
        found |= {key: Column(column=tuple(columns)) for key, columns in usual.items()}
        self.check_fields({field for field, _ in found}, headers)
        check_distinct(usual, [key for c in found.values() for key in c.column], headers)
        return found

    def check_fields(self, fields: Collection[str], headers: Sequence[str]) -> None:
        if "image" not in fields:
            raise InputError(
                "it needs an `image` column. Correct the header, or name that column with --spec, "
                "in a file that says `columns: {image: HEADER}`. " + headers_seen(headers)
            )


def headers_seen(headers: Sequence[str]) -> str:
    return f"The headers are {shortened(', '.join(filter(None, headers)), 1000)}."


def says_what_is_seen(fields: Iterable[str]) -> bool:
    """Whether any of them is a report or a label."""
    return any(
        f in ("report", "impression", "keywords") or f.startswith((GRADE, LABEL)) for f in fields
    )


def check_unused(key: str, cells: Sequence[str], fields: Collection[str], spec: Spec) -> None:
    """Refuses to leave out a column that looks like a patient's id or a part of the report."""
    filled, remedy = [cell for cell in cells if cell], None
    if is_prose(filled) and not says_what_is_seen(fields):
        remedy = "looks like the report. Rename it `report`, map it with --spec"
    elif _REPORT.search(key):
        if holds_text(filled) and not (_ABOUT_A_REPORT.search(key) or "report" in spec.columns):
            remedy = "looks like part of the report. Add it to `report` with --spec"
    elif "patient_id" in fields:
        return
    elif _NAME.fullmatch(key):
        if len(set(filled)) < len(filled):
            remedy = "names a patient twice. Give each patient a number in a column `patient_id`"
    elif filled and _PATIENT.search(key) and not _ABOUT_A_PATIENT.search(key):
        remedy = f"looks like a patient's id. Pass --spec with `columns: {{patient_id: {key}}}`"
    if remedy:
        raise InputError(
            f"the column {key} would be lost, and it {remedy}, or leave it out with "
            f"--ignore {shlex.quote(key)}."
        )


def holds_text(cells: Iterable[str]) -> bool:
    """Whether a column holds text, and not numbers such as grades or a label's 0 and 1."""
    return any(re.search(r"[^\W\d_]", cell) for cell in cells)


def load_spec(path: Path | None) -> Spec:
    return parse(Spec, read_yaml(path), str(path)) if path else Spec()
