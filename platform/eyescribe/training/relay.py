"""An actor that hands values from one process to another, in lockstep."""

import asyncio


class Relay:
    def __init__(self) -> None:
        self._queue: asyncio.Queue[bytes] = asyncio.Queue()
        self._holding = False
        self._open = True

    async def give(self, value: bytes) -> bool:
        """Returns once the taker has dealt with the value: whether it wants more."""
        if self._open:
            await self._queue.put(value)
            await self._queue.join()
        return self._open

    async def take(self) -> bytes:
        if self._holding:
            self._queue.task_done()
        self._holding = True
        return await self._queue.get()

    async def close(self) -> None:
        """Call instead of taking the next value."""
        self._open = False
        for _ in range(1 + self._queue.qsize()):  # a restarted giver may have added one
            self._queue.task_done()
