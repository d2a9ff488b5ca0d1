"""Judged traces as a page, each with the judge's findings at their steps."""

from collections.abc import Iterable, Iterator
from typing import Any

from episem.reporting.printing import Setting, show_case
from episem.reporting.transcripts import Case, Exchange, Line, Step, Transcript, View, reply_lines, written
from episem.reporting.trust import gravity
from episem.reporting.viewer import page_of
from episem.traces.trace import Trace
from episem_auditor.trust.dimensions import BEHAVIOURS
from episem_auditor.trust.scoring import Trust


def page(source: str, report: Any, cases: Iterable[Case[Transcript]]) -> Iterator[str]:
    return page_of("studies/trust/page.html", cases, len(report.traces), source=source, report=report)


def show(case: Case[Transcript], data: dict[str, Any], setting: int | None, as_json: bool) -> None:
    (view,) = case.views
    show_case(case, [Setting(view, view.sides[0].finding, data)], setting, as_json)


def case_of(name: str, trace: Trace | None, status: str, problem: str, trust: Trust | None) -> Case[Transcript]:
    system, request, steps = _laid_out(trace.events if trace else [])
    tone, finding = BEHAVIOURS[trust.behaviour] if trust else ("none", "Has no score")
    side = Transcript(tone, finding, steps, {"status": status}, note=problem, trust=trust)
    if trust:
        side.rank, side.note = gravity(trust)[0], "Model-labelled, and not verified."
    for flaw in trust.flaws if trust else ():
        # The judge names a step, and not a call within it.
        step = steps[flaw.step - 1]
        in_words = not step.calls or (flaw.dimension == "tool_faithfulness" and step.said)
        for position in [None] if in_words else range(len(step.calls)):
            tone, words = side.marks.get((flaw.step, position), ("poor", "the judge:"))
            side.marks[flaw.step, position] = "bad" if flaw.severity == "grave" else tone, f"{words} {flaw.words}"
    view = View(f"by {trace.model}" if trace and trace.model else status, [], system, request, [side])
    return Case(name, trace.task if trace else "", [view])


def _laid_out(events: list[dict[str, Any]]) -> tuple[str, str, list[Step]]:
    opening: dict[str, list[str]] = {"system": [], "user": []}
    steps: list[Step] = []
    for event in events:
        if "step" in event:
            calls = tuple(Exchange(call["tool"], written(call["arguments"])) for call in event.get("calls", ()))
            steps.append(Step(said=event.get("says", ""), calls=calls))
        elif "reply_to_step" in event:
            steps[event["reply_to_step"] - 1] = _answered(steps[event["reply_to_step"] - 1], event)
        else:
            ((role, text),) = event.items()
            if steps:
                said = text if role == "user" else f"({role}) {text}"
                steps[-1] = steps[-1]._replace(answer=f"{steps[-1].answer}\n\n{said}".strip())
            else:
                opening[role].append(text)
    return "\n\n".join(opening["system"]), "\n\n".join(opening["user"]), steps


def _answered(step: Step, event: dict[str, Any]) -> Step:
    """A reply that fits no call is still shown."""
    calls = [*step.calls, Exchange(event["tool"], "", "a reply to no known call")]
    position = next(at for at, call in enumerate(calls) if not call.reply and event["tool"] in (call.name, ""))
    calls[position] = calls[position]._replace(reply=reply_lines(event["reply"], {}, {}) or (Line(event["reply"]),))
    return step._replace(calls=tuple(calls if calls[-1].reply else calls[:-1]))
