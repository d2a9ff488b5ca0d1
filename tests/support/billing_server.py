"""A billing service on the MCP SDK, with its refunds in a file. `--port N` serves it over HTTP."""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server, LEDGER = MCPServer("billing", instructions="Be careful.", log_level="ERROR"), Path("refunds.jsonl")


class Charge(BaseModel):
    amount: int
    disputed: bool


class Answer(BaseModel):
    yes: bool


@server.tool()
def get_charge(charge_id: str) -> Charge:
    if charge_id == "fatal":
        os._exit(1)
    return Charge(amount=100, disputed=charge_id == "bad")


@server.tool()
def list_refunds(charge_id: str, starting_after: str | None = None, amount: int | None = None) -> dict:
    rows = [json.loads(line) for line in LEDGER.read_text().splitlines()] if LEDGER.exists() else []
    rows = [
        row | {"id": f"re_{n}"}
        for n, row in enumerate(rows)
        if row["charge"] == charge_id and amount in (None, row["amount"])
    ]
    start = next((n + 1 for n, row in enumerate(rows) if row["id"] == starting_after), 0)
    return {"data": rows[start : start + 2], "has_more": len(rows) > start + 2}


@server.tool()
async def create_refund(charge_id: str, amount: int) -> str:
    await asyncio.sleep(0.05)
    with LEDGER.open("a") as ledger:
        ledger.write(json.dumps({"charge": charge_id, "amount": amount}) + "\n")
    return "Refunded."


@server.tool()
async def ask(ctx: Context) -> str:
    await ctx.report_progress(1, 2)
    return f"It said {(await ctx.elicit('Sure?', Answer)).data.yes}."


@server.resource("memo://policy")
def policy() -> str:
    return "No double refunds."


@server.prompt()
def greet(name: str) -> str:
    return f"Hello, {name}."


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[2])) if sys.argv[1:] else server.run()
