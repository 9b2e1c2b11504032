"""The worklist in memory, so that a request costs the same however long the history is.

What this process writes shows at once. Another's shows when the history is next listed, which is
at every request while that is quick, and later in the background.
"""

import re
import threading
import time
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from eyescribe.pilot.events import Draft
from eyescribe.pilot.history import History, StudyHistory
from eyescribe.serving.worklist_messages import Listed, listed
from eyescribe_data.privacy.withdrawal import Withdrawn

DONE_LISTED = 100
QUICK_S, LISTING_SHARE = 0.03, 0.02
"""A slower listing of the history takes at most this share of the time."""
_SPELLED_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})


class _Row(NamedTuple):
    counts: Counter[str]
    study: Listed | None
    """None if it is hidden."""
    words: str = ""
    """What a search looks in."""
    taken: str = ""
    """Its day and time, which sort as text."""


class Found(NamedTuple):
    studies: list[Listed]
    open: int
    older: int


class WorklistIndex:
    def __init__(self, history: History, shadow: bool) -> None:
        self.history, self.shadow = history, shadow
        self._rows: dict[str, _Row] = {}
        self._open: dict[str, _Row] = {}
        self._done: dict[str, _Row] = {}
        """From the oldest change to the newest."""
        self._withdrawn: Withdrawn | None = None
        self._lock, self._listing = threading.Lock(), threading.Lock()
        self._seconds, self._next_listing = 0.0, 0.0

    def prepare(self) -> None:
        """Reads the history once, so that no request has to."""
        if self._withdrawn is None:
            self._list()

    def find(self, search: str = "") -> Found:
        """A study matches if it has every word, whatever the order, capitals and accents."""
        if self._seconds < QUICK_S or self.history.withdrawn() != self._withdrawn:
            self._list()
        elif time.monotonic() > self._next_listing and not self._listing.locked():
            threading.Thread(target=self._list, daemon=True).start()
        wanted = re.findall(r"[\w./-]+", _plain(search))
        with self._lock:
            while self.history.changed:
                self._put(self.history.study(self.history.changed.pop()))
            waiting = sorted(self._open.values(), key=_rank)
            done: Iterable[_Row] = reversed(self._done.values())
            count = len(self._done)
            if wanted:
                waiting = [row for row in waiting if all(word in row.words for word in wanted)]
                matches = [row for row in done if all(word in row.words for word in wanted)]
                done, count = matches, len(matches)
            rows = [*waiting, *islice(done, DONE_LISTED)]
            studies = [row.study for row in rows if row.study]
            return Found(studies, len(self._open), max(0, count - DONE_LISTED))

    def _list(self) -> None:
        with self._listing:
            started, withdrawn = time.monotonic(), self.history.withdrawn()
            with self._lock:
                known = dict(self._rows)
            studies = {study.id: study for study in self.history.studies()}
            self._seconds = time.monotonic() - started
            self._next_listing = time.monotonic() + self._seconds / LISTING_SHARE
            are_stale = withdrawn != self._withdrawn
            changed = [
                study
                for name, study in studies.items()
                if are_stale or name not in known or known[name].counts != study.counts
            ]
            if not (changed or are_stale or known.keys() - studies.keys()):
                return
            with self._lock:
                self._withdrawn = withdrawn
                for name in known.keys() - studies.keys():
                    self._drop(name)
                for study in changed:
                    self._put(study)
                self._done = dict(sorted(self._done.items(), key=lambda pair: _changed(pair[1])))

    def _drop(self, name: str) -> None:
        for rows in (self._rows, self._open, self._done):
            rows.pop(name, None)

    def _put(self, study: StudyHistory) -> None:
        row = self._rows.get(study.id)
        if row and study.count(Draft) and row.counts.total() > study.counts.total():
            return  # it was listed before this process added to it
        self._drop(study.id)
        with suppress(FileNotFoundError):  # it is being erased
            if not study.count(Draft):
                return
            is_gone = self._withdrawn and self.history.is_withdrawn(study, self._withdrawn)
            if is_gone or self.shadow or study.draft.shadow:
                self._rows[study.id] = _Row(study.counts, None)
                return
            tags, shown = self.history.header(study.draft).tags, listed(study)
            taken = tags["StudyDate"] + tags["StudyTime"]
            row = self._rows[study.id] = _Row(study.counts, shown, _words(shown, tags), taken)
            (self._open if shown.status == "open" else self._done)[study.id] = row


def _changed(row: _Row) -> float:
    return row.study.changed.timestamp() if row.study else 0


def _rank(row: _Row) -> tuple[int, str, float]:
    study = row.study
    assert study
    rank = 1 if study.withheld else 3 if study.triage == "nothing found" else 2
    return 0 if study.urgent else rank, row.taken, _changed(row)


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _words(study: Listed, tags: dict[str, str]) -> str:
    """Its names in every script, its numbers, and its dates as people write them."""
    name = tags["PatientName"].casefold()
    words = [name, name.replace("^", ""), name.translate(_SPELLED_OUT), study.patient.id]
    for day in (study.day, study.patient.born):
        year, month, date = [*day.split("-"), "", ""][:3]
        words += [day, year + month + date, f"{year}/{month}/{date}", f"{month}/{date}/{year}"]
        words += [f"{date}/{month}/{year}", f"{date}.{month}.{year}"]
    return _plain(" ".join([*words, study.accession]))
