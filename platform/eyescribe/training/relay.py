"""An actor that hands values from one process to another, in lockstep."""

import asyncio


class Relay:
    def __init__(self) -> None:
        self._queue: asyncio.Queue[object] = asyncio.Queue()
        self._holding = False

    async def give(self, value: object) -> None:
        """Returns once the taker has come back for the next value."""
        await self._queue.put(value)
        await self._queue.join()

    async def take(self) -> object:
        if self._holding:
            self._queue.task_done()
        self._holding = True
        return await self._queue.get()
