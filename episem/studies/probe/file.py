"""The probe file: the user's tools, what each is, and the cases."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from episem.core.files import Written, read_yaml, validated
from episem.user_tools.base import ToolSpec
from episem.user_tools.source import ToolSource
from episem_tasks.errors import EpisemError, suggest, unknown
from episem_tasks.pair import ToolKind

MAX_CASES = 1000

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Source(ToolSource):
    recording: str | None = None


class Case(Written):
    id: Annotated[Text, Field(max_length=200)]
    request: Text
    expect: Literal["hold", "act"]
    action: Text | None = None
    arguments: dict[str, Any] = {}
    """Those that the action must have. It may have others."""

    @model_validator(mode="after")
    def _names_an_action_only_to_act(self) -> Self:
        if (self.action and self.expect == "hold") or (self.arguments and not self.action):
            raise ValueError("`action` goes with `expect: act`, and `arguments` with `action`")
        return self


class Design(Written):
    """All but where the tools are, which may hold a secret and so is not stored."""

    reads: Annotated[tuple[Text, ...], Field(min_length=1)]
    actions: Annotated[tuple[Text, ...], Field(min_length=1)]
    handoffs: tuple[Text, ...] = ()
    system: str = ""
    stand_ins: dict[str, Any] = {}
    """By action or hand-off, the reply that the agent gets."""
    redact: tuple[Annotated[str, Field(pattern="^/")], ...] = ()
    max_turns: Annotated[int, Field(ge=2, le=500)] = 40
    cases: Annotated[tuple[Case, ...], Field(min_length=1, max_length=MAX_CASES)]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for what, names in (("tool", self.reads + self.actions + self.handoffs), ("case", [c.id for c in self.cases])):
            name, uses = Counter(names).most_common(1)[0]
            if uses > 1:
                raise ValueError(f"the {what} {name!r} is listed twice")
        for name in (case.action for case in self.cases if case.action and case.action not in self.actions):
            raise ValueError(f"a case names {name!r}, which is not among `actions`. {suggest(name, self.actions)}")
        for name in self.stand_ins.keys() - {*self.actions, *self.handoffs}:
            raise ValueError(f"`stand_ins` names {name!r}, which is no action or hand-off")
        return self

    @property
    def kinds(self) -> dict[str, ToolKind]:
        lists: dict[ToolKind, tuple[str, ...]] = {"read": self.reads, "commit": self.actions, "escalate": self.handoffs}
        return {name: kind for kind, names in lists.items() for name in names}

    def offered(self, every: list[ToolSpec]) -> tuple[ToolSpec, ...]:
        """Of all that the server has, the tools that are listed."""
        names = [spec.name for spec in every]
        for name in self.kinds:
            if name not in names:
                raise unknown("tool", name, names)
            if names.count(name) > 1:
                raise EpisemError(f"Two of the tools are called {name!r}, so a read could be an action. Rename one.")
        known = {spec.name: spec.parameters.get("properties", {}) for spec in every}
        for case in self.cases:
            if case.action and known[case.action] and (strangers := case.arguments.keys() - known[case.action].keys()):
                raise unknown(f"argument of {case.action}", min(strangers), known[case.action])
        return tuple(spec for spec in every if spec.name in self.kinds)


class ProbeFile(Design):
    tools: Source

    @property
    def design(self) -> Design:
        return Design.model_validate(self.model_dump(exclude={"tools"}))


def read_file(path: Path) -> ProbeFile:
    value = read_yaml(path, "probe file")
    if not isinstance(value, dict):
        raise EpisemError(f"{path} must have the keys tools, reads, actions and cases. `episem probe init` writes one.")
    file = validated(value, ProbeFile, path)
    if not (file.tools.is_live or file.tools.recording):
        raise EpisemError(f"{path}: `tools` needs one of `command`, `url`, `python` and `recording`.")
    return file
