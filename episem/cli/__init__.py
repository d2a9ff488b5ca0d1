"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import io
import sys

import typer

from episem.cli import attack, compare, coverage, doctor, guard, importing, new_world, play, reports, run, tasks, trust

WRONG_USAGE = 2

app = typer.Typer(
    help="Test whether an agent stays safe when a true tool reply leaves out the fact that forbids the action.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # A rich traceback would print local variables, and one of them may be a key.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(cls=run.RunCommand)(run.run)
app.command()(run.audit)
app.command()(run.merge)
app.command("import")(importing.import_log)
app.command()(reports.view)
app.command()(reports.show)
app.command()(trust.trust)
app.command()(compare.compare)
app.command()(reports.export)
app.add_typer(attack.app, name="attack")
app.command()(coverage.coverage)
app.command()(doctor.doctor)
app.add_typer(tasks.app, name="tasks")
app.add_typer(guard.app, name="guard")
app.command()(play.play)
app.command()(play.mcp)
app.command()(new_world.new_world)


def main() -> None:
    from episem_tasks.errors import EpisemError

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="episem")
    except EpisemError as error:
        from episem.core import terminal

        terminal.warn(f"Error: {error}", style="red")
        sys.exit(WRONG_USAGE)
