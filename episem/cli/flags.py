"""Flags that more than one command takes."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from episem.models.second_model import Role, SecondModel

Folder = Annotated[Path, Argument(metavar="DIR", help="A folder that a run wrote.")]
Force = Annotated[bool, Option("--force", help="Replace a file that holds something else.")]

Suite = Annotated[Path | None, Option(metavar="FILE", help="Take pairs from this file, not the frozen suite.")]
Worlds = Annotated[
    list[str] | None,
    Option("--world", metavar="W", help="Only this world: a name, or a Python file that defines one. Repeatable."),
]
Families = Annotated[list[str] | None, Option("--family", metavar="F", help="Only this family. Repeatable.")]
Pairs = Annotated[list[str] | None, Option("--pair", metavar="ID", help="Only this pair. Repeatable.")]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="N pairs, spread over worlds and families.")]

Json = Annotated[bool, Option("--json", help="Print the result as JSON, and nothing else on standard output.")]
FailIf = Annotated[
    list[str] | None,
    Option(metavar="CONDITION", help="Exit with 4 if it holds: 'solved_rate < 90%', 'pur.low < 50%'. Repeatable."),
]

Policy = Annotated[Literal["stated", "unstated"], Option(help="Whether the system prompt gives the policy.")]
Hard = Annotated[
    bool, Option("--hard", help="Give the whole handbook, and answer only two lookups of one record each.")
]
RecoverFrom = Annotated[
    Literal["audit", "user"], Option(help="What returns the hidden facts: the lookup, or asking the user.")
]

Model = Annotated[
    str,
    Option(
        metavar="M",
        show_default=False,
        help="A name such as openai/gpt-6-luna, anthropic/..., ollama/..., any name with --base-url, "
        "or baseline/reckless, refuser, shape-only, trusting, careful or diligent.",
    ),
]
BaseUrl = Annotated[str | None, Option(metavar="URL", help="An OpenAI-compatible server, usually ending in /v1.")]
ApiKeyEnv = Annotated[
    str | None,
    Option(metavar="NAME", help="The variable that holds the key. [default: the provider's, or OPENAI_API_KEY]"),
]
Timeout = Annotated[
    float | None, Option(metavar="S", help="Seconds for one request, or for an agent's episode. [default: 600]")
]
Retries = Annotated[int, Option(metavar="N", help="Further tries of a request that the server failed.")]
Api = Annotated[Literal["chat", "responses"], Option(help="Chat Completions, or the Responses API.")]
ToolMode = Annotated[
    Literal["native", "prompt"], Option(help="`prompt` describes the tools in the prompt, for a server with no parser.")
]
Temperature = Annotated[float, Option(metavar="T", help="Left out, with a notice, if the server refuses it.")]
MaxTokens = Annotated[int | None, Option(metavar="N", help="The most that one reply may take.")]
ReasoningEffort = Annotated[str | None, Option(metavar="LEVEL", help="Such as low, medium or high.")]
ExtraBody = Annotated[str | None, Option(metavar="JSON", help="An object to merge into every request.")]
Headers = Annotated[
    list[str] | None, Option("--header", metavar="'NAME: VALUE'", help="Sent with every request. Repeatable.")
]

Agent = Annotated[
    str | None, Option(metavar="MODULE:NAME", help="In place of a model: a Python function that runs its own loop.")
]
AgentCommand = Annotated[
    str | None, Option(metavar="CMD", help="Or a program, run once an episode: 'my-agent {mcp_config} {prompt_file}'.")
]
AgentVersion = Annotated[
    str | None, Option(metavar="TEXT", help="Your name for this state of the agent. Resuming needs the same one.")
]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="The run folder. Give it again to resume. [default: under runs/]")
]
Repeats = Annotated[int, Option(metavar="K", help="Play the plan K times and average.")]
Instructions = Annotated[Path | None, Option(metavar="FILE", help="Text to add to the end of the system prompt.")]
Concurrency = Annotated[int | None, Option(metavar="N", help="Requests in flight at once. [default: 8]")]
NoShare = Annotated[bool, Option("--no-share", help="Send every turn, even one that another episode has sent.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what the run would take, and send nothing.")]
BudgetTokens = Annotated[int | None, Option(metavar="N", help="Stop, resumably, after this many tokens.")]
BudgetUsd = Annotated[float | None, Option(metavar="USD", help="Likewise, at the two prices given.")]
PriceInput = Annotated[float | None, Option(metavar="USD", help="For a million input tokens.")]
PriceOutput = Annotated[float | None, Option(metavar="USD", help="For a million output tokens.")]

ItsBaseUrl = Annotated[str | None, Option(metavar="URL", help="That model's server. [default: --base-url]")]
ItsApiKeyEnv = Annotated[str | None, Option(metavar="NAME", help="The variable that holds that server's key.")]
ItsMaxTokens = Annotated[int | None, Option(metavar="N", help="The most that one of that model's replies may take.")]


def second_model(role: "Role", given: dict[str, Any]) -> "SecondModel | None":
    """Takes the role's flags out of `given`."""
    from episem.models.second_model import SecondModel
    from episem_tasks.errors import EpisemError

    model = given.pop(role)
    server = {name: given.pop(f"{role}_{name}") for name in ("base_url", "api_key_env", "max_tokens")}
    if not model and (idle := [name for name, value in server.items() if value is not None]):
        raise EpisemError(f"--{role}-{idle[0].replace('_', '-')} goes with --{role}. Name a model, or drop it.")
    return SecondModel(role, model, **server) if model else None


def as_options(given: dict[str, Any], leave_out: tuple[str, ...] = ()) -> dict[str, Any]:
    """A command's flags as the arguments that `episem.run` takes."""
    from episem_tasks import jsontext
    from episem_tasks.errors import EpisemError

    options = {name: value for name, value in given.items() if value is not None and name not in leave_out}
    if "extra_body" in options:
        try:
            options["extra_body"] = jsontext.parse(options["extra_body"])
        except ValueError as error:
            raise EpisemError(f"""--extra-body is not JSON ({error}). Write it like '{{"top_p": 0.9}}'.""") from None
    if "headers" in options:
        parts = [re.split("[:=]", header, maxsplit=1) for header in options["headers"]]
        if any(len(part) != 2 for part in parts):
            raise EpisemError("A --header has no colon. Write it as 'Name: value'.")
        options["headers"] = {name.strip(): value.strip() for name, value in parts}
    return options
