"""What earlier releases stored of runs, models, studies and pilots, as this release needs it.

`eyescribe_data.migrations` does the same for datasets, and names the releases.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from eyescribe_data import migrations
from eyescribe_data.dataset import Dataset
from eyescribe_data.privacy.keys import Key
from eyescribe_data.storage import Location
from eyescribe_data.store import DatasetNotes, DatasetStore


def former_features(storage: Location, dataset: str) -> Location:
    """Where the first release kept each version's features, which a withdrawal must erase."""
    return storage / "features" / dataset


def free_settings(facts: Collection[str]) -> set[str]:
    """The settings in which an unfinished run, whose spec has these facts, may differ from now.

    The first release always cut reports, and its runs may go on with whole ones. Neither release
    had `train.min_patients`, for which see `as_begun`.
    """
    free = {"text.cut", "text.max_length"} if "text.cut" not in facts else set()
    return free | ({"train.min_patients"} - {*facts})


def as_begun(dataset: Dataset, unfinished: Iterable[Mapping[str, str]]) -> Dataset:
    """The dataset as an earlier release's unfinished run saw it: old lexicons, and rare words.

    `unfinished` has the facts of those runs that the command would resume.
    """
    if all("train.min_patients" in facts for facts in unfinished):
        return dataset
    return replace(as_first_read(dataset), keeps_rare=True)


def presets_as_begun(unfinished: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """The presets to read instead, so that a run goes on which began when these had a decoder."""
    had_decoder = any(facts["model.name"] == "findings-first" for facts in unfinished)
    return {"best-cpu": "findings-first-cpu", "best-gpu": "findings-first"} if had_decoder else {}


def settings_as_begun(unfinished: Collection[Mapping[str, str]]) -> dict[str, object]:
    """What presets have gained since these unfinished runs began, as it was then."""
    before = {"encoder.bfloat16": False, "findings.urgent_sensitivity": 0}
    return {key: value for key, value in before.items() if any(key not in f for f in unfinished)}


def pooled_its_test(unfinished: Iterable[Mapping[str, str]]) -> bool:
    """Whether an unfinished cross-validation began when folds always held the test split."""
    return any(
        facts.get("split.fold", "None") != "None" and "split.include_test" not in facts
        for facts in unfinished
    )


def as_first_read(dataset: Dataset) -> Dataset:
    """The dataset, read with the pilot release's lexicons."""
    return replace(dataset, lexicons=migrations.PILOT_RELEASE_LEXICONS)


def crops_to_try(store: DatasetStore, name: str) -> list[bool]:
    """Both ways to read frames, the likelier first, for a bundle that does not say if it crops."""
    notes = DatasetNotes.read(store.home(name))
    is_from_table = store.versions(name) and (notes.from_tables or not notes.key)
    return [False, True] if is_from_table else [True, False]


def objections_to_champion(number: str, description: str, has_code_tag: bool) -> list[str] | None:
    """The objections to a champion that the first release made at once. None if it is no such."""
    if lost := re.search(r"The model does not beat .*?\d\.(?!\d)", description):
        return [lost[0]]
    return [] if number == "1" and not has_code_tag else None


def study_design(content: bytes) -> bytes:
    """A reader study's design without the first release's link, which all raters shared."""
    with suppress(ValueError, TypeError):  # parsing it says that it is damaged
        return json.dumps(
            {k: v for k, v in dict(json.loads(content)).items() if k != "link"}
        ).encode()
    return content


def pilot_event(content: bytes, key: Key) -> bytes:
    """An event's JSON. One of the pilot release is plain until `encrypt_events` comes to it."""
    return content if content.startswith(b"{") else key.decrypted(content)


def encrypt_events(events: Location, format_version: int, key: Key) -> bool:
    """Encrypts the events that the pilot release stored as plain JSON. Returns whether it ran."""
    if format_version > 1:
        return False
    for file in (events / name for name in events.files() if name.endswith(".json")):
        with suppress(FileNotFoundError):  # its study was erased meanwhile
            if (content := file.read()).startswith(b"{"):
                file.write(key.encrypted(content))
    return True
