"""One study's draft: its images sorted by eye and kind, and a model's answer for each eye."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from pydantic import TypeAdapter
from pydicom import Dataset

from eyescribe import migrations
from eyescribe.explanation.evidence import Evidence
from eyescribe.inference.bundle import BundleMetadata
from eyescribe.inference.prediction import FindingProbability, Triage
from eyescribe.inference.statements import Composition
from eyescribe.inference.warnings import WITHHELD, Caveat
from eyescribe.pilot.events import EyeDraft, Header, StoredFrame
from eyescribe.pilot.history import History
from eyescribe.registry.source import ModelSource
from eyescribe_data.archive.dicomweb import Archive, ArchiveError
from eyescribe_data.archive.frames import Frame, eye_of, frames_of, in_order, kind_of
from eyescribe_data.archive.sources import DicomStudy, Instance, tag_text
from eyescribe_data.building.frames import Rectangle, globe_in
from eyescribe_data.dicom import has_pixels, reading_dicom
from eyescribe_data.errors import InputError
from eyescribe_data.findings.lexicon import Lexicon, load_lexicon
from eyescribe_data.images import MAX_IMAGES, decode, encode, picture_of
from eyescribe_data.preprocessing import Prepared, prepare
from eyescribe_data.privacy.keys import Key
from eyescribe_data.privacy.patients import normal_id
from eyescribe_data.record import ULTRASOUND, Eye
from eyescribe_data.store import DatasetStore

HEADER_TAGS = ["PatientName", "PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex"]
HEADER_TAGS += ["StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "AccessionNumber"]
HEADER_TAGS += ["ReferringPhysicianName", "StudyDescription", "InstitutionName"]
EVIDENCE = TypeAdapter(list[Evidence])
LEAST_SHOWN = 0.01
"""A less likely finding's map is not stored."""

Frames = dict[str, Frame]
"""By the digest of what a model reads of each."""


class Answer(Protocol):
    """What a pilot keeps of the service's answer for one eye."""

    report: str | None
    caveats: list[Caveat]
    note: str | None
    composition: Composition | None
    triage: Triage | None
    findings: list[FindingProbability]
    evidence: list[Evidence]


class Drafter(NamedTuple):
    """The version of the model that is served now."""

    source: ModelSource
    metadata: BundleMetadata
    write: Callable[[Prepared, Eye], Answer]

    @property
    def lexicon(self) -> Lexicon:
        return (self.metadata.labels and self.metadata.labels.lexicon) or load_lexicon(None)


@dataclass
class StudyImages:
    tags: dict[str, str] = field(default_factory=dict)
    listed: list[tuple[str, str, str]] = field(default_factory=list)
    frames: dict[Eye, dict[str, Frames]] = field(default_factory=lambda: defaultdict(dict))
    """By eye and kind."""
    unsided: dict[str, Frame] = field(default_factory=dict)
    held: list[str] = field(default_factory=list)
    missing: set[str] = field(default_factory=set)
    """The UIDs of the instances that could not be fetched."""

    @classmethod
    def fetch(
        cls,
        archive: Archive,
        study: DicomStudy,
        instances: Sequence[Instance],
        named: Mapping[str, Eye],
        key: Key,
    ) -> "StudyImages":
        """Fetch a study's images, and sort them by eye and kind.

        `named` has the eyes that clinicians gave. An image that fails holds up no other.
        """
        images = cls()
        for instance in instances:
            try:
                file = archive.fetch(study, instance)
            except ArchiveError:
                raise
            except InputError as error:
                images.missing.add(instance.uid)
                images.held.append(str(error))
                continue
            if has_pixels(file):
                try:
                    with reading_dicom("It"):
                        images._add(file, key.pseudonym("instance", instance.uid), named)
                        images.listed.append(
                            (str(file.SOPClassUID), instance.address, instance.uid)
                        )
                except InputError as error:
                    images.held.append(str(error))
        if images.missing and not images.tags:
            images.tags = _searched_tags(study)
        return images

    def _add(self, file: Dataset, name: str, named: Mapping[str, Eye]) -> None:
        self.tags = self.tags or {tag: tag_text(file, tag) for tag in HEADER_TAGS}
        if normal_id(tag_text(file, "PatientID")) != normal_id(self.tags["PatientID"]):
            raise InputError("It names another patient than the study's first image.")
        frames = frames_of(file)
        try:
            eye = named.get(name) or eye_of(file)
        except InputError:
            self.unsided[name] = frames[len(frames) // 2]
            raise
        own = self.frames[eye].setdefault(kind_of(file), {})
        if len(own) + len(frames) > MAX_IMAGES:
            raise InputError(f"Its eye has {MAX_IMAGES} images already, which is the limit.")
        own |= {picture_of(frame.crop): frame for frame in frames}

    @property
    def header(self) -> Header:
        return Header(tags=self.tags, images=self.listed)

    @property
    def pictures(self) -> list[str]:
        return [p for kinds in self.frames.values() for frames in kinds.values() for p in frames]


def _searched_tags(study: DicomStudy) -> dict[str, str]:
    """A header from what a search gave, for a study of which no file could be fetched."""
    tags = {"StudyInstanceUID": study.uid, "PatientID": study.patient, "StudyDate": study.day}
    tags |= dict(zip(("PatientName", "PatientBirthDate"), study.person, strict=True))
    return dict.fromkeys(HEADER_TAGS, "") | tags | {"AccessionNumber": study.accession}


@dataclass(frozen=True)
class EyeDrafting:
    """Drafts a study's eyes, and stores their frames and evidence in the history."""

    history: History
    datasets: DatasetStore
    study: str
    drafter: Drafter

    def draft(self, eye: Eye, kinds: Mapping[str, Frames]) -> tuple[EyeDraft, list[str]]:
        """An eye's draft from the one kind of image that the model reads, and the other kinds."""
        learned, written = self.drafter.metadata.kinds, None
        # A model that does not name its kinds is offered each, until it finds one familiar.
        offered = [kind for kind in learned if kind in kinds] if learned else in_order(kinds)
        kind, is_cropped = in_order(kinds)[0], False
        for other, crops in ((k, crops) for k in offered for crops in self._views(kinds[k])):
            answer = self.drafter.write(prepared(self.drafter, kinds[other].values(), crops), eye)
            if not written or answer.report is not None:
                written, kind, is_cropped = answer, other, crops
            if answer.report is not None:
                break
        for picture, frame in kinds[kind].items():
            self.history.write_file(self.study, picture, encode(frame.whole))
        frames = [
            StoredFrame(picture=picture, box=frame.box, may_have_print=frame.may_have_print)
            for picture, frame in kinds[kind].items()
        ]
        unread = [Caveat("other_kind", (kind,)), WITHHELD]
        draft = EyeDraft(frames=frames, report=None, urgent=[], caveats=unread, kind=kind)
        draft = self._with_answer(draft, written, is_cropped) if written else draft
        return draft, [other for other in in_order(kinds) if other != kind]

    def _views(self, frames: Frames) -> list[bool]:
        """Whether to crop them: as the bundle says, or for an older one both ways in turn."""
        metadata = self.drafter.metadata
        if not any(frame.box for frame in frames.values()):
            return [False]
        if metadata.crops is None:
            return migrations.crops_to_try(self.datasets, metadata.dataset.name)
        return [metadata.crops]

    def _with_answer(self, draft: EyeDraft, written: Answer, is_cropped: bool) -> EyeDraft:
        metadata, lexicon = self.drafter.metadata, self.drafter.lexicon
        read = lexicon.reader(metadata.language)
        pressing = lexicon.urgent(metadata.language).intersection(read(written.report or ""))
        if written.composition and metadata.template:
            held = (metadata.template.statements[n] for n in written.composition.selection.held)
            pressing |= {s.text for s in held if s.urgent and pressing.isdisjoint(read(s.text))}
        name = None
        if maps := [one for one in written.evidence if one.probability >= LEAST_SHOWN]:
            name = hashlib.sha256(content := EVIDENCE.dump_json(maps)).hexdigest()[:16]
            self.history.write_file(self.study, name, content)
        same = "report", "caveats", "note", "composition", "triage", "findings"
        own = {"urgent": sorted(pressing), "evidence": name, "is_cropped": is_cropped}
        return draft.model_copy(update={key: getattr(written, key) for key in same} | own)


def prepared(drafter: Drafter, frames: Iterable[Frame], crops: bool) -> Prepared:
    """The frames as the model saw its training images."""
    metadata = drafter.metadata
    # Without a globe, a frame's box is the scan that its file declares, which only DICOM has.
    any_box = ULTRASOUND in metadata.kinds or metadata.crops is None
    images = ((frame.whole.convert("RGB"), frame.box if crops else None) for frame in frames)
    views = ((image, box if any_box or not box else globe_in(image)) for image, box in images)
    return prepare(views, metadata.recipe.encoder.image_size, metadata.recipe.encoder.trim)


def stored_frame(history: History, study: str, stored: StoredFrame) -> Frame:
    whole = decode(history.read_file(study, stored.picture))
    return Frame(whole, Rectangle(*stored.box) if stored.box else None, stored.may_have_print)
