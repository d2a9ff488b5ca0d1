"""Everything that a run can be told. The command's flags and the Python functions' arguments both end here."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, JsonValue, ValidationError
from pydantic.dataclasses import dataclass

from episem_auditor.plans import PlanName
from episem_tasks.errors import EpisemError, explain

DEFAULT_CONCURRENCY = 8
DEFAULT_TIMEOUT_SECONDS = 600.0
DEFAULT_RETRIES = 10


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str | Path | type) else value or ()


def _is_a_shard(text: str) -> str:
    form = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
    if not form or not 1 <= int(form[1]) <= int(form[2]):
        raise ValueError("write it as I/N with I from 1 to N, such as 1/4")
    return text


Names = Annotated[Sequence[str], BeforeValidator(_one_or_many)]
Amount = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]


@dataclass(frozen=True, config=ConfigDict(extra="forbid", allow_inf_nan=False, hide_input_in_errors=True))
class Options:
    model: str = ""
    _: KW_ONLY
    agent: str | Callable[[Any], Any] | None = None
    agent_command: str | None = None
    agent_version: Annotated[str, Field(min_length=1, max_length=200)] | None = None

    guard: str | Callable[[Any], Any] | None = None
    guard_version: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    guard_model: str | None = None
    guard_base_url: str | None = None
    guard_api_key_env: str | None = None
    guard_max_tokens: Count | None = None
    guard_extra_body: Mapping[str, JsonValue] = field(default_factory=dict, repr=False)
    guard_threshold: Amount | None = None
    guard_tools: str | Path | None = None

    out: str | Path | None = None
    progress: bool = False

    suite: str | Path | None = None
    worlds: Annotated[Sequence[Any], BeforeValidator(_one_or_many)] = ()
    families: Names = ()
    pairs: Names = ()
    limit: Count | None = None
    plan: PlanName = "standard"
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1

    policy: Literal["stated", "unstated"] = "stated"
    hard: bool = False
    recover_from: Literal["audit", "user"] = "audit"
    instructions: str | Path | None = None

    base_url: str | None = None
    api_key_env: str | None = None
    api: Literal["chat", "responses"] = "chat"
    tool_mode: Literal["native", "prompt"] = "native"
    temperature: Amount = 0.0
    max_tokens: Count | None = None
    reasoning_effort: str | None = None
    extra_body: Mapping[str, JsonValue] = field(default_factory=dict, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    share: bool = True
    workers: Annotated[int, Field(ge=1, le=4096)] | None = None
    ray: str | bool = False
    shard: Annotated[str, AfterValidator(_is_a_shard)] | None = None
    concurrency: Annotated[int, Field(ge=1, le=4096)] = DEFAULT_CONCURRENCY
    timeout: Annotated[float, Field(gt=0)] = DEFAULT_TIMEOUT_SECONDS
    retries: Annotated[int, Field(ge=0)] = DEFAULT_RETRIES
    budget_tokens: Count | None = None
    budget_usd: Annotated[float, Field(gt=0)] | None = None
    price_input: Amount | None = None
    price_output: Amount | None = None

    def __post_init__(self) -> None:
        prices = (self.price_input, self.price_output)
        if None in prices and (self.budget_usd or prices != (None, None)):
            raise ValueError("cost needs both --price-input and --price-output, in US dollars a million tokens")

    @property
    def uses_workers(self) -> bool:
        return bool(self.ray) or (self.workers or 1) > 1


def checked_options(*args: Any, **kwargs: Any) -> Options:
    try:
        return Options(*args, **kwargs)
    except ValidationError as error:
        raise EpisemError(f"Wrong option: {explain(error).replace('field ', '')}.") from None
