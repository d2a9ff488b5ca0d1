"""The command `import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from episem.cli import attack, flags, run
from episem.cli.gating import read_gates


def import_log(
    log: Annotated[Path, Argument(metavar="LOG", help="Inspect's log of episem/benchmark or episem/attack.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the run.")],
    fail_if: flags.FailIf = None,
    as_json: flags.Json = False,
) -> None:
    """Turn an Inspect log into a run folder, and score it."""
    import episem
    from episem.core import extras

    extras.require("inspect", "`episem import`")
    from episem.integrations.inspect import importing
    from episem.studies.attacks.results import rescored
    from episem_auditor.attacks.report import ATTACK_METRICS

    # Nothing is written until the whole log and the gates have been read.
    logged = importing.read_log(log)
    attacks = logged.manifest.settings.attack
    gates = read_gates(fail_if, ATTACK_METRICS if attacks else None)
    importing.write_folder(logged, out)
    if attacks:
        attack.conclude(rescored(out), gates, as_json)
    else:
        run.conclude(episem.audit(out), gates, as_json)
