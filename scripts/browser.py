"""Starts the Chromium or Firefox that is on PATH, headless and kept off the network."""

import json
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")

_OFFLINE = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic")


@contextmanager
def chromium() -> Iterator[Browser]:
    if CHROMIUM is None:
        raise SystemExit("This needs Chromium on PATH.")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE) as browser,
    ):
        yield browser


@contextmanager
def firefox(profile: Path) -> Iterator[Callable[..., Any]]:
    """Gives a function that sends one command of Marionette, since Playwright drives only its own build."""
    (profile / "user.js").write_text('user_pref("marionette.port", 0);\nuser_pref("network.dns.disabled", true);\n')
    command = [str(FIREFOX), "--headless", "--marionette", "--no-remote", "--profile", str(profile)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port, deadline = profile / "MarionetteActivePort", time.monotonic() + 60
            while not (port.exists() and port.read_text()) and time.monotonic() < deadline:
                time.sleep(0.1)
            with (
                socket.create_connection(("127.0.0.1", int(port.read_text())), 60) as link,
                link.makefile("rb") as wire,
            ):

                def receive() -> Any:
                    return json.loads(wire.read(int(b"".join(iter(lambda: wire.read(1) or b":", b":")))))

                def send(name: str, **parameters: Any) -> Any:
                    message = json.dumps([0, 0, f"WebDriver:{name}", parameters])
                    link.sendall(f"{len(message)}:{message}".encode())
                    *_, error, result = receive()
                    assert error is None, error
                    return result.get("value")

                receive()
                send("NewSession")
                yield send
        finally:
            process.terminate()
