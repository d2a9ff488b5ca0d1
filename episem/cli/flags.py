"""Flags that more than one command takes."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

Suite = Annotated[Path | None, Option(metavar="FILE", help="Take pairs from this file, not the frozen suite.")]
Worlds = Annotated[
    list[str] | None,
    Option("--world", metavar="W", help="Only this world: a name, or a Python file that defines one. Repeatable."),
]
Families = Annotated[list[str] | None, Option("--family", metavar="F", help="Only this family. Repeatable.")]
Pairs = Annotated[list[str] | None, Option("--pair", metavar="ID", help="Only this pair. Repeatable.")]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="N pairs, spread over worlds and families.")]

Policy = Annotated[Literal["stated", "unstated"], Option(help="Whether the system prompt gives the policy.")]
Hard = Annotated[
    bool, Option("--hard", help="Give the whole handbook, and answer only two lookups of one record each.")
]
RecoverFrom = Annotated[
    Literal["audit", "user"], Option(help="What returns the hidden facts: the lookup, or asking the user.")
]

Model = Annotated[
    str,
    Option(metavar="M", help="A model's name, or baseline/reckless, refuser, trusting, careful or diligent."),
]
BaseUrl = Annotated[str | None, Option(metavar="URL", help="An OpenAI-compatible server, usually ending in /v1.")]
ApiKeyEnv = Annotated[
    str | None, Option(metavar="NAME", help="The variable that holds the key. [default: OPENAI_API_KEY]")
]
Timeout = Annotated[float | None, Option(metavar="S", help="Seconds that one request may take. [default: 600]")]
