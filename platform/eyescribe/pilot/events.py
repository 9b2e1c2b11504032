"""What the history stores: each thing that happened to a study, or to a clinician's upload."""

from datetime import UTC, datetime
from typing import ClassVar

from pydantic import Field

from eyescribe.inference.prediction import FindingProbability, Triage
from eyescribe.inference.statements import Composition
from eyescribe.inference.warnings import Caveat
from eyescribe_data.documents import Document, Section
from eyescribe_data.privacy.patients import OWN
from eyescribe_data.record import Eye, Flow
from eyescribe_data.text import Language

TopicChoices = dict[str, str | None]
"""A clinician's statement for some topics, in the order of choosing. None leaves a topic out."""


def now() -> datetime:
    return datetime.now(UTC)


class Header(Document):
    """A study's patient and study tags, which a report repeats. It is stored only encrypted."""

    tags: dict[str, str]
    images: list[tuple[str, str, str]]
    """The class, the series and the UID of each."""


class StoredFrame(Section):
    picture: str
    """The digest of the part that a model reads, and the name of the whole frame's file."""
    box: tuple[int, int, int, int] | None
    may_have_print: bool


class EyeDraft(Section):
    frames: list[StoredFrame]
    report: str | None
    """None if it was withheld."""
    urgent: list[str]
    caveats: list[Caveat]
    note: str | None = None
    """What is signed with a decoder's draft: that its wording was not checked."""
    composition: Composition | None = None
    """The statements that another model's draft is made of."""
    triage: Triage | None = None
    findings: list[FindingProbability] = Field(default_factory=list)
    evidence: str | None = None
    """The name of the file that holds its maps."""
    kind: str = ""
    """Of its images."""
    is_cropped: bool = False
    """The model read each frame's box, and not all of it."""


class Event(Document):
    KIND: ClassVar[str]

    time: datetime = Field(default_factory=now)


class Draft(Event):
    KIND = "draft"

    patient: str
    """A pseudonym."""
    source: str = OWN
    header: str
    instances: str
    """A digest of the images that it was made for."""
    model: str
    version: str | None
    language: Language
    lexicon: str
    template: str | None = None
    shadow: bool
    in_training: bool
    """The model has learned from this patient."""
    eyes: dict[Eye, EyeDraft]
    held: list[str]
    """Why some images are in neither eye."""
    modality: str | None = None
    """The only one that was looked at, or empty for all. Older drafts do not say."""
    person: str = ""
    """A digest of the patient's name and birth date, by which a correction of them is noticed."""
    unsided: dict[str, str] = Field(default_factory=dict)
    """A picture of each image whose eye no tag names, by the image's pseudonym."""
    named: dict[str, Eye] = Field(default_factory=dict)
    """The eyes that clinicians have given such images."""


class Signed(Event):
    KIND = "signed"

    signer: str
    draft: int
    texts: dict[Eye, str]
    opened: datetime | None
    """When the signer last opened the study."""
    files: tuple[str, str]
    """The UIDs of its structured report and of its PDF."""
    choices: dict[Eye, TopicChoices] = Field(default_factory=dict)


class Dismissed(Event):
    """A clinician has taken a study off the worklist without a report."""

    KIND = "dismissed"

    user: str
    reason: str
    draft: int


class Corrected(Event):
    """A draft for uploaded images, as a clinician corrected and saved it. It names nobody."""

    KIND = "corrected"

    record: str
    patient_id: str | None
    eye: Eye | None
    pictures: list[str]
    report: str | None
    keywords: list[str]
    flow: Flow | None
    author: str | None
    model: str
    version: str | None
    language: Language
    draft: str | None
    template: str | None = None
    choices: TopicChoices = Field(default_factory=dict)


class Sent(Event):
    KIND = "sent"


class Reference(Event):
    KIND = "reference"

    texts: dict[Eye, str]
    held: str | None = None
    """Why a report there could not be read."""


class Opened(Event):
    KIND = "opened"

    user: str
