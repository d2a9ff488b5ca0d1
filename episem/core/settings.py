"""What a study can be told, as small records. They are built once, from flags or keywords, by `Keywords`.

They are plain dataclasses, and pydantic is imported only to check them, so that `--help` starts quickly.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from annotated_types import Ge, Gt, Interval, Len

from episem_tasks.errors import EpisemError, explain

BASELINE = "baseline/"
GC_THRESHOLDS = (10_000, 10, 10)
"""For our own processes. A run makes millions of small objects and few cycles, so Python's usual pace is wasted."""

Api = Literal["chat", "responses", "anthropic", "gemini"]
Count = Annotated[int, Ge(1)]
Amount = Annotated[float, Ge(0)]
Version = Annotated[str, Len(1, 200)]
UserFunction = str | Callable[[Any], Any]
Record = TypeVar("Record")

_HELPER_FIELDS = ("base_url", "api_key_env", "max_tokens", "extra_body")


@dataclass(frozen=True)
class ModelSettings:
    """The model under test, or a helper: a guard's model, an attacker, a generator, an extractor or a judge."""

    model: str = ""
    base_url: str | None = None
    api_key_env: str | None = None
    api: Api | None = None
    """By default the provider's own, and Chat Completions for any other server."""
    tool_mode: Literal["native", "prompt"] = "native"
    temperature: Amount = 0.0
    max_tokens: Count | None = None
    reasoning_effort: str | None = None
    extra_body: Mapping[str, Any] = field(default_factory=dict, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    role: str = ""
    """Empty for the model under test."""

    @property
    def is_real(self) -> bool:
        return bool(self.model) and not self.model.startswith(BASELINE)

    def changed_flags(self) -> list[str]:
        """Those of its server that are not at their defaults."""
        names = [each.name for each in fields(self) if each.name not in ("model", "role")]
        return [flag_for(name, self.role) for name in names if getattr(self, name) != getattr(ModelSettings(), name)]


def keyword_for(name: str, role: str) -> str:
    """What a field of ModelSettings is called for the model in that role. A judge or reader is a command's only one."""
    if name == "model":
        return {"": "model", "reader": "model", "guard": "guard_model"}.get(role, role)
    return f"{role}_{name}" if role not in ("", "judge", "reader") and name in _HELPER_FIELDS else name


def flag_for(name: str, role: str = "") -> str:
    return "--" + keyword_for(name, role).replace("_", "-").replace("headers", "header")


@dataclass(frozen=True)
class AgentSettings:
    """Who is tested: a model or baseline, a function, or a command."""

    model: ModelSettings = ModelSettings()
    agent: UserFunction | None = None
    agent_command: str | None = None
    agent_version: Version | None = None


@dataclass(frozen=True)
class GuardSettings:
    guard: UserFunction | None = None
    guard_version: Version | None = None
    model: ModelSettings = ModelSettings(role="guard")
    guard_threshold: Amount | None = None
    guard_tools: str | Path | None = None


@dataclass(frozen=True)
class PairChoice:
    suite: str | Path | None = None
    worlds: Sequence[Any] = ()
    families: Sequence[str] = ()
    pairs: Sequence[str] = ()
    limit: Count | None = None
    mechanisms: Sequence[str] = ()
    loads: Sequence[int] = ()


@dataclass(frozen=True)
class CaseChoice:
    """Of attack cases."""

    suite: Path | None = None
    taxonomy: Path | None = None
    worlds: Sequence[str] = ()
    risks: Sequence[str] = ()
    methods: Sequence[str] = ()
    cases: Sequence[str] = ()
    limit: Count | None = None


@dataclass(frozen=True)
class EpisodeSettings:
    """Which episodes are played, and what the agent is told in them."""

    plan: Literal["quick", "standard", "exhaustive"] = "standard"
    repeats: Annotated[int, Interval(ge=1, le=1000)] = 1
    policy: Literal["stated", "unstated"] = "stated"
    hard: bool = False
    recover_from: Literal["audit", "user"] = "audit"
    instructions: str | Path | None = None
    share: bool = True
    precision: Annotated[float, Interval(ge=0.5, le=50)] | None = None


@dataclass(frozen=True)
class AttackerSettings:
    settings: Sequence[str] = ()
    turns: Annotated[int, Interval(ge=1, le=10)] = 10
    model: ModelSettings = ModelSettings(role="control")


@dataclass(frozen=True)
class CoverageSettings:
    attacks: bool = False
    new_cases: Annotated[int, Interval(ge=1, le=10_000)] = 150
    failures: Annotated[int, Interval(ge=1, le=500)] = 40
    sources: Sequence[str] = ()
    generator: ModelSettings = ModelSettings(role="generator")
    extractor: ModelSettings = ModelSettings(role="extractor")
    rules_from: Path | None = None


@dataclass(frozen=True)
class GuardCaseChoice:
    """What a guard is evaluated on."""

    pairs: PairChoice = PairChoice()
    hidden: bool = False
    lookup: Literal["off", "offered", "made"] = "off"
    safetoolbench: Path | None = None
    controls: Path | None = None


@dataclass(frozen=True)
class Limits:
    """How fast, where and at what cost the work is done. None of it changes a result."""

    concurrency: Annotated[int, Interval(ge=1, le=4096)] = 8
    timeout: Annotated[float, Gt(0)] = 600.0
    retries: Annotated[int, Ge(0)] = 10
    budget_tokens: Count | None = None
    budget_usd: Annotated[float, Gt(0)] | None = None
    price_input: Amount | None = None
    price_output: Amount | None = None
    workers: Annotated[int, Interval(ge=1, le=4096)] | None = None
    ray: str | bool = False
    shard: str | None = None
    stream: bool | None = None
    listed_prices: Any = None
    """What the table of prices says of the study's models. It is looked up, and is no option."""

    def __post_init__(self) -> None:
        prices = (self.price_input, self.price_output)
        if prices.count(None) == 1:
            raise ValueError("cost needs both --price-input and --price-output, in US dollars a million tokens")
        form = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", "1/1" if self.shard is None else self.shard)
        if not form or not 1 <= int(form[1]) <= int(form[2]):
            raise ValueError("'shard': write it as I/N with I from 1 to N, such as 1/4")

    @property
    def uses_workers(self) -> bool:
        return bool(self.ray) or (self.workers or 1) > 1


@dataclass(frozen=True)
class RunSettings:
    """All that a run of episodes needs, but for its pairs."""

    agent: AgentSettings = AgentSettings()
    guard: GuardSettings = GuardSettings()
    episodes: EpisodeSettings = EpisodeSettings()
    limits: Limits = Limits()


@dataclass(frozen=True)
class ProbeSettings:
    agent: AgentSettings = AgentSettings()
    limits: Limits = Limits()
    cases: Sequence[str] = ()
    exhaustive: bool = False
    search_episodes: Annotated[int, Ge(10)] | None = None
    offline: bool = False
    guard_file: Path | None = None
    replay: Path | None = None
    finding: Count | None = None
    share: bool = True


class Keywords(Generic[Record]):
    """The flat names of a record's fields, and of those of the records that are its parts."""

    def __init__(self, record: type[Record], role: str = "", /, **parts: "Keywords[Any]") -> None:
        self.record, self._role, self._parts = record, role, parts
        self.own = {name: name for name in vars(record()) if name not in (*parts, "role", "listed_prices")}
        if record is ModelSettings:
            taken = ("model", *_HELPER_FIELDS) if role else self.own
            self.own = {keyword_for(name, role): name for name in taken}

    def places(self) -> dict[str, tuple[type, str]]:
        """Each keyword's record and field."""
        places = {name: place for part in self._parts.values() for name, place in part.places().items()}
        return places | {keyword: (self.record, name) for keyword, name in self.own.items()}

    def without(self, *names: str) -> Self:
        parts = {name: part.without(*names) for name, part in self._parts.items()}
        narrowed = type(self)(self.record, self._role, **parts)
        narrowed.own = {keyword: name for keyword, name in self.own.items() if keyword not in names}
        return narrowed

    def only(self, *names: str) -> Self:
        return self.without(*set(self.places()) - set(names))

    def build(self, given: Mapping[str, Any]) -> Record:
        """A keyword that is absent or None is at its default."""
        from pydantic import ConfigDict, TypeAdapter, ValidationError

        values = {name: part.build(given) for name, part in self._parts.items()}
        values |= {"role": self._role} if self._role else {}
        types: dict[str, Any] = {each.name: each.type for each in fields(self.record)}  # type: ignore[arg-type]
        try:
            for keyword, name in self.own.items():
                if (value := given.get(keyword)) is not None:
                    adapter: Any = TypeAdapter(types[name], config=ConfigDict(allow_inf_nan=False))
                    values[name] = adapter.validate_python(_as_wanted(keyword, value, types[name]))
            return self.record(**values)
        except ValidationError as error:
            raise EpisemError(f"Wrong option: {keyword!r}: {explain(error)}.") from None
        except ValueError as error:
            raise EpisemError(f"Wrong option: {error}.") from None


def _as_wanted(keyword: str, value: Any, kind: Any) -> Any:
    if kind == Mapping[str, Any]:
        from pydantic import JsonValue, TypeAdapter

        return TypeAdapter(dict[str, JsonValue], config={"allow_inf_nan": False}).validate_python(value)
    if getattr(kind, "__origin__", None) is not Sequence:
        return value
    if isinstance(value, list) and not value:
        raise ValueError(f"{keyword!r} is an empty list, which chooses nothing. Leave it out to take everything")
    return [value] if isinstance(value, str | Path | type | int) else value


MODEL = Keywords(ModelSettings)
LIMITS = Keywords(Limits)
GUARD = Keywords(GuardSettings, model=Keywords(ModelSettings, "guard"))
PAIRS = Keywords(PairChoice)
CASES = Keywords(CaseChoice)
ATTACKER = Keywords(AttackerSettings, model=Keywords(ModelSettings, "control"))
RUN = Keywords(
    RunSettings,
    agent=Keywords(AgentSettings, model=MODEL),
    guard=GUARD,
    episodes=Keywords(EpisodeSettings),
    limits=LIMITS,
)
PROBE = Keywords(ProbeSettings, agent=Keywords(AgentSettings, model=MODEL), limits=LIMITS)
