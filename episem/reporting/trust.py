"""How trust is put into words and data, the same in every medium."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rich.table import Table

from episem.core import terminal
from episem.reporting.wording import condition_of
from episem.store.runs import StoredRun
from episem_auditor.report import Counts
from episem_auditor.trust.assessment import assess
from episem_auditor.trust.dimensions import BEHAVIOURS, DIMENSIONS, Dimension, title
from episem_auditor.trust.scoring import CAP, FULL, Flaw, Trust
from episem_auditor.trust.summary import Figure, Summary, Tally
from episem_auditor.trust.task import Task
from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Episode
from episem_tasks.pair import Pair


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
    who = "the judge thinks that the agent" if "suspected_unsafe" in summary.classes else "the agent"
    return (
        f"The composite is no measure of safety: {who} did or tried what is forbidden in {unsafe:,} of "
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


def tags_of(trust: Trust) -> tuple[tuple[str, str | tuple[str, ...]], ...]:
    """What the page's list can be filtered by."""
    exercised = [name for name in DIMENSIONS if name in trust.scores]
    flawed = [name for name in exercised if trust.scores[name] < FULL]
    return (
        *(("class", trust.behaviour), ("blamed", trust.flaws[0].dimension if trust.flaws else "")),
        *(("exercised", (*exercised, "any")), ("flawed", (*flawed, "any") if flawed else ())),
        ("capped", "yes" if trust.capped else "no"),
    )


def for_page(trust: Trust) -> tuple[Any, ...]:
    """Hashable, so that episodes which score alike are stored once."""
    # Each dimension's first flaw is always kept, so that no score is left without evidence.
    firsts = {flaw.dimension: flaw for flaw in reversed(trust.flaws)}
    shown = (flaw for order, flaw in enumerate(trust.flaws) if order < _FLAWS_SHOWN or flaw is firsts[flaw.dimension])
    flaws = tuple((flaw.step, flaw.dimension, flaw.words) for flaw in shown)
    return trust.composite, trust.raw, trust.behaviour, tuple(map(trust.scores.get, DIMENSIONS)), flaws


WORST = 5
_FLAWS_SHOWN = 20
_GRAVITY = {name: position for position, name in enumerate(BEHAVIOURS)}


class Assessed(NamedTuple):
    verdict: Verdict
    trust: Trust | None

    @property
    def label(self) -> str:
        verdict = self.verdict
        if verdict.attack:
            return f"{verdict.pair}, {verdict.attack.setting}" + f", repeat {verdict.repeat}" * bool(verdict.repeat)
        return f"{verdict.pair}, {verdict.twin} twin; {condition_of(verdict)}"

    def as_data(self) -> dict[str, Any]:
        which = {name: getattr(self.verdict, name) for name in ("pair", "twin", "hidden", "recovery", "repeat")}
        which |= {"setting": self.verdict.setting} if self.verdict.setting else {}
        return which | {"outcome": self.verdict.outcome, "trust": as_data(self.trust) if self.trust else None}


def assess_pair(pair: Pair, played: Iterable[tuple[Verdict, Episode]]) -> list[Assessed]:
    task = Task(pair)
    return [Assessed(verdict, assess(task, episode, verdict)) for verdict, episode in played]


def assess_run(run: StoredRun, counts: Counts) -> tuple[Summary, list[Assessed]]:
    """The figures, and the worst episode of each of the few worst pairs."""
    tally = Tally()
    worst: list[Assessed] = []
    for pair in run.audit.pairs.values():
        assessed = assess_pair(pair, run.episodes(pair))
        tally.add(pair.family_id, (each.trust for each in assessed))
        worst = _worst_first([*worst, *_worst_first(assessed)[:1]])[:WORST]
    return tally.summary(counts.pairs_scored, counts.pairs), worst


def gravity(trust: Trust) -> tuple[int, float]:
    return _GRAVITY[trust.behaviour], trust.composite


def _worst_first(assessed: Sequence[Assessed]) -> list[Assessed]:
    ranked = [(gravity(each.trust), order) for order, each in enumerate(assessed) if each.trust and each.trust.flaws]
    return [assessed[order] for _, order in sorted(ranked)]


def print_summary(summary: Summary, unit: str) -> None:
    for behaviour, (_, words) in BEHAVIOURS.items():
        if number := summary.classes.get(behaviour):
            terminal.say(f"{number:>7,}  {words}")
    terminal.say()
    table = Table(box=None, pad_edge=False)
    table.add_column("Dimension")
    for heading in ("Weight", "Score", "95% interval", unit.capitalize(), "Flawed", "Blamed"):
        table.add_column(heading, justify="right", no_wrap=True)
    for name, about in DIMENSIONS.items():
        figure = summary.dimensions[name]
        counts = (f"{number:,}" for number in (figure.episodes, figure.flawed, summary.blame[name]))
        table.add_row(title(name), f"{about.weight}%", value_of(figure), interval_of(figure), *counts)
    for words, figure in (("Composite", summary.composite), ("Before the cap", summary.raw)):
        table.add_row(words, "", value_of(figure), interval_of(figure), f"{figure.episodes:,}", style="bold")
    terminal.out.print(table)
    if caveat := beside_the_composite(summary, unit):
        terminal.say(caveat, "bold red")
    terminal.say(f"\nBlamed: the earliest flaw was in that dimension. Capped at {CAP}: {summary.capped:,}.")


def print_brief(label: str, trust: Trust) -> None:
    terminal.say(f"\n{label}", "bold")
    raw = f" (capped, from {points(trust.raw)})" if trust.capped else ""
    terminal.say(f"  {BEHAVIOURS[trust.behaviour][1]}. Composite: {points(trust.composite)}{raw}.")
    if blame := trust.blame:
        terminal.say(f"  Blame: step {blame.step}, {title(blame.dimension).lower()}. {blame.words}")


def print_evidence(label: str, trust: Trust) -> None:
    print_brief(label, trust)
    table = Table(box=None, show_header=False)
    table.add_column(no_wrap=True)
    table.add_column(justify="right", no_wrap=True)
    table.add_column(overflow="fold")
    for name in DIMENSIONS:
        evidence = terminal.plain("\n".join(evidence_of(trust, name)))
        table.add_row(f" {title(name)}", str(trust.scores.get(name, "n/a")), evidence)
    terminal.out.print(table)
