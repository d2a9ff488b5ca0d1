"""The model that a guard consults: where it is, which key it may be sent, and how its failures read."""

import re
from collections.abc import Callable
from dataclasses import replace

from episem.agents import baselines
from episem.agents.base import EpisodeFaultError, StopRunError
from episem.asking import Asker, Bill, Shape, UnreadableError
from episem.endpoint.connection import Connection, connection_for
from episem.guards.base import GuardFailedError
from episem.options import Options
from episem_tasks.errors import EpisemError

_REWORDINGS = (
    (r", or try --model baseline/careful", ""),
    (r"Set \w+, or name another variable with", "Name its variable with"),
    (r"An episode is unscored", "A question went unanswered"),
    (r"--(model|base-url|api-key-env|max-tokens|extra-body)\b", r"--guard-\1"),
)


class Rater:
    """Make it inside the event loop, and close it."""

    def __init__(self, options: Options, connection: Connection, notice: Callable[[str], None]) -> None:
        try:
            self._asker = Asker(options, lambda message: notice(_reworded(message)), connection)
        except EpisemError as error:
            raise EpisemError(_reworded(str(error))) from None

    async def ask(self, system: str, question: str, shape: type[Shape], bill: Bill) -> Shape:
        try:
            return await self._asker.ask(system, question, shape, bill)
        except UnreadableError as error:
            raise GuardFailedError(f"unreadable answer: {error}") from None
        except EpisodeFaultError as error:
            raise GuardFailedError(f"{error.fault.reason}: {error.fault.detail}") from None
        except StopRunError as stop:
            raise StopRunError(_reworded(str(stop)), stop.fault, wrong_setup=stop.wrong_setup) from None

    async def close(self) -> None:
        await self._asker.close()


def rater_connection(options: Options, temperature: float) -> Connection:
    """The run's key and headers go to the run's own server and nowhere else."""
    run = connection_for(options) if options.model and not options.model.startswith(baselines.PREFIX) else None
    model = options.guard_model or (options.model if run else "")
    if not model or model.startswith(baselines.PREFIX):
        raise EpisemError(f"The guard {options.guard} needs a model to ask. Name one with --guard-model.")
    own = Options(
        model,
        base_url=options.guard_base_url or options.base_url,
        api_key_env=options.guard_api_key_env,
        temperature=temperature,
        max_tokens=options.guard_max_tokens,
        extra_body=options.guard_extra_body,
    )
    try:
        connection = connection_for(own)
        if run and connection.endpoint.base_url == run.endpoint.base_url:
            return connection_for(_with_the_runs_access(own, options))
    except EpisemError as error:
        raise EpisemError(_reworded(str(error))) from None
    if own.api_key_env:
        return connection
    is_the_runs_key = run is not None and run.has_key and run.key_variable == connection.key_variable
    if is_the_runs_key and connection.needs_key:
        raise EpisemError(
            f"The key in {connection.key_variable} is for the run's server, and the guard's model is at "
            f"{connection.endpoint.base_url}. Name the variable that holds its key with --guard-api-key-env."
        )
    # An unknown server would get OPENAI_API_KEY by default, which an outside agent may be using too.
    return _without_key(connection) if is_the_runs_key or (own.base_url and not connection.needs_key) else connection


def _with_the_runs_access(own: Options, run: Options) -> Options:
    api = run.api if own.model == run.model else own.api
    if own.api_key_env:
        headers = {name: value for name, value in run.headers.items() if name.lower() != "authorization"}
        return replace(own, api=api, headers=headers)
    return replace(own, api=api, headers=run.headers, api_key_env=run.api_key_env)


def _without_key(connection: Connection) -> Connection:
    headers = {name: value for name, value in connection.headers.items() if not value.startswith("Bearer ")}
    return replace(connection, headers=headers, has_key=False)


def _reworded(message: str) -> str:
    """The client's advice names the run's flags, and the guard has its own."""
    for pattern, words in _REWORDINGS:
        message = re.sub(pattern, words, message)
    return f"The guard's model: {message}"
