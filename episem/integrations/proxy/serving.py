"""Takes clients on stdio or HTTP, and gives each a connection of its own to the guarded server."""

import asyncio
import logging
import os
import secrets
import signal
import sys
from functools import partial
from pathlib import Path
from typing import NoReturn

from mcp.server.stdio import stdio_server
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER, StreamableHTTPServerTransport
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from episem.core import terminal
from episem.core.hosting import LOOPBACK_ONLY, hosting, listen
from episem.guards.library.decisions import LOGGER
from episem.guards.library.file import ToolGuard, read_guard_file
from episem.integrations.proxy.session import Proxy, ProxySession
from episem_tasks.errors import EpisemError

MAX_SESSIONS = 64
IDLE_SECONDS = 1800


def proxy_for(path: Path, log: Path | None, timeout: float, *, shadow: bool) -> Proxy:
    """The rules are checked against the server's tools before any client is taken."""
    file, home = read_guard_file(path), path.resolve().parent
    if not (file.tools and (file.tools.command or file.tools.url)):
        raise EpisemError(
            f"{path}: `tools` needs a `command` or a `url`. For Python functions, use episem.EvidenceGuard."
        )
    guard, log = ToolGuard(file.rules, file.tools.listed(home, timeout)), log or (home / file.log if file.log else None)
    if log:
        try:
            log.open("a").close()
        except OSError as error:
            raise EpisemError(f"Cannot write the log {log}: {error.strerror}.") from None
    LOGGER.addHandler(logging.StreamHandler(sys.stderr))
    LOGGER.setLevel(logging.ERROR if log else logging.INFO)
    return Proxy(guard, guard.engine(shadow=shadow, log=log), partial(file.tools.route, home))


async def on_stdio(proxy: Proxy) -> str:
    """Gives how the server failed, if it did."""
    problem = ""
    try:
        async with stdio_server() as (incoming, outgoing), outgoing:
            try:
                if problem := await (session := ProxySession(proxy, incoming, outgoing)).run():
                    terminal.warn(f"{problem}.", style="red")
                    # The client may still be writing, and each further request gets the same answer.
                    await session.refuse_all(problem)
            except asyncio.CancelledError:
                # The server has been stopped. The SDK's read of standard input cannot be interrupted.
                os._exit(128 + signal.SIGINT)
    except* OSError:
        problem = problem or "The client stopped reading"
    return problem


class _Sessions:
    def __init__(self, proxy: Proxy, token: str | None) -> None:
        self._proxy, self._token = proxy, token
        self._open: dict[str, StreamableHTTPServerTransport] = {}
        self.tasks: set[asyncio.Task[None]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        given, name = headers.get("authorization", "").rpartition(" ")[2], headers.get(MCP_SESSION_ID_HEADER)
        if self._token and not secrets.compare_digest(given.encode(), self._token.encode()):
            await JSONResponse({"error": "This needs the guard's bearer token."}, 401)(scope, receive, send)
        elif name in self._open:
            await self._open[name].handle_request(scope, receive, send)
        elif name or len(self._open) >= MAX_SESSIONS:
            words, status = ("There is no such session.", 404) if name else ("Too many sessions are open.", 503)
            await JSONResponse({"error": words}, status)(scope, receive, send)
        else:
            await self._begin(scope, receive, send)

    async def _begin(self, scope: Scope, receive: Receive, send: Send) -> None:
        name, connected, statuses = secrets.token_hex(16), asyncio.Event(), list[int]()
        transport = self._open[name] = StreamableHTTPServerTransport(
            name, security_settings=LOOPBACK_ONLY, idle_timeout=IDLE_SECONDS
        )

        async def keep() -> None:
            try:
                async with transport.connect() as streams:
                    connected.set()
                    assert transport.idle_scope
                    with transport.idle_scope:
                        if problem := await ProxySession(self._proxy, *streams).run():
                            terminal.warn(f"{problem}.", style="red")
                            # So that the last replies are written before their streams close.
                            await asyncio.sleep(0.1)
            finally:
                del self._open[name]
                await transport.terminate()

        async def noting(message: Message) -> None:
            statuses.append(message.get("status", 0))
            await send(message)

        self.tasks.add(task := asyncio.create_task(keep()))
        task.add_done_callback(self.tasks.discard)
        await connected.wait()
        await transport.handle_request(scope, receive, noting)
        if max(statuses, default=500) >= 400:
            await transport.terminate()


async def on_http(proxy: Proxy, port: int, token: str | None) -> NoReturn:
    """Until it is cancelled."""
    sessions, listener = _Sessions(proxy, token), listen(port)
    try:
        async with hosting(sessions, listener):
            terminal.say(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp")
            while True:
                await asyncio.Event().wait()
    finally:
        for task in list(sessions.tasks):
            task.cancel()
        await asyncio.gather(*sessions.tasks, return_exceptions=True)
