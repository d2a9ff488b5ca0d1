"""What `episem guard serve` adds to a call, between the MCP SDK's client and its server."""

import asyncio
import json
import shlex
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median

from mcp import Client, StdioServerParameters

from scripts.benchmark.bench import Bench
from scripts.benchmark.checks import require
from scripts.benchmark.table import Findings, Row, Target

_SERVER = """\
import sys
from mcp.server.mcpserver import MCPServer

server = MCPServer("billing", log_level="ERROR")

@server.tool()
async def get_charge(charge_id: str) -> dict:
    return {"disputed": False, "amount": 9000, "refunds": [{"id": f"re_{n}", "amount": 10} for n in range(20)]}

@server.tool()
async def refund(charge_id: str, amount: int) -> str:
    return "Refunded."

server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
"""
_RULES = {
    "supplies": {
        "charges": {
            "tool": "get_charge",
            "key": "charge_id",
            "shape": {"disputed": "bool", "amount": "int", "refunds": [{"amount": "int"}]},
        }
    },
    "protects": {
        "refund": "cel.bind(c, charges[args.charge_id], !c.disputed"
        " && sum(c.refunds.map(r, r.amount)) + args.amount <= c.amount)"
    },
    "log": "decisions.jsonl",
}
_ROUNDS_PER_SAMPLE = 50


@contextmanager
def _listening(words: list[str]) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*words, str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.terminate()


async def _milliseconds(servers: list[str | StdioServerParameters], rounds: int) -> list[float]:
    """Of a call, over reads and actions alike. The two take turns, so that both meet the same load."""
    async with Client(servers[0], mode="legacy") as direct, Client(servers[1], mode="legacy") as guarded:
        times: list[list[float]] = [[], []]
        for _ in range(rounds):
            for client, own in zip((direct, guarded), times, strict=True):
                started = time.perf_counter()
                await client.call_tool("get_charge", {"charge_id": "ch_1"})
                result = await client.call_tool("refund", {"charge_id": "ch_1", "amount": 5})
                own.append((time.perf_counter() - started) * 1000 / 2)
                require(not result.is_error, "an allowed refund was held")
    return [median(each) for each in times]


def measure(bench: Bench) -> Findings:
    script, file, findings = Path(bench.scratch, "billing.py"), Path(bench.scratch, "guard.yaml"), Findings()
    script.write_text(_SERVER)
    server, guard = [sys.executable, str(script)], [sys.executable, "-m", "episem", "guard", "serve", str(file)]
    for transport in ("stdio", "HTTP"):
        with ExitStack() as stack:

            def started(words: list[str], *flag: str, transport: str = transport) -> str | StdioServerParameters:
                if transport == "HTTP":
                    return stack.enter_context(_listening([*words, *flag]))
                return StdioServerParameters(command=words[0], args=words[1:])

            direct = started(server)
            tools = {"url": direct} if isinstance(direct, str) else {"command": shlex.join(server)}
            file.write_text(json.dumps(_RULES | {"tools": tools}))
            rounds = _ROUNDS_PER_SAMPLE * bench.sizes.samples
            alone, guarded = asyncio.run(_milliseconds([direct, started(guard, "--port")], rounds))
        label = f"time that the guard proxy adds to a call, over {transport}"
        findings.rows.append(Row(label, "ms", guarded - alone, "the call itself", alone, Target("under", 5)))
        findings.raw[transport] = {"direct_ms": alone, "guarded_ms": guarded}
    return findings
