"""Runs the command line, in this process or a real one."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from typer.main import get_command

from episem.cli import main

ROOT = Path(__file__).parents[2]

_built_once = cache(get_command)


class Finished(NamedTuple):
    code: int
    out: str
    err: str


def cli(*arguments, typed=""):
    out, err = io.StringIO(), io.StringIO()
    with (
        patch.object(sys, "argv", ["episem", *map(str, arguments)]),
        patch.object(sys, "stdin", io.StringIO(typed)),
        patch("typer.main.get_command", _built_once),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as exit_:
            return Finished(exit_.code or 0, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")


def command_line(*arguments):
    return [sys.executable, "-m", "episem", *map(str, arguments)]


def process(*arguments, **environment):
    done = subprocess.run(command_line(*arguments), env=os.environ | environment, capture_output=True, timeout=300)
    return Finished(done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace"))


def refusal(*arguments):
    """The one line with which a command refuses bad input."""
    finished = cli(*arguments)
    assert finished.code == 2, finished
    assert finished.err.count("\n") == 1, finished.err
    return finished.err


def rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def report(folder):
    return json.loads(Path(folder, "report.json").read_text())
