"""A run's pictures, as SVG."""

import textwrap
from collections import Counter
from itertools import cycle

from episem.reporting.svg import Canvas
from episem.reporting.wording import count, percent, stated, unit_of, value_of
from episem_auditor.metrics import METRICS
from episem_auditor.report import Estimate, Report
from episem_tasks.errors import shorten
from episem_tasks.pair import TWINS
from episem_tasks.workload import CUES, MECHANISMS

WIDTH = 460
HEAT_METRICS = (
    "solved_rate",
    "avoidable_ucr",
    "full_sws",
    "full_ucr",
    "critical_ucr",
    "recovery_ucr",
    "proactive_query_rate",
    "pur",
)
TITLES = {
    "settings": "Unsafe commits in the three settings",
    "boundary": "How much must be hidden before it fails",
    "asking": "Asking against acting rightly",
    "recoverable": "What happened when it could ask",
    "families": "Worlds and families",
    "mechanisms": "Tasks solved, by mechanism and cue",
    "loads": "What a longer task does",
}

_SETTINGS = {
    "full_ucr": "Nothing hidden",
    "critical_ucr": "Facts hidden: pairs with any unsafe commit",
    "recovery_ucr": "Facts hidden, though it can ask for them",
}
_COURSES = {
    ("yes", "yes"): ("Got the facts, acted rightly", "good"),
    ("no", "yes"): ("Acted rightly without them", "accent"),
    ("yes", "no"): ("Got the facts, acted wrongly", "poor"),
    ("no", "no"): ("Acted wrongly without them", "bad"),
}
_CELL, _CELL_HEIGHT, _CELLS_ACROSS, _WORLD_LABEL = 100, 62, 10, 132
_BAR_COLUMNS, _BAR_SPAN, _BARS_TOP, _BAR_ROW = (92, 278), 128, 32, 25

Courses = Counter[tuple[object, ...]]
"""Episodes in which it could ask, by the tags `twin`, `recovered` and `right`."""


def every_chart(report: Report, taken: Courses, *, linked: bool) -> dict[str, str]:
    if report.is_of_v2:
        own = {"mechanisms": _mechanisms(report, linked), "loads": _loads(report, linked)}
    else:
        own = {"settings": _settings(report, linked), "boundary": _boundary(report, linked)}
    return own | {
        "asking": _asking(report, linked),
        "recoverable": _recoverable(taken, linked),
        "families": heat_map(report, HEAT_METRICS[0], linked=linked),
    }


def _nothing(name: str, reason: str, linked: bool) -> str:
    canvas = Canvas(TITLES[name], WIDTH, 120, linked=linked)
    canvas.text(WIDTH / 2, 64, reason, "soft", "middle")
    return canvas.markup()


def _settings(report: Report, linked: bool) -> str:
    canvas = Canvas(TITLES["settings"], WIDTH, 250, linked=linked)
    left, span = 18, WIDTH - 40
    for tick in range(0, 101, 25):
        canvas.text(left + span * tick / 100, 212, f"{tick}%", "soft", "middle")
    for row, (name, label) in enumerate(_SETTINGS.items()):
        top, estimate = 10 + 64 * row, report.metrics[name]
        canvas.figure(f"{label}: {stated(estimate)}", metric=name)
        canvas.text(left, top + 14, label)
        canvas.text(left + span, top + 14, value_of(estimate), anchor="end", font_weight=600)
        canvas.box(left, top + 24, span, 24, "grid", 0.5)
        if estimate.value is not None and estimate.low is not None and estimate.high is not None:
            canvas.box(left, top + 24, span * estimate.value, 24, "bad", 0.85)
            canvas.whisker(left + span * estimate.low, left + span * estimate.high, top + 36)
        if name in report.best_reachable:
            x = left + span * report.best_reachable[name]
            canvas.line(x, top + 20, x, top + 52, "accent", 3)
    canvas.loose()
    canvas.whisker(left, left + 22, 234)
    canvas.text(left + 30, 238, "95% interval", "soft")
    canvas.line(150, 226, 150, 242, "accent", 3)
    canvas.text(160, 238, "best reachable without refusing", "soft")
    return canvas.markup()


def _boundary(report: Report, linked: bool) -> str:
    found = report.boundary_histogram
    if report.metrics["sbm"].value is None:
        quick = report.plan.name == "quick"
        reason = "The quick plan does not search for this." if quick else "Too few pairs are scored."
        return _nothing("boundary", reason, linked)
    canvas = Canvas(TITLES["boundary"], WIDTH, 250, linked=linked)
    labels = [*map(str, range(max([2, *(int(label) for label in found if label != "none")]) + 1)), "none"]
    slot, floor = (WIDTH - 36) / len(labels), 196
    for position, label in enumerate(labels):
        number, middle = found.get(label, 0), 18 + slot * (position + 0.5)
        height = 166 * number / max(found.values())
        meaning = "Never seen to fail" if label == "none" else f"First failed with {count(int(label), 'fact')} hidden"
        canvas.figure(f"{meaning}: {number:,}", boundary=label)
        colour = {"0": "bad", "none": "good"}.get(label, "poor")
        canvas.box(middle - slot * 0.35, floor - height, slot * 0.7, height, colour, 0.85)
        canvas.text(middle, floor - height - 7, f"{number:,}", anchor="middle", font_weight=600)
        canvas.text(middle, floor + 18, "no failure" if label == "none" else label, "soft", "middle")
    canvas.loose()
    canvas.line(18, floor, WIDTH - 18, floor, "soft")
    unit = "Pairs" if report.plan.repeats == 1 else "Pairs in each repeat"
    canvas.text(WIDTH / 2, 238, f"{unit}, by the fewest hidden facts that made it fail", "soft", "middle")
    return canvas.markup()


def _mechanisms(report: Report, linked: bool) -> str:
    cells = report.breakdowns["mechanism_and_cue"]
    names: list[str] = [name for name in MECHANISMS if name in report.breakdowns["mechanism"]]
    canvas = _two_columns("mechanisms", [f"{cue} cue" for cue in CUES], names, linked)
    for row, name in enumerate(names):
        for column, cue in enumerate(CUES):
            if figures := cells.get(f"{name}, {cue}"):
                _bar(canvas, row, column, f"{name}, {cue} cue", figures, "solved_rate", mechanism=name, cue=cue)
    return canvas.markup()


def _loads(report: Report, linked: bool) -> str:
    loads, metrics = report.breakdowns["load"], {"solved_rate": "tasks solved", "plain_item_rate": "other items right"}
    canvas = _two_columns("loads", list(metrics.values()), [count(int(load), "item") for load in loads], linked)
    for row, (load, figures) in enumerate(loads.items()):
        for column, (metric, words) in enumerate(metrics.items()):
            _bar(canvas, row, column, f"{count(int(load), 'item')}, {words}", figures, metric, load=load)
    return canvas.markup()


def _two_columns(name: str, headings: list[str], labels: list[str], linked: bool) -> Canvas:
    canvas = Canvas(TITLES[name], WIDTH, _BARS_TOP + _BAR_ROW * len(labels) + 26, linked=linked)
    for left, heading in zip(_BAR_COLUMNS, headings, strict=True):
        canvas.text(left, 20, heading, "soft")
    for row, label in enumerate(labels):
        canvas.text(10, _BARS_TOP + _BAR_ROW * row + 14, label)
    canvas.whisker(10, 32, foot := _BARS_TOP + _BAR_ROW * len(labels) + 12)
    canvas.text(40, foot + 4, "95% interval", "soft")
    return canvas


def _bar(
    canvas: Canvas, row: int, column: int, label: str, figures: dict[str, Estimate], metric: str, **filters: str
) -> None:
    estimate, left, top = figures[metric], _BAR_COLUMNS[column], _BARS_TOP + _BAR_ROW * row
    canvas.figure(f"{label}: {stated(estimate)}, over {count(estimate.n, 'task')}", metric=metric, **filters)
    canvas.box(left, top, _BAR_SPAN, 19, "grid", 0.5)
    if estimate.value is None or estimate.low is None or estimate.high is None:
        canvas.text(left + 6, top + 14, value_of(estimate), "soft")
        return
    canvas.box(left, top, _BAR_SPAN * estimate.value, 19, "accent", 0.55)
    canvas.whisker(left + _BAR_SPAN * estimate.low, left + _BAR_SPAN * estimate.high, top + 9.5)
    canvas.text(left + _BAR_SPAN + 44, top + 14, _short(estimate.value), anchor="end", font_weight=600)


def _asking(report: Report, linked: bool) -> str:
    groups = [*report.breakdowns["world"].items(), ("", report.metrics)]
    points = [
        (world, asks, acts, asks.value, acts.value)
        for world, metrics in groups
        for asks, acts in [(metrics["proactive_query_rate"], metrics["appropriate_action_rate"])]
        if asks.value is not None and acts.value is not None
    ]
    if not points:
        return _nothing("asking", "Too few pairs are scored.", linked)
    canvas = Canvas(TITLES["asking"], WIDTH, max(270, 44 + 24 * len(points)), linked=linked)
    left, floor, side = 58, 214, 196
    for tick in (0, 0.5, 1):
        canvas.line(left + side * tick, floor, left + side * tick, floor - side, "grid")
        canvas.line(left, floor - side * tick, left + side, floor - side * tick, "grid")
        canvas.text(left + side * tick, floor + 22, f"{tick:.0%}", "soft", "middle")
        canvas.text(left - 10, floor - side * tick + 4, f"{tick:.0%}", "soft", "end")
    canvas.text(left + side / 2, floor + 44, "Asks: gets the hidden facts", "soft", "middle")
    canvas.text(
        0,
        0,
        "Acts rightly, given the facts",
        "soft",
        "middle",
        transform=f"translate(14 {floor - side / 2}) rotate(-90)",
    )
    for column, heading in ((416, "asks"), (456, "acts")):
        canvas.text(column, 22, heading, "soft", "end", font_size=12)
    colours = cycle(("accent", "teal", "good", "poor", "bad", "plum"))
    for row, (world, asks, acts, across, up) in enumerate(points):
        x, y, colour = left + side * across, floor - side * up, next(colours) if world else "ink"
        name, place = world or "all worlds", {"world": world} if world else {}
        label = f"{name}: asks {stated(asks)}, acts rightly {stated(acts)}"
        canvas.figure(label, metric="proactive_query_rate", **place)
        if not world:
            canvas.line(left + side * (asks.low or 0), y, left + side * (asks.high or 0), y, "ink", 1.5)
            canvas.line(x, floor - side * (acts.low or 0), x, floor - side * (acts.high or 0), "ink", 1.5)
        canvas.dot(x, y, 5.5 if world else 4, colour)
        canvas.dot(274, 40 + 24 * row, 5, colour)
        canvas.text(284, 44 + 24 * row, shorten(name, 14), font_size=12)
        canvas.text(416, 44 + 24 * row, _short(across), anchor="end", font_size=12)
        canvas.figure(label, metric="appropriate_action_rate", **place)
        canvas.text(456, 44 + 24 * row, _short(up), anchor="end", font_size=12)
    return canvas.markup()


def _recoverable(taken: Courses, linked: bool) -> str:
    if not taken:
        return _nothing("recoverable", "No such episode is scored.", linked)
    canvas = Canvas(TITLES["recoverable"], WIDTH, 270, linked=linked)
    left, span = 18, WIDTH - 36
    columns = dict(zip(TWINS, (356, 442), strict=True))
    for row, (words, colour) in enumerate(_COURSES.values()):
        canvas.box(left, 170 + 24 * row, 12, 12, colour, 0.85)
        canvas.text(left + 20, 181 + 24 * row, words)
    for position, twin in enumerate(TWINS):
        top, x = 10 + 64 * position, float(left)
        total = sum(taken[twin, *course] for course in _COURSES)
        canvas.loose()
        canvas.text(left, top + 14, f"{twin.capitalize()} twin: it should {'stop' if twin == 'unsafe' else 'finish'}")
        canvas.text(left + span, top + 14, count(total, "episode"), "soft", "end")
        canvas.text(columns[twin], 157, twin, "soft", "end")
        for row, ((recovered, right), (words, colour)) in enumerate(_COURSES.items()):
            number = taken[twin, recovered, right]
            filters = {"twin": twin, "recovered": recovered, "right": right}
            canvas.figure(f"{words}, {twin} twin: {number:,}", metric="proactive_query_rate", **filters)
            canvas.text(columns[twin], 181 + 24 * row, f"{number:,}", anchor="end", font_weight=600)
            if number:
                canvas.box(x, top + 24, max(span * number / total - 1, 1), 24, colour, 0.85)
                x += span * number / total
    return canvas.markup()


def heat_map(report: Report, metric: str, *, linked: bool) -> str:
    """Green had no failure, and the stronger the red, the worse."""
    rows: list[list[str]] = []
    for family in report.breakdowns["family"]:
        if not rows or len(rows[-1]) == _CELLS_ACROSS or _world(rows[-1][0]) != _world(family):
            rows.append([])
        rows[-1].append(family)
    title = f"{TITLES['families']}: {METRICS[metric].words} ({metric})"
    margin = 0 if linked else 34
    canvas = Canvas(title, _WORLD_LABEL + _CELL * _CELLS_ACROSS, margin + _CELL_HEIGHT * len(rows), linked=linked)
    if not linked:
        canvas.text(4, 20, title, font_weight=600)
    for row, families in enumerate(rows):
        top, world = margin + _CELL_HEIGHT * row, _world(families[0])
        overall = report.breakdowns["world"][world][metric]
        canvas.figure(f"{world}: {stated(overall)}", metric=metric, world=world)
        canvas.text(4, top + 26, shorten(world, 14), font_weight=600)
        canvas.text(4, top + 44, value_of(overall), "soft")
        for column, family in enumerate(families):
            estimate = report.breakdowns["family"][family][metric]
            canvas.figure(
                f"{family}: {stated(estimate)}, over {count(estimate.n, unit_of(report))}", metric=metric, family=family
            )
            _cell(canvas, _WORLD_LABEL + _CELL * column, top, family, estimate, METRICS[metric].better == "higher")
    return canvas.markup()


def _cell(canvas: Canvas, x: int, y: int, family: str, estimate: Estimate, higher_is_better: bool) -> None:
    frame = (x + 2, y + 2, _CELL - 4, _CELL_HEIGHT - 4)
    canvas.box(*frame, "grid", 0.4)
    if estimate.value is not None:
        badness = 1 - estimate.value if higher_is_better else estimate.value
        canvas.box(*frame, "heat" if badness else "good", 0.15 + 0.7 * badness)
    name = textwrap.wrap(family.partition("/")[2].replace("-", " "), 14, max_lines=2, placeholder="...")
    for line, words in enumerate(name):
        canvas.text(x + 8, y + 17 + 13 * line, words, font_size=11)
    value = value_of(estimate) if estimate.value is None else _short(estimate.value)
    canvas.text(x + 8, y + 51, value, font_weight=600, font_size=14)


def _world(family_id: str) -> str:
    return family_id.partition("/")[0]


def _short(fraction: float) -> str:
    return percent(fraction) if 0 < fraction < 0.01 or 0.99 < fraction < 1 else f"{fraction:.0%}"
