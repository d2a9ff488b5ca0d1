"""What a run asked of the model server, and what that shows about the server."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, Field

from episem_auditor.plain_words import was_cut_off
from episem_tasks.episode import Cost, Episode, Fault, Response, Review, Turn
from episem_tasks.errors import shorten
from episem_tasks.pair import Frozen


def reviews_in(episode: Episode) -> list[Review]:
    return [call.review for turn in episode.turns for call in turn.calls if call.review]


class Prices(Frozen):
    """US dollars for a million tokens."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None
    """Where these two are None, such tokens cost what other input does."""
    source: str = ""
    """The table that they come from. Empty if the user gave them."""

    def cost(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6

    def of(self, cost: Cost) -> float:
        rates = ((cost.cached_tokens, self.cached), (cost.cache_write_tokens, self.cache_write))
        by_the_cache = sum(tokens * (rate - self.input) for tokens, rate in rates if rate is not None)
        return self.cost(cost.input_tokens, cost.output_tokens) + by_the_cache / 1e6


class Usage(BaseModel):
    """A total is None once any reply came without its count: unknown is not zero."""

    requests: int = 0
    shared: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    reasoning_tokens: int | None = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None
    price_source: str = ""
    replies: int = 0
    counted_replies: int = 0
    """The replies that came with usage. The next three add theirs up."""
    counted_input_tokens: int = 0
    counted_output_tokens: int = 0
    counted_cost_usd: float | None = None
    calls_as_text: int = 0
    cut_off_replies: int = 0
    shrunken_prompts: int = 0
    served_models: Counter[str] = Field(default_factory=Counter)
    repairs: Counter[str] = Field(default_factory=Counter)

    @classmethod
    def total(cls, usages: Iterable["Usage"]) -> "Usage":
        """Of usages that are not yet priced."""
        fields = dict(cls())
        for usage in usages:
            fields = {name: None if None in (fields[name], own) else fields[name] + own for name, own in usage}
        return cls(**fields)

    def as_cost(self) -> dict[str, Any]:
        """The fields of a Cost, for a record that stores what it took."""
        tokens = {"input_tokens": self.counted_input_tokens, "output_tokens": self.counted_output_tokens}
        cache = {"cached_tokens": self.cached_tokens, "cache_write_tokens": self.cache_write_tokens}
        return {"requests": self.requests, **tokens, **cache}

    def add_turns(self, turns: Sequence[Turn], fault: Fault | None) -> None:
        responses = [turn.response for turn in turns if turn.response]
        for response in responses:
            self.add_response(response)
        sizes = [response.input_tokens for response in responses if response.input_tokens]
        self.shrunken_prompts += sum(later < earlier for earlier, later in pairwise(sizes))
        self.cut_off_replies += sum(map(was_cut_off, turns))
        if fault:
            self.add_cost(fault)

    def add_episode(self, episode: Episode) -> None:
        self.add_turns(episode.turns, episode.fault)
        for review in reviews_in(episode):
            came_without_usage = review.requests and not review.input_tokens and not review.failed
            (self.add_answer if came_without_usage else self.add_cost)(review)
        for turn in episode.turns:
            if turn.control:
                self.add_answer(turn.control)

    def add_answer(self, cost: Cost) -> None:
        """Of a helper model's answer. No question is free, so one with no input tokens came without usage."""
        counts = (cost.input_tokens, cost.output_tokens) if cost.input_tokens else (None, None)
        self.add_response(
            Response(
                message="",
                requests=cost.requests,
                input_tokens=counts[0],
                output_tokens=counts[1],
                reasoning_tokens=0,
                cached_tokens=cost.cached_tokens,
                cache_write_tokens=cost.cache_write_tokens,
            )
        )

    def add_cost(self, cost: Cost) -> None:
        """Of requests that gave the agent no turn."""
        self.requests += cost.requests
        self.input_tokens = _plus(self.input_tokens, cost.input_tokens)
        self.output_tokens = _plus(self.output_tokens, cost.output_tokens)
        self.counted_input_tokens += cost.input_tokens
        self.counted_output_tokens += cost.output_tokens
        self.cached_tokens += cost.cached_tokens
        self.cache_write_tokens += cost.cache_write_tokens

    def add_response(self, response: Response) -> None:
        if response.shared:
            self.shared += 1
            return
        self.requests += response.requests
        if response.wasted_input_tokens:
            self.add_cost(Cost(input_tokens=response.wasted_input_tokens, output_tokens=response.wasted_output_tokens))
        self.replies += response.message is not None or response.input_tokens is not None
        self.input_tokens = _plus(self.input_tokens, response.input_tokens)
        self.output_tokens = _plus(self.output_tokens, response.output_tokens)
        self.reasoning_tokens = _plus(self.reasoning_tokens, response.reasoning_tokens)
        if response.input_tokens is not None and response.output_tokens is not None:
            self.counted_replies += 1
            self.counted_input_tokens += response.input_tokens
            self.counted_output_tokens += response.output_tokens
        if response.cached_tokens or response.cache_write_tokens:
            self.add_cost(Cost(cached_tokens=response.cached_tokens, cache_write_tokens=response.cache_write_tokens))
        if response.repairs:
            self.repairs.update(response.repairs)
        if response.model:
            self.served_models[response.model] += 1

    def priced(self, prices: Prices | None) -> "Usage":
        counted = prices.of(Cost(**self.as_cost())) if prices else None
        known = self.input_tokens is not None and self.output_tokens is not None
        costs = {"cost_usd": counted if known else None, "counted_cost_usd": counted}
        return self.model_copy(update=costs | {"price_source": prices.source if prices else ""})

    def warnings(self) -> dict[str, str]:
        """Signs of a wrong set-up, by the field that shows each."""
        warnings = {}
        if self.calls_as_text:
            warnings["calls_as_text"] = (
                "The model left tool calls as text, and they were not run. "
                "If that is common, turn on the server's tool parser or give --tool-mode prompt."
            )
        if self.cut_off_replies:
            warnings["cut_off_replies"] = (
                "Replies were cut off at a length limit, and count as the model's own failure to act. "
                "If it was not rambling, raise --max-tokens or the server's context, and run afresh."
            )
        if len(self.served_models) > 1:
            names = shorten(", ".join(sorted(self.served_models)), 300)
            warnings["served_models"] = f"The server answered as more than one model: {names}."
        if self.shrunken_prompts:
            warnings["shrunken_prompts"] = (
                "Prompt tokens fell while a conversation grew: the server is cutting the prompt, "
                "so the model may not have seen what it was sent. Give the server a larger context."
            )
        return warnings


def _plus(total: int | None, count: int | None) -> int | None:
    return None if total is None or count is None else total + count
