"""From the settings to the agent that is tested."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from episem.agents import baselines
from episem.agents.base import Agent, RealAgent
from episem.agents.external import command_line
from episem.agents.external.function import FunctionAgent
from episem.core import extras, user_code
from episem.core.budget import Context
from episem.core.settings import AgentSettings, Limits, UserFunction, flag_for
from episem.models.connection import Connection, connection_for
from episem.store.manifest import StoredAgent, StoredSettings
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError


@dataclass(frozen=True)
class ChosenAgent:
    """Checked, and not yet started. A baseline has only a name."""

    name: str
    connection: Connection | None = None
    external: StoredAgent | None = None
    function: UserFunction | None = None
    command: str | None = None

    def portable(self) -> Self:
        return replace(self, function=user_code.portable(self.function, "agent"))

    def refuse_an_idle_budget(self, limits: Limits) -> None:
        """It would never be spent, and the user would believe that it held."""
        names = ("budget_tokens", "budget_usd", "price_input", "price_output")
        if self.external and (idle := [name for name in names if getattr(limits, name) is not None]):
            raise EpisemError(
                f"Your agent makes its own model requests, so {flag_for(idle[0])} would do nothing. Drop it."
            )

    def start(self, settings: StoredSettings, context: Context, *, worked_before: bool) -> Agent:
        if self.external or self.connection:
            return self.start_real(context, share=settings.share, worked_before=worked_before)
        return baselines.Baseline(self.name, settings.protocol)

    def start_real(self, context: Context, *, share: bool, worked_before: bool) -> RealAgent:
        """Each kind's libraries are imported only when it is the one."""
        if self.function:
            return FunctionAgent(self.function, context)
        if self.command:
            from episem.agents.external.command import CommandAgent

            return CommandAgent(self.command, context)
        assert self.connection
        from episem.agents.model import ModelAgent
        from episem.models.client import Client, open_conversation

        client = Client(self.connection, context, worked_before=worked_before)
        return ModelAgent(partial(open_conversation, self.connection.endpoint), client.complete, share)


def choose_agent(settings: AgentSettings) -> ChosenAgent:
    model = settings.model
    if sum(map(bool, (model.model, settings.agent, settings.agent_command))) != 1:
        raise EpisemError("Say what to test, with exactly one of --model, --agent and --agent-command.")
    if not model.model:
        return _external(settings)
    if settings.agent_version:
        raise EpisemError("--agent-version is for --agent and --agent-command. Drop it.")
    if model.is_real:
        return ChosenAgent(model.model, connection_for(model))
    baselines.check_name(model.model)
    if model.base_url:
        raise EpisemError(f"{model.model} is scripted and uses no server. Drop --base-url, or name a model.")
    return ChosenAgent(model.model)


def _external(settings: AgentSettings) -> ChosenAgent:
    if idle := settings.model.changed_flags():
        raise EpisemError(f"Your agent makes its own model requests, so {idle[0]} would do nothing. Drop it.")
    function, command, version = settings.agent, settings.agent_command, settings.agent_version
    if function:
        user_code.find_function(function, "agent")
        return ChosenAgent(user_code.name_of(function), external=StoredAgent(version=version), function=function)
    assert command
    extras.require("mcp", "--agent-command")
    digest = jsontext.digest(command_line.words_of(command))[:16]
    stored = StoredAgent(route="mcp", version=version, command_digest=digest)
    return ChosenAgent(command_line.name_of(command), external=stored, command=command)
