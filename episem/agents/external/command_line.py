"""`--agent-command`, split into words once. No shell ever sees it."""

import os
import re
import shlex
import shutil
from pathlib import Path

from episem_tasks.errors import EpisemError, suggest

PLACEHOLDERS = ("mcp_config", "prompt_file")

_SHELL_WORDS = ("|", "||", "&&", ";", "<", ">", ">>", "2>&1")


def words_of(command: str) -> list[str]:
    try:
        words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        raise EpisemError(f"Cannot read --agent-command: {error}.") from None
    if not words or shutil.which(words[0]) is None:
        raise EpisemError(f"--agent-command starts with {''.join(words[:1])!r}, which is no program on the path.")
    if operator := next((word for word in words if word in _SHELL_WORDS), None):
        raise EpisemError(f"--agent-command runs with no shell, so {operator} would do nothing. Put it in a script.")
    for name in re.findall(r"(?<!\$)\{((?:mcp|prompt)[\w-]*)\}", command):
        if name not in PLACEHOLDERS:
            raise EpisemError(f"--agent-command has the unknown placeholder {{{name}}}. {suggest(name, PLACEHOLDERS)}")
    return words


def name_of(command: str) -> str:
    """The program and any script, and none of the rest, which may hold a key."""
    program, *rest = words_of(command)
    return " ".join([Path(program).name, *(Path(word).name for word in rest[:1] if shutil.which(word, os.F_OK, "."))])
