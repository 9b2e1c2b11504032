"""Erasing withdrawn patients from all that EyeScribe stores, and naming what it cannot reach.

They are listed first, which hides them at once. The dataset's own records go last: they are how
the rest is found, so a command that is killed can be repeated.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from eyescribe.erasure.deletion import erase_old_versions, trained_on
from eyescribe.erasure.features import erase_features
from eyescribe.erasure.patients import DatasetPatients
from eyescribe.erasure.pilot import withdraw_from_pilot
from eyescribe.erasure.samples import Step, sample_steps
from eyescribe.pilot.events import Signed
from eyescribe.pilot.history import History, StudyHistory
from eyescribe.rating.store import ReaderStudies
from eyescribe.serving import corrections
from eyescribe.settings import Settings
from eyescribe.tracking.client import open_client
from eyescribe.tracking.leases import Leases
from eyescribe.training.resume import Workspace
from eyescribe_data import DatasetStore, InputError, migrations
from eyescribe_data.archive.fetched import Fetched
from eyescribe_data.building.review import Review, is_review
from eyescribe_data.dataset import Dataset
from eyescribe_data.privacy.keys import Keyring
from eyescribe_data.privacy.patients import OWN_NAME, Patient, source_named
from eyescribe_data.privacy.withdrawal import Traces, Withdrawn
from eyescribe_data.rejects import erase_rejects
from eyescribe_data.store import DatasetNotes

YOUR_OWN = (
    "EyeScribe cannot reach the files that you imported, or exports, predictions, reports, "
    "galleries and backups that you made. Remove the patient from those yourself."
)


@dataclass(frozen=True)
class Withdrawal:
    dataset: Dataset | None
    """The latest version, as it is now. None if all are deleted."""
    removed: int
    """The number of records that it lost."""
    erased: list[str]
    signed_reports: int
    """How many of the pilot's went with them."""
    still_in: list[str]
    """Versions of other datasets with such a patient or picture, perhaps on another consent."""
    models: list[dict[str, Any]]
    """The registered models that learned from a version with these patients."""
    out_of_reach: list[str]


def _refuse(question: str) -> None:
    raise InputError(f"{question} Add --yes to go on.")


def withdraw(
    settings: Settings,
    name: str,
    patients: Sequence[str],
    correction_folders: Sequence[Path] = (),
    key: Path | None = None,
    source: str | None = None,
    dry_run: bool = False,
    confirm: Callable[[str], None] = _refuse,
) -> Withdrawal:
    """Erase patients from a dataset and from all that came of it.

    With no patients, it finishes erasing those who were withdrawn before.

    `confirm` is asked before the pilot loses what may be needed, and raises to stop it.
    """
    store = DatasetStore(str(settings.storage), Keyring(settings.home, key))
    if "@" in name:
        raise InputError("Patients are withdrawn from every version. Leave out the @.")
    if not store.deleted(name):
        store.open(name)  # refuses an unknown name
    if not (patients or store.withdrawn(name)):
        raise InputError(f"Nobody was withdrawn from {name} yet. Name a patient with --patient.")
    folders = [*corrections.known_folders(settings), *map(Path.resolve, correction_folders)]
    with Leases(settings).turn("withdrawal", name):  # S3 has no locks
        erasure = _Erasure(settings, store, name, [*dict.fromkeys(folders)])
        return erasure.run(
            patients, None if source is None else source_named(source), dry_run, confirm
        )


@dataclass
class _Erasure:
    settings: Settings
    store: DatasetStore
    name: str
    correction_folders: list[Path]
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        settings, name = self.settings, self.name
        self.home, self.workspaces = self.store.home(name), _workspaces(settings, name)
        self.fetched, self.history = Fetched(self.home), History(settings, self.store.keys)
        self.piloted = self.history.studies() if self.history.exists() else []
        self.review_folders = [*map(Path, sorted(DatasetNotes.read(self.home).reviews))]
        folders = [*self.review_folders, migrations.former_review(name)]
        self.reviews = [*map(Review, filter(is_review, folders))]
        studies = ReaderStudies(settings.storage)
        self.studies = [
            s for s in map(studies.open, studies.names()) if s.design.dataset.name == name
        ]

    def run(
        self,
        given: Sequence[str],
        source: str | None,
        dry_run: bool,
        confirm: Callable[[str], None],
    ) -> Withdrawal:
        store, name = self.store, self.name
        held = DatasetPatients(store, name, self._beside())
        elsewhere = corrections.patients_in(self.correction_folders)
        elsewhere |= {patient for study in self.piloted for patient in study.patients}
        others = held.roster(elsewhere)
        named = [held.named(one, source, others) for one in given]
        for one, own in zip(given, named, strict=True):
            if not (any(map(held.has, own)) or own[0] in others):
                self.notes.append(
                    f"Nothing that is stored has a patient {one}, though a deleted version may "
                    "have had. Check the id."
                )
        traces, rows = held.traces([patient for own in named for patient in own])
        # A pseudonym was made from an archive or a scanner, and so from the hospital's own id.
        is_sure = (
            held.is_stated or source is not None or any(p.is_pseudonym for p in traces.patients)
        )
        studies, question = self._in_pilot(traces, is_sure)
        if question and not dry_run:
            confirm(question)
        self.notes += [question] if question and dry_run else []

        steps = [*self._steps(traces, [v.manifest.reference for v in held.versions])]
        places = [*traces.records, *(place for place, _ in steps)]
        places += [f"the pilot's history ({len(studies)} studies)"] * bool(studies)
        signed = sum(bool(study.count(Signed)) for study in studies)
        lineages = [trained_on(self.settings, reference) for reference in traces.records]
        latest = held.versions[-1] if held.versions else None
        removed = len(rows.get(latest.manifest.folder, ())) if latest else 0
        if not dry_run:
            self._erase(traces, rows, steps, is_sure, bool(studies))
            latest = latest and store.open(name)
            latest = store.add_again(latest) if latest and removed else latest
            erase_old_versions(self.settings, name, self.home / Withdrawn.FILE)

        still_in = list(_elsewhere(store, name, traces))
        models = [model for lineage in lineages for model in lineage.models]
        runs = {run for lineage in lineages for run in lineage.runs}
        absent = [
            str(f) for f in (*self.correction_folders, *self.review_folders) if not f.is_dir()
        ]
        notes = self.notes + _notes(still_in, models, len(runs), absent)
        return Withdrawal(latest, removed, places, signed, still_in, models, notes)

    def _beside(self) -> list[Patient]:
        """The patients of what lies beside the versions."""
        patients = [*self.fetched.patients()]
        patients += (case.whose for study in self.studies for case in study.design.cases)
        patients += (Patient.of(one) for r in self.reviews for one in r.patients().values())
        return patients

    def _in_pilot(self, traces: Traces, is_sure: bool) -> tuple[list[StudyHistory], str]:
        """Their studies there, and what the user must confirm before those are erased."""
        by_picture = [study for study in self.piloted if study.pictures & traces.pictures]
        by_id = [s for s in self.piloted if any(map(traces.patients.__contains__, s.patients))]
        studies = [*{study.id: study for study in by_picture + by_id}.values()]
        question: list[str] = []
        if not is_sure and self.history.exists() and not by_picture:
            doubt = (
                f"{self.name} does not say whose patient ids it has, so they count as your "
                f"hospital's, in the pilot too. `eyescribe dataset source {self.name} SOURCE` says "
                f"whose they are, with `{OWN_NAME}` for yours."
            )
            (question if studies else self.notes).append(doubt)
        signed = sum(bool(study.count(Signed)) for study in studies)
        if question or signed:
            question.append(
                f"This erases {len(studies)} of the pilot's studies, {signed} of them signed."
            )
        return studies, " ".join(question)

    def _steps(self, traces: Traces, stored: Collection[str]) -> Iterator[Step]:
        for folder in self.correction_folders:
            if corrections.hold(folder, traces):
                yield f"the corrections in {folder}", partial(corrections.erase, folder, traces)
        for case in self.history.corrections() if self.history.exists() else ():
            if (
                any(map(traces.patients.__contains__, case.patients))
                or case.pictures & traces.pictures
            ):
                yield "a correction in the history", partial(self.history.erase, case.id)
        copies, self._unowned = self.fetched.of(traces)
        if copies:
            yield (
                "the copies of imported DICOM studies",
                partial(list, map(self.fetched.forget, copies)),
            )
        for study in self.studies:
            ids = traces.records.get(study.design.dataset.reference, frozenset())
            if theirs := {
                c.id for c in study.design.cases if c.id in ids or c.whose in traces.patients
            }:
                yield f"the study {study.design.name}", partial(study.remove_cases, theirs)
        written = {patient.written for patient in traces.patients}
        for review in self.reviews:
            numbers = {
                number
                for number, one in review.patients().items()
                if one in written or ("-" not in one and Patient.of(one) in traces.patients)
            }
            if numbers:
                place = f"the review folder {review.folder}, whose page the next build writes again"
                yield place, partial(review.forget, numbers)
        for workspace, reference in self.workspaces.items():
            if reference in traces.records:
                place = f"an unfinished run on {reference}, which must start again"
                yield place, workspace.folder.delete_folder
        yield from sample_steps(open_client(self.settings), self.name, stored, traces)

    def _erase(
        self,
        traces: Traces,
        rows: dict[str, frozenset[int]],
        steps: Sequence[Step],
        is_sure: bool,
        is_piloted: bool,
    ) -> None:
        store, name = self.store, self.name
        with self.home.lock(".withdrawal.lock"):
            listed = store.withdrawn(name)
            key = listed.key_among(store.keys, name)
            listed = listed.adding(traces.patients, traces.pictures, key, is_sure)
            listed.model_copy(update={"unerased": rows}).write(self.home)
        for _, erase in steps:
            erase()
        for study in self._unowned:
            self.fetched.forget(study)
        if self.history.exists() and (is_sure or is_piloted):
            known = [patient for patient in traces.patients if patient.is_known]
            self.notes += withdraw_from_pilot(self.settings, self.history, known, traces.pictures)[
                1
            ]
        erase_features(self.settings, name)
        for version in store.every_version(name):
            erase_rejects(version, traces)
            if version.withdrawn:
                store.erase(version)
        with self.home.lock(".withdrawal.lock"):
            listed, folders = store.withdrawn(name), self.home.names()
            left = {folder: own for folder, own in listed.unerased.items() if folder in folders}
            listed.model_copy(update={"unerased": left}).write(self.home)


def _workspaces(settings: Settings, name: str) -> dict[Workspace, str]:
    """Unfinished runs on this dataset, with their versions. A running one would log them again."""
    found = {}
    for workspace in Workspace.every(settings):
        references = spec.facts["--data"].split(", ") if (spec := workspace.spec()) else []
        if spec and (own := [one for one in references if one.startswith(f"{name}@")]):
            if Leases(settings).is_held(workspace.key):
                raise InputError(
                    f"The {spec.subject} is training now. Stop it, and run this again."
                )
            found[workspace] = own[0]
    return found


def _elsewhere(store: DatasetStore, name: str, traces: Traces) -> Iterator[str]:
    for dataset in (d for n in store.names() if n != name for d in store.every_version(n)):
        patients = {entry.patient for entry in dataset.entries if entry.patient_id}
        pictures = (picture for entry in dataset.entries for picture in dataset.pictures[entry.row])
        if any(map(traces.patients.__contains__, patients)) or traces.pictures.intersection(
            pictures
        ):
            yield dataset.manifest.reference


def _notes(
    still_in: Sequence[str], models: Sequence[dict[str, Any]], runs: int, absent: Collection[str]
) -> list[str]:
    notes = []
    if still_in:
        notes.append(
            f"Other datasets have the same id or picture: {', '.join(still_in)}. If that is the "
            "same patient, withdraw them there too."
        )
    if runs:
        listed = ", ".join(f"{model['name']}@{model['version']}" for model in models)
        names = f", among them {listed}" if models else ""
        notes.append(
            f"{runs} run(s) used a version with this patient{names}. "
            "Their weights cannot forget: train again, delete them in MLflow, and run `mlflow gc`."
        )
    notes += (
        f"{folder} is not on this machine. If it still exists, run this command there."
        for folder in absent
    )
    return [*notes, YOUR_OWN]
