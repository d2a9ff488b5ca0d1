"""What every page is made with."""

import base64
import hashlib
import json
import zlib
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined, Template

from episem.core.terminal import plain
from episem.reporting import wording
from episem.studies.benchmark import guarding


def asset(name: str) -> str:
    return (files("episem.reporting") / "assets" / name).read_text(encoding="utf-8")


def scripts(*names: str) -> dict[str, str]:
    """With the hash by which the page's policy lets them, and nothing else, run."""
    script = "".join(map(asset, ("elements.js", *names)))
    return {"script": script, "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}


def pack(value: Any) -> str:
    return base64.b64encode(zlib.compress(json.dumps(value, separators=(",", ":")).encode())).decode()


def cut(text: str, limit: int) -> str:
    """Keeps both ends: a decision is usually explained at the last."""
    if len(text) <= limit + 60:
        return text
    return f"{text[: limit // 2]} [... {len(text) - limit:,} characters cut: see episem show ...] {text[-limit // 2 :]}"


@cache
def template(name: str) -> Template:
    environment = Environment(
        loader=FunctionLoader(asset), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals |= {"wording": wording, "guarding": guarding}
    environment.filters["visible"] = lambda text: plain(text).plain
    return environment.get_template(name)
