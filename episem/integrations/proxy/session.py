"""One client's session. Messages go through as they are, but for the tool calls that the guard holds."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import anyio
from mcp import types
from mcp.shared.message import ClientMessageMetadata, ServerMessageMetadata, SessionMessage
from pydantic import ValidationError

from episem.core.secrets import known_secrets
from episem.guards.library.calls import ABANDONED, NO_REPLY, After, CallHeldError
from episem.guards.library.engine import DOUBT_SECONDS, Engine
from episem.guards.library.file import ToolGuard
from episem.user_tools.mcp_client import Route, cause_of, reply_of

_GONE = (anyio.ClosedResourceError, anyio.BrokenResourceError)
_LOST = (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT, types.PARSE_ERROR)
_IN_DOUBT = "The call may or may not have run"
_PATIENCE_SECONDS = 5
"""For the replies to a client that has stopped writing."""


@dataclass
class Proxy:
    """What the sessions share."""

    guard: ToolGuard
    engine: Engine
    connect: Callable[[], Route]
    a_call_ended: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass
class _Pending:
    method: str
    after: After | None = None
    is_an_action: bool = False
    has_been_sent: bool = False


class ProxySession:
    def __init__(self, proxy: Proxy, incoming: Any, outgoing: Any) -> None:
        self._proxy, self._incoming, self._outgoing = proxy, incoming, outgoing
        self._pending: dict[types.RequestId, _Pending] = {}
        self._headers: dict[str, str] = {}
        self._has_left = False
        self._asked: set[types.RequestId] = set()
        """The server's own requests that the client has yet to answer."""

    async def run(self) -> str:
        """Until either side leaves. It gives how the server failed, if it did."""
        # Nothing is started for a client that never speaks.
        if (first := await self._next_message()) is None:
            return ""
        route = self._route = self._proxy.connect()
        how = ""
        try:
            async with route.transport as (from_server, self._to_server), asyncio.TaskGroup() as self._tasks:
                self._tasks.create_task(self._hear_the_client(first))
                await self._hear_the_server(from_server)
                raise EOFError("it closed the connection")
        except Exception as error:
            how = cause_of(error)
        finally:
            lost, self._pending = self._pending, {}
            for pending in lost.values():
                self._finish(pending, None)
            self._proxy.engine.forget(self)
        problem = known_secrets().from_error(
            ": ".join(filter(None, ["The guarded server failed", how, *route.last_words]))
        )
        for request_id, pending in lost.items():
            doubt = f". {_IN_DOUBT}" * (pending.is_an_action and pending.has_been_sent)
            await self._refuse(request_id, types.INTERNAL_ERROR, f"{problem}{doubt}.")
        return "" if self._has_left else problem

    async def refuse_all(self, problem: str) -> None:
        while message := await self._next_message():
            if isinstance(message, types.JSONRPCRequest):
                await self._refuse(message.id, types.INTERNAL_ERROR, f"{problem}. The call was not run.")

    async def _next_message(self) -> types.JSONRPCMessage | None:
        with suppress(*_GONE):
            async for item in self._incoming:
                if isinstance(item, SessionMessage):
                    return item.message
        return None

    async def _hear_the_client(self, message: types.JSONRPCMessage | None) -> None:
        while message:
            await self._from_the_client(message)
            message = await self._next_message()
        self._has_left = True
        await self._answer_for_the_client()
        # Until an action has answered, other sessions must not trust what they read.
        is_acting = any(each.is_an_action for each in self._pending.values())
        with suppress(TimeoutError):
            async with asyncio.timeout(DOUBT_SECONDS if is_acting else _PATIENCE_SECONDS):
                while self._pending:
                    await self._proxy.a_call_ended.wait()
        raise EOFError("the client left")

    async def _answer_for_the_client(self) -> None:
        error = types.ErrorData(code=types.CONNECTION_CLOSED, message="The client has left.")
        while self._has_left and self._asked:
            await self._send_on(types.JSONRPCError(jsonrpc="2.0", id=self._asked.pop(), error=error))

    async def _from_the_client(self, message: types.JSONRPCMessage) -> None:
        if isinstance(message, types.JSONRPCRequest):
            if message.id in self._pending:
                # Its reply would be taken for the other's.
                await self._refuse(message.id, types.INVALID_REQUEST, "That id is already in use.")
            elif message.method == "server/discover":
                # Evidence belongs to a session, so the client is sent back to the handshake that opens one.
                await self._refuse(message.id, types.METHOD_NOT_FOUND, "Method not found")
            elif _is_a_call(message):
                self._pending[message.id] = _Pending(message.method)
                if not await self._call(message):
                    self._tasks.create_task(self._call_once_free(message))
            else:
                self._pending[message.id] = _Pending(message.method)
                await self._send_on(message)
        elif not isinstance(message, types.JSONRPCNotification) or self._may_pass(message):
            self._asked.discard(getattr(message, "id", ""))
            await self._send_on(message)

    def _may_pass(self, notice: types.JSONRPCNotification) -> bool:
        """An action is not cancelled once it has been sent, since nothing would then tell when it had ended."""
        request_id = (notice.params or {}).get("requestId")
        if notice.method != "notifications/cancelled" or not isinstance(request_id, str | int):
            return not _is_a_call(notice)
        if (pending := self._pending.get(request_id)) and not (pending.is_an_action and pending.has_been_sent):
            self._finish(self._pending.pop(request_id), None)
            return True
        return pending is None

    async def _call(self, request: types.JSONRPCRequest) -> bool:
        """False if it has to wait for another action."""
        guard, pending, params = self._proxy.guard, self._pending[request.id], request.params or {}
        name, arguments = params.get("name"), params.get("arguments") or {}
        try:
            strangers = [key for key in params if key.casefold() in ("name", "arguments") and key != key.casefold()]
            if not (isinstance(name, str) and isinstance(arguments, dict)) or strangers:
                raise CallHeldError("The call was not run: it needs a `name`, and its `arguments` as an object.")
            if params.get("task") is not None and not (guard.is_read(name) or self._proxy.engine.shadow):
                raise CallHeldError(f"{name} was not run: the guard cannot follow a task. Call it directly.")
            pending.is_an_action = not guard.is_read(name)
            pending.after = guard.begin(self._proxy.engine, self, name, arguments)
        except CallHeldError as held:
            if held.kind == "busy":
                return False
            self._finish(self._pending.pop(request.id), {})
            result = {"content": [{"type": "text", "text": str(held)}], "isError": True}
            await self._send_back(types.JSONRPCResponse(jsonrpc="2.0", id=request.id, result=result))
        else:
            pending.has_been_sent = True
            await self._send_on(request)
        return True

    async def _call_once_free(self, request: types.JSONRPCRequest) -> None:
        pending = self._pending.get(request.id)
        while pending and self._pending.get(request.id) is pending and not await self._call(request):
            await self._proxy.a_call_ended.wait()

    async def _hear_the_server(self, messages: Any) -> None:
        async for item in messages:
            if not isinstance(item, SessionMessage):
                continue
            message, related = item.message, None
            if isinstance(message, types.JSONRPCRequest | types.JSONRPCNotification):
                # Over HTTP, a client may be listening only for the reply to a request.
                related = next(reversed(self._pending), None)
                self._asked.update([message.id] if isinstance(message, types.JSONRPCRequest) else ())
                await self._answer_for_the_client()
            elif message.id is not None and (pending := self._pending.pop(message.id, None)):
                result = message.result if isinstance(message, types.JSONRPCResponse) else {}
                if pending.method == "initialize" and isinstance(version := result.get("protocolVersion"), str):
                    self._headers = {"mcp-protocol-version": version}
                # The SDK makes up an error when the connection fails, and the server may then still be at work.
                is_lost = isinstance(message, types.JSONRPCError) and (
                    self._route.last_words or message.error.code in _LOST
                )
                if is_lost and pending.is_an_action and isinstance(message, types.JSONRPCError):
                    message.error.message = f"{message.error.message.rstrip('.')}. {_IN_DOUBT}."
                self._finish(pending, None if is_lost else result)
            await self._send_back(message, related)

    def _finish(self, pending: _Pending, result: dict[str, Any] | None) -> None:
        """`result` is None if the server never answered."""
        if pending.after:
            reply = ABANDONED if result is None else NO_REPLY
            with suppress(ValidationError, RecursionError):
                if result and not pending.is_an_action:
                    reply = reply_of(types.CallToolResult.model_validate(result))
            pending.after(reply)
        ended, self._proxy.a_call_ended = self._proxy.a_call_ended, asyncio.Event()
        ended.set()

    async def _send_on(self, message: types.JSONRPCMessage) -> None:
        with suppress(*_GONE):
            await self._to_server.send(SessionMessage(message, ClientMessageMetadata(headers=self._headers or None)))

    async def _send_back(self, message: types.JSONRPCMessage, related: types.RequestId | None = None) -> None:
        with suppress(*_GONE):
            await self._outgoing.send(SessionMessage(message, ServerMessageMetadata(related_request_id=related)))

    async def _refuse(self, request_id: types.RequestId, code: int, words: str) -> None:
        await self._send_back(
            types.JSONRPCError(jsonrpc="2.0", id=request_id, error=types.ErrorData(code=code, message=words))
        )


def _is_a_call(message: types.JSONRPCRequest | types.JSONRPCNotification) -> bool:
    return message.method.strip().casefold() == "tools/call"
