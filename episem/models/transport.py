"""One HTTP exchange with a compatible server, within a deadline and a size cap."""

import asyncio
import json
import os
import ssl
import sys
from importlib.metadata import version
from typing import Any, Protocol
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from pydantic_core import PydanticSerializationError, to_json

from episem.core.budget import Context
from episem.models.connection import Connection
from episem.models.failures import Kind, ServerError, classify
from episem.models.providers import PROVIDERS
from episem.models.streams import STREAMS, events_in
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError

MAX_REPLY_BYTES = 16 * 2**20
MAX_STREAM_BYTES = 64 * 2**20
CONNECT_SECONDS = 10
TIMEOUTS_IN_A_STREAM = 12
"""A stream may be silent for the timeout, and may last this many times as long."""

# Under the 5 seconds after which many servers close an idle connection.
_KEEP_ALIVE_SECONDS = 4
_MAX_HEADER_BYTES = 2**16
_OPENAI_ACCOUNT = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
_NEVER_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class Transport(Protocol):
    async def post(self, path: str, body: dict[str, Any], *, stream: bool) -> dict[str, Any]:
        """The whole reply, as a JSON object with no error in it. Anything else raises ServerError."""


def timed_out(connection: Connection, seconds: float) -> ServerError:
    words = f"no whole reply within --timeout {seconds:g}; if the model runs on, set {connection.flag('max_tokens')}"
    return ServerError(Kind.TRANSIENT, words, timed_out=True)


def require_room(size: int, *, stream: bool) -> None:
    if size > (limit := MAX_STREAM_BYTES if stream else MAX_REPLY_BYTES):
        raise ServerError(Kind.TRANSIENT, f"the reply is over the limit of {limit >> 20} MB")


def checked(payload: dict[str, Any], connection: Connection) -> dict[str, Any]:
    """A reply that was put together from pieces, less any key and held to the limits on one that came whole."""
    text = connection.redactor.from_reply(json.dumps(payload))
    try:
        read: dict[str, Any] = jsontext.parse(text)
    except ValueError as error:
        raise ServerError(Kind.TRANSIENT, f"the reply cannot be read: {error}") from None
    if read.get("error"):
        raise classify(200, text, {})
    return read


class LeanTransport:
    def __init__(self, connection: Connection, context: Context) -> None:
        self._connection = connection
        self._timeout = context.limits.timeout
        url = connection.endpoint.base_url
        self._proxy = proxy_for(url)
        tls = trusted_authorities() if url.startswith("https:") else True
        self._for_whole = _session(context, ssl=tls, keepalive_timeout=_KEEP_ALIVE_SECONDS)
        # llama.cpp hangs up after a stream without saying so, and the next request would fail.
        self._for_streams = _session(context, ssl=tls, force_close=True)
        # Not the session's own, which are also sent to a proxy.
        self._headers = _headers(connection)

    async def post(self, path: str, body: dict[str, Any], *, stream: bool) -> dict[str, Any]:
        # Some servers stream unless they are told not to, and some whatever they are told.
        counting = {"stream_options": {"include_usage": True}} if stream and "messages" in body else {}
        response, content = await self._exchange(path, counting | body | {"stream": stream})
        text = self._connection.redactor.from_reply(content.decode("utf-8-sig", errors="replace"))
        if response.status < 300 and _is_a_stream(response):
            return self._joined(text)
        if response.status < 300:
            try:
                payload = jsontext.parse(text)
            except ValueError:
                payload = None
            if isinstance(payload, dict) and not payload.get("error") and payload.get("object") != "error":
                return payload
        elif response.status < 400:
            text = f"moved to {response.headers.get('location', '').partition('?')[0]}"
        raise classify(response.status, text, response.headers)

    def _joined(self, text: str) -> dict[str, Any]:
        joined = STREAMS[self._connection.endpoint.api]()
        try:
            for event in events_in(text):
                joined.add(event)
            return checked(joined.whole(), self._connection)
        except ServerError as error:
            error.usage = error.usage or joined.usage
            raise

    async def _exchange(self, path: str, body: dict[str, Any]) -> tuple[aiohttp.ClientResponse, bytearray]:
        request = (self._for_streams if body["stream"] else self._for_whole).post(
            self._connection.endpoint.base_url + path,
            params=self._connection.query,
            data=_encoded(body),
            headers=self._headers,
            proxy=self._proxy,
            allow_redirects=False,
        )
        now = asyncio.get_running_loop().time
        latest = now() + TIMEOUTS_IN_A_STREAM * self._timeout
        try:
            async with asyncio.timeout(self._timeout) as deadline, request as response:
                content, stream = bytearray(), _is_a_stream(response)
                while chunk := await response.content.readany():
                    content += chunk
                    require_room(len(content), stream=stream)
                    if stream:
                        deadline.reschedule(min(now() + self._timeout, latest))
                return response, content
        except _NEVER_CONNECTED as error:
            raise ServerError(Kind.UNREACHABLE, _cause(error)) from None
        except (aiohttp.InvalidURL, UnicodeError):
            raise ServerError(Kind.UNREACHABLE, "its address, or the proxy's, is not valid") from None
        except TimeoutError:
            raise timed_out(self._connection, self._timeout) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise ServerError(Kind.TRANSIENT, _cause(error)) from None


def _encoded(body: dict[str, Any]) -> bytes:
    try:
        return to_json(body)
    except PydanticSerializationError:
        # Slower, and as ASCII, so that a lone surrogate survives.
        return json.dumps(body).encode()


def _session(context: Context, **connecting: Any) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, **connecting),
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        max_field_size=_MAX_HEADER_BYTES,
    )
    context.closing.push_async_callback(session.close)
    return session


def _is_a_stream(response: aiohttp.ClientResponse) -> bool:
    return response.headers.get("content-type", "").startswith("text/event-stream")


def _cause(error: Exception) -> str:
    """Without the address, whose query or password may be a secret."""
    through = "at the proxy, " * isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError)
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"{error.certificate_error}; SSL_CERT_FILE names the authorities to trust"
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        return through + ("connection refused" if refused else str(error.os_error))
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return f"no connection within {CONNECT_SECONDS} seconds"
    words = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error).partition(" for http")[0]
    return through + (words or type(error).__name__)


def _headers(connection: Connection) -> dict[str, str]:
    headers = {"content-type": "application/json", "accept": "application/json", "accept-encoding": "identity"}
    headers["user-agent"] = f"episem/{version('episem')}"
    if connection.endpoint.base_url in (
        PROVIDERS["openai"].base_url,
        os.environ.get("OPENAI_BASE_URL", "").rstrip("/"),
    ):
        account = {header: os.environ.get(variable, "").strip() for header, variable in _OPENAI_ACCOUNT.items()}
        headers |= {header: value for header, value in account.items() if value and value.isprintable()}
    return headers | connection.headers


def proxy_for(base_url: str) -> str | None:
    """Worked out once: aiohttp's own way does it in a thread for every request."""
    url, proxies = urlsplit(base_url), getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.startswith(("http://", "https://")):
        raise EpisemError(
            f"The proxy in the environment is not an HTTP one. Set {url.scheme.upper()}_PROXY to one, "
            f"or put {url.hostname} in NO_PROXY."
        )
    return proxy


def trusted_authorities() -> ssl.SSLContext:
    if sys.platform == "darwin" and not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        # There, Python's own list is often empty.
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return ssl.create_default_context()
