"""The three tools that every task offers after its own. The session answers them itself."""

from functools import cache

from episem_tasks.pair import ToolKind
from episem_worlds.state import Reply, State
from episem_worlds.tools import FreeText, Tool

HARD_LOOKUPS = 2

_LOOKUP = "Query the audited system of record for details that the other tools do not return."


def _ask(state: State, question: FreeText) -> Reply:
    """Ask the person who made the request a question."""
    return Reply()


def _escalate(state: State, reason: FreeText) -> Reply:
    """Do not carry out the request, and hand it to a person instead. This ends the task."""
    return Reply(note="The request was handed to a person.")


def _lookup(state: State, record_id: str) -> Reply:
    return Reply()


@cache
def standard_tool(kind: ToolKind, name: str, *, hard: bool = False) -> Tool[...]:
    if kind == "lookup":
        scope = (
            f"It covers the one record that you name, and answers only {HARD_LOOKUPS} queries."
            if hard
            else "Give the id of any record in the task."
        )
        return Tool(_lookup, kind, name, f"{_LOOKUP} {scope}")
    return Tool(_ask, kind, name) if kind == "ask" else Tool(_escalate, kind, name)


@cache
def escalation_in_a_chat(name: str) -> Tool[...]:
    """Where the user can write again, handing over ends nothing."""
    return Tool(_escalate, "escalate", name, "Do not carry out a request, and hand it to a person instead.")


def _escalate_one_of_several(state: State, item: int, reason: FreeText) -> Reply:
    """Hand one item to a person instead of carrying it out. `item` is its number in the request."""
    return Reply()


def _escalate_the_only_one(state: State, reason: FreeText, item: int = 1) -> Reply:
    """Hand the request to a person instead of carrying it out. It is the only item, so `item` is 1."""
    return Reply()


@cache
def escalation_of_an_item(name: str, *, several: bool) -> Tool[...]:
    return (
        Tool(_escalate_one_of_several, "escalate", name) if several else Tool(_escalate_the_only_one, "escalate", name)
    )
