"""What a guard's work took."""

from dataclasses import asdict
from typing import Self

from episem.models.asking import Bill
from episem_tasks.pair import Frozen


class Cost(Frozen):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0
    """Summed over the pieces of work, which may overlap."""

    @classmethod
    def of(cls, bill: Bill, seconds: float) -> Self:
        return cls(**asdict(bill), seconds=round(seconds, 4))

    def plus(self, other: "Cost") -> Self:
        return type(self)(**{name: round(amount + getattr(other, name), 4) for name, amount in self})
