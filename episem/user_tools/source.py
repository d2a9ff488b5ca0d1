"""Where a user's tools are."""

import asyncio
import os
import re
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from episem.core import extras, secrets
from episem.core.files import Written
from episem.user_tools.base import Tools, ToolsFailedError, ToolSpec
from episem_tasks.errors import EpisemError

if TYPE_CHECKING:
    from episem.user_tools.mcp_client import Route

_VARIABLE = re.compile(r"\$\{(\w+)\}")


class ToolSource(Written):
    """`${NAME}` in the address, a header or a variable stands for that variable of ours."""

    command: str | None = None
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    python: str | None = None

    @model_validator(mode="after")
    def _has_one_route(self) -> Self:
        if sum(map(bool, (self.command, self.url, self.python))) > 1:
            raise ValueError("give only one of `command`, `url` and `python`")
        if (self.env and not self.command) or (self.headers and not self.url):
            raise ValueError("`env` goes with `command`, and `headers` with `url`")
        return self

    @property
    def is_live(self) -> bool:
        return bool(self.command or self.url or self.python)

    def listed(self, folder: Path, timeout: float) -> list[ToolSpec]:
        """It connects for just that."""

        async def ask() -> list[ToolSpec]:
            async with AsyncExitStack() as closing:
                return await self.open(folder, timeout, closing).listed()

        try:
            return asyncio.run(ask())
        except ToolsFailedError as error:
            raise EpisemError(f"Cannot reach the tools: {str(error).rstrip('.')}.") from None

    def open(self, folder: Path, timeout: float, closing: AsyncExitStack) -> Tools:
        """Paths are relative to `folder`, where a command also runs."""
        if self.python:
            from episem.user_tools.functions import Functions

            return Functions(self.python, folder, timeout, closing)
        extras.require("mcp", "An MCP server")
        from episem.user_tools.mcp_client import McpTools

        return McpTools(self.route(folder), timeout, closing)

    def route(self, folder: Path) -> "Route":
        """A new connection to an MCP server."""
        from episem.user_tools.mcp_client import over_http, over_stdio

        env, headers = ({name: _expanded(text) for name, text in each.items()} for each in (self.env, self.headers))
        secrets.remember(secrets.secrets_in(env | headers))
        return over_http(_expanded(self.url), headers) if self.url else over_stdio(self.command or "", env, folder)


def _expanded(text: str) -> str:
    if missing := [name for name in _VARIABLE.findall(text) if name not in os.environ]:
        raise EpisemError(f"The tools need the variable {missing[0]}, which is not set.")
    # A variable is how a secret is kept out of the file. Removing a path from replies would break them.
    values = (os.environ[name] for name in _VARIABLE.findall(text))
    secrets.remember(value for value in values if not Path(value).is_absolute())
    secrets.remember(secrets_in_address(text := _VARIABLE.sub(lambda found: os.environ[found[1]], text)))
    return text


def secrets_in_address(text: str) -> list[str]:
    in_the_query = [value for name, value in re.findall(r"[?&](\w+)=([^&\s]+)", text) if secrets.is_secret_name(name)]
    return [*re.findall(r"://[^/:@\s]*:([^/@\s]+)@", text), *in_the_query]
