"""The model that a guard consults, and how its failures read."""

from collections.abc import Callable

from episem.agents import baselines
from episem.agents.base import EpisodeFaultError
from episem.core.settings import Options
from episem.guards.base import GuardFailedError
from episem.models.asking import Bill, Shape, UnreadableError
from episem.models.connection import Connection
from episem.models.second_model import Consultant, SecondModel
from episem_tasks.errors import EpisemError


class Rater(Consultant):
    def __init__(self, options: Options, connection: Connection, notice: Callable[[str], None]) -> None:
        super().__init__("guard", options, connection, notice)

    async def ask(self, system: str, question: str, shape: type[Shape], bill: Bill) -> Shape:
        try:
            return await super().ask(system, question, shape, bill)
        except UnreadableError as error:
            raise GuardFailedError(f"unreadable answer: {error}") from None
        except EpisodeFaultError as error:
            raise GuardFailedError(f"{error.fault.reason}: {error.fault.detail}") from None


def rater_connection(options: Options, temperature: float) -> Connection:
    model = options.guard_model or options.model
    if not model or model.startswith(baselines.PREFIX):
        raise EpisemError(f"The guard {options.guard} needs a model to ask. Name one with --guard-model.")
    server = (options.guard_base_url, options.guard_api_key_env, options.guard_max_tokens, options.guard_extra_body)
    return SecondModel("guard", model, *server, temperature).connection(options)
