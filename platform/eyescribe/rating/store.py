"""What a study shows, in which order, and how it is stored with its ratings.

studies/<name>/study.json                    its design, with the texts that are shown
studies/<name>/raters/<rater>.json           the name of a rater who was given a link
studies/<name>/ratings/<rater>/<item>.json   one rating, written once
"""

import hashlib
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from eyescribe import migrations
from eyescribe.inference.bundle import TrainingData
from eyescribe_data.documents import Document, Section, parse_json
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.privacy.patients import OWN, Patient
from eyescribe_data.storage import Location
from eyescribe_data.store import check_name
from eyescribe_data.text import Language, Tokenizer, normalise

Part = Literal["quality", "interpretability"]
Condition = Literal["generated", "true", "without_keywords", "with_keywords"]

CONDITIONS: dict[Part, tuple[Condition, Condition]] = {
    "quality": ("true", "generated"),
    "interpretability": ("without_keywords", "with_keywords"),
}
"""A part's difference is its second minus its first."""

# Interpretability shows which reports are generated, so it follows quality. A rater who has seen
# a report's keywords cannot forget them, so those come last.
_STAGES: dict[Condition, int] = {
    "true": 0,
    "generated": 0,
    "without_keywords": 1,
    "with_keywords": 2,
}

SCALE = range(1, 6)
DESIGN = "study.json"
MAX_NAME = 60


class Case(Section):
    id: str
    patient: tuple[str, str]
    """`patient` and their id, or `record` and its id if it has no patient's."""
    source: str = OWN
    true: str
    generated: str
    keywords: list[str]
    """The keywords that the report was written from."""

    @property
    def whose(self) -> Patient:
        kind, name = self.patient
        return Patient.of(name, self.source) if kind == "patient" else Patient.of_record(name)


@dataclass(frozen=True)
class Item:
    """One screen of a study: a report to rate, with its images."""

    token: str
    """Its name in the browser. Nothing can be learned from it without the study's secret."""
    case: Case
    part: Part
    condition: Condition

    @property
    def report(self) -> str:
        return self.case.true if self.condition == "true" else self.case.generated

    @property
    def keywords(self) -> list[str]:
        return self.case.keywords if self.condition == "with_keywords" else []


class Design(Document):
    name: str
    model: str
    dataset: TrainingData
    split: str
    language: Language
    seed: int
    parts: tuple[Part, ...]
    cases: list[Case]
    warnings: list[str]
    secret: str
    """Never sent to a browser."""

    def items(self) -> list[Item]:
        return [
            Item(self._digest(case.id, condition), case, part, condition)
            for part in self.parts
            for condition in CONDITIONS[part]
            for case in self.cases
        ]

    def order_for(self, rater: str) -> list[Item]:
        """The items in a rater's own random order, the same whenever they come back."""
        return sorted(
            self.items(),
            key=lambda item: (_STAGES[item.condition], self._digest(rater, item.token)),
        )

    def link_of(self, rater: str) -> str:
        """The part of a rater's address that is theirs alone."""
        return self._digest("link", rater)

    def _digest(self, *parts: str) -> str:
        return hashlib.blake2b(repr(parts).encode(), key=self.secret.encode()).hexdigest()[:24]


def new_secret() -> str:
    return secrets.token_hex(16)


def in_one_style(report: str, tokenizer: Tokenizer) -> str:
    """A report as the model would print it, since capitals and spacing would betray its source."""
    text = tokenizer.join(tokenizer.split(report))
    return re.sub(r"\[ ([^][]*) \]", r"[\1]", text)


class Rating(Document):
    rater: str
    case: str
    part: Part
    condition: Condition
    score: int = Field(ge=SCALE[0], le=SCALE[-1])
    time: datetime


class Invitation(Document):
    rater: str


@dataclass(frozen=True)
class ReaderStudy:
    folder: Location
    design: Design

    def raters(self) -> list[str]:
        """The raters who were invited, and those who have rated."""
        folder = self.folder / "raters"
        files = (folder / name for name in folder.names() if name.endswith(".json"))
        invited = {parse_json(Invitation, file.read(), str(file)).rater for file in files}
        return sorted(invited | {rating.rater for rating in self.ratings()})

    def invite(self, name: str) -> str:
        """Add a rater. A name that differs only in case, spaces or punctuation is a known one."""

        def letters(text: str) -> str:
            return re.sub(r"[\W_]", "", normalise(text).casefold())

        if not letters(name) or len(name) > MAX_NAME:
            raise InputError(
                f"A rater's name needs a letter or digit, and at most {MAX_NAME} characters."
            )
        known = (rater for rater in self.raters() if letters(rater) == letters(name))
        rater = next(known, " ".join(name.split()))
        file = self.folder / "raters" / f"{_hashed(rater)}.json"
        file.write(Invitation(rater=rater).model_dump_json().encode())
        return rater

    def remove_cases(self, ids: Collection[str]) -> None:
        """Remove these cases, with their ratings."""
        for rater in self.raters():
            for item in (item for item in self.design.items() if item.case.id in ids):
                (self._of(rater) / f"{item.token}.json").delete_file()
        cases = [case for case in self.design.cases if case.id not in ids]
        design = self.design.model_copy(update={"cases": cases})
        (self.folder / DESIGN).write(design.model_dump_json(indent=2).encode())

    def rated_by(self, rater: str) -> set[str]:
        """The tokens of the items that this rater has rated."""
        return {name.removesuffix(".json") for name in self._of(rater).names()}

    def add(self, rater: str, item: Item, score: int) -> None:
        rating = Rating(
            rater=rater,
            case=item.case.id,
            part=item.part,
            condition=item.condition,
            score=score,
            time=datetime.now(UTC),
        )
        (self._of(rater) / f"{item.token}.json").write(rating.model_dump_json().encode())

    def ratings(self) -> list[Rating]:
        """Every rating, in the order in which they were given."""
        root = self.folder / "ratings"
        files = (
            root / rater / name
            for rater in root.names()
            if not rater.startswith(".")
            for name in (root / rater).names()
            if name.endswith(".json")
        )
        return sorted((parse_json(Rating, f.read(), str(f)) for f in files), key=lambda r: r.time)

    def _of(self, rater: str) -> Location:
        return self.folder / "ratings" / _hashed(rater)


def _hashed(rater: str) -> str:
    return hashlib.sha256(rater.encode()).hexdigest()[:16]


class ReaderStudies:
    def __init__(self, storage: Location) -> None:
        self._root = storage / "studies"

    def names(self) -> list[str]:
        return [name for name in self._root.names() if (self._root / name / DESIGN).exists()]

    def open(self, name: str) -> ReaderStudy:
        if name not in self.names():
            raise InputError(
                f"Unknown study {name}. {nearest(name, self.names())} "
                "`eyescribe study create` adds one."
            )
        file = self._root / name / DESIGN
        return ReaderStudy(
            self._root / name, parse_json(Design, migrations.study_design(file.read()), str(file))
        )

    def check_free(self, name: str) -> None:
        check_name(name)
        if name in self.names():
            raise InputError(f"There is a study {name} already. Choose another name.")

    def add(self, design: Design) -> ReaderStudy:
        self.check_free(design.name)
        (self._root / design.name / DESIGN).write(design.model_dump_json(indent=2).encode())
        return self.open(design.name)
