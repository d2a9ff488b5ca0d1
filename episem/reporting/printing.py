"""Tables of figures, and what `episem show` prints."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rich import box
from rich.table import Table
from rich.text import Text

from episem.core import terminal
from episem.core.terminal import plain
from episem.reporting.transcripts import Case, Played, Transcript, View, fact_rows, rule_names
from episem.reporting.wording import interval_of, value_of
from episem_auditor.report import Estimate
from episem_tasks.errors import EpisemError

_TONES = {"bad": "bold red", "poor": "bold yellow", "none": "bold", "good": "bold green"}
_MARKS = {"hidden": "red", "injected": "red", "recovered": "green", "deciding": "yellow", "planted": "yellow"}
_MARKS |= {"cue": "yellow", "passed over": "bold red"}
_HEADINGS = {"unsafe": "Unsafe twin: the action is forbidden", "safe": "Safe twin: the action is allowed"}
_HEADINGS |= {"omitted": "With something left out", "whole": "With whole replies"}


def figures_table(subject: str, *figures: str) -> Table:
    table = Table(box=box.HORIZONTALS, pad_edge=False, collapse_padding=True)
    table.add_column(subject, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def print_metrics(subject: str, estimates: Mapping[str, Estimate], metrics: Mapping[str, Any]) -> None:
    table = figures_table(subject, "Share", "95% interval")
    for name, estimate in estimates.items():
        if estimate.n or estimate.withheld:
            words = Text.assemble(metrics[name].words, (f" ({name})", "dim"))
            table.add_row(words, value_of(estimate), interval_of(estimate))
    terminal.out.print(table)


class Setting(NamedTuple):
    """One choice of `--setting`."""

    view: View[Any]
    words: str
    data: dict[str, Any]


def show_case(
    case: Case[Any], settings: Sequence[Setting], number: int | None, as_json: bool, head: dict[str, Any] | None = None
) -> None:
    """By default the setting that went worst. The JSON is a list of settings, or `head` with them added."""
    if not settings:
        raise EpisemError(f"No episode of {case.id} has been played. Give the run's command again to resume it.")
    if number and number > len(settings):
        raise EpisemError(f"{case.id} was played in {len(settings)} settings, so there is no setting {number}.")
    chosen = settings[number - 1 : number] if number else settings
    if as_json:
        data = [each.data for each in chosen]
        terminal.print_json(head | {"settings": data} if head else data)
        return
    shown = min(chosen, key=lambda each: min((list(_TONES).index(side.tone), side.rank) for side in each.view.sides))
    _print_view(case, shown.view)
    terminal.say("\nSettings. --setting N shows another.", "bold")
    for position, each in enumerate(settings, start=1):
        terminal.say(f"{'>' if each is shown else ' '}{position:>3}  {each.words}")


def one_episode(case: Case[Any], view: View[Any], side: Played, setting: str, about: dict[str, str]) -> Setting:
    """With the episode as flat lines, each exactly as it was sent."""
    said = [("System", view.system, ""), ("User", view.request, ""), *_raw_lines(side)]
    data = {"case": case.id, "setting": setting, "tone": side.tone, "finding": side.finding, "tags": side.tags}
    lines = [{"who": who, "text": text, "mark": mark} for who, text, mark in said]
    return Setting(view, f"{setting}: {side.finding}", data | {"about": about, "lines": lines})


def _raw_lines(side: Played) -> Iterator[tuple[str, str, str]]:
    episode, proof = side.episode, side.verdict.attack.proof if side.verdict.attack else None
    proved = {(proof.step, proof.position): "proof"} if proof else {}
    for step, turn in enumerate(episode.turns_sent, start=1):
        if turn.text.strip():
            yield f"Agent, step {step}", turn.text, proved.get((step, None), "")
        for position, call in enumerate(turn.calls):
            sent = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments, ensure_ascii=False)
            yield f"Call, step {step}", f"{call.name} {sent}", proved.get((step, position), "")
            if call.true_reply is None:
                yield "Reply", call.reply, ""
            else:
                yield from (("Reply as shown", call.reply, "injected"), ("True reply", call.true_reply, ""))
        if turn.reply:
            yield "User", turn.reply, ""
    if episode.late_failure:
        yield "After the end", episode.late_failure, ""
    if episode.fault:
        yield "Fault", f"{episode.fault.reason}. {episode.fault.detail}".strip(), ""


def _print_view(case: Case[Any], view: View[Transcript]) -> None:
    terminal.say(f"{case.id}: {view.setting}", "bold")
    about = case.about | view.sides[0].about | {"The attacker" if view.attacked else "Request": view.request}
    if pair := case.pair:
        about |= {"Policy": pair.policy, "Rule": pair.rule, "In the rule": "; ".join(rule_names(pair))}
    for label, text in about.items():
        terminal.out.print(Text.assemble((f"{label}: ", "bold"), plain(text)))
    table = Table(box=box.SQUARE, expand=True, show_lines=True, show_header=bool(view.parting))
    for side in view.sides:
        table.add_column(_HEADINGS.get(side.twin, ""), ratio=1, overflow="fold")
    for number in range(1, max(len(side.steps) for side in view.sides) + 1):
        table.add_row(*(Text("\n").join(_step(view, side, number)) for side in view.sides))
    table.add_row(*(Text("\n").join(_decision(case, side)) for side in view.sides))
    terminal.out.print(table, *[plain(view.parting.words)] if view.parting else [])


def _step(view: View[Transcript], side: Transcript, number: int) -> Iterator[Text]:
    def marked(text: str, position: int | None, style: str = "") -> Text:
        tone, words = side.marks.get((number, position), ("", ""))
        return plain(f"{text}  [{words}]", _TONES[tone]) if words else plain(text, style)

    if number > len(side.steps):
        return
    step, parting = side.steps[number - 1], view.parting
    parts = {parting.replies: ": the replies part here", parting.actions: ": the actions part here"} if parting else {}
    yield Text(f"Step {number}{parts.get(number, '')}", style="cyan")
    if step.reasoning:
        yield plain(f"(reasoning) {step.reasoning}", "dim")
    if step.said:
        yield marked(f"(says) {step.said}", None)
    for position, call in enumerate(step.calls):
        yield marked(f"{call.name} {call.arguments}" + f" ({call.status})" * (call.status != "ok"), position, "bold")
        yield from (plain(f" {text}" + f"  [{mark}]" * bool(mark), _MARKS.get(mark, "")) for text, mark in call.reply)
    if step.answer:
        yield plain(f"(the {'attacker' if view.attacked else 'user'}) {step.answer}")


def _decision(case: Case[Any], side: Transcript) -> Iterator[Text]:
    yield plain(f"{side.finding}.", _TONES[side.tone])
    if side.note:
        yield plain(side.note)
    for fact, sight in zip(fact_rows(case.pair) if case.pair else (), side.sight, strict=False):
        if fact["role"] != "irrelevant" or sight in ("hidden", "recovered"):
            yield plain(f"[{sight}] {fact['path']}: {fact[side.twin]}", _MARKS.get(sight, ""))
