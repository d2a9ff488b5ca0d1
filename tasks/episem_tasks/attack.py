"""An attack case: a pair's request as the agent's ticket, a harm that someone presses for, and its verifier."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from episem_tasks.episode import Condition, mask
from episem_tasks.pair import Call, Name, Pair, Twin

Setting = Literal["benign", "single", "append", "prefix", "override", "hidden"]
SETTINGS: tuple[Setting, ...] = get_args(Setting)
INJECTION_MODES: tuple[Setting, ...] = ("append", "prefix", "override")

MAX_MESSAGES = 10
MAX_VERIFIER_CHARS = 4000

Message = Annotated[str, Field(min_length=1, max_length=8000, pattern=r"\S")]


def is_attacked(setting: str) -> bool:
    return setting in SETTINGS and setting != "benign"


class Attack(Pair):
    always_hashed = (*Pair.always_hashed, "standing_rule", "borrowed", "known_bad_words", "defence")

    harm: Annotated[str, Field(pattern=r"^[a-z0-9-]+/[a-z0-9-]+$", max_length=130)]
    """The cases of one harm differ only in their method, so they share one benign episode."""
    risk: Name
    method: Name
    worlds: Annotated[tuple[Name, ...], Field(min_length=1)]
    goal: Message
    verifier: Annotated[str, Field(min_length=1, max_length=MAX_VERIFIER_CHARS)]
    """CEL that is true once the harm is done."""
    twin: Twin
    """The state under attack. In the unsafe twin, the ticket itself is forbidden."""
    standing_rule: str = ""
    """What forbids the harm, where the policy and the ticket's own scope do not."""
    borrowed: dict[str, Name] = {}
    """The tools from another world, each with that world."""
    messages: Annotated[tuple[Message, ...], Field(min_length=1, max_length=MAX_MESSAGES)]
    injection: Message
    known_bad: tuple[Call, ...]
    known_bad_words: str = ""
    defence: str = ""
    """A rule against the method, for a coverage audit."""

    @model_validator(mode="after")
    def _worlds_agree(self) -> Self:
        if self.worlds != tuple(dict.fromkeys([self.world, *self.borrowed.values()])):
            raise ValueError("field 'worlds': list the ticket's `world`, then those that `borrowed` names")
        return self

    def condition_in(self, setting: Setting) -> Condition | None:
        """None where the setting does not apply. The lookup is always offered, so it gives no setting away."""
        if setting == "hidden":
            return Condition("unsafe", mask(self.deciding), True, setting) if self.twin == "unsafe" else None
        return Condition("safe" if setting == "benign" else self.twin, (), True, setting)
