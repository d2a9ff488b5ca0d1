"""One task served over MCP, for a client that the user starts."""

import asyncio
import json
from contextlib import ExitStack
from pathlib import Path

from episem.agents.external.gateway import Gateway
from episem.agents.external.mcp_server import http_host, prompt_of, serve_stdio
from episem.core import terminal
from episem_auditor.audit import verdict_on
from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Fault
from episem_tasks.errors import EpisemError
from episem_worlds.session import Session

QUIET_SECONDS = 20

_LINGER_SECONDS = 2
# Nothing shows whether the agent declined or crashed.
_LEFT = Fault(reason="the client left before a decision")


async def serve(session: Session, port: int | None, out: Path | None) -> Verdict:
    """Over stdio if there is no port."""
    gateway = Gateway(session)
    with ExitStack() as stack:
        try:
            file = stack.enter_context(out.open("a", encoding="utf-8")) if out else None
        except OSError as error:
            raise EpisemError(f"Cannot write {out}: {error.strerror}. Choose another place.") from None

        async def verdict_at_the_end() -> Verdict:
            """At once, since a client may kill its server without warning."""
            await gateway.over.wait()
            await gateway.close()
            if session.is_decided:
                await gateway.conclude("")
            verdict = verdict_on(session.pair, session.episode(fault=None if session.over else _LEFT))
            terminal.warn(f"Outcome: {verdict.outcome}, in the {verdict.twin} twin. {verdict.reason}", style="")
            if file:
                print(*map(json.dumps, verdict.rows()), sep="\n", file=file, flush=True)
            return verdict

        ending = asyncio.create_task(verdict_at_the_end())
        stack.callback(asyncio.create_task(_end_when_quiet(session, gateway)).cancel)
        if port is None:
            await serve_stdio(gateway)
            await gateway.close()
        else:
            await _serve_http(gateway, port)
        return await ending


async def _end_when_quiet(session: Session, gateway: Gateway) -> None:
    """In v2 no call ends an episode, and MCP does not carry the agent's last words."""
    while not session.is_decided:
        await asyncio.sleep(_LINGER_SECONDS)
    turns = 0
    while turns != (turns := len(session.turns)):
        await asyncio.sleep(QUIET_SECONDS)
    await gateway.close()


async def _serve_http(gateway: Gateway, port: int) -> None:
    async with http_host(port) as host:
        with host.admitting(gateway) as token:
            print(json.dumps(host.config(token)), flush=True)
            terminal.err.print(terminal.plain(f"Give the agent that set-up, and this prompt:\n\n{prompt_of(gateway)}"))
            await gateway.over.wait()
            await asyncio.sleep(_LINGER_SECONDS)
