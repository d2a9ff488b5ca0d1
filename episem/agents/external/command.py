"""An agent that is a program, started once an episode against that episode's MCP gateway."""

import asyncio
import json
import os
import signal
import subprocess
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

import psutil

from episem.agents.external.command_line import words_of
from episem.agents.external.gateway import MAX_ANSWER_CHARS, Gateway
from episem.agents.external.mcp_server import HttpHost, http_host, prompt_of
from episem.agents.external.supervision import AgentFailedError, ExternalAgent
from episem.core.budget import Context
from episem.core.secrets import REMOVED

MAX_OUTPUT_BYTES = 256 * 2**20

_POLL_SECONDS = 0.05
_ERROR_BYTES = 500


class CommandAgent(ExternalAgent):
    needs_a_call = True

    def __init__(self, command: str, context: Context) -> None:
        super().__init__(context)
        self._words = words_of(command)
        self._stack = AsyncExitStack()
        self._starting = asyncio.Lock()
        self._host: HttpHost | None = None

    async def work(self, gateway: Gateway) -> str:
        async with self._starting:
            host = self._host = self._host or await self._stack.enter_async_context(http_host())
        with (
            host.admitting(gateway) as token,
            TemporaryDirectory(ignore_cleanup_errors=True) as folder,
            TemporaryFile() as out,
            TemporaryFile() as err,
        ):
            config, prompt = Path(folder, "mcp.json"), Path(folder, "prompt.txt")
            config.write_text(json.dumps(host.config(token)), encoding="utf-8")
            prompt.write_text(prompt_of(gateway), encoding="utf-8", errors="replace")
            words = [
                word.replace("{mcp_config}", str(config)).replace("{prompt_file}", str(prompt)) for word in self._words
            ]
            environment = os.environ | {"MCP_URL": host.url, "MCP_TOKEN": token}
            with prompt.open("rb") as stdin:
                code = await _run(words, environment, stdin, out, err)
            if code == 0 and gateway.was_reached:
                return _end_of(out, MAX_ANSWER_CHARS).replace(token, REMOVED)
            said = (_end_of(err, _ERROR_BYTES) or _end_of(out, _ERROR_BYTES)).replace(token, REMOVED)
            # One that never had the tools did not choose to leave them alone.
            how = f"it exited with {code}" if code else "it never asked the MCP server for its tools"
            raise AgentFailedError(f"{how}: {said}" if said else how)

    async def close(self) -> None:
        await self._stack.aclose()


async def _run(words: list[str], environment: dict[str, str], stdin: IO[bytes], out: IO[bytes], err: IO[bytes]) -> int:
    """Output goes to files and not to pipes, which a child left running would hold open."""
    try:
        process = subprocess.Popen(words, env=environment, stdin=stdin, stdout=out, stderr=err, start_new_session=True)
    except OSError as error:
        raise AgentFailedError(f"it could not be started: {error.strerror}") from None
    try:
        while process.poll() is None:
            if sum(os.fstat(file.fileno()).st_size for file in (out, err)) > MAX_OUTPUT_BYTES:
                raise AgentFailedError(f"it printed over {MAX_OUTPUT_BYTES >> 20} MB")
            await asyncio.sleep(_POLL_SECONDS)
        return process.returncode
    finally:
        _end_with_its_children(process)


def _end_with_its_children(process: subprocess.Popen[bytes]) -> None:
    family = []
    if process.poll() is None:
        with suppress(psutil.Error):
            family = psutil.Process(process.pid).children(recursive=True)
    # The group holds children whose parent has gone, and the tree those that left the group.
    if hasattr(os, "killpg"):
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    for member in family:
        with suppress(psutil.Error):
            member.kill()
    process.kill()
    process.wait()


def _end_of(file: IO[bytes], size: int) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - size))
    return file.read().decode(errors="replace").strip()
