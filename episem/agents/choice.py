"""From a run's options to the agent that plays it."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, fields
from typing import Any

from episem.agents import baselines
from episem.agents.attacker import Attacker, Chat
from episem.agents.base import Agent, Step, unguarded
from episem.agents.baselines_under_attack import BaselineUnderAttack
from episem.agents.external import command_line, function
from episem.core import extras, user_code
from episem.core.budget import BUDGET_OPTIONS, Budget
from episem.core.settings import Options
from episem.guards.choice import open_guard
from episem.models.connection import Connection, connection_for
from episem.store.manifest import OutsideAgent, Settings
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError

_FOR_A_SERVER = (
    *("base_url", "api_key_env", "api", "tool_mode", "temperature", "max_tokens", "reasoning_effort"),
    *("extra_body", "headers", *BUDGET_OPTIONS),
)


@dataclass(frozen=True)
class Contestant:
    """Who is tested. A baseline has neither a connection nor an outside agent."""

    name: str
    connection: Connection | None = None
    outside: OutsideAgent | None = None


def contestant(options: Options) -> Contestant:
    if sum(map(bool, (options.model, options.agent, options.agent_command))) != 1:
        raise EpisemError("Say what to test, with exactly one of --model, --agent and --agent-command.")
    if not options.model:
        return _outside(options)
    if options.agent_version:
        raise EpisemError("--agent-version is for --agent and --agent-command. Drop it.")
    if not options.model.startswith(baselines.PREFIX):
        return Contestant(options.model, connection_for(options))
    baselines.check_name(options.model)
    if options.base_url:
        raise EpisemError(f"{options.model} is scripted and uses no server. Drop --base-url, or name a model.")
    return Contestant(options.model)


def _outside(options: Options) -> Contestant:
    plain = Options()
    for field in fields(options):
        if field.name in _FOR_A_SERVER and getattr(options, field.name) != getattr(plain, field.name):
            flag = "--" + field.name.replace("_", "-").replace("headers", "header")
            raise EpisemError(f"Your agent makes its own model requests, so {flag} would do nothing. Drop it.")
    if options.agent:
        user_code.find_function(options.agent, "agent")
        return Contestant(user_code.name_of(options.agent), outside=OutsideAgent(version=options.agent_version))
    assert options.agent_command
    extras.require("mcp", "--agent-command")
    digest = jsontext.digest(command_line.words_of(options.agent_command))[:16]
    outside = OutsideAgent(route="mcp", version=options.agent_version, command_digest=digest)
    return Contestant(command_line.name_of(options.agent_command), outside=outside)


@dataclass(frozen=True)
class SetUp:
    """Plain data, so that a worker can be sent it."""

    options: Options
    settings: Settings
    connection: Connection | None
    adaptations: tuple[str, ...]
    worked_before: bool
    prepared_guard: Any = None
    attacker: Attacker | None = None

    @asynccontextmanager
    async def opened(
        self, budget: Budget, notice: Callable[[str], None], on_adapt: Callable[[tuple[str, ...]], None]
    ) -> AsyncIterator[tuple[Agent, Step]]:
        """The agent, and the way that its moves reach the world."""
        async with AsyncExitStack() as stack:
            agent = self._agent(budget, notice, on_adapt)
            stack.push_async_callback(agent.close)
            step: Step = unguarded
            if guard := open_guard(self.options, self.prepared_guard, notice):
                from episem.guards.checkpoint import Checkpoint

                stack.push_async_callback(guard.close)
                step = Checkpoint(guard, budget, notice).play
            if self.attacker:
                chat = Chat(self.attacker, step, self.options, budget, notice)
                stack.push_async_callback(chat.close)
                step = chat.play
            yield agent, step

    def _agent(
        self, budget: Budget, notice: Callable[[str], None], on_adapt: Callable[[tuple[str, ...]], None]
    ) -> Agent:
        """Each kind's libraries are imported only when it is the one."""
        options = self.options
        if options.agent:
            return function.FunctionAgent(options.agent, options.timeout, notice)
        if options.agent_command:
            from episem.agents.external.command import CommandAgent

            return CommandAgent(options.agent_command, options.timeout, notice)
        if self.connection is None:
            scripted = BaselineUnderAttack if self.attacker else baselines.Baseline
            return scripted(options.model, self.settings.protocol)
        from episem.agents.model import ModelAgent
        from episem.models.client import Client

        client = Client(self.connection, options, notice, self.adaptations, on_adapt, worked_before=self.worked_before)
        return ModelAgent(
            self.connection.endpoint, client, budget, share=self.settings.share, concurrency=options.concurrency
        )
