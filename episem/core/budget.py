"""Stops a study before its next request once it has spent what it may. Earlier goes at it count too."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace

from episem.core.errors import StopRunError
from episem.core.settings import Limits
from episem_auditor.usage import Prices, Usage
from episem_tasks.episode import Cost, Fault

BUDGET_SPENT = "budget spent"

# One reply without usage may be a slip. This many, and none with, is a server that sends none.
_REPLIES_WITHOUT_USAGE = 3


def prices_in(limits: Limits) -> Prices | None:
    if limits.price_input is None or limits.price_output is None:
        listed: Prices | None = limits.listed_prices
        return listed
    return Prices(input=limits.price_input, output=limits.price_output)


def with_earlier_prices(limits: Limits, earlier: Prices | None) -> Limits:
    """A resumed study keeps its prices, in its budget and its report alike, unless the user gives others."""
    return replace(limits, listed_prices=earlier or limits.listed_prices)


class Budget:
    def __init__(self, limits: Limits, *elsewhere: Usage) -> None:
        self._limits = limits
        self.own = Usage()
        self.elsewhere = Usage.total(elsewhere)
        """In earlier goes, and by other workers."""

    def check(self) -> None:
        tokens, usd = self._limits.budget_tokens, self._limits.budget_usd
        if tokens is None and usd is None:
            return
        spent = Usage.total([self.elsewhere, self.own])
        if not spent.counted_replies and spent.replies >= _REPLIES_WITHOUT_USAGE:
            message = "The server reports no token usage, so a budget cannot be kept. Drop it, or use --limit."
            raise _stop(message, "budget cannot be kept")
        # A reply that came without usage is taken to have cost the average.
        scale = spent.replies / spent.counted_replies if spent.counted_replies else 1
        tokens_in, tokens_out = spent.counted_input_tokens * scale, spent.counted_output_tokens * scale
        if tokens is not None and tokens_in + tokens_out >= tokens:
            raise _stop(f"The budget of {tokens:,} tokens is spent. Raise --budget-tokens to go on.")
        prices = prices_in(self._limits)
        if usd is not None and prices and scale * prices.of(Cost(**spent.as_cost())) >= usd:
            raise _stop(f"The budget of ${usd:g} is spent. Raise --budget-usd to go on.")


@dataclass(frozen=True)
class Context:
    """What everything that does paid work in one process shares."""

    limits: Limits
    budget: Budget
    notice: Callable[[str], None]
    adaptations: tuple[str, ...] = ()
    """The changes that the server of the model under test has forced on its requests."""
    on_adapt: Callable[[tuple[str, ...]], None] = lambda _: None
    closing: AsyncExitStack = field(default_factory=AsyncExitStack)
    """Clients, servers and threads put their clean-up here. Whoever made the context enters it."""


def _stop(message: str, reason: str = BUDGET_SPENT) -> StopRunError:
    return StopRunError(message, Fault(reason=reason), let_others_finish=True)
