"""The command `sweep`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from episem.cli import flags
from episem.cli.execution import carry_out
from episem.core.settings import LIMITS, Limits


@flags.with_records
def sweep(
    file: Annotated[Path, Argument(metavar="FILE", help="YAML or JSON, with models, suites, protocols and repeats.")],
    limits: Annotated[Limits, LIMITS.without("shard")],
    ending: Annotated[flags.Ending, flags.ENDING.only("dry_run", "as_json")],
    out: flags.Out = None,
) -> None:
    """Run several models on several suites and protocols, and make one table."""
    from episem.studies.sweep.study import Sweep

    carry_out(lambda: Sweep(file, limits, out), ending)
