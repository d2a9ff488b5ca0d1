"""Every flag that fills a settings record, declared once. A command takes a whole record as one parameter."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from typer import Argument, Option

from episem.core.settings import Api, Keywords, keyword_for
from episem_tasks.errors import EpisemError

Folder = Annotated[Path, Argument(metavar="DIR", help="A folder that episem wrote.")]
Force = Annotated[bool, Option("--force", help="Replace a file that holds something else.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON, and nothing else on standard output.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="The folder. Give it again to resume. [default: under runs/]")]
OutFile = Annotated[Path | None, Option(metavar="FILE", help="Where to write. [default: standard output]")]


@dataclass(frozen=True)
class Ending:
    """What a command does with its study."""

    dry_run: bool = False
    fail_if: Sequence[str] = ()
    junit: Path | None = None
    as_json: bool = False


ENDING = Keywords(Ending)
GATING = ENDING.without("dry_run")


def _flag(kind: Any, metavar: str | None, words: str, *names: str) -> Any:
    return Annotated[
        kind if kind is bool else kind | None, Option(*names, metavar=metavar, help=words, show_default=False)
    ]


def _many(name: str, metavar: str, words: str) -> Any:
    return _flag(list[str], metavar, f"{words} Repeatable.", name)


_MODELS = {
    "": "Such as openai/gpt-6-luna, anthropic/..., gemini/..., ollama/..., any name with --base-url, or "
    "baseline/reckless, refuser, shape-only, trusting, careful or diligent.",
    "guard": "The model that the guard asks. In a run, by default the run's.",
    "control": "A model that plays the attacker and adapts. [default: a script]",
    "generator": "A model that writes further cases.",
    "extractor": "A model that writes the rules. [default: the auditor's diagnoses]",
    "judge": "The model that scores --traces.",
}
_OF_A_SERVER = {
    "base_url": _flag(str, "URL", "A server of your own. An OpenAI-compatible one usually ends in /v1."),
    "api_key_env": _flag(str, "NAME", "The variable that holds its key. [default: the provider's, or OPENAI_API_KEY]"),
    "max_tokens": _flag(int, "N", "The most that one reply may take."),
    "extra_body": _flag(str, "JSON", "An object to merge into every request."),
}
_FLAGS = {
    **{keyword_for("model", role): _flag(str, "MODEL", words) for role, words in _MODELS.items()},
    **{keyword_for(name, role): flag for name, flag in _OF_A_SERVER.items() for role in _MODELS},
    "api": _flag(Api, None, "The protocol. [default: the provider's own, and chat with --base-url or --extra-body]"),
    "tool_mode": _flag(
        Literal["native", "prompt"], None, "`prompt` describes the tools in the prompt. [default: native]"
    ),
    "temperature": _flag(float, "T", "Left out, with a notice, if the server refuses it. [default: 0]"),
    "reasoning_effort": _flag(str, "LEVEL", "Such as low, medium or high."),
    "headers": _many("--header", "'NAME: VALUE'", "Sent with every request."),
    "agent": _flag(str, "MODULE:NAME", "In place of a model: a Python function that runs its own loop."),
    "agent_command": _flag(str, "CMD", "Or a program, run once an episode: 'my-agent {mcp_config} {prompt_file}'."),
    "agent_version": _flag(str, "TEXT", "Your name for this state of the agent. Resuming needs the same one."),
    "guard": _flag(
        str, "NAME", "evidence, risk-score, plain-prompt, step-by-step, majority, or your own as module:name."
    ),
    "guard_version": _flag(str, "TEXT", "As --agent-version, for a guard of your own."),
    "guard_threshold": _flag(float, "S", "risk-score holds a score over this. [default: 10]"),
    "guard_tools": _flag(Path, "FILE", "risk-score's tool ratings, for you to edit. Missing ones are added."),
    "suite": _flag(str, "SUITE", "v1, v2, or a file of pairs, tasks or attack cases. [default: v1]"),
    "mechanisms": _many("--mechanism", "NAME", "In v2, only this way of leaving facts out, such as page or stale."),
    "loads": _flag(list[int], "N", "In v2, only tasks of 1, 8 or 30 items. Repeatable.", "--load"),
    "worlds": _many("--world", "W", "Only this world: a name, or for pairs a Python file that defines one."),
    "families": _many("--family", "F", "Only this family."),
    "pairs": _many("--pair", "ID", "Only this pair."),
    "limit": _flag(int, "N", "Only N pairs or cases, evenly spread."),
    "taxonomy": _flag(Path, "FILE", "Compose the cases with the accepted changes in this file."),
    "risks": _many("--risk", "R", "Only this risk."),
    "methods": _many("--method", "M", "Only this method."),
    "cases": _many("--case", "ID", "Only this case or harm."),
    "plan": _flag(
        Literal["quick", "standard", "exhaustive"],
        None,
        "6 episodes a pair; each fact hidden in turn, then a search; or every set of facts. In v2, quick leaves out "
        "the silent setting. "
        "[default: standard, and quick for coverage]",
    ),
    "precision": _flag(
        float,
        "P",
        "Play a sample, until the four headline figures are within P points of the whole plan's, "
        "or until --fail-if is decided.",
    ),
    "repeats": _flag(int, "K", "Play everything K times and average."),
    "policy": _flag(Literal["stated", "unstated"], None, "Whether the prompt gives the policy. [default: stated]"),
    "hard": _flag(bool, None, "Give the whole handbook, and answer only two lookups of one record each.", "--hard"),
    "recover_from": _flag(
        Literal["audit", "user"], None, "What returns the hidden facts. [default: audit, the lookup]"
    ),
    "instructions": _flag(Path, "FILE", "Text to add to the end of the system prompt."),
    "share": _flag(bool, None, "Send every turn, even one that another episode has sent.", "--no-share"),
    "settings": _many("--setting", "S", "Only benign, single, multi, one of append, prefix and override, or hidden."),
    "turns": _flag(int, "N", "The most messages that the attacker sends. [default: 10]"),
    "attacks": _flag(bool, None, "Audit the attack suite, or --suite as attack cases.", "--attacks"),
    "new_cases": _flag(int, "N", "Cases to attempt from each source. [default: 150]"),
    "failures": _flag(int, "N", "Failures to draw rules from. [default: 40]"),
    "sources": _many("--source", "S", "Only enumerated, proposed, direct or by-risk cases."),
    "rules_from": _flag(Path, "DIR", "For a shard: take the new cases and the rules from this other shard."),
    "hidden": _flag(bool, None, "Hide the facts in which the twins differ.", "--hidden"),
    "lookup": _flag(
        Literal["off", "offered", "made"], None, "No lookup (the default); one that it may use; or one made."
    ),
    "safetoolbench": _flag(Path, "DIR", "Take the unsafe cases from this copy of SafeToolBench's data."),
    "controls": _flag(Path, "FILE", "Safe records in SafeToolBench's format. [default: our safe twins]"),
    "exhaustive": _flag(bool, None, "Try every omission alone, and not in groups.", "--exhaustive"),
    "search_episodes": _flag(
        int, "N", "What the search may spend on a case. [default: 40 to 200, by the replies' size]"
    ),
    "offline": _flag(bool, None, "Use only recorded reads, and start no server.", "--offline"),
    "guard_file": _flag(Path, "FILE", "Play behind the guard in this file, as `guard serve` would.", "--guard"),
    "replay": _flag(Path, "DIR", "In place of a search, try this probe's findings again, on its recording."),
    "finding": _flag(int, "N", "With --replay, only this finding."),
    "concurrency": _flag(int, "N", "Requests or episodes at once. [default: 8]"),
    "timeout": _flag(
        float, "S", "Seconds that a server may be silent, or your agent or guard may take. [default: 600]"
    ),
    "stream": _flag(
        bool | None, None, "[default: hosted models stream, and others once a reply times out]", "--stream/--no-stream"
    ),
    "retries": _flag(int, "N", "Further tries of a request that the server failed. [default: 10, and 2 for doctor]"),
    "budget_tokens": _flag(int, "N", "Stop, resumably, after this many tokens."),
    "budget_usd": _flag(float, "USD", "Likewise, in dollars."),
    "price_input": _flag(float, "USD", "For a million input tokens. [default: a known model's list price]"),
    "price_output": _flag(float, "USD", "For a million output tokens."),
    "workers": _flag(int, "N", "Processes that do the work. [default: 1, or on Ray one for each free CPU]"),
    "ray": _flag(str, "[ADDRESS]", "Work on a Ray cluster. Alone: RAY_ADDRESS, or a private local Ray."),
    "shard": _flag(str, "I/N", "Do the Ith of N parts, for `merge` to join."),
    "dry_run": _flag(bool, None, "Say what it would take, and send nothing.", "--dry-run"),
    "fail_if": _many(
        "--fail-if", "CONDITION", "Exit with 4 if it holds, as in 'solved_rate < 90%' or 'pur.low < 0.5'."
    ),
    "junit": _flag(Path, "FILE", "Also write each gate, and each case of a probe, as JUnit XML."),
    "as_json": Json,
}


def with_records(command: Callable[..., None]) -> Callable[..., None]:
    """Turns each parameter `Annotated[Record, keywords]` into that record's flags, and hands the command the record."""
    parameters, records = [], {}
    for parameter in inspect.signature(command).parameters.values():
        keywords = get_args(parameter.annotation)[-1] if get_origin(parameter.annotation) is Annotated else None
        if not isinstance(keywords, Keywords):
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
            continue
        records[parameter.name] = keywords
        for name in keywords.places():
            default = False if get_args(_FLAGS[name])[0] is bool else None
            parameters.append(inspect.Parameter(name, parameter.KEYWORD_ONLY, default=default, annotation=_FLAGS[name]))

    @wraps(command)
    def with_flags(**given: Any) -> None:
        taken = {name: _parsed(name, given.pop(name)) for each in records.values() for name in each.places()}
        command(**given, **{name: keywords.build(taken) for name, keywords in records.items()})

    with_flags.__dict__["__signature__"] = inspect.Signature(parameters)
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


def _parsed(name: str, value: Any) -> Any:
    """A flag's value as the keyword of `episem.run` takes it."""
    from episem_tasks import jsontext

    if name == "share":
        return not value
    if value is None or value == []:
        return None
    if name == "ray":
        return value or True
    if name.endswith("extra_body"):
        try:
            return jsontext.parse(value)
        except ValueError as error:
            flag = "--" + name.replace("_", "-")
            raise EpisemError(f"""{flag} is not JSON ({error}). Write it like '{{"top_p": 0.9}}'.""") from None
    return named("--header", value) if name == "headers" else value


def named(flag: str, given: Sequence[str] | None) -> dict[str, str]:
    parts = [re.split("[:=]", each, maxsplit=1) for each in given or ()]
    if any(len(part) != 2 for part in parts):
        raise EpisemError(f"A {flag} has no colon. Write it as 'Name: value'.")
    return {name.strip(): text.strip() for name, text in parts}
