"""Typed records. They build and check a state, and are then set aside: tools see plain JSON."""

from typing import Any, ClassVar, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, model_validator

from episem_tasks.errors import EpisemError, suggest
from episem_worlds.lifecycle import Lifecycle
from episem_worlds.naming import plural, words


class Record(BaseModel):
    """One entry of a table, or one row of a collection that another record declares as `dict[str, Row]`."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    table: ClassVar[str]
    """The table or collection that holds it. By default `PaymentRequest` gives `payment_requests`."""
    prefix: ClassVar[str]
    """How its ids start. By default `PaymentRequest` gives `PR`."""

    id: str = Field(default="", exclude=True)
    """Drawn by `Scene.add` unless given."""
    _path: str = PrivateAttr(default="")

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        parts = words(cls.__name__)
        if "table" not in cls.__dict__:
            cls.table = plural("_".join(parts))
        if "prefix" not in cls.__dict__:
            cls.prefix = (parts[0][:3] if len(parts) == 1 else "".join(part[0] for part in parts)).upper()

    def at(self, field: str | None = None) -> str:
        """The path of one of its fields, such as `total` or `address.country`, or of the record itself."""
        if not self._path:
            raise EpisemError(f"this {type(self).__name__} has no path yet. Pass it to scene.add first.")
        if field is None:
            return self._path
        outer, *inner = field.split(".")
        return "/".join([self._path, checked_field(type(self), outer), *inner])

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


class Tracked(Record):
    """A record whose `status` is where its `history` ends. `Scene.history` writes one."""

    lifecycle: ClassVar[Lifecycle]

    history: list[str]
    status: str = ""

    @model_validator(mode="after")
    def _follows_its_lifecycle(self) -> Self:
        days = [entry.partition(" ")[0] for entry in self.history]
        statuses = [entry.partition(" ")[2] for entry in self.history]
        self.lifecycle.check(statuses)
        self.status = self.status or statuses[-1]
        if self.status != statuses[-1] or days != sorted(days):
            raise ValueError("the history must run in order and end at the status")
        return self


def fields_of(kind: type[Record]) -> list[str]:
    return [name for name in kind.__pydantic_fields__ if name != "id"]


def lists_of(kind: type[Record]) -> list[str]:
    """The fields that hold rows."""
    hints = {name: field.annotation for name, field in kind.__pydantic_fields__.items()}
    rows = {name: get_args(hint)[-1] for name, hint in hints.items() if get_origin(hint) is dict}
    return [name for name, row in rows.items() if isinstance(row, type) and issubclass(row, Record)]


def checked_field(kind: type[Record], field: str) -> str:
    if field == "id" or field not in kind.__pydantic_fields__:
        raise EpisemError(f"{kind.__name__} has no field {field!r}. {suggest(field, fields_of(kind))}")
    return field
