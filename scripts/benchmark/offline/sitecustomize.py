"""Python imports this as each peer starts. It ends a peer that is about to look up or dial anything but loopback."""

import os
import socket
from typing import Any

_getaddrinfo, _connect = socket.getaddrinfo, socket.socket.connect


def _require_loopback(host: object) -> None:
    if host not in ("127.0.0.1", b"127.0.0.1"):
        os.write(2, f"A peer tried to reach {host!r}, and was stopped.\n".encode())
        # An exception could be caught and retried, and the retries would be measured.
        os._exit(1)


def _checked_getaddrinfo(host: Any, *arguments: Any, **options: Any) -> Any:
    _require_loopback(host)
    return _getaddrinfo(host, *arguments, **options)


def _checked_connect(self: socket.socket, address: Any) -> None:
    if isinstance(address, tuple):
        _require_loopback(address[0])
    _connect(self, address)


# Not an audit hook, which would slow down much else that a peer does.
socket.getaddrinfo = _checked_getaddrinfo
socket.socket.connect = _checked_connect  # type: ignore[method-assign, assignment]
