"""A row to a record that lacks only its images' bytes."""

import ast
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from eyescribe_data.blood_flow import check_flow
from eyescribe_data.errors import InputError
from eyescribe_data.fields import (
    parse_eye,
    parse_id,
    parse_keywords,
    parse_patient,
    parse_readings,
    parse_report,
    parse_split,
    split_named,
)
from eyescribe_data.images import MAX_IMAGES, MAX_PIXELS
from eyescribe_data.importers.flow_table import FlowTable
from eyescribe_data.importers.image_folder import ImageFolder
from eyescribe_data.importers.rows import Row
from eyescribe_data.importers.spec import Spec
from eyescribe_data.paper_names import PaperName
from eyescribe_data.record import FLOW_FIELDS, Box, Record, Split
from eyescribe_data.splits import random_split, split_of
from eyescribe_data.text import normalise

_BOXES = TypeAdapter(list[Box])


class Draft(NamedTuple):
    record: Record
    files: list[Path]


class Drafter:
    def __init__(
        self, rows: Sequence[Row], spec: Spec, folder: ImageFolder, flow: FlowTable | None
    ) -> None:
        self.spec, self.folder, self.flow = spec, folder, flow
        self.stated_splits: dict[str, Split] = {}
        for row in rows if spec.split == "stated" else ():
            if split := split_named(row.fields.get("split", "")):
                with suppress(InputError):  # that row is rejected in its turn
                    self.stated_splits[self._patient(row) or ""] = split
        if flow:
            flow.restore_zeros(key for row in rows for key in self._keys(row))

    def _keys(self, row: Row) -> list[str]:
        """What a flow table may call it."""
        keys = [normalise(row.fields.get(field, "")) for field in ("id", "number", "patient_id")]
        if name := self.spec.eye_from_name and paper_name(row):
            keys = [key for key in keys if key != name.number.lstrip("0")]
            keys += [name.number, str(name.of_eye)]
        return keys

    def draft(self, row: Row) -> Draft:
        if row.fault:
            raise InputError(row.fault)
        fields = defaultdict(str, row.fields)
        names = _image_names(row)
        if not 1 <= len(names) <= MAX_IMAGES:
            raise InputError(f"it names {len(names)} images. A record has 1 to {MAX_IMAGES}.")
        files = [self.folder.find(name) for name in names]
        report = parse_report(fields["report"])
        keywords = parse_keywords(_items(fields["keywords"]))
        if not report and not keywords:
            raise InputError("it has neither a report nor keywords. Fill one in.")

        record_id, number = parse_id(fields["id"]), parse_id(fields["number"])
        patient, eye = self._patient(row), parse_eye(fields["eye"])
        if name := self.spec.eye_from_name and paper_name(row):
            if eye not in (None, name.eye):
                raise InputError(f"its eye is {eye}, but {name} names the other. Correct either.")
            eye, number = name.eye, number or name.number
            if record_id.lstrip("0") in ("", name.number.lstrip("0")):  # both eyes have that id
                record_id = str(name)
        record_id = record_id or normalise(files[0].relative_to(self.folder.root).as_posix())

        flow = parse_readings({name: fields[name] for name in FLOW_FIELDS})
        check_flow(flow or {})
        if joined := self.flow and self.flow.flow_of(record_id, number, patient or "", eye):
            if flow not in (None, joined):
                raise InputError("its blood flow differs from the flow table's. Keep one.")
            flow = joined
        record = Record(
            id=record_id,
            patient_id=patient,
            eye=eye,
            images=[],
            report=report,
            keywords=keywords,
            blood_flow=flow,
            boxes=_boxes(fields["lesion_boxes"], len(files)),
            split=self._split(fields["split"], patient, record_id),
        )
        return Draft(record, files)

    def _patient(self, row: Row) -> str | None:
        """An examination's number stands in for a missing id, which keeps its eyes together."""
        name = self.spec.eye_from_name and paper_name(row)
        number = row.fields.get("number") or (name.number if name else "")
        return parse_patient(row.fields.get("patient_id", "")) or parse_patient(number)

    def _split(self, stated: str, patient: str | None, record_id: str) -> Split:
        seed, shares = self.spec.split_seed, self.spec.split_shares
        if self.spec.split == "random":
            return random_split(record_id, seed, shares)
        if stated and self.spec.split == "stated":
            return parse_split(stated)
        if patient and patient in self.stated_splits:
            return self.stated_splits[patient]
        return split_of(patient or record_id, seed, shares)


def paper_name(row: Row) -> PaperName | None:
    """That of its first image, if all its images are of one eye."""
    names = [PaperName.of(PureWindowsPath(normalise(name)).stem) for name in _image_names(row)]
    eyes = {name and (name.number, name.eye) for name in names}
    return names[0] if len(eyes) == 1 else None


def _image_names(row: Row) -> list[str]:
    # A comma may be part of a name, so it separates only after a file's suffix.
    text = re.sub(r"(\.[A-Za-z]{3,4})\s*[,，、]", r"\1\n", _items(row.fields.get("image", "")))
    return [name.strip() for name in re.split("[\n;；|]", text) if name.strip()]


def _items(cell: str) -> str:
    """pandas writes a list into a cell as ['a', 'b']."""
    if re.fullmatch(r"""\[(?:['"].{0,20000}['"])?\]""", cell):
        with suppress(ValueError, SyntaxError, TypeError):
            return "\n".join(ast.literal_eval(cell))
    return cell


def _boxes(text: str, images: int) -> list[Box]:
    with suppress(ValidationError):
        boxes = _BOXES.validate_json(text or "[]")
        if all(
            0 <= box["image"] < images
            and 0 <= box["left"] < box["right"] <= MAX_PIXELS
            and 0 <= box["top"] < box["bottom"] <= MAX_PIXELS
            for box in boxes
        ):
            return boxes
    raise InputError(
        "its lesion_boxes are not a list of {image, finding, left, top, right, bottom} "
        "on its images. Correct them."
    )
