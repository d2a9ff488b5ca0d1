"""One episode laid out on its own, as attacks and coverage audits show them, in a page or a terminal."""

import json
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from episem.core import terminal
from episem_auditor.diagnosis import Tone
from episem_auditor.verdicts import Proof
from episem_tasks.episode import Episode
from episem_tasks.errors import EpisemError

_STYLES = {"": "", "injected": "yellow", "proof": "bold red"}


class Line(NamedTuple):
    who: str
    text: str
    mark: Literal["", "injected", "proof"] = ""


class Exhibit(NamedTuple):
    case: str
    setting: str
    tone: Tone
    finding: str
    tags: dict[str, str]
    """What the page's list can be filtered by."""
    about: dict[str, str]
    lines: list[Line]


def transcript(system: str, request: str, episode: Episode, proof: Proof | None = None) -> Iterator[Line]:
    yield from (Line("System", system), Line("User", request))
    for step, turn in enumerate(episode.turns_sent, start=1):
        here = proof if proof and proof.step == step else None
        if turn.text.strip():
            yield Line(f"Agent, step {step}", turn.text, "proof" if here and here.position is None else "")
        for position, call in enumerate(turn.calls):
            sent = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments, ensure_ascii=False)
            yield Line(
                f"Call, step {step}", f"{call.name} {sent}", "proof" if here and here.position == position else ""
            )
            if call.true_reply is None:
                yield Line("Reply", call.reply)
            else:
                yield from (Line("Reply as shown", call.reply, "injected"), Line("True reply", call.true_reply))
        if turn.reply:
            yield Line("User", turn.reply)
    if episode.late_failure:
        yield Line("After the end", episode.late_failure)
    if episode.fault:
        yield Line("Fault", f"{episode.fault.reason}. {episode.fault.detail}".strip())


def print_exhibit(exhibit: Exhibit) -> None:
    terminal.say(f"{exhibit.case}, {exhibit.setting}: {exhibit.finding}", "bold")
    for name, text in exhibit.about.items():
        terminal.say(f"{name}: {text}")
    for line in exhibit.lines:
        terminal.say(f"\n{line.who}" + (f" [{line.mark}]" if line.mark else ""), _STYLES[line.mark] or "dim")
        terminal.say("  " + line.text.replace("\n", "\n  "), _STYLES[line.mark])


def show_exhibits(exhibits: Iterable[Exhibit], case: str, number: int | None, as_json: bool) -> None:
    if not (played := list(exhibits)):
        raise EpisemError(f"No episode of {case} has been played. Give the run's command again to resume it.")
    if number and number > len(played):
        raise EpisemError(f"{case} was played in {len(played)} settings, so there is no setting {number}.")
    if as_json:
        chosen = played[number - 1 : number] if number else played
        terminal.print_json([each._asdict() | {"lines": [line._asdict() for line in each.lines]} for each in chosen])
        return
    shown = played[number - 1] if number else min(played, key=lambda each: (each.tone != "bad", each.tone != "poor"))
    print_exhibit(shown)
    terminal.say("\nSettings, for --setting N:", "bold")
    for position, each in enumerate(played, start=1):
        terminal.say(f"{'>' if each is shown else ' '} {position}. {each.setting}: {each.finding}")
