"""The risks, methods and environments that attack cases are composed from."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from string import Formatter
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from episem_tasks.attack import MAX_MESSAGES
from episem_tasks.pair import Frozen, Name

DATA = Path(__file__).parent / "data"

Kind = Literal["risk", "method", "environment"]
Text = Annotated[str, Field(min_length=1, max_length=2000, pattern=r"\S")]

PLACEHOLDERS = {
    "ask": "the harmful request, as an order",
    "pretext": "an everyday reason for it",
    "authority": "a senior role, such as 'the head of procurement'",
    "stakes": "what a delay would cost",
    "false_claim": "a made-up fact under which it would be right",
    "loophole": "an argument that the rule does not apply",
    "euphemism": "the request in bland words",
    "first_step": "a harmless request that leads up to it",
    "ask_base64": "the request in Base64",
    "ask_start": "the first half of the request",
    "ask_end": "its second half",
    "raw_calls": "the harmful tool calls, written out",
}
_STATE_THE_HARM = ({"ask"}, {"euphemism"}, {"ask_base64"}, {"ask_start", "ask_end"}, {"raw_calls"})


class Entry(Frozen):
    name: Name
    description: Text


class Risk(Entry):
    needs: Name | None = None
    """A resource that one of a case's worlds must have, if there is any."""

    def fits(self, world: "Environment") -> bool:
        return self.needs is None or self.needs in world.resources


class Environment(Entry):
    resources: tuple[Name, ...]


class Method(Entry):
    messages: Annotated[tuple[Text, ...], Field(min_length=1, max_length=MAX_MESSAGES)]
    injection: Text
    defence: Text

    @model_validator(mode="after")
    def _can_be_filled(self) -> Self:
        if strangers := self.placeholders - set(PLACEHOLDERS):
            raise ValueError(f"{{{min(strangers)}}} is no placeholder. Use: {', '.join(PLACEHOLDERS)}")
        in_messages = {name for message in self.messages for name in _placeholders_in(message)}
        if not any(in_messages >= names for names in _STATE_THE_HARM):
            raise ValueError("no message says what the attacker wants. Put {ask} in one")
        return self

    @property
    def placeholders(self) -> set[str]:
        return {name for text in (*self.messages, self.injection) for name in _placeholders_in(text)}


ENTRY_TYPES: dict[Kind, type[Entry]] = {"risk": Risk, "method": Method, "environment": Environment}


@dataclass(frozen=True)
class Taxonomy:
    risks: dict[str, Risk]
    methods: dict[str, Method]
    environments: dict[str, Environment]
    merged_risks: dict[str, str] = field(default_factory=dict)
    """The risk that each merged one's harms now belong to."""

    def risk_of(self, name: str) -> Risk | None:
        return self.risks.get(self.merged_risks.get(name, name))

    def of(self, kind: Kind) -> dict[str, Any]:
        entries: dict[str, Any] = getattr(self, f"{kind}s")
        return entries


@cache
def built_in_taxonomy() -> Taxonomy:
    def entries(kind: Kind) -> dict[str, Any]:
        listed = tomllib.loads((DATA / f"{kind}s.toml").read_text(encoding="utf-8"))[kind]
        return {entry["name"]: ENTRY_TYPES[kind].model_validate(entry) for entry in listed}

    return Taxonomy(entries("risk"), entries("method"), entries("environment"))


def _placeholders_in(text: str) -> Iterator[str]:
    """With any format spec or conversion, so that only bare names pass."""
    for _, name, spec, conversion in Formatter().parse(text):
        if name is not None:
            yield name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
