"""The log of a guard's decisions: a line of JSON for each, with no secret in it."""

import json
import logging
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from episem.core import secrets
from episem.guards.library.calls import CallHeldError
from episem_tasks import jsontext
from episem_tasks.pair import Frozen

LOGGER = logging.getLogger("episem.guard")

_NAMED = re.compile(r"(?<=the rule needs ).*?(?=, which no reply)|(?<=\[').*?(?='\])")


class Entry(Frozen):
    time: str
    session: str
    """A digest, since a session's id may be its key."""
    tool: str
    decision: str
    arguments: Any
    """Only those that the rule reads."""
    kind: str
    reason: str
    next_tools: list[str]


def write_decision(
    path: Path | None,
    session: object,
    tool: str,
    arguments: dict[str, Any],
    held: CallHeldError | None,
    rule: str,
    *,
    shadow: bool,
) -> None:
    """Raises OSError if the file cannot be written."""
    level = logging.WARNING if held and shadow and not path else logging.INFO
    if not path and not LOGGER.isEnabledFor(level):
        return
    given = to_jsonable_python(arguments, fallback=repr, bytes_mode="base64")
    public = rule + json.dumps(given)
    # An id that only a reply gave may be a secret.
    reason = _NAMED.sub(lambda found: found[0] if found[0] in public else "a record", held.reason if held else "")
    for secret in filter(None, secrets.secrets_in(given)):
        reason = reason.replace(secret, secrets.REMOVED)
    entry = Entry(
        time=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z",
        session=jsontext.digest(repr(session))[:12],
        tool=tool,
        decision="allowed" if held is None else "would hold" if shadow else "held",
        arguments=secrets.without_secrets(given),
        kind=held.kind if held else "",
        reason=reason,
        next_tools=[each.tool for each in held.next_calls] if held else [],
    )
    line = secrets.for_storage(entry, lambda _: False, compact=False)[1]
    LOGGER.log(level, line)
    if path:
        # Opened each time, so that several processes can share it and it can be rotated.
        with path.open("a", encoding="utf-8") as file:
            file.write(line + "\n")
