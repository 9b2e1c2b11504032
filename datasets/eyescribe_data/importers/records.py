"""A table's rows as candidate records, each with the files of its images."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path, PureWindowsPath

from pydantic import TypeAdapter, ValidationError

from eyescribe_data.errors import InputError
from eyescribe_data.fields import (
    PaperName,
    parse_eye,
    parse_id,
    parse_patient,
    parse_split,
    usable_flow,
)
from eyescribe_data.images import (
    MAX_BYTES,
    MAX_IMAGES,
    MAX_PIXELS,
    open_frames,
    picture_of,
    too_many_frames,
)
from eyescribe_data.importers.annotations import Annotator
from eyescribe_data.importers.flow_table import FlowTable
from eyescribe_data.importers.layouts import Located
from eyescribe_data.importers.rows import ParsedFiles, Row, image_names
from eyescribe_data.imports import Candidate, Images
from eyescribe_data.privacy.burned_in import text_in
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.privacy.patients import Patient, source_named
from eyescribe_data.record import FLOW_FIELDS, Box, Record
from eyescribe_data.rejects import Reject
from eyescribe_data.spec import (
    Spec,
)
from eyescribe_data.text import normalise

MAX_RECORD_BYTES = MAX_BYTES
_BOXES = TypeAdapter(list[Box])


def load(files: Sequence[Path], searched: bool) -> Images:
    """A record's images without their tags, and if they are `searched`, the text in them."""
    contents, pictures, printed = list[bytes](), [], []
    try:
        for content, image in chain.from_iterable(map(open_frames, files)):
            if len(contents) == MAX_IMAGES:
                raise too_many_frames("it")
            contents.append(content)
            pictures.append(picture_of(image))
            printed += text_in(image) if searched else []
            if sum(map(len, contents)) > MAX_RECORD_BYTES:
                raise InputError(f"its images exceed {MAX_RECORD_BYTES >> 20} MiB. Reduce them.")
    except InputError as error:
        return Images([], [], fault=str(error))
    return Images(contents, pictures, printed)


class RecordBuilder:
    def __init__(
        self, parsed: ParsedFiles, spec: Spec, flow: FlowTable | None, searched: bool
    ) -> None:
        self.spec, self.flow, self.searched = spec, flow, searched
        self.source = spec.stated_source
        self.annotate = Annotator(spec, parsed.fields, [row.fields for row in parsed.rows])
        if flow:
            flow.match_spellings(key for row in parsed.rows for key in self._keys(row))

    def _keys(self, row: Row) -> list[str]:
        """What a flow table may call it."""
        keys = [normalise(row.fields.get(field, "")) for field in ("id", "number", "patient_id")]
        if name := self.spec.eye_from_name and paper_name(row):
            keys = [key for key in keys if key != name.number.lstrip("0")]
            keys += [name.number, str(name.of_eye)]
        return keys

    def build(self, row: Row, located: Located) -> Candidate | Reject:
        try:
            return self._candidate(row, located)
        except InputError as error:
            patient = None
            with suppress(InputError):
                written = self._patient(row)
                patient = Patient.of(written, self._source(row) or "") if written else None
            identity = row.identity | Identity.in_text(row.fields.get("report", "")[:1000])
            return Reject(row.place, str(error), patient, identity, image_names(row))

    def _candidate(self, row: Row, located: Located) -> Candidate:
        if fault := row.fault or located.fault:
            raise InputError(fault)
        fields, files = defaultdict(str, row.fields), located.files
        annotation = self.annotate(row.fields)

        record_id, number = parse_id(fields["id"]), parse_id(fields["number"])
        patient, eye = self._patient(row), parse_eye(fields["eye"])
        if name := self.spec.eye_from_name and paper_name(row):
            if eye not in (None, name.eye):
                raise InputError(f"its eye is {eye}, but {name} names the other. Correct either.")
            eye, number = name.eye, number or name.number
            if record_id.lstrip("0") in ("", name.number.lstrip("0")):  # both eyes have that id
                record_id = str(name)
        record_id = record_id or normalise(located.path)

        flow, dropped = usable_flow({name: fields[name] for name in FLOW_FIELDS if fields[name]})
        if self.flow:
            joined, faults = self.flow.flow_of(record_id, number, patient or "", eye)
            if flow and joined and flow != joined:
                flow = joined = None
                faults.append("its blood flow differs from the flow table's. Keep one.")
            flow, dropped = flow or joined, dropped + faults
        record = Record(
            id=record_id,
            patient_id=patient,
            eye=eye,
            images=[],
            blood_flow=flow,
            boxes=_boxes(fields["lesion_boxes"], len(files)),
            split="train",
            source=self._source(row) if patient else None,
            **annotation._asdict(),
        )
        is_stated = fields["split"] and self.spec.split == "stated"
        return Candidate(
            row.place,
            record,
            partial(load, files, self.searched),
            [file.stat().st_size for file in files],
            row.identity,
            parse_split(fields["split"]) if is_stated else None,
            dropped,
            image_names(row),
        )

    def _source(self, row: Row) -> str | None:
        cell = row.fields.get("source")
        return (source_named(cell) if cell and self.source is None else self.source) or None

    def _patient(self, row: Row) -> str | None:
        """An examination's number stands in for a missing id, which keeps its eyes together."""
        name = self.spec.eye_from_name and paper_name(row)
        number = row.fields.get("number") or (name.number if name else "")
        return parse_patient(row.fields.get("patient_id", "")) or parse_patient(number)


def paper_name(row: Row) -> PaperName | None:
    """A record's name in the ultrasound paper's layout, if all its images are of one eye."""
    names = [PaperName.of(PureWindowsPath(normalise(name)).stem) for name in image_names(row)]
    eyes = {name and (name.number, name.eye) for name in names}
    return names[0] if len(eyes) == 1 else None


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
