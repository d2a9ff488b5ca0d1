"""One HTTP exchange through the openai package, within a deadline and a size cap."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from typing import Any

import httpx2
import openai

from episem.endpoint.connection import Connection
from episem.endpoint.failures import Kind, ServerError, classify
from episem.endpoint.providers import OPENAI
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError

MAX_REPLY_BYTES = 16 * 2**20
CONNECT_SECONDS = 10


class Transport:
    def __init__(self, connection: Connection, timeout: float, concurrency: int) -> None:
        self._connection = connection
        self._timeout = timeout
        self._headers = _headers(connection)
        try:
            self._sdk = openai.AsyncOpenAI(
                # The SDK insists on a key. What is sent is decided by the headers alone.
                api_key="unused",
                base_url=connection.endpoint.base_url,
                default_query=connection.query,
                max_retries=0,
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                http_client=openai.DefaultAsyncHttpxClient(
                    follow_redirects=False,
                    limits=httpx2.Limits(max_connections=None, max_keepalive_connections=concurrency),
                    event_hooks={"response": [_cap_size]},
                ),
            )
        except (httpx2.InvalidURL, ImportError, OSError, ValueError) as error:
            cause = connection.redactor.from_error(str(error))
            raise EpisemError(f"Cannot set up the connection ({cause}). Check --base-url and any proxy.") from None

    async def post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        """The reply as a JSON object with no error in it. Anything else raises ServerError."""
        response = await self._exchange(path, body)
        text = self._connection.redactor.from_reply(response.content.decode("utf-8-sig", errors="replace"))
        if response.is_success:
            try:
                payload = jsontext.parse(text)
            except ValueError:
                payload = None
            if isinstance(payload, dict) and not payload.get("error") and payload.get("object") != "error":
                return payload
        if response.is_redirect:
            text = f"moved to {response.headers.get('location', '').partition('?')[0]}"
        raise classify(response.status_code, text, response.headers)

    async def close(self) -> None:
        await self._sdk.close()

    async def _exchange(self, path: str, body: dict[str, Any]) -> httpx2.Response:
        # Encoded here, as ASCII, because the SDK's encoder fails on a lone surrogate.
        content = json.dumps(body).encode()
        try:
            async with asyncio.timeout(self._timeout):
                return await self._sdk.post(
                    path, content=content, cast_to=httpx2.Response, options={"headers": self._headers}
                )
        except openai.APIStatusError as error:
            return error.response
        except UnicodeError:
            raise ServerError(Kind.TRANSIENT, "an error page that is not in the encoding it declares") from None
        except TimeoutError:
            words = f"no whole reply within --timeout {self._timeout:g}; if the model runs on, set --max-tokens"
            raise ServerError(Kind.TRANSIENT, words) from None
        except openai.APIConnectionError as error:
            cause = error.__cause__ or error
            never_connected = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
            words = str(cause) or type(cause).__name__
            words = "connection refused" if words == "All connection attempts failed" else words
            raise ServerError(Kind.UNREACHABLE if never_connected else Kind.TRANSIENT, words) from None


def _headers(connection: Connection) -> dict[str, Any]:
    """The SDK adds OpenAI's account details from the environment to every request, whoever it is for."""
    withheld = ["authorization"]
    if connection.endpoint.base_url not in (OPENAI.base_url, os.environ.get("OPENAI_BASE_URL", "").rstrip("/")):
        ambient = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
        withheld += ["openai-organization", "openai-project", *filter(None, map(str.lower, ambient))]
    # Uncompressed, so that the size cap counts what is held in memory.
    plain = {"content-type": "application/json", "accept-encoding": "identity"}
    return dict.fromkeys(withheld, openai.omit) | plain | connection.headers


class _Capped(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._chunks = aiter(stream)
        self._size = 0

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        chunk: bytes = await anext(self._chunks)
        self._size += len(chunk)
        if self._size > MAX_REPLY_BYTES:
            raise httpx2.ReadError(f"the reply is over the limit of {MAX_REPLY_BYTES >> 20} MB")
        return chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _cap_size(response: httpx2.Response) -> None:
    response.stream = _Capped(response.stream)
