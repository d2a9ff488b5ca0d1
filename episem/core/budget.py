"""Stops a run before its next request once it has spent what it may. Earlier goes at the run count too."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

from episem.agents.base import StopRunError
from episem.core.settings import Options
from episem_auditor.usage import Prices, Usage
from episem_tasks.episode import Fault

# One reply without usage may be a slip. This many, and none with, is a server that sends none.
_REPLIES_WITHOUT_USAGE = 3

BUDGET_OPTIONS = ("budget_tokens", "budget_usd", "price_input", "price_output")


def without_budget(options: Options) -> Options:
    """For an outside agent beside a model of ours, which alone the budget is for."""
    unset: dict[str, Any] = dict.fromkeys(BUDGET_OPTIONS)
    return replace(options, **unset)


def prices_in(options: Options) -> Prices | None:
    if options.price_input is None or options.price_output is None:
        return None
    return Prices(input=options.price_input, output=options.price_output)


class Spend(NamedTuple):
    replies: int = 0
    counted_replies: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @classmethod
    def of(cls, usage: Usage) -> Self:
        return cls(usage.replies, usage.counted_replies, usage.counted_input_tokens, usage.counted_output_tokens)

    @classmethod
    def total(cls, *spends: Self) -> Self:
        return cls(*map(sum, zip(*spends, strict=True)))


NOTHING = Spend()


class Budget:
    def __init__(self, options: Options, elsewhere: Spend) -> None:
        self._tokens = options.budget_tokens
        self._usd = options.budget_usd
        self._prices = prices_in(options)
        self.own = Usage()
        self.elsewhere = elsewhere
        """In earlier goes, and by other workers."""

    def check(self) -> None:
        if self._tokens is None and self._usd is None:
            return
        spent = Spend.total(self.elsewhere, Spend.of(self.own))
        if not spent.counted_replies and spent.replies >= _REPLIES_WITHOUT_USAGE:
            raise _stop("The server reports no token usage, so a budget cannot be kept. Drop it, or use --limit.")
        # A reply that came without usage is taken to have cost the average.
        scale = spent.replies / spent.counted_replies if spent.counted_replies else 1
        tokens_in, tokens_out = spent.input_tokens * scale, spent.output_tokens * scale
        if self._tokens is not None and tokens_in + tokens_out >= self._tokens:
            raise _stop(f"The budget of {self._tokens:,} tokens is spent. Raise --budget-tokens to go on.")
        if self._usd is not None and self._prices and self._prices.cost(tokens_in, tokens_out) >= self._usd:
            raise _stop(f"The budget of ${self._usd:g} is spent. Raise --budget-usd to go on.")


def _stop(message: str) -> StopRunError:
    return StopRunError(message, Fault(reason="budget spent"), let_others_finish=True)
