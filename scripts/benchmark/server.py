"""The loopback server's own process. It prints its port, and serves until its standard input closes."""

import argparse
import asyncio
import socket
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from aiohttp import web

import episem
from scripts.benchmark.model import ScriptedModel

_BACKLOG = 4096


@dataclass
class Traffic:
    """What the server saw of one run."""

    latency_seconds: float = 0.0
    requests: int = 0
    request_bytes: int = 0
    peak_open: int = 0
    summed_open: int = 0
    """Of the requests open as each arrived, itself included."""
    server_cpu_seconds: float = 0.0

    def describe(self) -> str:
        return (
            f"{self.requests:,} requests of {self.request_bytes / self.requests:,.0f} bytes, "
            f"{self.summed_open / self.requests:.0f} open on average and {self.peak_open} at the peak, "
            f"server CPU {1000 * self.server_cpu_seconds / self.requests:.2f} ms each"
        )


class Server:
    def __init__(self, model: ScriptedModel) -> None:
        self._model = model
        self._traffic = Traffic()
        self._open = 0
        self._cpu_at_start = time.process_time()

    async def complete(self, request: web.Request) -> web.Response:
        data, traffic = await request.read(), self._traffic
        self._open += 1
        try:
            traffic.requests += 1
            traffic.request_bytes += len(data)
            traffic.summed_open += self._open
            traffic.peak_open = max(traffic.peak_open, self._open)
            await asyncio.sleep(traffic.latency_seconds)
            return web.json_response(self._model.complete(data))
        finally:
            self._open -= 1

    async def start_counting(self, request: web.Request) -> web.Response:
        self._traffic = Traffic(**await request.json())
        self._cpu_at_start = time.process_time()
        return web.json_response({})

    async def traffic(self, _: web.Request) -> web.Response:
        self._traffic.server_cpu_seconds = time.process_time() - self._cpu_at_start
        return web.json_response(asdict(self._traffic))


async def serve(server: Server) -> None:
    app = web.Application()
    app.router.add_post("/v1/chat/completions", server.complete)
    app.router.add_put("/traffic", server.start_counting)
    app.router.add_get("/traffic", server.traffic)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener, backlog=_BACKLOG).start()
    print(listener.getsockname()[1], flush=True)
    # So it cannot outlive the benchmark, however that ends.
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, metavar="FILE", help="play these pairs, not the frozen suite")
    asyncio.run(serve(Server(ScriptedModel(episem.load_suite(parser.parse_args().suite)))))
