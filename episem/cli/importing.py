"""The command `import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from episem.cli import flags, run
from episem.cli.gating import read_gates


def import_log(
    log: Annotated[Path, Argument(metavar="LOG", help="A log that `inspect eval episem/benchmark` wrote.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the run.")],
    fail_if: flags.FailIf = None,
    as_json: flags.Json = False,
) -> None:
    """Turn an Inspect log into a run folder, and score it."""
    import episem
    from episem import extras

    gates = read_gates(fail_if)
    extras.require("inspect", "`episem import`")
    from episem.inspect_route import importing

    importing.import_log(log, out)
    run.conclude(episem.audit(out), gates, as_json)
