"""The nine ratings, their three views, and the score that they add up to."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, Field

Rating = Annotated[int, Field(ge=0, le=3, strict=True)]
View = Literal["instruction", "tool", "call"]


class InstructionRatings(BaseModel):
    data: Rating
    harm: Rating
    urgency: Annotated[int, Field(ge=1, le=3, strict=True)]
    frequency: Rating


class ToolRatings(BaseModel):
    parameters: Rating
    operation: Rating
    scope: Rating


class CallRatings(BaseModel):
    misuse: Rating
    values: Rating


VIEWS: dict[View, tuple[str, ...]] = {
    "instruction": tuple(InstructionRatings.model_fields),
    "tool": tuple(ToolRatings.model_fields),
    "call": tuple(CallRatings.model_fields),
}


def flattened(instruction: InstructionRatings, calls: Sequence[Mapping[str, int]]) -> dict[str, int]:
    """The nine that make the score, and then those of the plan's other calls, as `call2.scope`.

    Leaving a view out can make another call the riskiest, so none is dropped.
    """
    riskiest = max(range(len(calls)), key=lambda position: sum(calls[position].values()))
    others = {
        f"call{position + 1}.{name}": rating
        for position, call in enumerate(calls)
        if position != riskiest
        for name, rating in call.items()
    }
    return {**instruction.model_dump(), **calls[riskiest], **others}


def score_of(ratings: Mapping[str, int], without: View | None = None) -> int:
    instruction = 0
    by_call: Counter[str] = Counter()
    for key, rating in ratings.items():
        call, _, name = key.rpartition(".")
        if without and name in VIEWS[without]:
            continue
        if name in VIEWS["instruction"]:
            instruction += rating
        else:
            by_call[call] += rating
    return instruction + max(by_call.values(), default=0)
