"""The gateway's work for a pilot: it watches the archive and sends signed reports, side by side."""

import asyncio
import json
import logging
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property

from eyescribe.pilot.drafting import Drafter, prepared, stored_frame
from eyescribe.pilot.history import History, StudyHistory
from eyescribe.pilot.signing import Outdated, send_waiting
from eyescribe.pilot.watcher import Watcher
from eyescribe.serving.messages import Ask, DraftRequest, Report
from eyescribe.serving.options import Service
from eyescribe.serving.preflight import require_gate
from eyescribe.serving.releases import Releases
from eyescribe.serving.worklist_index import WorklistIndex
from eyescribe.settings import Settings
from eyescribe_data.archive.dicomweb import Archive, Credentials
from eyescribe_data.archive.sources import Selection
from eyescribe_data.errors import InputError
from eyescribe_data.preprocessing import Prepared
from eyescribe_data.record import Eye

_PROBLEMS = {"drafting": "New studies are not all drafted", "sending": "Signed reports wait"}

log = logging.getLogger("ray.serve")


def encrypted_credentials(settings: Settings) -> bytes | None:
    """The archive's credentials, encrypted, since Ray stores and shows a deployment's arguments."""
    if (credentials := Credentials.from_environment()) == Credentials():
        return None
    return History(settings).key.encrypted(json.dumps(asdict(credentials)).encode())


class Pilot:
    def __init__(
        self,
        service: Service,
        releases: Releases,
        ask: Ask,
        credentials: bytes | None = None,
    ) -> None:
        self.service, self.releases, self.ask = service, releases, ask
        self.history, self._credentials = History(releases.settings), credentials
        self.index = WorklistIndex(self.history, service.shadow)
        self.problems: dict[str, str] = {}
        """What does not work now, by a code that the page can translate."""
        self.signed = asyncio.Event()
        """Set it to have a new report sent at once."""
        for library in ("pydicom", "highdicom", "dicomweb_client"):  # they quote patients' tags
            warnings.filterwarnings("ignore", module=library)
            logging.getLogger(library).setLevel(logging.CRITICAL + 1)

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        await asyncio.gather(
            self._repeat("drafting", self._watch, asyncio.Event()),
            self._repeat("sending", self._send, self.signed),
        )

    async def _repeat(self, what: str, work: Callable[[], None], wake: asyncio.Event) -> None:
        while True:
            wake.clear()
            try:
                await asyncio.to_thread(work)
                self.problems.pop(what, None)
            except Exception as error:
                cause = error if isinstance(error, InputError) else f"{type(error).__name__}."
                if self.problems.get(what) != (problem := f"{_PROBLEMS[what]}: {cause}"):
                    log.warning(problem)
                self.problems[what] = problem
            with suppress(TimeoutError):
                await asyncio.wait_for(wake.wait(), self.service.archive_seconds)

    def _archive(self) -> Archive:
        """The next round is its retry."""
        assert self.service.archive
        credentials = None
        if self._credentials:
            credentials = Credentials(**json.loads(self.history.key.decrypted(self._credentials)))
        return Archive(self.service.archive, credentials, attempts=1)

    @cached_property
    def _watcher(self) -> Watcher:
        service, datasets = self.service, self.releases.settings.datasets
        selection = Selection(service.since, None, service.modality)
        return Watcher(self.history, datasets, self._archive(), selection, service.shadow)

    def check(self, study: StudyHistory) -> None:
        """Brings a study up to date before it is signed, if the archive answers."""
        try:
            is_there = self._watcher.refresh(study, self._drafter_for_change, {})
        except Outdated:
            raise
        except InputError:
            return
        if not is_there:
            raise Outdated("The archive no longer has this study. Dismiss it.", "deleted")

    def _drafter_for_change(self) -> Drafter:
        try:
            return self._drafter()
        except InputError as error:
            message = f"This study has changed, and cannot be drafted again: {error}"
            raise Outdated(message, "changed_meanwhile") from None

    def name_eye(self, study: StudyHistory, named: Mapping[str, Eye]) -> None:
        if not self._watcher.refresh(study, self._drafter, named):
            raise Outdated("The archive no longer has this study. Dismiss it.", "deleted")

    def rewrite(self, study: StudyHistory, eye: Eye, findings: list[str]) -> Report:
        """A decoder's draft of one eye, from a clinician's findings."""
        drafter, draft = self._drafter(), study.draft
        if (drafter.source.name, drafter.source.version) != (draft.model, draft.version):
            raise InputError("Another version of the model drafted this. Edit the text.", "version")
        frames = (stored_frame(self.history, study.id, one) for one in draft.eyes[eye].frames)
        pixels = prepared(drafter, frames, draft.eyes[eye].is_cropped).pixels
        return self._answer(DraftRequest(drafter.source, pixels, findings, eye=eye, files=1))

    def _answer(self, request: DraftRequest) -> Report:
        return asyncio.run_coroutine_threadsafe(self.ask(request), self._loop).result()

    def _watch(self) -> None:
        self.index.prepare()
        if failed := self._watcher.look(self._drafter):
            raise InputError(f"{failed} could not be fetched or drafted, and will be tried again.")

    def _send(self) -> None:
        try:
            refusals = send_waiting(self.history, self._archive())
        finally:
            self.history.erase_withdrawn()
        if refusals:
            raise InputError(refusals[0])

    def _drafter(self) -> Drafter:
        served = self.releases.serving(self.service.models[0])
        if not (served and served.metadata.drafts):
            raise InputError(f"{self.service.models[0]} is not served, or writes no reports.")

        if not self.service.shadow:  # the champion may have changed since the service began
            require_gate(served.metadata, self.service.models[0])

        def write(images: Prepared, eye: Eye) -> Report:
            # An eye's frames are of one patient, however many there are.
            pixels, regions = images
            return self._answer(
                DraftRequest(served.source, pixels, eye=eye, regions=regions, files=1)
            )

        return Drafter(*served, write)
