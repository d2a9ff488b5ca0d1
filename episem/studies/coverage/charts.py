"""The two curves of a coverage audit."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import ceil

from episem.reporting.svg import Canvas
from episem.studies.coverage.findings import Figures

_LEFT, _TOP, _WIDTH, _HEIGHT = 46, 34, 470, 180
_COLOURS = ("accent", "teal", "plum", "poor")
_TICKS = 4


def every_chart(figures: Figures) -> dict[str, str]:
    unsafe = {"unsafe every time": figures.resistance}
    found = {str(source): each.budget_curve for source, each in figures.sources.items()}
    return {
        "resistance": _curves("Cases that have yet to be safe", "Rules in the prompt", unsafe),
        "budget": _curves("Uncovered cases found", "Cases attempted", found),
    }


def _curves(title: str, across: str, curves: Mapping[str, Sequence[int]]) -> str:
    canvas = Canvas(title, _LEFT + _WIDTH + 20, _TOP + _HEIGHT + 46, linked=True)
    longest = max(1, *(len(curve) - 1 for curve in curves.values()))
    highest = max(1, *(value for curve in curves.values() for value in curve))

    def place(position: int, value: int) -> tuple[float, float]:
        return _LEFT + _WIDTH * position / longest, _TOP + _HEIGHT * (1 - value / highest)

    for value in _ticks(highest):
        canvas.line(*place(0, value), *place(longest, value), "grid")
        canvas.text(_LEFT - 8, place(0, value)[1] + 4, f"{value:,}", "soft", "end")
    for position in _ticks(longest):
        canvas.text(place(position, 0)[0], _TOP + _HEIGHT + 18, f"{position:,}", "soft", "middle")
    canvas.text(_LEFT + _WIDTH / 2, _TOP + _HEIGHT + 38, across, "soft", "middle")
    for number, ((name, curve), colour) in enumerate(zip(curves.items(), _COLOURS, strict=False)):
        points = [place(*point) for point in enumerate(curve)]
        for start, end in pairwise(points):
            canvas.line(*start, *end, colour, 2)
        canvas.dot(*points[-1], 4, colour)
        canvas.text(
            _LEFT + 120 * number,
            16,
            f"{name}, in the end: {curve[-1]:,}" if len(curves) == 1 else f"{name}: {curve[-1]:,}",
            colour,
        )
    return canvas.markup()


def _ticks(end: int) -> list[int]:
    return list(range(0, end + 1, ceil(end / _TICKS)))
