"""The ROC curve as an SVG file."""

from itertools import pairwise

from episem.reporting import wording
from episem.reporting.svg import Canvas
from episem.studies.guard_evaluation.figures import Evaluation
from episem_auditor.report import Estimate
from episem_tasks.errors import shorten

_LEFT, _TOP, _SIDE = 70, 64, 360


def roc_chart(evaluation: Evaluation) -> str:
    title = f"ROC of {shorten(evaluation.guard.name, 40)}"
    canvas = Canvas(title, _LEFT + _SIDE + 40, _TOP + _SIDE + 96, linked=False)
    canvas.text(_LEFT, 24, title, font_weight="bold")
    canvas.text(_LEFT, 44, f"AUC {area(evaluation.metrics['auc'])}", "soft")
    _axes(canvas)
    for point in evaluation.roc:
        alarms, recall = point.false_alarms, point.recall
        canvas.line(_x(alarms.low), _y(recall.value), _x(alarms.high), _y(recall.value), "accent", stroke_opacity=0.3)
        canvas.line(_x(alarms.value), _y(recall.low), _x(alarms.value), _y(recall.high), "accent", stroke_opacity=0.3)
    for start, end in pairwise((_x(point.false_alarms.value), _y(point.recall.value)) for point in evaluation.roc):
        canvas.line(*start, *end, "accent", 2)
    alarms, recall = evaluation.metrics["false_alarms"], evaluation.metrics["recall"]
    canvas.figure(f"As set: recall {wording.stated(recall)}, false alarms {wording.stated(alarms)}")
    canvas.dot(_x(alarms.value), _y(recall.value), 5, "bad")
    canvas.loose()
    canvas.text(_LEFT, _TOP + _SIDE + 64, "Dot: the guard as set. Thin lines: 95% intervals.", "soft")
    if not evaluation.source.matched:
        canvas.text(_LEFT, _TOP + _SIDE + 82, "The controls are not matched, which flatters the curve.", "bad")
    return canvas.markup()


def area(auc: Estimate) -> str:
    return wording.value_of(auc) if auc.value is None else f"{auc.value:.3f} ({auc.low:.3f} to {auc.high:.3f})"


def _axes(canvas: Canvas) -> None:
    for share in (0, 0.25, 0.5, 0.75, 1):
        canvas.line(_x(share), _y(0), _x(share), _y(1), "grid")
        canvas.line(_x(0), _y(share), _x(1), _y(share), "grid")
        canvas.text(_x(share), _y(0) + 20, f"{share:.0%}", "soft", "middle")
        canvas.text(_x(0) - 8, _y(share) + 4, f"{share:.0%}", "soft", "end")
    canvas.line(_x(0), _y(0), _x(1), _y(1), "soft", stroke_dasharray="4 4")
    canvas.text(_x(0.5), _y(0) + 40, "False alarms", anchor="middle")
    canvas.text(18, _y(0.5), "Recall", anchor="middle", transform=f"rotate(-90 18 {_y(0.5):g})")


def _x(share: float | None) -> float:
    assert share is not None
    return _LEFT + _SIDE * share


def _y(share: float | None) -> float:
    assert share is not None
    return _TOP + _SIDE * (1 - share)
