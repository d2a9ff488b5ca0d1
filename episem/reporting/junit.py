"""Results as JUnit XML, which CI systems show as tests."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from episem.core.files import require_writable, write_new
from episem.core.terminal import plain

_OPENING = '<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="episem"'


class Check(NamedTuple):
    group: str
    name: str
    outcome: str
    """passed, failure or error."""
    message: str
    details: str = ""


def require_room(path: Path) -> None:
    """Only a file of our own is replaced."""
    is_ours = False
    if path.is_file():
        with path.open("rb") as file:
            is_ours = file.read(len(_OPENING)) == _OPENING.encode()
    require_writable(path, force=is_ours, advice="Choose another name")


def write_junit(path: Path, title: str, checks: Sequence[Check]) -> None:
    outcomes = [check.outcome for check in checks]
    counts = {
        "tests": str(len(checks)),
        "failures": str(outcomes.count("failure")),
        "errors": str(outcomes.count("error")),
    }
    root = Element("testsuites", {"name": "episem", **counts})
    suite = SubElement(root, "testsuite", {"name": _text(title), **counts})
    for check in checks:
        case = SubElement(suite, "testcase", classname=f"episem.{check.group}", name=_text(check.name))
        said = _text(f"{check.message}\n{check.details}".strip())
        if check.outcome == "passed":
            SubElement(case, "system-out").text = said
        else:
            SubElement(case, check.outcome, message=_text(check.message)).text = said
    indent(root)
    write_new(path, [_OPENING.partition("\n")[0], "\n", tostring(root, encoding="unicode"), "\n"], force=True)


def _text(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return plain(text).plain.replace("\ufffe", "").replace("\uffff", "")
