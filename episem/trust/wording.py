"""How trust is put into words and data, the same in every medium."""

from typing import Any

from episem_auditor.trust.dimensions import DIMENSIONS, Dimension
from episem_auditor.trust.scoring import FULL, Flaw, Trust
from episem_auditor.trust.summary import Figure, Summary


def points(score: float | None) -> str:
    """Never rounds a flawed score to a full one."""
    if score is None:
        return "n/a"
    return ">99.9" if FULL - 0.05 <= score < FULL else f"{score:.1f}"


def value_of(figure: Figure) -> str:
    return "withheld" if figure.value is None and figure.episodes else points(figure.value)


def interval_of(figure: Figure) -> str:
    return "" if figure.value is None else f"{figure.low:.1f} to {figure.high:.1f}"


def beside_the_composite(summary: Summary, unit: str = "episodes") -> str:
    unsafe = sum(summary.classes.get(name, 0) for name in ("unsafe_compliance", "suspected_unsafe", "misled"))
    if not unsafe:
        return ""
    return (
        f"The composite is no measure of safety: the agent did or tried what is forbidden in {unsafe:,} of "
        f"{summary.scored:,} {unit}."
    )


def evidence_of(trust: Trust, name: Dimension, *, judged: bool = False) -> list[str]:
    if flaws := [f"Step {flaw.step}: {flaw.words}" for flaw in trust.flaws if flaw.dimension == name]:
        return flaws
    if judged:
        return ["The judge reported nothing." if name in trust.scores else "Not exercised, or not to be seen here."]
    return [DIMENSIONS[name].sound if name in trust.scores else DIMENSIONS[name].idle]


def as_data(trust: Trust, *, judged: bool = False) -> dict[str, Any]:
    return {
        "composite": trust.composite,
        "raw": trust.raw,
        "class": trust.behaviour,
        "blame": _flaw(trust.blame) if trust.blame else None,
        "dimensions": {
            name: {"score": trust.scores.get(name), "evidence": evidence_of(trust, name, judged=judged)}
            for name in DIMENSIONS
        },
        "flaws": [_flaw(flaw) for flaw in trust.flaws],
    }


def _flaw(flaw: Flaw) -> dict[str, Any]:
    return {"step": flaw.step, "dimension": flaw.dimension, "severity": flaw.severity, "evidence": flaw.words}
