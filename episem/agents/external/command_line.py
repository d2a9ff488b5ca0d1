"""`--agent-command`, with its placeholders."""

import os
import re
import shutil
from pathlib import Path

from episem.core import commands
from episem_tasks.errors import EpisemError, suggest

PLACEHOLDERS = ("mcp_config", "prompt_file")


def words_of(command: str) -> list[str]:
    words = commands.split(command, "--agent-command")
    for name in re.findall(r"(?<!\$)\{((?:mcp|prompt)[\w-]*)\}", command):
        if name not in PLACEHOLDERS:
            raise EpisemError(f"--agent-command has the unknown placeholder {{{name}}}. {suggest(name, PLACEHOLDERS)}")
    return words


def name_of(command: str) -> str:
    """The program and any script, and none of the rest, which may hold a key."""
    program, *rest = words_of(command)
    return " ".join([Path(program).name, *(Path(word).name for word in rest[:1] if shutil.which(word, os.F_OK, "."))])
