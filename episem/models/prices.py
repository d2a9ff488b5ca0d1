"""List prices of known models, from the table that genai-prices ships. Nothing is fetched."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from typing import Any

from episem.core.settings import Limits
from episem.models.connection import Connection
from episem_auditor.usage import Prices
from episem_tasks.errors import EpisemError

_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}
_CHANGE_THE_PRICE = ("service_tier", "speed", "inference_geo", "provider", "models")
_SNAPSHOT = re.compile(r"20\d\d-?\d\d-?\d\d|-v\d(:\d)?$|-\d{3,4}$|-\d\d-\d\d(\d\d)?$")


def with_prices(limits: Limits, connections: Sequence[Connection]) -> Limits:
    """A study's tokens are counted together, so the table serves only where all its models cost the same."""
    if limits.price_input is not None or limits.listed_prices or not connections:
        return limits
    listed = [listed_prices(connection) for connection in connections]
    found = {each and each.model_copy(update={"source": ""}) for each in listed}
    prices = listed[0] if len(found) == 1 else None
    if limits.budget_usd and prices is None:
        why = "The models have different prices" if len(found) > 1 else "No price is known here"
        raise EpisemError(
            f"{why}, so --budget-usd needs both --price-input and --price-output, in US dollars a million tokens."
        )
    return replace(limits, listed_prices=prices)


def listed_prices(connection: Connection) -> Prices | None:
    endpoint, seller = connection.endpoint, connection.provider.seller
    if not seller or any(name in endpoint.extra_body for name in _CHANGE_THE_PRICE):
        return None
    from genai_prices import Usage, calc_price

    try:
        model = calc_price(Usage(), endpoint.model, provider_id=seller).model
    except LookupError:
        return None
    # The table matches by prefix, which would give a new model its forerunner's price.
    if _version(model.id) != _version(endpoint.model):
        return None
    # Some prices fall at night, and a run may last into the day.
    hours = [model.get_prices(datetime.now(UTC).replace(hour=hour)) for hour in range(24)]
    rates = {name: max(_rate(getattr(each, key)) for each in hours) or None for name, key in _RATES.items()}
    if not (rates["input"] and rates["output"]):
        return None
    return Prices.model_validate(rates | {"source": f"list price of {model.id}, from {_table()}"})


def _version(name: str) -> list[str]:
    return [number for number in re.findall(r"\d+", _SNAPSHOT.sub("", name)) if number != "0"]


def _rate(price: Any) -> float:
    """The dearer tiers begin at contexts that no task reaches."""
    return float(getattr(price, "base", price) or 0)


@cache
def _table() -> str:
    """The table has no date of its own, but its entries say when they were checked."""
    from genai_prices import __version__
    from genai_prices.data_snapshot import get_snapshot

    comments = " ".join(model.price_comments or "" for each in get_snapshot().providers for model in each.models)
    dates = re.findall(r"(?:verified|checked) (?:on )?(20\d\d-\d\d-\d\d)", comments, re.I)
    return f"genai-prices {__version__}" + (f", last checked {max(dates)}" if dates else "")
