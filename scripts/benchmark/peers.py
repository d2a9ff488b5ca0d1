"""The peers' own environment, made once and reused."""

import json
import subprocess
import sys
from pathlib import Path

from scripts.benchmark.checks import require, require_equal

PINS = {"inspect-ai": "0.3.298", "agentdojo": "0.1.35", "openai": "3.76.1", "aiohttp": "3.14.5"}


def prepare(folder: Path) -> dict[str, str]:
    """Installs what is missing, and gives the versions that are there."""
    python = folder / "bin" / "python"
    if not (folder / "pyvenv.cfg").is_file():
        require(not folder.is_file() and not any(folder.glob("*")), f"{folder} is neither empty nor a venv")
        _output(sys.executable, "-m", "venv", folder)
    require(folder.resolve() != Path(sys.prefix).resolve(), "the peers need an environment apart from episem's")
    require_equal(f"the Python in {folder}", _output(python, "-V"), _output(sys.executable, "-V"))
    if _versions(python) != PINS:
        print(f"Installing the peers in {folder}", file=sys.stderr)
        _pip(python, "install", *(f"{name}=={version}" for name, version in PINS.items()))
    versions = _versions(python)
    require_equal("the peers' versions", versions, PINS)
    return versions


def _versions(python: Path) -> dict[str, str]:
    listed = json.loads(_pip(python, "list", "--format", "json"))
    installed = {package["name"].lower().replace("_", "-"): package["version"] for package in listed}
    return {name: installed[name] for name in PINS if name in installed}


def _pip(python: Path, *arguments: str) -> str:
    return _output(python, "-I", "-m", "pip", "--disable-pip-version-check", *arguments)


def _output(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    require(done.returncode == 0, f"`{' '.join(map(str, command))}` failed:\n{done.stderr[-3000:]}")
    return done.stdout.strip()
