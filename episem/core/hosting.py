"""Serves an ASGI application on loopback, beside other work. It needs the mcp extra."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from typing import Any

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings

from episem_tasks.errors import EpisemError

_HOSTS = ["127.0.0.1:*", "localhost:*"]
LOOPBACK_ONLY = TransportSecuritySettings(allowed_hosts=_HOSTS, allowed_origins=[f"http://{each}" for each in _HOSTS])


class _Embedded(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Ctrl-C is the run's to handle."""
        yield


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError as error:
        raise EpisemError(f"Cannot listen on port {port}: {error.strerror}. Choose another.") from None
    # Or each reply that is written in pieces would wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@asynccontextmanager
async def hosting(
    application: Any, listener: socket.socket, within: Callable[[], AbstractAsyncContextManager[Any]] = nullcontext
) -> AsyncIterator[None]:
    quiet: dict[str, Any] = {"log_config": None, "log_level": "critical", "access_log": False}
    server = _Embedded(uvicorn.Config(application, lifespan="off", ws="none", timeout_graceful_shutdown=1, **quiet))
    ready = asyncio.Event()

    async def serve() -> None:
        # In a task of its own, because `within` must be left by the task that entered it.
        async with within():
            ready.set()
            await server.serve([listener])

    serving = asyncio.create_task(serve())
    try:
        await ready.wait()
        yield
    finally:
        server.should_exit = True
        with listener:
            await serving
