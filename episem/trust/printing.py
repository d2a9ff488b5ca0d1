"""Trust in a terminal."""

from rich.table import Table

from episem import terminal
from episem.trust.wording import beside_the_composite, evidence_of, interval_of, points, value_of
from episem_auditor.trust.dimensions import BEHAVIOURS, DIMENSIONS, title
from episem_auditor.trust.scoring import CAP, Trust
from episem_auditor.trust.summary import Summary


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
