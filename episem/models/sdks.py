"""One exchange through a maker's own SDK, with the limits of the lean transport. Each SDK is imported when needed."""

import asyncio
import json
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from math import ceil
from typing import Any

import httpx2

from episem.core.budget import Context
from episem.models.connection import Connection
from episem.models.failures import Kind, ServerError, classify
from episem.models.streams import STREAMS
from episem.models.transport import (
    CONNECT_SECONDS,
    TIMEOUTS_IN_A_STREAM,
    checked,
    proxy_for,
    require_room,
    timed_out,
    trusted_authorities,
)
from episem_tasks import jsontext
from episem_tasks.errors import shorten

# Given no key, an SDK would look for one itself, and send it to whichever server this is.
_NO_KEY = "episem-has-no-key"
# These are for a gateway, which is not where the request goes, and they would replace the key.
_GATEWAY_HEADERS = ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS")
# Those of google-auth and botocore, which renew a login in the middle of a run.
_LOGIN_UNREACHABLE = {"TransportError", "ConnectionError", "HTTPClientError"}
_NEVER_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)


class SdkTransport(ABC):
    def __init__(self, connection: Connection, context: Context) -> None:
        self._connection, self._timeout = connection, context.limits.timeout
        self._url, self._headers = connection.endpoint.base_url, dict(connection.headers)
        is_bearer = self._headers.get("authorization", "").startswith("Bearer ")
        self._key = self._headers.pop("authorization").removeprefix("Bearer ") if is_bearer else None
        self._answered: set[asyncio.Task[Any] | None] = set()
        """The tasks whose request has got as far as a reply."""
        self._http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(self._timeout, connect=CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=context.limits.concurrency),
            proxy=proxy_for(self._url),
            verify=trusted_authorities() if self._url.startswith("https:") else False,
            trust_env=False,
            event_hooks={"request": [_drop_the_stand_in_key], "response": [self._watch]},
        )
        context.closing.push_async_callback(self._http.aclose)
        # Compressed, a reply could grow past its limit unseen.
        self._headers.setdefault("accept-encoding", "identity")
        hidden = {name: os.environ.pop(name) for name in _GATEWAY_HEADERS if name in os.environ}
        try:
            self._client = self._open()
        finally:
            os.environ.update(hidden)

    @abstractmethod
    def _open(self) -> Any:
        """The SDK's client, with no retries of its own."""

    @abstractmethod
    async def _send(self, body: dict[str, Any], stream: bool) -> Any:
        """The SDK's reply, or its stream of events."""

    def _as_data(self, reply: Any) -> Any:
        return reply.to_dict(mode="json", warnings=False)

    async def post(self, path: str, body: dict[str, Any], *, stream: bool) -> dict[str, Any]:
        joined = STREAMS[self._connection.endpoint.api]()
        try:
            async with asyncio.timeout(self._timeout * (TIMEOUTS_IN_A_STREAM if stream else 1)):
                reply = await self._send(_encodable(body), stream)
                if not stream:
                    return checked(self._as_data(reply), self._connection)
                async with aclosing(self._events(reply)) as events:
                    async for event in events:
                        joined.add(self._as_data(event))
                return checked(joined.whole(), self._connection)
        except Exception as error:  # What a broken reply raises inside an SDK is not documented.
            failure = self._failure(error, was_answered=asyncio.current_task() in self._answered)
            failure.usage = failure.usage or joined.usage
            raise failure from None
        finally:
            self._answered.discard(asyncio.current_task())

    async def _events(self, stream: Any) -> AsyncGenerator[Any, None]:
        try:
            async for event in stream:
                yield event
        finally:
            await (stream.aclose() if hasattr(stream, "aclose") else stream.close())

    async def _watch(self, response: httpx2.Response) -> None:
        self._answered.add(asyncio.current_task())
        response.stream = _Capped(response.stream, "stream" in response.headers.get("content-type", ""))

    def _failure(self, error: Exception, *, was_answered: bool) -> ServerError:
        for cause in _causes(error):
            if isinstance(cause, ServerError):
                return cause
            if isinstance(cause, _NEVER_CONNECTED):
                return ServerError(Kind.UNREACHABLE, str(cause) or f"no connection within {CONNECT_SECONDS} seconds")
            if isinstance(cause, TimeoutError | httpx2.TimeoutException):
                return timed_out(self._connection, self._timeout)
            if isinstance(cause, httpx2.TransportError):
                return ServerError(Kind.TRANSIENT, str(cause) or type(cause).__name__)
            if not was_answered and _LOGIN_UNREACHABLE & {each.__name__ for each in type(cause).__mro__}:
                return ServerError(Kind.UNREACHABLE, f"the login could not be renewed: {shorten(str(cause), 300)}")
        response, body = (
            getattr(error, "response", None),
            getattr(error, "body", None) or getattr(error, "details", None),
        )
        if was_answered and isinstance(response, httpx2.Response) and not response.is_success:
            moved = f"moved to {response.headers.get('location', '').partition('?')[0]}"
            return classify(response.status_code, moved if response.is_redirect else response.text, response.headers)
        if was_answered and body:
            return classify(200, json.dumps(body, default=str), {})
        words = shorten(" ".join(f"{type(error).__name__}: {error}".split()), 600)
        # If nothing was sent, the SDK has found no login, or refused the request.
        return ServerError(Kind.TRANSIENT if was_answered else Kind.WRONG_SETUP, words)

    def _options(self) -> dict[str, Any]:
        """Those that OpenAI's and Anthropic's clients share."""
        connecting = {"base_url": self._url, "http_client": self._http, "timeout": self._http.timeout, "max_retries": 0}
        return connecting | {"default_headers": self._headers, "default_query": self._connection.query}


class OpenAITransport(SdkTransport):
    def _open(self) -> Any:
        from openai import AsyncOpenAI

        client = AsyncOpenAI(api_key=self._key or _NO_KEY, **self._options())
        if self._connection.provider.cloud:
            client.organization = client.project = None
        return client

    async def _send(self, body: dict[str, Any], stream: bool) -> Any:
        # Requests with the same key reach the same cache.
        shared = {"prompt_cache_key": jsontext.digest([body["instructions"], body.get("tools")])[:32]}
        named, others = _parted(shared | body, "model", "input")
        return await self._client.responses.create(**named, stream=stream, extra_body=others)


class AnthropicTransport(SdkTransport):
    def _open(self) -> Any:
        import anthropic

        match self._connection.provider.cloud:
            case "bedrock":
                return anthropic.AsyncAnthropicBedrock(api_key=self._key, **self._options())
            case "vertex":
                return anthropic.AsyncAnthropicVertex(access_token=self._key, **self._options())
        return anthropic.AsyncAnthropic(api_key=self._key or _NO_KEY, **self._options())

    async def _send(self, body: dict[str, Any], stream: bool) -> Any:
        named, others = _parted(body, "model", "messages", "max_tokens")
        return await self._client.messages.create(**named, stream=stream, extra_body=others)


class GeminiTransport(SdkTransport):
    def _open(self) -> Any:
        from google.genai import Client, types

        root, _, version = self._url.rpartition("/")
        self._http.params = httpx2.QueryParams(self._connection.query)
        options = types.HttpOptions(
            base_url=root,
            api_version=version,
            headers=self._headers,
            timeout=round(1000 * self._timeout),
            httpx_async_client=self._http,
        )
        return Client(vertexai=False, api_key=self._key or _NO_KEY, http_options=options)

    async def _send(self, body: dict[str, Any], stream: bool) -> Any:
        from google.genai.types import GenerateContentConfig

        named, rest = _parted(body, "model", "contents")
        config, others = _parted(rest, *GenerateContentConfig.model_fields)
        # Left on, either would make further requests that nobody counts.
        config |= {"automatic_function_calling": {"disable": True}, "automatic_continuation": False}
        models = self._client.aio.models
        send = models.generate_content_stream if stream else models.generate_content
        # Google ends a stream at this deadline, which the SDK would set to the timeout.
        deadline = {"X-Server-Timeout": str(ceil(self._timeout * (TIMEOUTS_IN_A_STREAM if stream else 1)))}
        return await send(**named, config=config | {"http_options": {"extra_body": others, "headers": deadline}})

    def _as_data(self, reply: Any) -> Any:
        data = reply.model_dump(mode="json", exclude_none=True, warnings=False)
        names = {
            "candidates": "candidates",
            "prompt_feedback": "prompt_feedback",
            "model_version": "model",
            "usage_metadata": "usage",
        }
        return {ours: data[theirs] for theirs, ours in names.items() if theirs in data}


SDKS: dict[str, type[SdkTransport]] = {
    "responses": OpenAITransport,
    "anthropic": AnthropicTransport,
    "gemini": GeminiTransport,
}


class _Capped(httpx2.AsyncByteStream):
    def __init__(self, chunks: Any, is_a_stream: bool) -> None:
        self._chunks, self._is_a_stream = chunks, is_a_stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._chunks:
            size += len(chunk)
            require_room(size, stream=self._is_a_stream)
            yield chunk

    async def aclose(self) -> None:
        await self._chunks.aclose()


async def _drop_the_stand_in_key(request: httpx2.Request) -> None:
    for name in [name for name, value in request.headers.items() if value.endswith(_NO_KEY)]:
        del request.headers[name]


def _encodable(body: dict[str, Any]) -> dict[str, Any]:
    """The SDKs write UTF-8, which has no place for a lone surrogate that a model once sent."""
    cleaned: dict[str, Any] = json.loads(json.dumps(body, ensure_ascii=False).encode(errors="replace"))
    return cleaned


def _parted(body: dict[str, Any], *names: str) -> tuple[dict[str, Any], dict[str, Any]]:
    named = {name: body[name] for name in names if name in body}
    return named, {name: value for name, value in body.items() if name not in named}


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
