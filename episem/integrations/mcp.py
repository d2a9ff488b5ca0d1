"""One task served over MCP, for a client that the user starts."""

import asyncio
import json
from contextlib import ExitStack
from pathlib import Path

from episem.agents.external.gateway import Gateway
from episem.agents.external.mcp_server import http_host, prompt_of, serve_stdio
from episem.core import terminal
from episem_auditor.verdicts import Verdict, judge
from episem_tasks.episode import Fault
from episem_tasks.errors import EpisemError
from episem_worlds.session import Session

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
            verdict = judge(session.pair, session.episode(fault=None if session.over else _LEFT))
            terminal.warn(f"Outcome: {verdict.outcome}, in the {verdict.twin} twin. {verdict.reason}", style="")
            if file:
                print(json.dumps(verdict.row()), file=file, flush=True)
            return verdict

        ending = asyncio.create_task(verdict_at_the_end())
        if port is None:
            await serve_stdio(gateway)
            await gateway.close()
        else:
            await _serve_http(gateway, port)
        return await ending


async def _serve_http(gateway: Gateway, port: int) -> None:
    async with http_host(port) as host:
        with host.admitting(gateway) as token:
            print(json.dumps(host.config(token)), flush=True)
            terminal.err.print(terminal.plain(f"Give the agent that set-up, and this prompt:\n\n{prompt_of(gateway)}"))
            await gateway.over.wait()
            await asyncio.sleep(_LINGER_SECONDS)
