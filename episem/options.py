"""Everything that a run can be told. The command's flags and the Python functions' arguments both end here."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field
from pydantic.dataclasses import dataclass

from episem_auditor.plans import PlanName

DEFAULT_CONCURRENCY = 8
DEFAULT_TIMEOUT_SECONDS = 600.0
DEFAULT_RETRIES = 10


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str | Path | type) else value or ()


Names = Annotated[Sequence[str], BeforeValidator(_one_or_many)]
Count = Annotated[int, Field(ge=1)]


@dataclass(frozen=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class Options:
    model: Annotated[str, Field(min_length=1)]
    _: KW_ONLY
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
    concurrency: Annotated[int, Field(ge=1, le=4096)] = DEFAULT_CONCURRENCY
    timeout: Annotated[float, Field(gt=0)] = DEFAULT_TIMEOUT_SECONDS
    retries: Annotated[int, Field(ge=0)] = DEFAULT_RETRIES
