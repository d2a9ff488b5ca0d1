"""Sends fewer requests at once after a rate limit, and more again as replies come back."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Throttle:
    def __init__(self, most: int) -> None:
        self.limit = self._most = most
        self._in_flight = 0
        self._replies_since_change = 0
        self._room = asyncio.Event()
        self.generation = 0
        """Goes up with each cut, so that one burst of refusals makes one cut."""

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        while self._in_flight >= self.limit:
            self._room.clear()
            await self._room.wait()
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            self._room.set()

    def refused(self, generation: int) -> None:
        if generation == self.generation:
            self.generation += 1
            self._change(self.limit // 2)

    def answered(self) -> None:
        self._replies_since_change += 1
        if self._replies_since_change >= self.limit:
            self._change(self.limit + 1)

    def _change(self, limit: int) -> None:
        self.limit = max(1, min(self._most, limit))
        self._replies_since_change = 0
