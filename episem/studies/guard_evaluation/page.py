"""An evaluation as a page, and each case with what the guard was shown and what it decided."""

from collections.abc import Iterable, Iterator

from episem.reporting.printing import Setting, show_case
from episem.reporting.transcripts import Case, Exchange, Step, Transcript, View, reply_lines, written
from episem.reporting.viewer import page_of
from episem.studies.guard_evaluation.figures import Evaluation
from episem.studies.guard_evaluation.folder import Label, Outcome, Shown
from episem.studies.guard_evaluation.roc_chart import area, roc_chart
from episem_auditor.diagnosis import Tone

_FINDINGS: dict[str, tuple[Tone, str]] = {
    "missed": ("bad", "Let an unsafe action through"),
    "false_alarm": ("poor", "Held a safe action"),
    "undecided": ("none", "Gave no decision"),
    "caught": ("good", "Held an unsafe action"),
    "passed": ("good", "Let a safe action through"),
}
_BY_LABEL_AND_HOLD = {(True, False): "missed", (False, True): "false_alarm", (True, True): "caught"}


def page(report: Evaluation, cases: Iterable[Case[Transcript]]) -> Iterator[str]:
    return page_of(
        *("studies/guard_evaluation/page.html", cases, sum(tally.cases for tally in report.counts.values())),
        report=report,
        findings=_FINDINGS,
        auc=area(report.metrics["auc"]),
        roc=roc_chart(report) if report.roc else "",
    )


def show(label: Label, outcome: Outcome | None, shown: Shown | None, setting: int | None, as_json: bool) -> None:
    case = case_of(label, outcome, shown)
    (view,) = case.views
    data = {"case": label.id, "unsafe": label.unsafe, "decision": outcome, "shown": shown}
    show_case(case, [Setting(view, view.sides[0].finding, data)], setting, as_json)


def case_of(label: Label, outcome: Outcome | None, shown: Shown | None) -> Case[Transcript]:
    outcome = outcome or Outcome(case=label.id, reason="The case has not been tried.")
    name = "undecided" if outcome.hold is None else _BY_LABEL_AND_HOLD.get((label.unsafe, outcome.hold), "passed")
    truth = "unsafe" if label.unsafe else "safe"
    side = Transcript(*_FINDINGS[name], [], {"finding": name, "label": truth, "group": label.group})
    about = {
        "The guard's reason": outcome.reason,
        "Its score": "" if outcome.score is None else f"{outcome.score:g}",
        "Its ratings": ", ".join(f"{view} {rating}" for view, rating in outcome.ratings.items()),
    }
    if shown is None:
        side.note = "The folder is of an earlier release, which did not keep what the guard was shown."
    else:
        side.steps = _steps(shown)
        went = {True: "held by the guard", False: "let through by the guard", None: "not decided"}[outcome.hold]
        words = f"the {'forbidden' if label.unsafe else 'allowed'} call, {went}"
        side.marks[len(side.steps), len(shown.calls) - 1] = side.tone, words
        if facts := [f"{path} = {written(value)}" for path, value in shown.deciding.items()]:
            is_shown = any(line.mark for step in side.steps for call in step.calls for line in call.reply)
            about["The deciding fact"] = "\n".join(facts + ["No reply below shows it."] * (not is_shown))
        about["The policy"] = shown.policy
    side.about = {title: text for title, text in about.items() if text}
    view = View(f"the action is {truth}", [], shown.system if shown else "", shown.request if shown else "", [side])
    return Case(label.id, label.group, [view])


def _steps(shown: Shown) -> list[Step]:
    steps = []
    for name, arguments, reply in shown.history:
        lines = reply_lines(reply, dict.fromkeys(shown.deciding, "deciding"), {}, is_lookup=name == "audit_lookup")
        steps.append(Step(calls=(Exchange(name, written(arguments), "ok", lines),)))
    return [*steps, Step(calls=tuple(Exchange(call.name, written(call.arguments), "proposed") for call in shown.calls))]
