"""Studies in the storage.

studies/<name>/study.json                    its design, with the texts that are shown
studies/<name>/ratings/<rater>/<item>.json   one rating, written once
"""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import Field

from eyescribe.study.design import Condition, Design, Item, Part
from eyescribe_data.documents import Document, parse_json
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.storage import Location
from eyescribe_data.store import check_name

SCALE = range(1, 6)
DESIGN = "study.json"


class Rating(Document):
    rater: str
    case: str
    part: Part
    condition: Condition
    score: int = Field(ge=SCALE[0], le=SCALE[-1])
    time: datetime


@dataclass(frozen=True)
class Study:
    folder: Location
    design: Design

    def rated_by(self, rater: str) -> set[str]:
        """The items' tokens."""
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
        """In the order in which they were given."""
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
        return self.folder / "ratings" / hashlib.sha256(rater.encode()).hexdigest()[:16]


class Studies:
    def __init__(self, storage: Location) -> None:
        self._root = storage / "studies"

    def names(self) -> list[str]:
        return [name for name in self._root.names() if (self._root / name / DESIGN).exists()]

    def open(self, name: str) -> Study:
        if name not in self.names():
            raise InputError(
                f"Unknown study {name}. {nearest(name, self.names())} "
                "`eyescribe study create` adds one."
            )
        file = self._root / name / DESIGN
        return Study(self._root / name, parse_json(Design, file.read(), str(file)))

    def check_free(self, name: str) -> None:
        check_name(name)
        if name in self.names():
            raise InputError(f"There is a study {name} already. Choose another name.")

    def add(self, design: Design) -> Study:
        self.check_free(design.name)
        (self._root / design.name / DESIGN).write(design.model_dump_json(indent=2).encode())
        return self.open(design.name)
