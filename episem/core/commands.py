"""A user's command, split into words once. No shell ever sees it."""

import os
import shlex
import shutil
from pathlib import Path

from episem_tasks.errors import EpisemError

_SHELL_WORDS = ("|", "||", "&&", ";", "<", ">", ">>", "2>&1")


def split(command: str, what: str, folder: Path = Path()) -> list[str]:
    """`folder` is where it will run."""
    try:
        words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        raise EpisemError(f"Cannot read {what}: {error}.") from None
    if not words or not (shutil.which(words[0]) or shutil.which(folder / words[0])):
        raise EpisemError(f"{what} starts with {''.join(words[:1])!r}, which is no program on the path.")
    if operator := next((word for word in words if word in _SHELL_WORDS), None):
        raise EpisemError(f"{what} runs with no shell, so {operator} would do nothing. Put it in a script.")
    return words
