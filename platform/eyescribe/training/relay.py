"""An actor that runs a blocking function and hands on what it publishes, in lockstep."""

import asyncio
from collections.abc import Callable
from typing import Any

import ray


class Relay:
    def __init__(self) -> None:
        self._queue: asyncio.Queue[Any] = asyncio.Queue()
        self._holding = False
        self._open = True

    async def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The function's first argument is `give`, in a form that any process can call."""
        relay = ray.get_runtime_context().current_actor
        return await asyncio.to_thread(
            function, lambda value: ray.get(relay.give.remote(value)), *arguments
        )

    async def give(self, value: Any) -> bool:
        """Returns once the taker has dealt with the value: whether it wants more."""
        if self._open:
            await self._queue.put(value)
            await self._queue.join()
        return self._open

    async def take(self) -> Any:
        if self._holding:
            self._queue.task_done()
        self._holding = True
        return await self._queue.get()

    async def close(self) -> None:
        """Call instead of taking the next value."""
        self._open = False
        for _ in range(1 + self._queue.qsize()):  # a restarted giver may have added one
            self._queue.task_done()
