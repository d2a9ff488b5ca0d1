"""One HTTP exchange, within a deadline and a size cap."""

import asyncio
import json
import os
import ssl
import sys
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from episem.models.connection import Connection
from episem.models.failures import Kind, ServerError, classify
from episem.models.providers import OPENAI
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError

MAX_REPLY_BYTES = 16 * 2**20
CONNECT_SECONDS = 10

# Under the 5 seconds after which many servers close an idle connection.
_KEEP_ALIVE_SECONDS = 4
_MAX_HEADER_BYTES = 2**16
_OPENAI_ACCOUNT = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
_NEVER_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class Transport:
    def __init__(self, connection: Connection, timeout: float) -> None:
        self._connection = connection
        self._timeout = timeout
        url = connection.endpoint.base_url
        self._proxy = _proxy_for(url)
        tls = _trusted_authorities() if url.startswith("https:") else True
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=tls),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_field_size=_MAX_HEADER_BYTES,
        )
        # Not the session's own, which are also sent to a proxy.
        self._headers = _headers(connection)

    async def post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        """The reply as a JSON object with no error in it. Anything else raises ServerError."""
        response, content = await self._exchange(path, body)
        text = self._connection.redactor.from_reply(content.decode("utf-8-sig", errors="replace"))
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

    async def close(self) -> None:
        await self._session.close()

    async def _exchange(self, path: str, body: dict[str, Any]) -> tuple[aiohttp.ClientResponse, bytearray]:
        request = self._session.post(
            self._connection.endpoint.base_url + path,
            params=self._connection.query,
            # As ASCII, so that a lone surrogate survives.
            data=json.dumps(body).encode(),
            headers=self._headers,
            proxy=self._proxy,
            allow_redirects=False,
        )
        try:
            async with asyncio.timeout(self._timeout), request as response:
                content = bytearray()
                while chunk := await response.content.readany():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise ServerError(Kind.TRANSIENT, f"the reply is over the limit of {MAX_REPLY_BYTES >> 20} MB")
                return response, content
        except _NEVER_CONNECTED as error:
            raise ServerError(Kind.UNREACHABLE, _cause(error)) from None
        except (aiohttp.InvalidURL, UnicodeError):
            raise ServerError(Kind.UNREACHABLE, "its address, or the proxy's, is not valid") from None
        except TimeoutError:
            limit = self._connection.flag("max_tokens")
            words = f"no whole reply within --timeout {self._timeout:g}; if the model runs on, set {limit}"
            raise ServerError(Kind.TRANSIENT, words) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise ServerError(Kind.TRANSIENT, _cause(error)) from None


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
    if connection.endpoint.base_url in (OPENAI.base_url, os.environ.get("OPENAI_BASE_URL", "").rstrip("/")):
        account = {header: os.environ.get(variable, "").strip() for header, variable in _OPENAI_ACCOUNT.items()}
        headers |= {header: value for header, value in account.items() if value and value.isprintable()}
    return headers | connection.headers


def _proxy_for(base_url: str) -> str | None:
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


def _trusted_authorities() -> ssl.SSLContext:
    if sys.platform == "darwin" and not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        # There, Python's own list is often empty.
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return ssl.create_default_context()
