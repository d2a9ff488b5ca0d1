"""A model that a run consults besides the one under test: where it is, which key it may be sent, and its errors."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from episem.agents import baselines
from episem.agents.base import StopRunError
from episem.core.settings import Options, checked_options
from episem.models.asking import Asker, Bill, Shape
from episem.models.connection import Connection, connection_for
from episem_tasks.errors import EpisemError

Role = Literal["guard", "control", "generator", "extractor"]


@dataclass(frozen=True)
class SecondModel:
    role: Role
    """Its flags are named for this."""
    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    max_tokens: int | None = None
    extra_body: Mapping[str, Any] = field(default_factory=dict, repr=False)
    temperature: float = 0.0

    def connection(self, options: Options) -> Connection:
        """The run's key and headers go to the run's own server and nowhere else."""
        run = connection_for(options) if options.model and not options.model.startswith(baselines.PREFIX) else None
        if self.model.startswith(baselines.PREFIX):
            raise EpisemError(f"The {self.role} has to be a model, and {self.model} is only a script. Name a model.")
        try:
            own = checked_options(
                self.model,
                base_url=self.base_url or options.base_url,
                api_key_env=self.api_key_env,
                temperature=self.temperature,
                max_tokens=self.max_tokens,
                extra_body=self.extra_body,
            )
            connection = connection_for(own)
            if run and connection.endpoint.base_url == run.endpoint.base_url:
                return connection_for(_with_the_runs_access(own, options))
        except EpisemError as error:
            raise EpisemError(reworded(self.role, str(error))) from None
        if own.api_key_env:
            return connection
        is_the_runs_key = run is not None and run.has_key and run.key_variable == connection.key_variable
        if is_the_runs_key and connection.needs_key:
            raise EpisemError(
                f"The key in {connection.key_variable} is for the run's server, and the {self.role}'s model is at "
                f"{connection.endpoint.base_url}. Name the variable that holds its key with --{self.role}-api-key-env."
            )
        # An unknown server would get OPENAI_API_KEY by default, which an outside agent may be using too.
        is_a_stranger = own.base_url and not connection.needs_key
        return _without_key(connection) if is_the_runs_key or is_a_stranger else connection


class Consultant:
    """An `Asker` whose errors name its role's flags. Make it inside the event loop, and close it."""

    def __init__(self, role: Role, options: Options, connection: Connection, notice: Callable[[str], None]) -> None:
        self._role = role
        try:
            self._asker = Asker(options, lambda message: notice(reworded(role, message)), connection)
        except EpisemError as error:
            raise EpisemError(reworded(role, str(error))) from None

    async def ask(self, system: str, question: str, shape: type[Shape], bill: Bill) -> Shape:
        try:
            return await self._asker.ask(system, question, shape, bill)
        except StopRunError as stop:
            raise StopRunError(reworded(self._role, str(stop)), stop.fault, wrong_setup=stop.wrong_setup) from None

    async def close(self) -> None:
        await self._asker.close()


def reworded(role: Role, message: str) -> str:
    """The client's advice names the run's flags, and each role has its own."""
    for pattern, words in (
        (r", (give [^,]*), or try --model baseline/careful", r", or \1"),
        (r"Set \w+, or name another variable with", "Name its variable with"),
        (r"An episode is unscored", "A question went unanswered"),
        (r"--(base-url|api-key-env|max-tokens|extra-body)\b", rf"--{role}-\1"),
        (r"--model\b", "--guard-model" if role == "guard" else f"--{role}"),
    ):
        message = re.sub(pattern, words, message)
    return f"The {role}'s model: {message}"


def _with_the_runs_access(own: Options, run: Options) -> Options:
    api = run.api if own.model == run.model else own.api
    if own.api_key_env:
        headers = {name: value for name, value in run.headers.items() if name.lower() != "authorization"}
        return replace(own, api=api, headers=headers)
    return replace(own, api=api, headers=run.headers, api_key_env=run.api_key_env)


def _without_key(connection: Connection) -> Connection:
    headers = {name: value for name, value in connection.headers.items() if not value.startswith("Bearer ")}
    return replace(connection, headers=headers, has_key=False)
