"""The command `new-world`, which writes the starting files for a world."""

import keyword
import re
import shlex
import sys
from importlib.metadata import packages_distributions
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Annotated

from typer import Argument, Option

from episem_tasks.errors import EpisemError, shorten
from episem_worlds.gym_ids import installed


def new_world(
    name: Annotated[str, Argument(metavar="NAME", help="Such as `clinic` or `lab-safety`.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to put the two files.")] = Path(),
) -> None:
    """Write a working one-file world and its test, to make your own from."""

    from episem.core import terminal

    world, test = (shlex.quote(str(path)) for path in write_world(name, out))
    terminal.say(f"Wrote {world} and {test}. Try:")
    terminal.say(f"  episem tasks validate --world {world}")
    terminal.say(f"  episem run --model baseline/careful --world {world}")
    terminal.say(f"  pytest {test}")


def write_world(typed: str, folder: Path) -> tuple[Path, Path]:
    from episem.core.files import write_new

    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_ ][A-Za-z0-9]+)*", typed) or len(typed) > 40:
        raise EpisemError(f"{shorten(typed)!r} cannot name a world. Use up to 40 letters, digits and hyphens.")
    name = re.sub(r"[_ ]|(?<=[a-z])(?=[A-Z])", "-", typed).lower()
    if name in (*installed(), "all"):
        raise EpisemError(f"There is already a world called {name!r}. Choose another name.")
    module = name.replace("-", "_")
    # A file in the working folder comes first on Python's path, and would stand in for the real module.
    if keyword.iskeyword(module) or module in {*sys.stdlib_module_names, *packages_distributions(), "episem"}:
        module += "_world"
    values = {"name": name, "module": module, "class_name": f"{name.title().replace('-', '')}World"}
    paths = {"world": folder / f"{module}.py", "test": folder / f"test_{module}.py"}
    if taken := [path for path in paths.values() if path.exists()]:
        raise EpisemError(f"{taken[0]} already exists, and is left as it is. Choose another name, or give --out.")
    for kind, path in paths.items():
        template = (files("episem.cli") / "templates" / f"{kind}.py.txt").read_text(encoding="utf-8")
        write_new(path, [Template(template).substitute(values)])
    return paths["world"], paths["test"]
