"""A replica holds every served model, and answers requests in batches."""

import asyncio
import logging
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from ray import serve

from eyescribe.bundle import Card
from eyescribe.cluster.environment import guard_this_process
from eyescribe.garbage import collect_less
from eyescribe.references import ModelSource
from eyescribe.serving.last_served import LastServed
from eyescribe.serving.options import Service
from eyescribe.serving.orders import Order
from eyescribe.serving.replies import Report
from eyescribe.settings import Settings
from eyescribe_data.errors import InputError

if TYPE_CHECKING:
    from eyescribe.predictor import Model

VERSIONS_KEPT = 2
"""Of one name: during a release, requests for both are under way."""

log = logging.getLogger("ray.serve")


class Answered(NamedTuple):
    report: Report
    batch_size: int


class Replica:
    async def __init__(self, settings: Settings, service: Service) -> None:  # type: ignore[misc]
        guard_this_process()
        collect_less()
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
        known = LastServed.read(settings, service).sources.values()
        await asyncio.gather(*map(self.load, known), return_exceptions=True)

    async def load(self, source: ModelSource) -> Card:
        return (await self._model(source)).card

    async def answer(self, order: Order) -> Answered:
        outcome = await self._batched((await self._model(order.source), order))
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

        from eyescribe.predictor import Model
        from eyescribe.serving.drafting import draft

        if self.device == "cuda" and not torch.cuda.is_available():
            raise InputError("torch cannot use this replica's GPU. Install its CUDA build.")
        model = Model(source.fetch(self.settings), self.device)
        size = model.card.recipe.encoder.image_size
        draft(model, [Order(source, np.zeros((1, size, size, 3), np.uint8))])
        return model

    @serve.batch(max_batch_size=1)  # until the constructor sets it
    async def _batched(self, batch: list[tuple["Model", Order]]) -> list[Answered | Exception]:
        return await asyncio.get_running_loop().run_in_executor(self.computing, answer_all, batch)


def answer_all(batch: list[tuple["Model", Order]]) -> list[Answered | Exception]:
    """An error is returned, not raised: Serve would give it to every request of the batch."""
    from eyescribe.serving.drafting import draft

    def together(model: "Model", orders: list[Order]) -> list[Answered | Exception]:
        try:
            return [Answered(report, len(orders)) for report in draft(model, orders)]
        except Exception as error:
            if len(orders) == 1:
                return [error]
            log.warning("A batch failed with %s, and is answered one by one", type(error).__name__)
        return [outcome for order in orders for outcome in together(model, [order])]

    by_model = defaultdict(list)
    for model, order in batch:
        by_model[model].append(order)
    outcomes = {model: iter(together(model, orders)) for model, orders in by_model.items()}
    return [next(outcomes[model]) for model, _ in batch]
