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


def former_features(storage: Location, dataset: str) -> Location:
    """The first release kept features for each version. They are unread, but patients'."""
    return storage / "features" / dataset


def free_settings(facts: Collection[str]) -> set[str]:
    """The settings in which an unfinished run, whose spec has these facts, may differ from now.

    The first release always cut reports, and its runs may go on with whole ones. Neither release
    had `train.min_patients`, for which see `as_begun`.
    """
    free = {"text.cut", "text.max_length"} if "text.cut" not in facts else set()
    return free | ({"train.min_patients"} - {*facts})


def as_begun(dataset: Dataset, unfinished: Iterable[Mapping[str, str]]) -> Dataset:
    """As an unfinished run of an earlier release saw it: with its lexicons, and every rare word.

    `unfinished` has the facts of those runs that the command would resume.
    """
    if all("train.min_patients" in facts for facts in unfinished):
        return dataset
    return replace(as_first_read(dataset), keeps_rare=True)


def as_first_read(dataset: Dataset) -> Dataset:
    """With the pilot release's lexicons."""
    return replace(dataset, lexicons=migrations.PILOT_RELEASE_LEXICONS)


def objections_to_champion(number: str, description: str, has_code_tag: bool) -> list[str] | None:
    """The first release made a first version the champion at once, and noted if it was poor."""
    if lost := re.search(r"The model does not beat .*?\d\.(?!\d)", description):
        return [lost[0]]
    return [] if number == "1" and not has_code_tag else None


def study_design(content: bytes) -> bytes:
    """The first release had one link for all raters, which opens nothing now."""
    with suppress(ValueError, TypeError):  # parsing it says that it is damaged
        return json.dumps(
            {k: v for k, v in dict(json.loads(content)).items() if k != "link"}
        ).encode()
    return content


def pilot_event(content: bytes, key: Key) -> bytes:
    """Decrypted. One of the pilot release is plain, until `encrypt_events` has come to it."""
    return content if content.startswith(b"{") else key.decrypted(content)


def encrypt_events(events: Location, format_version: int, key: Key) -> bool:
    """The pilot release stored drafts and signed texts as plain JSON. Returns whether it ran."""
    if format_version > 1:
        return False
    for file in (events / name for name in events.files() if name.endswith(".json")):
        with suppress(FileNotFoundError):  # its study was erased meanwhile
            if (content := file.read()).startswith(b"{"):
                file.write(key.encrypted(content))
    return True
