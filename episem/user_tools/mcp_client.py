"""Tools on an MCP server, over stdio or HTTP, with the official SDK."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple, TypeVar

import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from episem.core import commands
from episem.core.secrets import known_secrets
from episem.user_tools import relay
from episem.user_tools.base import ToolReply, Tools, ToolsFailedError, ToolSpec, as_data, as_text
from episem_tasks.errors import shorten

MAX_TOOLS = 2000
START_SECONDS = 120

_OF_A_TOOL = (types.INVALID_PARAMS, types.INTERNAL_ERROR)

Answer = TypeVar("Answer")


class Route(NamedTuple):
    transport: AbstractAsyncContextManager[Any]
    last_words: list[str]
    """What is known of why it failed, once the transport has closed."""


def over_stdio(command: str, env: dict[str, str], folder: Path) -> Route:
    words, said = commands.split(command, "The tools' command", folder), list[str]()
    server = StdioServerParameters(command=sys.executable, args=["-I", relay.__file__, *words], env=env, cwd=folder)

    @asynccontextmanager
    async def transport() -> AsyncIterator[Any]:
        with TemporaryFile("w+", encoding="utf-8", errors="replace") as errors:
            try:
                async with stdio_client(server, errors) as streams:
                    yield streams
            finally:
                errors.seek(0)
                said.append(errors.read()[-500:].strip())

    return Route(transport(), said)


def over_http(url: str, headers: dict[str, str]) -> Route:
    said: list[str] = []

    async def look_at(response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        if response.request.method == "POST":
            response.stream = _Limited(response.stream)
            said[:] = [f"HTTP {response.status_code} {response.reason_phrase}"] * response.is_error

    @asynccontextmanager
    async def transport() -> AsyncIterator[Any]:
        async with (
            httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [look_at]}) as http,
            streamable_http_client(url, http_client=http, max_sse_event_size=relay.MAX_MESSAGE_BYTES) as streams,
        ):
            yield streams

    return Route(transport(), said)


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > relay.MAX_MESSAGE_BYTES:
                raise httpx2.ReadError(f"it sent a message of over {relay.MAX_MESSAGE_BYTES >> 20} MB")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class McpTools(Tools):
    def __init__(self, route: Route, timeout: float, closing: AsyncExitStack) -> None:
        # The SDK logs a traceback for every stray line, and we report what matters.
        logging.getLogger("mcp").setLevel(logging.CRITICAL)
        self._route, self._timeout = route, timeout
        self._holding: asyncio.Task[None] | None = None
        self._client: Client | None = None
        self._connected, self._done = asyncio.Event(), asyncio.Event()
        closing.push_async_callback(self._close)

    async def listed(self) -> list[ToolSpec]:
        async def every_page(client: Client) -> list[types.Tool]:
            tools = (page := await client.list_tools()).tools
            while page.next_cursor and len(tools) <= MAX_TOOLS:
                tools += (page := await client.list_tools(cursor=page.next_cursor)).tools
            return tools

        if len(tools := await self._ask("the list of tools", every_page)) > MAX_TOOLS:
            raise ToolsFailedError(f"the server lists over {MAX_TOOLS:,} tools")
        return [
            ToolSpec(
                name=tool.name,
                description=tool.description or "",
                parameters=tool.input_schema,
                returns=tool.output_schema,
                read_only=bool(tool.annotations and tool.annotations.read_only_hint),
            )
            for tool in tools
        ]

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolReply:
        async def call(client: Client) -> ToolReply:
            try:
                return reply_of(await client.call_tool(name, arguments))
            except MCPError as error:
                # Many servers answer so when a tool throws. The SDK's own errors are subclasses, or come of HTTP's.
                if type(error) is not MCPError or self._route.last_words or error.error.code not in _OF_A_TOOL:
                    raise
                return ToolReply(text=f"Error: {error.error.message}", is_error=True)

        return await self._ask(f"a call to {name}", call)

    async def _ask(self, what: str, request: Callable[[Client], Awaitable[Answer]]) -> Answer:
        async def once_connected() -> Answer:
            await self._connected.wait()
            assert self._client
            return await request(self._client)

        holding = self._holding = self._holding or asyncio.create_task(self._hold())
        patience = self._timeout if self._client else min(self._timeout, START_SECONDS)
        asking = asyncio.create_task(once_connected())
        try:
            await asyncio.wait([asking, holding], timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            if asking.done() and not asking.exception():
                return asking.result()
            failed = [task for task in (holding, asking) if task.done() and not task.cancelled()]
            errors = [error for task in failed if (error := task.exception())]
        finally:
            asking.cancel()
        await self._close()
        how = cause_of(errors[0]) if errors else "it is closed" if failed else f"no answer within {patience:g} seconds"
        words = ": ".join(filter(None, [f"the server failed on {what}", how, *self._route.last_words]))
        raise ToolsFailedError(shorten(known_secrets().from_error(words), 800))

    async def _hold(self) -> None:
        """In a task of its own, because the client must be left by the task that entered it."""
        async with Client(self._route.transport, cache=None, validate_tool_results=False) as self._client:
            self._connected.set()
            await self._done.wait()

    async def _close(self) -> None:
        if self._holding:
            if not (self._done.is_set() or self._connected.is_set()):
                self._holding.cancel()
            self._done.set()
            await asyncio.gather(self._holding, return_exceptions=True)


def cause_of(error: BaseException) -> str:
    return (
        cause_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error) or type(error).__name__
    )


def reply_of(result: types.CallToolResult) -> ToolReply:
    texts, structured = [_text_of(block) for block in result.content], result.structured_content
    values = [as_data(text) for text in texts]
    blocks = [value if isinstance(value, dict | list) else text for value, text in zip(values, texts, strict=True)]
    if structured is None or result.is_error:
        if len(blocks) > 1 and blocks != texts:
            return ToolReply(text=as_text(blocks), layout="blocks", is_error=result.is_error)
        return ToolReply(text="\n".join(texts), is_error=result.is_error)
    only_field = structured.items() if isinstance(structured, dict) and len(structured) == 1 else ()
    for key, data in (("", structured), *only_field):
        if [data] in (values, texts):
            return ToolReply(text=texts[0], structured_under=key)
        if data in (values, texts):
            return ToolReply(text=as_text(data), layout="blocks", structured_under=key)
    return ToolReply(text=as_text({"content": blocks, "structuredContent": structured}), layout="both")


def _text_of(block: Any) -> str:
    text = getattr(block, "text", None) or getattr(getattr(block, "resource", None), "text", None)
    return str(text or getattr(block, "uri", None) or f"[{block.type} not shown]" * (block.type != "text"))
