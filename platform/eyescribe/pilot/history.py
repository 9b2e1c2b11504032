"""All that was drafted, signed or corrected, in files that are written once and never changed.

pilot/pilot.json                        its key's fingerprint, its first day and its last search
pilot/withdrawn.json                    the patients that it must leave alone
pilot/history/<study>/draft-1.json      a second one follows if more images arrive
pilot/history/<study>/signed-1.json     a second one is an amendment
pilot/history/<study>/sent-1.json       the archive has confirmed signed-1
pilot/history/<study>/reference-1.json  the archive's own report
pilot/history/<study>/dismissed-1.json  it was taken off the worklist without a report
pilot/history/<case>/corrected-1.json   a draft for uploaded images was corrected and saved
pilot/history/<study>/opened-<user>.json    the one kind that is rewritten
pilot/files/<study>/<name>              frames, evidence, and the DICOM files of signed reports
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
from datetime import date, timedelta
from functools import cached_property, lru_cache
from typing import TypeVar, cast

from eyescribe import migrations
from eyescribe.pilot.events import (
    Corrected,
    Dismissed,
    Draft,
    Event,
    Header,
    Opened,
    Reference,
    Sent,
    Signed,
)
from eyescribe.settings import Settings
from eyescribe_data.archive.fetched import patient_of
from eyescribe_data.documents import Document, parse_json
from eyescribe_data.errors import InputError
from eyescribe_data.findings.lexicon import Lexicon
from eyescribe_data.migrations import withdrawn_list
from eyescribe_data.privacy.keys import Key, Keyring
from eyescribe_data.privacy.patients import Patient
from eyescribe_data.privacy.withdrawal import Withdrawn
from eyescribe_data.statements.template import Template
from eyescribe_data.storage import Location

FIRST_DAYS = 7
"""How far back a new pilot looks, unless it is given a day."""
EVENTS_KEPT = 2000
_EVENT = re.compile(r"([a-z]{14})/(draft|signed|sent|reference|dismissed|corrected)-\d+\.json")


class Setup(Document):
    format_version: int = 2
    key: str
    since: date | None = None
    """None until a pilot begins. Corrections may be saved before that."""
    searched: date | None = None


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
        """Store an event. It returns False if another writer has added one of its kind since."""
        file = self.history.events / self.id / f"{event.KIND}-{self.count(type(event)) + 1}.json"
        is_new = file.create(self.history.key.encrypted(event.model_dump_json().encode()))
        self.history.changed.add(self.id)
        return is_new

    @property
    def draft(self) -> Draft:
        return self.event(Draft, self.count(Draft))

    @property
    def patients(self) -> set[Patient]:
        """The patients of its drafts. There are several if the archive has moved it to another."""
        saved = (Patient.of(one.patient_id) for one in self.every(Corrected) if one.patient_id)
        return {*map(self.history.patient, self.every(Draft)), *saved}

    @property
    def pictures(self) -> set[str]:
        eyes = (eye for draft in self.every(Draft) for eye in draft.eyes.values())
        saved = {picture for one in self.every(Corrected) for picture in one.pictures}
        return saved | {frame.picture for eye in eyes for frame in eye.frames}

    @property
    def revision(self) -> str:
        """A text that changes with anything that a signer has to know."""
        return ".".join(str(self.count(kind)) for kind in (Draft, Signed, Reference))

    @property
    def unsent(self) -> range:
        return range(self.count(Sent) + 1, self.count(Signed) + 1)

    @property
    def dismissal(self) -> Dismissed | None:
        """The study's dismissal, which holds until it gets a new draft or is signed after all."""
        last, signed = self.last(Dismissed), self.last(Signed)
        is_current = last and last.draft == self.count(Draft)
        return last if is_current and not (signed and signed.draft == self.count(Draft)) else None

    @property
    def needs_signing(self) -> bool:
        if self.dismissal:
            return False
        if signed := self.last(Signed):
            return signed.draft < self.count(Draft)
        reference = self.last(Reference)
        return not (reference and reference.texts and self.draft.eyes.keys() <= {*reference.texts})


class History:
    """The store of drafts, signatures and corrections. It reads only when it is asked."""

    def __init__(self, settings: Settings, keys: Keyring | None = None) -> None:
        self.folder, self.keys = settings.storage / "pilot", keys or Keyring(settings.home)
        self.events, self.files = self.folder / "history", self.folder / "files"
        self.changed: set[str] = set()
        """The studies that this process has added to or erased. The worklist takes them out."""
        self._read = lru_cache(maxsize=EVENTS_KEPT)(self._numbered)
        self._remaining: tuple[Withdrawn | None, set[tuple[str, int]]] = None, set()
        self._documents: dict[str, Document] = {}

    def exists(self) -> bool:
        return (self.folder / "pilot.json").exists()

    def setup(self) -> Setup:
        """The first call begins the history."""
        if not (file := self.folder / "pilot.json").exists():
            file.create(Setup(key=self.keys.first().fingerprint).model_dump_json().encode())
        return parse_json(Setup, file.read(), str(file))

    def begin_pilot(self) -> tuple[date, date]:
        """Begin the pilot if it is new. Returns its first day, and that of its last search."""
        self.key  # noqa: B018  It refuses another key.
        if (setup := self.setup()).since and setup.searched:
            return setup.since, setup.searched
        days = date.today() - timedelta(FIRST_DAYS), date.today()
        self.note_search(*days)
        return days

    def note_search(self, since: date, searched: date) -> None:
        self.note(self.setup().model_copy(update={"since": since, "searched": searched}))

    def check_storage(self) -> None:
        """Refuses a storage that lets two writers create one file, as some S3 stores do."""
        self.setup()
        file = self.folder / "pilot.json"
        if file.create(file.read()):
            raise InputError(
                f"{self.folder} ignores If-None-Match, so two clinicians could both sign first. "
                "Use a folder, or an S3 store that has conditional writes."
            )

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
        """The studies that have a draft."""
        return [study for study in self._listed(self.events.files()) if study.count(Draft)]

    def corrections(self) -> list[StudyHistory]:
        """The cases that were saved from uploaded images, without those of withdrawn patients."""
        saved, listed = (
            (c for c in self._listed(self.events.files()) if c.count(Corrected)),
            self.withdrawn(),
        )
        return [case for case in saved if not self.is_withdrawn(case, listed)]

    def study(self, name: str) -> StudyHistory:
        files = (f"{name}/{file}" for file in (self.events / name).names())
        return next(iter(self._listed(files)), StudyHistory(self, name, Counter()))

    def _listed(self, files: Iterable[str]) -> list[StudyHistory]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for match in filter(None, map(_EVENT.fullmatch, files)):
            counts[match[1]][match[2]] += 1
        return [StudyHistory(self, name, own) for name, own in sorted(counts.items())]

    def read(self, study: str, kind: type[E], number: int) -> E:
        return cast(E, self._read(study, kind, number))

    def _numbered(self, study: str, kind: type[Event], number: int) -> Event:
        return self._event(kind, self.events / study / f"{kind.KIND}-{number}.json")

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
        """Erase the studies of withdrawn patients.

        Returns how many studies it erased, and how many still have a signed report to send.
        """
        erased = waiting = 0
        listed = self.withdrawn()
        for study in self._listed(self.events.files()) if listed else ():
            with suppress(FileNotFoundError):  # another command is erasing it
                # Events without a draft were written while their study was being erased.
                if not (study.count(Draft) or study.count(Corrected)):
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
        if not listed:
            return False
        if (earlier := self._remaining[0]) is not listed:
            self._remaining = listed, self._remaining[1] if earlier == listed else set()
        # A study that this list has spared need not be decrypted again.
        spared, state = self._remaining[1], (study.id, study.count(Draft) + study.count(Corrected))
        if state in spared:
            return False
        is_named = any(listed.has(patient, self.key) for patient in study.patients)
        if not (is_withdrawn := is_named or listed.shows(study.pictures, self.key)):
            spared.add(state)
        return is_withdrawn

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
            if name.startswith(("signed-", "reference-", "opened-", "dismissed-")):
                (self.events / study / name).delete_file()
        (self.events / study).delete_folder()
        self._read.cache_clear()
        self.changed.add(study)
