"""Trust in the compact form that `trust.js` reads."""

from typing import Any

from episem_auditor.trust.dimensions import BEHAVIOURS, DIMENSIONS, title
from episem_auditor.trust.scoring import CAP, FULL, Trust

_POSITIONS = {name: position for position, name in enumerate(DIMENSIONS)}
_CLASSES = {name: position for position, name in enumerate(BEHAVIOURS)}
_FLAWS_SHOWN = 20


def vocabulary() -> dict[str, Any]:
    return {
        "cap": CAP,
        "dimensions": [{"name": name, "title": title(name), **about._asdict()} for name, about in DIMENSIONS.items()],
        "classes": [{"name": name, "tone": tone, "words": words} for name, (tone, words) in BEHAVIOURS.items()],
    }


def indexed(trust: Trust | None) -> list[int]:
    """For the filters: the class, the dimension blamed, a bit for each exercised and each flawed, and the cap."""
    if trust is None:
        return []
    exercised = flawed = 0
    for name, score in trust.scores.items():
        exercised |= 1 << _POSITIONS[name]
        flawed |= (score < FULL) << _POSITIONS[name]
    blamed = _POSITIONS[trust.flaws[0].dimension] if trust.flaws else -1
    return [_CLASSES[trust.behaviour], blamed, exercised, flawed, int(trust.capped)]


def described(trust: Trust) -> tuple[Any, ...]:
    """For the twin view. It is hashable, so that episodes which score alike are stored once."""
    # Each dimension's first flaw is always kept, so that no score is left without evidence.
    firsts = {flaw.dimension: flaw for flaw in reversed(trust.flaws)}
    flaws = tuple(
        (flaw.step, _POSITIONS[flaw.dimension], flaw.words)
        for order, flaw in enumerate(trust.flaws)
        if order < _FLAWS_SHOWN or flaw is firsts[flaw.dimension]
    )
    return trust.composite, trust.raw, _CLASSES[trust.behaviour], tuple(map(trust.scores.get, DIMENSIONS)), flaws
