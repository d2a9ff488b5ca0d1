"""The command `new-world`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def new_world(
    name: Annotated[str, Argument(metavar="NAME", help="Such as `clinic` or `lab-safety`.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to put the two files.")] = Path(),
) -> None:
    """Write a working one-file world and its test, to make your own from."""
    import shlex

    from episem.cli.scaffold import write_world
    from episem.core import terminal

    world, test = (shlex.quote(str(path)) for path in write_world(name, out))
    terminal.say(f"Wrote {world} and {test}. Try:")
    terminal.say(f"  episem tasks validate --world {world}")
    terminal.say(f"  episem run --model baseline/careful --world {world}")
    terminal.say(f"  pytest {test}")
