"""The commands `probe` and `probe init`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from episem.cli import flags
from episem.cli.execution import carry_out
from episem.core.settings import PROBE, Limits, ProbeSettings
from episem_tasks.errors import EpisemError


@flags.with_records
def probe(
    file: Annotated[Path, Argument(metavar="FILE", help="Your tools and cases. `episem probe init` drafts it.")],
    settings: Annotated[ProbeSettings, PROBE],
    ending: Annotated[flags.Ending, flags.ENDING],
    out: flags.Out = None,
    draft_guard: Annotated[Path | None, Option(metavar="FILE", help="Draft a guard file from the findings.")] = None,
) -> None:
    """Find the omissions that make your agent act wrongly, on your own tools."""
    from episem.core.files import require_writable
    from episem.studies.probe.study import Probe

    if draft_guard:
        require_writable(draft_guard, force=False, advice="Choose another name")
    carry_out(lambda: Probe(file, settings, out, draft_guard), ending)


def init(
    command: Annotated[str | None, Option(metavar="CMD", help="Starts an MCP server on stdio.")] = None,
    env: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="For the command. Repeatable.")] = None,
    url: Annotated[str | None, Option("--url", metavar="URL", help="An MCP server over HTTP.")] = None,
    header: Annotated[list[str] | None, Option(metavar="'NAME: VALUE'", help="For the URL. Repeatable.")] = None,
    python: Annotated[str | None, Option(metavar="MODULE:NAME", help="A list of Python functions.")] = None,
    traces: Annotated[Path | None, Option(metavar="FILE", help="Recorded conversations.")] = None,
    limit: Annotated[int, Option(min=1, max=1000, metavar="N", help="The most conversations to take.")] = 20,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write. Paths in it start from its folder.")] = Path(
        "probe.yaml"
    ),
    force: flags.Force = False,
) -> None:
    """Draft a probe file, from your tools or from recorded conversations."""
    from episem.core.files import require_writable, validated
    from episem.studies.probe import init as drafting
    from episem.user_tools.source import ToolSource

    if sum(map(bool, (command, url, python, traces))) != 1:
        raise EpisemError("Say where the tools are, with exactly one of --command, --url, --python and --traces.")
    require_writable(out, force=force)
    given = {"command": command, "url": url, "python": python}
    source = validated(
        given | {"env": flags.named("--env", env), "headers": flags.named("--header", header)},
        ToolSource,
        "Wrong option",
    )
    draft = drafting.from_traces(traces, limit, out) if traces else drafting.from_tools(source, out, Limits().timeout)
    drafting.write_draft(draft, out, force=force)
