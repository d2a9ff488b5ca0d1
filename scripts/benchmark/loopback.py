"""Starts the loopback server, and asks it what it saw."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from scripts.benchmark.checks import require
from scripts.benchmark.processes import OUR_SOURCES, bare_environment
from scripts.benchmark.server import Traffic


class Loopback:
    def __init__(self, port: int) -> None:
        self._port = port
        self.url = f"http://127.0.0.1:{port}/v1"

    def start_counting(self, latency_seconds: float) -> None:
        self._ask("PUT", json.dumps({"latency_seconds": latency_seconds}))

    def traffic(self) -> Traffic:
        return Traffic(**self._ask("GET"))

    def _ask(self, method: str, body: str | None = None) -> Any:
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
            connection.request(method, "/traffic", body)
            return json.load(connection.getresponse())


@contextmanager
def serving(scratch: Path, suite: Path | None = None) -> Iterator[Loopback]:
    command = [sys.executable, "-m", "scripts.benchmark.server", *(["--suite", str(suite)] if suite else [])]
    environment = bare_environment(scratch, OUR_SOURCES)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        port = process.stdout.readline() if process.stdout else b""
        require(port, "the loopback server did not start")
        yield Loopback(int(port))
