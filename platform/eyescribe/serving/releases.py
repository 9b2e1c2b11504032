"""Which version of each model a service answers with, as the registry's aliases move."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from eyescribe.inference.bundle import BundleMetadata
from eyescribe.registry.references import check_distinct, find_model
from eyescribe.registry.source import ModelSource
from eyescribe.serving.options import Service
from eyescribe.settings import Settings
from eyescribe.tracking.layout import CHAMPION
from eyescribe_data.documents import Document, parse_json
from eyescribe_data.errors import InputError
from eyescribe_data.storage import Location

RETRY_S = 30
"""Before a version that failed is tried again."""
REGISTRY, STORAGE = "The registry", "The storage"

log = logging.getLogger("ray.serve")


class LastServed(Document):
    """What a service last had, for a restart while MLflow is down or a champion is broken."""

    sources: dict[str, ModelSource] = Field(default_factory=dict)
    """By the reference that led to each."""

    @classmethod
    def read(cls, settings: Settings, service: Service) -> "LastServed":
        file = _last_served_file(settings, service)
        return parse_json(cls, file.read(), str(file)) if file.exists() else cls()

    def write(self, settings: Settings, service: Service) -> None:
        _last_served_file(settings, service).write(self.model_dump_json().encode())


def _last_served_file(settings: Settings, service: Service) -> Location:
    key = hashlib.sha256(repr((settings.tracking_uri, sorted(service.models))).encode())
    return settings.storage / "serving" / f"{key.hexdigest()[:16]}.json"


class Served(NamedTuple):
    source: ModelSource
    metadata: BundleMetadata


class Releases:
    """A reference, such as NAME@champion, has a target, such as NAME@3."""

    def __init__(
        self,
        settings: Settings,
        service: Service,
        load: Callable[[ModelSource], Awaitable[BundleMetadata]],
    ) -> None:
        self.settings, self.service, self.load = settings, service, load
        self.problems: dict[str, str] = {}
        self._served: dict[str, Served] = {}
        self._targets: dict[str, str] = {}
        self._failed_at: dict[str, float] = {}
        self._synthetic: dict[str, bool] = {}

    @property
    def by_name(self) -> dict[str, Served]:
        return {served.source.name: served for served in self._served.values()}

    def serving(self, reference: str) -> Served | None:
        return self._served.get(reference)

    async def start(self) -> None:
        """Load the wanted models. It returns only then, however long the stores are down.

        Until then Serve is not ready, and so KubeRay keeps the cluster that this one would replace.
        """
        while not await self.try_to_start():
            await asyncio.sleep(self.service.poll_seconds)

    async def try_to_start(self) -> bool:
        """A champion that never was served may be missing, as long as another is there."""
        try:
            last = await asyncio.to_thread(LastServed.read, self.settings, self.service)
        except OSError as error:
            self._note(STORAGE, f"{STORAGE} cannot be read", error)
            return False
        self.problems.pop(STORAGE, None)
        earlier = last.sources
        await self._follow_once()
        for reference, source in earlier.items():
            if reference not in self._served and self.problems.keys() & {reference, REGISTRY}:
                try:
                    await self._adopt(reference, source)
                except Exception as error:
                    self._note(reference, f"{reference} cannot be served", error)
        needed = {*self.service.models, *(earlier.keys() & self.problems.keys())}
        if not needed <= self._served.keys() or (self.problems and not self._served):
            return False
        if self._served:
            await asyncio.to_thread(self._remember)
        return True

    async def follow(self) -> None:
        """Polls the registry until the service ends."""
        while True:
            await asyncio.sleep(self.service.poll_seconds)
            await self.refresh()

    async def refresh(self) -> None:
        before = dict(self._served)
        await self._follow_once()
        if self._served != before:
            await asyncio.to_thread(self._remember)

    async def _follow_once(self) -> None:
        wanted = {r: r for r in self.service.models if "@" not in r or Path(r).is_dir()}
        if len(wanted) < len(self.service.models) or not self.service.models:
            try:
                wanted = await asyncio.to_thread(self._with_aliases, wanted)
            except Exception as error:  # MLflow's, a database's or a network's
                self._note(REGISTRY, f"{REGISTRY} is not being followed", error)
            else:  # what is no longer wanted has lost its @champion
                for known in (self._served, self._targets, self.problems):
                    for gone in known.keys() - wanted.keys():
                        del known[gone]
        for reference, target in wanted.items():
            await self._move(reference, target)

    def _with_aliases(self, fixed: dict[str, str]) -> dict[str, str]:
        from eyescribe.registry.models import Registry  # a folder needs no MLflow

        registry = Registry(self.settings)
        targets = {
            f"{name}@{alias}": f"{name}@{version}"
            for name, aliases in registry.aliases().items()
            for alias, version in aliases.items()
        }
        champions = [reference for reference in targets if reference.endswith(f"@{CHAMPION}")]
        # The demo's model must not be on offer to a clinician beside real ones.
        for target in {targets[r] for r in champions} - self._synthetic.keys():
            self._synthetic[target] = registry.is_synthetic(target)
        champions = [r for r in champions if not self._synthetic[targets[r]]] or champions
        return {r: targets.get(r, r) for r in self.service.models or champions} | fixed

    async def _move(self, reference: str, target: str) -> None:
        if self._targets.get(reference) == target:
            self.problems.pop(reference, None)
            return
        failed_at = self._failed_at.get(target)
        if reference in self.problems and failed_at and time.monotonic() < failed_at + RETRY_S:
            return
        try:
            await self._adopt(reference, await asyncio.to_thread(find_model, target, self.settings))
        except Exception as error:
            self._failed_at[target] = time.monotonic()
            self._note(reference, f"{target} is not served", error)
        else:
            self._targets[reference] = target
            self.problems.pop(reference, None)

    async def _adopt(self, reference: str, source: ModelSource) -> None:
        metadata = await self.load(source)
        check_distinct([source, *(s.source for r, s in self._served.items() if r != reference)])
        self._served[reference] = Served(source, metadata)
        log.info("Serving %s, version %s", source.name, source.version)

    def _remember(self) -> None:
        sources = {reference: served.source for reference, served in self._served.items()}
        try:
            LastServed(sources=sources).write(self.settings, self.service)
        except OSError as error:  # it only helps a restart, and must not end the following
            log.warning("The served versions could not be stored: %s", error)

    def _note(self, key: str, what: str, error: Exception) -> None:
        # Others' messages stay in the log: they may hold a database's address and password.
        cause = getattr(error, "cause", error)  # Ray wraps a replica's
        known = isinstance(cause, InputError)
        problem = f"{what}: {cause}" if known else f"{what}: {type(cause).__name__}."
        if self.problems.get(key) != problem:
            log.warning(problem, exc_info=None if known else error)
        self.problems[key] = problem
