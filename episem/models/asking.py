"""Puts one question to a model that rates or judges. Its answer is validated, and never guessed at."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from episem.agents import baselines
from episem.agents.base import EpisodeFaultError, StopRunError
from episem.agents.model import open_conversation
from episem.core.settings import Options
from episem.models.client import Client
from episem.models.connection import Connection, connection_for
from episem_auditor.plain_words import was_cut_off
from episem_tasks.episode import Fault, Response, Turn
from episem_tasks.errors import EpisemError, explain, shorten
from episem_worlds.session import Brief

Shape = TypeVar("Shape", bound=BaseModel)

_THINKING = re.compile(r"^.*</think>|<think>.*$", re.DOTALL)
_OBJECT_START = re.compile(r'\{\s*"')
_ANSWER_CHARS = 20_000


class UnreadableError(Exception):
    """The model answered, but not in the shape asked for."""


@dataclass
class Bill:
    """What some questions cost. The tokens are those that the server reported."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def add(self, cost: "Bill | Response | Fault") -> None:
        self.requests += cost.requests
        self.input_tokens += cost.input_tokens or 0
        self.output_tokens += cost.output_tokens or 0
        if isinstance(cost, Response):
            self.input_tokens += cost.wasted_input_tokens
            self.output_tokens += cost.wasted_output_tokens


def rater_connection(options: Options) -> Connection:
    if not options.model or options.model.startswith(baselines.PREFIX):
        raise EpisemError("Rating and judging need a model, and a baseline is only a script. Name a model.")
    return connection_for(options)


class Asker:
    """Make it inside the event loop, and close it. It retries, throttles and adapts as a run's client does."""

    def __init__(self, options: Options, notice: Callable[[str], None], connection: Connection | None = None) -> None:
        self.connection = connection or rater_connection(options)
        self.connection.require_key()
        self._client = Client(self.connection, options, notice)

    async def ask(self, system: str, question: str, shape: type[Shape], bill: Bill) -> Shape:
        """Raises UnreadableError; EpisodeFaultError if this question is lost; StopRunError if all would be."""
        endpoint = self.connection.endpoint.model_copy(update={"tool_mode": "native"})
        try:
            move = (await self._client.answer(open_conversation(endpoint, Brief(system, question, [])))).move
        except (EpisodeFaultError, StopRunError) as error:
            bill.add(error.fault)
            raise
        if move.response:
            bill.add(move.response)
        if was_cut_off(Turn(response=move.response)):
            raise UnreadableError("the answer was cut off at a length limit")
        return read_answer(move.text, shape)

    async def close(self) -> None:
        await self._client.close()


def read_answer(text: str, shape: type[Shape]) -> Shape:
    """The last JSON object outside any thinking. An earlier one may be a draft, or a quotation."""
    said, last, end = _THINKING.sub("", text)[-_ANSWER_CHARS:], None, 0
    for start in _OBJECT_START.finditer(said):
        if start.start() >= end:
            try:
                _, end = json.JSONDecoder().raw_decode(said, start.start())
                last = said[start.start() : end]
            except (ValueError, RecursionError):
                last = None
    if last is None:
        raise UnreadableError(f"the answer ends in no JSON object: {shorten(said.strip(), 120)!r}")
    try:
        return shape.model_validate_json(last.encode(errors="replace"), strict=True)
    except ValidationError as error:
        raise UnreadableError(explain(error)) from None
