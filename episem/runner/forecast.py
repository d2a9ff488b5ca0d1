"""What a study would cost, worked out without sending anything."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from episem.core import terminal
from episem.reporting.printing import figures_table
from episem.reporting.wording import dollars
from episem_auditor.usage import Prices

AGENT = "agent"

# Tokenisers differ, and JSON full of ids and dates runs denser than prose.
_CHARS_PER_TOKEN = (4.0, 2.5)
_ANSWER_CHARS = (20, 800)


class Span(NamedTuple):
    low: float
    high: float


class Traffic(NamedTuple):
    requests: float = 0
    chars_in: float = 0
    chars_out: float = 0

    def times(self, factor: float) -> "Traffic":
        return Traffic(*(factor * amount for amount in self))


@dataclass
class Forecast:
    unit: str
    """What `size` counts, in the plural."""
    size: int
    prices: Prices | None
    basis: str = "from the length of each question"
    episodes: Span | None = None
    most_turns: float = 0
    longest: int = 0
    """The characters of the longest request, where that could outgrow a model's context."""
    unknown: str = ""
    """Who makes requests that cannot be counted."""
    by_role: dict[str, list[Traffic]] = field(default_factory=dict)
    """At the low end and the high one."""

    def add(self, role: str, end: int, traffic: Traffic) -> None:
        ends = self.by_role.setdefault(role, [Traffic(), Traffic()])
        ends[end] = Traffic(*map(sum, zip(ends[end], traffic, strict=True)))

    def ask(self, role: str, questions: Iterable[Iterable[str]], times: tuple[float, float] = (1, 1)) -> None:
        """Questions to a helper model, each as its texts, and how often they are asked at the two ends."""
        sizes = [sum(map(len, question)) for question in questions]
        for end, factor in enumerate(times):
            self.add(role, end, Traffic(len(sizes), sum(sizes), len(sizes) * _ANSWER_CHARS[end]).times(factor))

    def data(self) -> dict[str, Any]:
        """For `--json`. An external agent's requests are unknown, so there is then no total."""
        data: dict[str, Any] = {"pairs": self.size, "episodes": self.episodes and self.episodes._asdict()}
        if self.unknown != AGENT:
            data |= self._totals(self.by_role) | {"most_requests": self._most_requests()}
            data |= {"price_source": self.prices.source} if self.prices and self.prices.source else {}
            data |= {"context_tokens": self._context()} if self.longest else {}
        return data | ({"by_role": {role: self._totals([role]) for role in self.by_role}} if self._has_helpers else {})

    def print(self) -> None:
        totals = self._totals(self.by_role)
        lines: dict[str, Any] = {
            self.unit.capitalize(): f"{self.size:,}",
            "Episodes": self.episodes and _span(self.episodes._asdict()),
        }
        if self.by_role:
            lines["Requests"] = f"{_span(totals['requests'])}, and at most {self._most_requests():,} before retries"
            lines |= {
                f"  {role}": _span(self._totals([role])["requests"]) for role in self.by_role if self._has_helpers
            }
            lines["Input tokens"] = _span(totals["input_tokens"])
            lines["Output tokens"] = f"{_span(totals['output_tokens'])}, plus any prose or reasoning"
            lines["Context"] = f"{_span(self._context())} tokens, in the longest request" * bool(self.longest)
            no_cost = "unknown: give --price-input and --price-output"
            lines["Cost"] = _span(totals["cost_usd"], dollars) if self.prices else no_cost
            lines["Prices"] = self.prices and self.prices.source and f"{self.prices.source}, before any caching"
        elif not self.unknown:
            lines["Requests"] = "0, and no tokens: nothing here asks a model"
        for name, text in lines.items():
            if text:
                terminal.say(f"{name + ':':<15}{text}")
        if self.unknown:
            terminal.say(f"Not counted: the requests that your {self.unknown} makes on its own. It was not started.")
        if self.by_role:
            terminal.out.print(
                f"These are estimates, {self.basis}. Run with --limit 5 to measure yours. Nothing was sent."
            )

    @property
    def _has_helpers(self) -> bool:
        return bool(self.by_role.keys() - {AGENT})

    def _context(self) -> dict[str, float]:
        return Span(*(round(self.longest / per) for per in _CHARS_PER_TOKEN))._asdict()

    def _most_requests(self) -> int:
        return round(sum(self.most_turns if role == AGENT else ends[1].requests for role, ends in self.by_role.items()))

    def _totals(self, roles: Iterable[str]) -> dict[str, Any]:
        def total(part: int, per: tuple[float, float] = _CHARS_PER_TOKEN) -> Span:
            return Span(*(round(sum(self.by_role[role][end][part] for role in roles) / per[end]) for end in (0, 1)))

        tokens_in, tokens_out = total(1), total(2)
        prices = self.prices or (None if self.by_role else Prices(input=0, output=0))
        cost = Span(*map(prices.cost, tokens_in, tokens_out)) if prices else None
        spans = {"requests": total(0, (1, 1)), "input_tokens": tokens_in, "output_tokens": tokens_out, "cost_usd": cost}
        return {name: span and span._asdict() for name, span in spans.items()}


class Forecasts(Forecast):
    """Of several studies, each at its own prices."""

    def __init__(self, parts: dict[str, Forecast]) -> None:
        super().__init__("runs", len(parts), None)
        self._parts = {label: part.data() for label, part in parts.items()}

    def data(self) -> dict[str, Any]:
        """A total is None if any part of it is unknown."""

        def total(name: str) -> dict[str, float] | None:
            spans = [part.get(name) for part in self._parts.values()]
            return None if None in spans else {end: sum(span[end] for span in spans if span) for end in Span._fields}

        return {name: total(name) for name in ("episodes", "requests", "input_tokens", "output_tokens", "cost_usd")} | {
            "runs": self._parts
        }

    def print(self) -> None:
        table = figures_table("Run", "Requests", "Cost")
        for label, part in [*self._parts.items(), ("All", self.data())]:
            requests, cost = part.get("requests"), part.get("cost_usd")
            table.add_row(
                terminal.plain(label),
                _span(requests) if requests else "unknown",
                _span(cost, dollars) if cost else "unknown",
            )
        terminal.out.print(table)
        terminal.paragraph("These are estimates, with no prose, reasoning or caching. Nothing was sent.")


def _span(ends: dict[str, float], written: Callable[[float], str] = "{:,.0f}".format) -> str:
    return " to ".join(dict.fromkeys(map(written, ends.values())))
