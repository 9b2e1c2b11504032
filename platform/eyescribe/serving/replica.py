"""A replica holds every served model, and answers requests in batches."""

import asyncio
import logging
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from ray import serve

from eyescribe.inference.bundle import BundleMetadata
from eyescribe.registry.source import ModelSource
from eyescribe.serving.messages import DraftRequest, Report
from eyescribe.serving.options import Service
from eyescribe.serving.releases import LastServed
from eyescribe.settings import Settings, guard_this_process, keep_pages, tune_process
from eyescribe_data.errors import InputError

if TYPE_CHECKING:
    from eyescribe.inference.predictor import Model

VERSIONS_KEPT = 2
"""Of one name: during a release, requests for both are under way."""

log = logging.getLogger("ray.serve")


class Answered(NamedTuple):
    report: Report
    batch_size: int


class Replica:
    async def __init__(self, settings: Settings, service: Service) -> None:  # type: ignore[misc]
        guard_this_process()
        tune_process()
        keep_pages()
        import torch  # here, since whoever deploys this class has no use for it

        torch.set_num_threads(max(1, int(service.cpus)))
        self.settings, self.device = settings, "cuda" if service.gpus else "cpu"
        batched: Any = self._batched
        batched.set_max_batch_size(service.batch_size)
        batched.set_batch_wait_timeout_s(service.batch_wait_ms / 1000)
        # Off the event loop, which must go on answering health checks and queueing requests.
        self.computing, self.loading = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self.models: dict[str, dict[ModelSource, asyncio.Future[Model]]] = defaultdict(dict)
        # A replica that is added under load gets no requests until it is ready for them.
        with suppress(OSError):  # Serve gives up for good on a constructor that keeps failing
            last = await asyncio.to_thread(LastServed.read, settings, service)
            await asyncio.gather(*map(self.load, last.sources.values()), return_exceptions=True)

    async def load(self, source: ModelSource) -> BundleMetadata:
        return (await self._model(source)).metadata

    async def answer(self, request: DraftRequest) -> Answered:
        outcome = await self._batched((await self._model(request.source), request))
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _model(self, source: ModelSource) -> "Model":
        versions, loop = self.models[source.name], asyncio.get_running_loop()
        if source not in versions:
            versions[source] = loop.run_in_executor(self.loading, self._open, source)
        loading = versions[source] = versions.pop(source)  # last, as the most recently used
        try:
            model = await asyncio.shield(loading)  # others wait for it too
        except Exception:
            versions.pop(source, None)
            raise
        for old in list(versions)[:-VERSIONS_KEPT]:
            del versions[old]
        return model

    def _open(self, source: ModelSource) -> "Model":
        """A model counts as loaded once it has answered, which also spares the first request."""
        import torch

        from eyescribe.inference.predictor import Model
        from eyescribe.serving.drafting import draft

        if self.device == "cuda" and not torch.cuda.is_available():
            raise InputError("torch cannot use this replica's GPU. Install its CUDA build.")
        model = Model(source.fetch(self.settings), self.device)
        size = model.metadata.recipe.encoder.image_size
        draft(model, [DraftRequest(source, np.zeros((1, size, size, 3), np.uint8))])
        return model

    @serve.batch(max_batch_size=1)  # until the constructor sets it
    async def _batched(
        self, batch: list[tuple["Model", DraftRequest]]
    ) -> list[Answered | Exception]:
        return await asyncio.get_running_loop().run_in_executor(self.computing, answer_all, batch)


def answer_all(batch: list[tuple["Model", DraftRequest]]) -> list[Answered | Exception]:
    """An error is returned, not raised: Serve would give it to every request of the batch."""
    from eyescribe.serving.drafting import draft

    def together(model: "Model", requests: list[DraftRequest]) -> list[Answered | Exception]:
        try:
            return [Answered(report, len(requests)) for report in draft(model, requests)]
        except Exception as error:
            if len(requests) == 1:
                return [error]
            log.warning("A batch failed with %s, and is answered one by one", type(error).__name__)
        return [outcome for request in requests for outcome in together(model, [request])]

    by_model = defaultdict(list)
    for model, request in batch:
        by_model[model].append(request)
    outcomes = {model: iter(together(model, requests)) for model, requests in by_model.items()}
    return [next(outcomes[model]) for model, _ in batch]
