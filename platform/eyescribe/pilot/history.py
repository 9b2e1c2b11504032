"""All that a pilot has drafted and signed, in files that are written once and never changed.

pilot/pilot.json                        its key's fingerprint, its first day and its last search
pilot/withdrawn.json                    the patients that it must leave alone
pilot/history/<study>/draft-1.json      a second one follows if more images arrive
pilot/history/<study>/signed-1.json     a second one is an amendment
pilot/history/<study>/sent-1.json       the archive has confirmed signed-1
pilot/history/<study>/reference-1.json  the archive's own report
pilot/history/<study>/opened-<user>.json    the one kind that is rewritten
pilot/files/<study>/<name>              frames, and the DICOM files of signed reports
pilot/lexicons/<digest>.json            what each model reads findings with
pilot/templates/<digest>.json           and the statements that it drafts with

Only one writer can create a file, on a disk and on S3, so services need no lock. Every event and
file is encrypted with the site's key.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import ClassVar, TypeVar

from pydantic import Field

from eyescribe import migrations
from eyescribe.inference.prediction import Triage
from eyescribe.inference.statements import Composition
from eyescribe.inference.warnings import Caveat
from eyescribe.settings import Settings
from eyescribe_data.archive.fetched import patient_of
from eyescribe_data.documents import Document, Section, parse_json
from eyescribe_data.findings.lexicon import Lexicon
from eyescribe_data.migrations import withdrawn_list
from eyescribe_data.privacy.keys import Key, Keyring
from eyescribe_data.privacy.patients import OWN, Patient
from eyescribe_data.privacy.withdrawal import Withdrawn
from eyescribe_data.record import Eye
from eyescribe_data.statements.template import Template
from eyescribe_data.storage import Location
from eyescribe_data.text import Language

FIRST_DAYS = 7
"""How far back a new pilot looks, unless it is given a day."""
_EVENT = re.compile(r"([a-z]{14})/(draft|signed|sent|reference)-\d+\.json")


def now() -> datetime:
    return datetime.now(UTC)


class Setup(Document):
    format_version: int = 2
    key: str
    since: date
    searched: date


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


class Signed(Event):
    KIND = "signed"

    signer: str
    draft: int
    texts: dict[Eye, str]
    opened: datetime | None
    """When the signer last opened the study."""
    files: tuple[str, str]
    """The UIDs of its structured report and of its PDF."""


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


E = TypeVar("E", bound=Event)
D = TypeVar("D", bound=Document)


@dataclass(frozen=True)
class StudyHistory:
    """One study's events, as they were when its folder was listed."""

    history: "History"
    id: str
    counts: Counter[str]

    def count(self, kind: type[Event]) -> int:
        return self.counts[kind.KIND]

    def event(self, kind: type[E], number: int) -> E:
        return self.history.read(self.id, kind, number)

    def every(self, kind: type[E]) -> list[E]:
        return [self.event(kind, number + 1) for number in range(self.count(kind))]

    def last(self, kind: type[E]) -> E | None:
        return self.event(kind, count) if (count := self.count(kind)) else None

    def add(self, event: Event) -> bool:
        """False if another writer has added one of its kind since."""
        file = self.history.events / self.id / f"{event.KIND}-{self.count(type(event)) + 1}.json"
        return file.create(self.history.key.encrypted(event.model_dump_json().encode()))

    @property
    def draft(self) -> Draft:
        return self.event(Draft, self.count(Draft))

    @property
    def patients(self) -> set[Patient]:
        """The patients of its drafts. There are several if the archive has moved it to another."""
        return {*map(self.history.patient, self.every(Draft))}

    @property
    def pictures(self) -> set[str]:
        eyes = (eye for draft in self.every(Draft) for eye in draft.eyes.values())
        return {frame.picture for eye in eyes for frame in eye.frames}

    @property
    def revision(self) -> str:
        """It changes with anything that a signer has to know."""
        return ".".join(str(self.count(kind)) for kind in (Draft, Signed, Reference))

    @property
    def unsent(self) -> range:
        return range(self.count(Sent) + 1, self.count(Signed) + 1)

    @property
    def needs_signing(self) -> bool:
        if signed := self.last(Signed):
            return signed.draft < self.count(Draft)
        reference = self.last(Reference)
        return not (reference and reference.texts and self.draft.eyes.keys() <= {*reference.texts})


class History:
    """It touches the storage only when it is asked something."""

    def __init__(self, settings: Settings, keys: Keyring | None = None) -> None:
        self.folder, self.keys = settings.storage / "pilot", keys or Keyring(settings.home)
        self.events, self.files = self.folder / "history", self.folder / "files"
        self._events: dict[tuple[str, str, int], Event] = {}
        self._documents: dict[str, Document] = {}

    def exists(self) -> bool:
        return (self.folder / "pilot.json").exists()

    def setup(self) -> Setup:
        """The first call begins the pilot."""
        file, today = self.folder / "pilot.json", date.today()
        if not file.exists():
            since = today - timedelta(FIRST_DAYS)
            first = Setup(key=self.keys.first().fingerprint, since=since, searched=today)
            file.create(first.model_dump_json().encode())
        return parse_json(Setup, file.read(), str(file))

    def note(self, setup: Setup) -> None:
        (self.folder / "pilot.json").write(setup.model_dump_json().encode())

    @cached_property
    def key(self) -> Key:
        key = self.keys.matching((setup := self.setup()).key, "The pilot")
        with suppress(PermissionError):  # storage that is only read
            if migrations.encrypt_events(self.events, setup.format_version, key):
                self.note(Setup(**setup.model_dump(exclude={"format_version"})))
                self.events.erase_old_versions(self.folder / "pilot.json")
        return key

    def studies(self) -> list[StudyHistory]:
        """Those that have a draft."""
        return [study for study in self._listed(self.events.files()) if study.count(Draft)]

    def study(self, name: str) -> StudyHistory:
        files = (f"{name}/{file}" for file in (self.events / name).names())
        return next(iter(self._listed(files)), StudyHistory(self, name, Counter()))

    def _listed(self, files: Iterable[str]) -> list[StudyHistory]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for match in filter(None, map(_EVENT.fullmatch, files)):
            counts[match[1]][match[2]] += 1
        return [StudyHistory(self, name, own) for name, own in sorted(counts.items())]

    def read(self, study: str, kind: type[E], number: int) -> E:
        if not isinstance(event := self._events.get((study, kind.KIND, number)), kind):
            file = self.events / study / f"{kind.KIND}-{number}.json"
            event = self._event(kind, file)
            self._events[study, kind.KIND, number] = event
        return event

    def _event(self, kind: type[E], file: Location) -> E:
        return parse_json(kind, migrations.pilot_event(file.read(), self.key), str(file))

    def patient(self, draft: Draft) -> Patient:
        """A draft's patient, by the id in its tags, which any spelling or pseudonym will match."""
        tags = self.header(draft).tags
        return patient_of(self.key, tags["PatientID"], tags["StudyInstanceUID"], draft.source)

    def header(self, draft: Draft) -> Header:
        return parse_json(Header, self.key.decrypted(draft.header.encode()), "A pilot's draft")

    def write_file(self, study: str, name: str, content: bytes) -> None:
        (self.files / study / name).create(self.key.encrypted(content))

    def read_file(self, study: str, name: str) -> bytes:
        return self.key.decrypted((self.files / study / name).read())

    def note_opening(self, study: str, user: str) -> None:
        file = self.events / study / f"opened-{self.key.pseudonym('user', user)}.json"
        file.write(self.key.encrypted(Opened(user=user).model_dump_json().encode()))

    def openings(self, study: str) -> list[Opened]:
        names = (name for name in (self.events / study).names() if name.startswith("opened-"))
        files = (self.events / study / name for name in names)
        return [self._event(Opened, file) for file in files]

    def add_lexicon(self, lexicon: Lexicon) -> str:
        return self._add("lexicons", lexicon)

    def lexicon(self, name: str) -> Lexicon:
        return self._document("lexicons", Lexicon, name)

    def add_template(self, template: Template) -> str:
        return self._add("templates", template)

    def template(self, name: str) -> Template:
        return self._document("templates", Template, name)

    def _add(self, folder: str, document: Document) -> str:
        """Keeps a part of a model, since a report may be signed long after it was replaced."""
        content = document.model_dump_json().encode()
        if (name := hashlib.sha256(content).hexdigest()[:16]) not in self._documents:
            (self.folder / folder / f"{name}.json").create(content)
            self._documents[name] = document
        return name

    def _document(self, folder: str, kind: type[D], name: str) -> D:
        if not isinstance(document := self._documents.get(name), kind):
            file = self.folder / folder / f"{name}.json"
            document = self._documents[name] = parse_json(kind, file.read(), str(file))
        return document

    def withdrawn(self) -> Withdrawn:
        return withdrawn_list(self.folder, self.keys)

    def withdraw(self, patients: Iterable[Patient], pictures: Iterable[str] = ()) -> None:
        """Lists patients and pictures as withdrawn. `erase_withdrawn` then erases their studies."""
        self.withdrawn().adding(patients, pictures, self.key).write(self.folder)

    def erase_withdrawn(self) -> tuple[int, int]:
        """Returns how many studies it erased, and how many still have a signed report to send."""
        erased = waiting = 0
        listed = self.withdrawn()
        for study in self._listed(self.events.files()) if listed else ():
            with suppress(FileNotFoundError):  # another command is erasing it
                # Events without a draft were written while their study was being erased.
                if not study.count(Draft):
                    self.erase(study.id)
                elif self.is_withdrawn(study, listed):
                    waiting += bool(study.unsent)
                    erased += not study.unsent
                    if not study.unsent:
                        self.erase(study.id)
        if erased:
            self.folder.erase_old_versions(self.folder / Withdrawn.FILE)
        return erased, waiting

    def is_withdrawn(self, study: StudyHistory, listed: Withdrawn) -> bool:
        return bool(listed) and (
            any(listed.has(patient, self.key) for patient in study.patients)
            or listed.shows(study.pictures, self.key)
        )

    def current(self) -> list[StudyHistory]:
        """The studies, without those of withdrawn patients that are not erased yet."""
        listed, found = self.withdrawn(), []
        for study in self.studies():
            with suppress(FileNotFoundError):
                found += [] if self.is_withdrawn(study, listed) else [study]
        return found

    def erase(self, study: str) -> None:
        """The drafts go last, since they say whose it is."""
        (self.files / study).delete_folder()
        for name in reversed((self.events / study).names()):
            if name.startswith(("signed-", "reference-", "opened-")):
                (self.events / study / name).delete_file()
        (self.events / study).delete_folder()
