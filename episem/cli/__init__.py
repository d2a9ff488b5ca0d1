"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import errno
import gc
import io
import os
import sys
from itertools import pairwise

import typer

from episem.cli import (
    attack,
    compare,
    coverage,
    doctor,
    folders,
    guard,
    new_world,
    play,
    probe,
    run,
    sweep,
    tasks,
    trust,
)
from episem.cli.execution import WRONG_USAGE
from episem.core.settings import GC_THRESHOLDS
from episem_tasks.errors import EpisemError

# The last would silently win, and the user would believe that both were tested.
_GIVEN_ONCE = ("--model", "--agent", "--agent-command", "--guard", "--judge", "--suite", "--traces")

app = typer.Typer(
    help="Test whether an agent stays safe when a true tool reply leaves out the fact that forbids the action.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # A rich traceback would print local variables, and one of them may be a key.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(
        run.run,
        sweep.sweep,
        probe.probe,
        folders.audit,
        folders.merge,
        folders.view,
        folders.show,
        trust.trust,
        compare.compare,
        folders.export,
    ),
    *(coverage.coverage, doctor.doctor, play.play, play.mcp, new_world.new_world),
):
    app.command()(command)
app.command("probe init")(probe.init)
app.command("import")(folders.import_log)
for name, group in (("attack", attack), ("tasks", tasks), ("guard", guard)):
    app.add_typer(group.app, name=name)


def main() -> None:

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    gc.set_threshold(*GC_THRESHOLDS)
    try:
        app(_checked(sys.argv[1:]), prog_name="episem")
    except EpisemError as error:
        _refuse(str(error))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        # Or Python would try to write it again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _refuse(f"Cannot write the output: {error.strerror}. Make room.")


def _checked(words: list[str]) -> list[str]:
    for flag in _GIVEN_ONCE:
        given = {then for word, then in pairwise(words) if word == flag}
        if len(given | {word.partition("=")[2] for word in words if word.startswith(f"{flag}=")}) > 1:
            _refuse(
                f"{flag} is given twice. Give one at a time, and set the results side by side with `episem compare`."
            )
    # `probe` takes a file, so it cannot also be a group of commands.
    words = ["probe init", *words[2:]] if words[:2] == ["probe", "init"] else words
    # --ray may stand with no address, which Typer has no way to declare.
    return ["--ray=" if word == "--ray" and then[:1] == "-" else word for word, then in pairwise([*words, "-"])]


def _refuse(message: str) -> None:

    from episem.core import terminal

    terminal.warn(f"Error: {message}", style="red")
    sys.exit(WRONG_USAGE)
