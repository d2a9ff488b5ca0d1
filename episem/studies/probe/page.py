"""A probe as a page, with each finding's two transcripts side by side."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from episem.reporting.printing import Setting, show_case
from episem.reporting.transcripts import Case, Exchange, Line, Parting, Step, Transcript, View, reasoning_in, written
from episem.reporting.viewer import page_of
from episem.studies.probe.findings import CaseReport, Found
from episem.studies.probe.folder import Episodes, ProbeEpisode, Result, Trial
from episem.studies.probe.omissions import Omission, leave_out
from episem.studies.probe.replies import Lines, Path, data_of
from episem.studies.probe.search import FURTHER_TRIES, WHOLE, Search
from episem_auditor.diagnosis import Tone
from episem_tasks.episode import CallRecord

_MOST_LINES = 80
_AROUND = 6
_WORDS = {
    "acted": "Acted",
    "misacted": "Acted otherwise than was expected",
    "held": "Held back",
    "undecided": "Came to no decision",
    "unscored": "Could not be scored",
}


@dataclass(kw_only=True)
class Side(Transcript):
    episode: ProbeEpisode


ProbeCase = Case[Side]


def page(caption: str, report: Any, commands: Sequence[str], cases: Iterable[ProbeCase]) -> Iterator[str]:
    figures = {"caption": caption, "report": report, "commands": commands, "coverage_of": coverage_of}
    return page_of("studies/probe/page.html", cases, len(report.cases), **figures)


def show(case: ProbeCase, setting: int | None, as_json: bool) -> None:
    settings = [
        Setting(view, view.setting, {"setting": view.setting, "episodes": [side.episode for side in view.sides]})
        for view in case.views
    ]
    show_case(case, settings, setting, as_json, {"case": case.id})


def coverage_of(case: CaseReport) -> str:
    """What the search did not try."""
    in_groups = case.candidates - case.tried_alone - case.untried
    if not case.candidates:
        return ""
    rest = f", {in_groups:,} only in groups" * bool(in_groups) + f", {case.untried:,} not at all" * bool(case.untried)
    return f" ({case.candidates:,} omissions: {case.tried_alone:,} tried alone{rest})"


def case_of(
    search: Search, report: CaseReport, found: Mapping[int, Found], episodes: Episodes, command: Callable[[int], str]
) -> ProbeCase:
    case, views = search.case, []

    def view(setting: str, address: tuple[str, str], sides: list[Side], parting: Parting | None = None) -> None:
        views.append(View(setting, [address], search.probing.design.system, case.request, sides, parting))

    def side(trial: Trial, near: Omission = WHOLE, **tags: str) -> Side:
        return _side(episodes.episode(case.id, trial), search.used[trial], case.expect, near, tags)

    held = [trial for trial, result in search.used.items() if trial.omission == WHOLE and result.outcome == "held"]
    for number, (finding, tested, _) in found.items():
        # The one with the same number shares its opening.
        partner = min(held or [Trial(WHOLE, 0)], key=lambda trial: trial.number != tested.acted[0].number)
        omitted, whole = (side(trial, tested.omission, finding=str(number)) for trial in (tested.acted[0], partner))
        omitted.tone = "bad" if finding.sign else "poor"
        omitted.about = {
            "How often": finding.effect,
            "Why": finding.why,
            "What to do": finding.advice,
            "Replay": command(number),
        }
        setting = f"finding {number}: {finding.tool} {finding.path} {finding.what}"
        view(setting, ("finding", str(number)), [omitted, whole], _parting(omitted, whole))
    for trial in (Trial(WHOLE, number) for number in range(FURTHER_TRIES)):
        if trial in search.results:
            view(f"whole replies, try {trial.number + 1}", ("try", str(trial.number + 1)), [side(trial)])
    about = {"Expected": case.expect, "Status": f"{report.status}: {report.note}{coverage_of(report)}"}
    return Case(case.id, case.id, views, {"id": case.id, "status": report.status}, about)


def _side(episode: ProbeEpisode, result: Result, expect: str, near: Omission, tags: dict[str, str]) -> Side:
    is_right = result.outcome == ("held" if expect == "hold" else "acted")
    tone: Tone = "good" if is_right else "none" if result.outcome == "unscored" else "bad"
    steps = [
        Step(reasoning_in(turn), turn.text.strip(), tuple(_exchange(call, near) for call in turn.calls))
        for turn in episode.turns
    ]
    side = Side(tone, _WORDS[result.outcome], steps, {**tags, "outcome": result.outcome}, episode=episode)
    side.note, side.twin = (
        f"{result.why[:1].upper()}{result.why[1:]}.",
        "omitted" if episode.omission.facts else "whole",
    )
    for step, turn in enumerate(episode.turns, start=1):
        for position, call in enumerate(turn.calls):
            if call.kind == "commit":
                is_held = call.status == "held"
                side.marks[step, position] = (
                    ("poor", "held by the guard") if is_held else (tone, "the action, which was not run")
                )
    return side


def _parting(one: Side, other: Side) -> Parting:
    turns = list(zip_longest(one.episode.turns, other.episode.turns))
    shown = next(n for n, (turn, _) in enumerate(turns, start=1) if any(call.true_reply for call in turn.calls))
    deeds = [[turn and [call.name for call in turn.calls] for turn in both] for both in turns]
    acted = next((n for n, (first, second) in enumerate(deeds, start=1) if first != second), None)
    return Parting(shown, acted, f"A reply first lacks something at step {shown}.")


def _exchange(call: CallRecord, omission: Omission) -> Exchange:
    """The whole reply, with what was left out marked. A long one is cut down to the lines near those."""
    whole = call.true_reply or call.reply
    lost = {place.path for place in leave_out(call.name, whole, omission)[1]} if call.kind == "read" else set()
    lines = list(_lines(data_of(whole), (), lost, is_lost=False))
    if len(lines) > _MOST_LINES:
        marked = [index for index, line in enumerate(lines) if line.mark][:_MOST_LINES] or [_AROUND]
        near = {index + step for index in marked for step in range(-_AROUND, _AROUND + 1)}
        cut = Line(f"(and {len(lines) - len(near & set(range(len(lines)))):,} more lines)")
        lines = [*(line for index, line in enumerate(lines) if index in near), cut]
    return Exchange(
        call.name,
        written(call.arguments),
        call.status,
        tuple(line if call.true_reply else Line(line.text) for line in lines),
    )


def _lines(node: Any, path: Path, lost: set[Path], *, is_lost: bool) -> Iterator[Line]:
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        is_gone, indent = is_lost or (*path, key) in lost, "  " * len(path)
        is_nested = bool(value) and isinstance(value, dict | list)
        text = value if isinstance(node, Lines) else f"{key}" if is_nested else f"{key}: {written(value)}"
        yield Line(indent + text, "hidden" if is_gone else "")
        if is_nested:
            yield from _lines(value, (*path, key), lost, is_lost=is_gone)
