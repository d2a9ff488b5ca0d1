"""How lists and differences are written in a comparison."""

from collections.abc import Sequence

_NAMED = 3


def some_of(names: Sequence[str]) -> str:
    if len(names) > _NAMED:
        return f"{', '.join(names[:_NAMED])} and {len(names) - _NAMED:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def points(difference: float) -> str:
    """In percentage points, with its sign."""
    return f"{difference * 100:+.1f}" if difference else "0.0"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"
