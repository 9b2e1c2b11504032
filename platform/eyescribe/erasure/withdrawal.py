"""Erasing withdrawn patients from all that EyeScribe stores, and naming what it cannot reach.

The dataset's own records go last. They are how the rest is found, so a command that is killed can
be repeated.
"""

import html
import json
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from eyescribe.erasure.deletion import trained_on
from eyescribe.erasure.features import erase_features
from eyescribe.erasure.pilot import withdraw_from_pilot
from eyescribe.pilot.history import History
from eyescribe.rating.store import ReaderStudies
from eyescribe.serving import corrections
from eyescribe.settings import Settings
from eyescribe.tracking.client import every_result, open_client
from eyescribe.tracking.layout import REPORT_ARTIFACT, SAMPLES_ARTIFACT
from eyescribe.tracking.leases import Leases
from eyescribe.training.resume import Workspace
from eyescribe_data import DatasetStore, InputError
from eyescribe_data.archive.fetched import Fetched
from eyescribe_data.building.review import Builds, Review, is_review
from eyescribe_data.fields import parse_id
from eyescribe_data.privacy.keys import Keyring
from eyescribe_data.store import Dataset
from eyescribe_data.withdrawal import Traces, erase, list_as_withdrawn, patient_of

YOUR_OWN = (
    "EyeScribe cannot reach the files that you imported, or exports, predictions, reports, "
    "galleries and backups that you made. Remove the patient from those yourself."
)


@dataclass(frozen=True)
class Withdrawal:
    dataset: Dataset
    """The latest version, as it is now."""
    removed: int
    """The number of records that it lost."""
    erased: list[str]
    still_in: list[str]
    """Versions of other datasets with such an id or picture. Those may have their own consent."""
    models: list[dict[str, Any]]
    """The registered models that learned from a version with these patients."""
    out_of_reach: list[str]


def withdraw(
    settings: Settings,
    name: str,
    patients: Sequence[str],
    correction_folders: Sequence[Path] = (),
    key: Path | None = None,
) -> Withdrawal:
    """With no patients, it finishes erasing those who were withdrawn before."""
    store = DatasetStore(str(settings.storage), Keyring(settings.home, key))
    if "@" in name:
        raise InputError("Patients are withdrawn from every version. Leave out the @.")
    store.open(name)  # refuses an unknown name
    if not (patients or store.withdrawn(name).digests):
        raise InputError(f"Nobody was withdrawn from {name} yet. Name a patient with --patient.")
    folders = [*corrections.known_folders(settings), *map(Path.resolve, correction_folders)]
    with Leases(settings).turn("withdrawal", name):  # S3 has no locks
        return _withdraw(settings, store, name, patients, folders)


def _withdraw(
    settings: Settings, store: DatasetStore, name: str, patients: Sequence[str], folders: list[Path]
) -> Withdrawal:
    workspaces = _workspaces(settings, name)
    fetched, history = Fetched(store.home(name)), History(settings, store.keys)
    elsewhere = corrections.patients_in(folders) | fetched.patients()
    given = [*map(parse_id, patients)]
    if history.exists():
        piloted = history.patients()
        elsewhere |= piloted | {p for p in given if history.key.pseudonym("patient", p) in piloted}
    traces = list_as_withdrawn(store, name, _as_stored(store, name, given, elsewhere), elsewhere)
    holding = [version for version in store.every_version(name) if version.withdrawn]
    references, latest = [version.manifest.reference for version in holding], store.open(name)

    erased = [
        f"the corrections in {f}" for f in dict.fromkeys(folders) if corrections.erase(f, traces)
    ]
    erased += ["the copies of imported DICOM studies"] * fetched.erase(traces)
    pilot_notes: list[str] = []
    if history.exists():
        named = {*given, *traces.patients}
        studies, pilot_notes = withdraw_from_pilot(settings, history, named, traces.pictures)
        erased += [f"the pilot's history ({studies} studies)"] * bool(studies)
    erased += _from_studies(settings, name, traces)
    reviews = [*map(Path, sorted(Builds.read(latest.home).reviews)), Path(f"{name}-review")]
    erased += _from_reviews(reviews, traces)
    erase_features(settings, name)
    for workspace, reference in workspaces.items():
        if reference in references:
            workspace.folder.delete_folder()
            erased.append(f"an unfinished run on {reference}, which must start again")
    erased += _from_mlflow(open_client(settings), name, traces)
    lineages = [trained_on(settings, reference) for reference in references]
    erase(store, name, traces)
    dataset = store.add_again(store.open(name)) if latest.withdrawn else latest

    still_in = list(_elsewhere(store, name, traces))
    models = [model for lineage in lineages for model in lineage.models]
    runs = {run for lineage in lineages for run in lineage.runs}
    absent = [str(folder) for folder in (*folders, *reviews[:-1]) if not folder.is_dir()]
    notes = pilot_notes + _notes(still_in, models, len(runs), absent)
    return Withdrawal(dataset, len(latest.withdrawn), references + erased, still_in, models, notes)


def _as_stored(
    store: DatasetStore, name: str, given: Sequence[str], elsewhere: Collection[str]
) -> list[str]:
    """A patient knows their hospital number, which a dataset may have only as a pseudonym."""
    if not (fingerprint := Builds.read(store.home(name)).key):
        return list(given)
    try:
        key = store.keys.matching(fingerprint, name)
    except InputError:  # a lost key must not keep a patient in, who can be named by pseudonym
        return list(given)
    listed = store.withdrawn(name)
    stored = (Dataset(version.home, version.manifest) for version in store.every_version(name))
    held = {patient_of(entry) for version in stored for entry in version.each_entry()}

    def is_known(patient: str) -> bool:
        was_withdrawn = listed.digests and listed.has(patient, listed.key_among(store.keys, name))
        return patient in held or patient in elsewhere or bool(was_withdrawn)

    forms = ([one, key.pseudonym("patient", one)] for one in given)
    return [form for own in forms for form in [*filter(is_known, own)] or own[:1]]


def _workspaces(settings: Settings, name: str) -> dict[Workspace, str]:
    """Unfinished runs on this dataset, with their versions. A running one would log them again."""
    found = {}
    for workspace in Workspace.every(settings):
        if (spec := workspace.spec()) and spec.facts["--data"].startswith(f"{name}@"):
            if Leases(settings).is_held(workspace.key):
                raise InputError(
                    f"The {spec.subject} is training now. Stop it, and run this again."
                )
            found[workspace] = spec.facts["--data"]
    return found


def _from_studies(settings: Settings, name: str, traces: Traces) -> Iterator[str]:
    studies = ReaderStudies(settings.storage)
    for study in map(studies.open, studies.names()):
        theirs = {case.id for case in study.design.cases if case.patient[1] in traces.patients}
        if study.design.dataset.name == name and theirs:
            study.remove_cases(theirs)
            yield f"the study {study.design.name}"


def _from_reviews(folders: Sequence[Path], traces: Traces) -> Iterator[str]:
    for review in map(Review, filter(is_review, folders)):
        if numbers := review.numbers_of(traces.patients):
            review.forget(numbers)
            yield f"the review folder {review.folder}, whose page the next build writes again"


def _from_mlflow(client: MlflowClient, name: str, traces: Traces) -> Iterator[str]:
    """Also from the runs in MLflow's bin, whose files are still there."""
    if not (experiment := client.get_experiment_by_name(name)):
        return
    search = partial(client.search_runs, [experiment.experiment_id], "", ViewType.ALL)
    for run in every_result(search):
        files = get_artifact_repository(run.info.artifact_uri, client.tracking_uri)
        for artifact in {file.path for file in files.list_artifacts()} & {
            SAMPLES_ARTIFACT,
            REPORT_ARTIFACT,
        }:
            with tempfile.TemporaryDirectory() as scratch:
                file = Path(files.download_artifacts(artifact, scratch))
                text = file.read_text(encoding="utf-8")
                if (kept := _without(artifact, text, traces)) != text:
                    file.write_text(kept, encoding="utf-8")
                    files.log_artifact(str(file))
                    yield f"{artifact} of the MLflow run {run.info.run_id}"


def _without(artifact: str, text: str, traces: Traces) -> str:
    if artifact == REPORT_ARTIFACT:
        shown = traces.are_named_in(html.unescape(text))
        return (
            "<p>This report showed a withdrawn patient. Run the comparison again."
            if shown
            else text
        )
    table = json.loads(text)
    rows = [row for row in table["data"] if str(row[0]) not in traces.records]
    return text if rows == table["data"] else json.dumps(table | {"data": rows})


def _elsewhere(store: DatasetStore, name: str, traces: Traces) -> Iterator[str]:
    for dataset in (
        d for other in store.names() if other != name for d in store.every_version(other)
    ):
        if any(
            entry.patient_id in traces.patients
            or traces.pictures.intersection(dataset.pictures[entry.row])
            for entry in dataset.entries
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
