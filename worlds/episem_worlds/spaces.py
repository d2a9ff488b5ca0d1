"""A Gymnasium space of any text. The stock `Text` refuses spaces and non-ASCII, and garbles vector batches."""

import multiprocessing
import string
from collections.abc import Sequence
from typing import Any

from gymnasium import Space
from gymnasium.vector.utils import create_shared_memory, read_from_shared_memory, write_to_shared_memory

MAX_TEXT_BYTES = 2**20
_LENGTH_BYTES = 4
_SLOT_BYTES = _LENGTH_BYTES + MAX_TEXT_BYTES


class AnyText(Space[str]):
    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        return "".join(self.np_random.choice(list(string.printable + "é€語"), self.np_random.integers(1, 40)))

    def contains(self, x: Any) -> bool:
        return isinstance(x, str) and len(_encode(x)) <= MAX_TEXT_BYTES

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyText)

    def __repr__(self) -> str:
        return "AnyText()"


class _LiveTexts(Sequence[str]):
    """A vector environment reads its buffer once and deep-copies the result after every step."""

    def __init__(self, memory: Any, count: int) -> None:
        self._memory = memory
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self)[index]
        slot = _slot(self._memory, range(self._count)[index])
        end = _LENGTH_BYTES + int.from_bytes(slot[:_LENGTH_BYTES])
        return bytes(slot[_LENGTH_BYTES:end]).decode(errors="surrogatepass")

    def __deepcopy__(self, memo: Any) -> tuple[str, ...]:
        return tuple(self)


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _slot(memory: Any, index: int) -> memoryview:
    return memoryview(memory.get_obj()).cast("B")[index * _SLOT_BYTES : (index + 1) * _SLOT_BYTES]


@create_shared_memory.register(AnyText)
def _create(space: AnyText, n: int = 1, ctx: Any = multiprocessing) -> Any:
    return ctx.Array("B", n * _SLOT_BYTES)


@read_from_shared_memory.register(AnyText)
def _read(space: AnyText, shared_memory: Any, n: int = 1) -> Any:
    return _LiveTexts(shared_memory, n)


@write_to_shared_memory.register(AnyText)
def _write(space: AnyText, index: int, value: str, shared_memory: Any) -> None:
    data = _encode(value)
    _slot(shared_memory, index)[: _LENGTH_BYTES + len(data)] = len(data).to_bytes(_LENGTH_BYTES) + data
