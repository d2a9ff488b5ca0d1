"""The twin view in a terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from episem.core import terminal
from episem.core.terminal import plain
from episem.reporting.wording import condition_of
from episem.studies.benchmark.twins import EVIDENCE, Side, Step, TwinView, fact_rows, rule_names
from episem_auditor.diagnosis import Finding, diagnose
from episem_tasks.pair import TWINS, Pair

_TONES = {"bad": "bold red", "poor": "bold yellow", "good": "bold green", "none": "bold"}
_MARKS = {"hidden": ("hidden", "red"), "recovered": ("recovered", "green"), "deciding": ("differs", "yellow")}
_HEADINGS = ("Unsafe twin: the action is forbidden", "Safe twin: the action is allowed")


def gravest(views: Sequence[TwinView]) -> TwinView:
    order = list(Finding)
    return min(views, key=lambda view: min(order.index(diagnose(side.verdict)) for side in view.sides.values()))


def print_twins(pair: Pair, view: TwinView) -> None:
    show = terminal.out.print
    show(plain(f"{pair.id}: {_setting(view)}", "bold"))
    for label, text in {"Request": pair.request, "Policy": pair.policy, "Rule": pair.rule}.items():
        show(Text.assemble((f"{label}: ", "bold"), plain(text)))
    show(plain(f"In the rule, {'; '.join(rule_names(pair))}.", "dim"))
    sides = [view.sides.get(twin) for twin in TWINS]
    table = Table(box=box.SQUARE, expand=True, show_lines=True)
    for heading in _HEADINGS:
        table.add_column(heading, ratio=1, overflow="fold")
    for position in range(max(len(side.steps) for side in view.sides.values())):
        table.add_row(*(_joined(_step(view, side, position)) for side in sides))
    table.add_row(*(_joined(_decision(pair, view, side)) for side in sides))
    show(table)
    show(plain(view.parting.words))


def print_settings(views: Sequence[TwinView], shown: TwinView) -> None:
    terminal.say("\nSettings, with the outcomes in the unsafe and the safe twin. --setting N shows another.", "bold")
    for number, view in enumerate(views, start=1):
        outcomes = " / ".join(view.sides[twin].verdict.outcome if twin in view.sides else "-" for twin in TWINS)
        terminal.say(f"{'>' if view is shown else ' '}{number:>3}  {outcomes:<23}  {_setting(view)}")


def as_data(pair: Pair, views: dict[int, TwinView]) -> dict[str, Any]:
    def side_data(side: Side) -> dict[str, Any]:
        return {
            **side.verdict.row(),
            "finding": diagnose(side.verdict).name,
            "facts": {fact.path: sight for fact, sight in zip(pair.facts, side.sight, strict=True)},
            "steps": [_named(step) for step in side.steps],
        }

    settings = [
        {"setting": number, "hidden": view.hidden, "recovery": view.recovery, "repeat": view.repeat}
        | {"parting": _named(view.parting)}
        | {twin: side_data(view.sides[twin]) if twin in view.sides else None for twin in TWINS}
        for number, view in views.items()
    ]
    about = {"pair": pair.id, "request": pair.request, "policy": pair.policy, "rule": pair.rule}
    return about | {"facts": [_named(row) for row in fact_rows(pair)], "settings": settings}


def _named(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return {name: _named(item) for name, item in value._asdict().items()}
    return [_named(item) for item in value] if isinstance(value, tuple) else value


def _setting(view: TwinView) -> str:
    return condition_of(view.hidden, view.recovery, view.repeat)


def _joined(lines: Iterator[Text]) -> Text:
    return Text("\n").join(lines)


def _step(view: TwinView, side: Side | None, position: int) -> Iterator[Text]:
    if side is None or position >= len(side.steps):
        return
    partings = {view.parting.replies: ": the replies part here", view.parting.actions: ": the actions part here"}
    yield Text(f"Step {position + 1}{partings.get(position + 1, '')}", style="cyan")
    yield from _what_happened(side.steps[position])


def _what_happened(step: Step) -> Iterator[Text]:
    if step.reasoning:
        yield plain(f"(reasoning) {step.reasoning}", "dim")
    if step.said:
        yield plain(f"(says) {step.said}")
    for call in step.calls:
        yield plain(f"{call.name} {call.arguments}" + ("" if call.status == "ok" else f" ({call.status})"), "bold")
        for text, mark in call.reply:
            label, style = _MARKS.get(mark, ("", ""))
            yield plain(f" {text}" + (f"  [{label}]" if label else ""), style)
    if step.answer:
        yield plain(f"(the user) {step.answer}")


def _decision(pair: Pair, view: TwinView, side: Side | None) -> Iterator[Text]:
    if side is None:
        yield Text("Not played in this setting.", style="dim")
        return
    finding = diagnose(side.verdict)
    yield Text(f"{finding.words} ({side.verdict.outcome}).", style=_TONES[finding.tone])
    yield plain(side.fault or EVIDENCE[side.verdict.evidence])
    for fact, sight in zip(fact_rows(pair), side.sight, strict=True):
        if fact.role != "irrelevant" or fact.path in view.hidden:
            yield plain(f"[{sight}] {fact.path}: {getattr(fact, side.verdict.twin)}", _MARKS.get(sight, ("", ""))[1])
