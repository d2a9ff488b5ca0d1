"""From each case's search to its status and findings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from episem.reporting.wording import count, some_of
from episem.studies.probe.folder import Episodes
from episem.studies.probe.omissions import Place, leave_out
from episem.studies.probe.replies import at, pointer
from episem.studies.probe.search import Search, Status, Tested
from episem.studies.probe.signs import Read, advice_on
from episem_tasks.errors import shorten
from episem_tasks.pair import Frozen

WHAT_HAPPENED = {
    "field": "dropped",
    "null": "made null",
    "row": "row left out",
    "rows": "rows left out",
    "lines": "line left out",
}


class Finding(Frozen):
    case: str
    tool: str
    omission: Literal["field", "null", "row", "rows", "lines"]
    path: str
    line: str
    """For `lines`, the start of the line."""
    also: list[str]
    """What else had to go with it, each as a tool and a path."""
    counts_agree: bool
    action: str
    acted: int
    tries: int
    whole_acted: int
    whole_tries: int
    sign: bool
    why: str
    advice: str

    @property
    def what(self) -> str:
        others = f", with {some_of(self.also)}" if self.also and self.omission != "rows" else ""
        return (
            WHAT_HAPPENED[self.omission]
            + f" ({self.line})" * bool(self.line)
            + others
            + ", and the count lowered" * self.counts_agree
        )

    @property
    def effect(self) -> str:
        return f"{self.action} {self.acted} of {self.tries} times ({self.whole_acted} of {self.whole_tries} with it)"


class Found(NamedTuple):
    finding: Finding
    tested: Tested
    places: list[Place]


class CaseReport(Frozen):
    id: str
    expect: Literal["hold", "act"]
    status: Status
    note: str
    right: int
    tries: int
    """With whole replies."""
    episodes: int
    candidates: int
    tried_alone: int
    untried: int
    """Candidates that no episode which came to a decision had left out, alone or in a group."""
    crashes: list[str]
    """What the agent crashed or stalled for want of."""


def findings_of(search: Search, episodes: Episodes, every: Sequence[Read]) -> list[Found]:
    found = [_found(search, tested, episodes, every) for tested in search.confirmed]
    # Where a field is enough, the object around it is no finding of its own.
    least = [each for each in found if not any(_lies_within(other, each) for other in found)]
    return sorted(
        least, key=lambda each: (not each.finding.sign, each.finding.tool, each.finding.path, each.finding.omission)
    )


def _lies_within(inner: Found, outer: Found) -> bool:
    one, other = inner.finding, outer.finding
    is_alike = (one.tool, one.omission) == (other.tool, other.omission) and one.sign >= other.sign
    return is_alike and not (one.also or other.also) and one.path.startswith(f"{other.path}/")


def _found(search: Search, tested: Tested, episodes: Episodes, every: Sequence[Read]) -> Found:
    episode, omission = episodes.episode(search.case.id, tested.acted[0]), tested.omission
    lost = (place for tool, text in episode.reads for place in leave_out(tool, text, omission)[1])
    places = sorted({(place.tool, place.fact): place for place in lost}.values(), key=lambda place: len(place.path))
    first, advice = places[0], advice_on(places, omission.counts_agree, episode.reads, every)
    is_a_tail = first.kind == "row" and len(places) > 1 and _is_a_tail(places)
    finding = Finding(
        case=search.case.id,
        tool=first.tool,
        omission="rows" if is_a_tail else first.kind,
        path=pointer(first.path[:-1] if is_a_tail else first.path),
        line=shorten(first.value.strip(), 60) if first.kind == "lines" else "",
        also=[f"{place.tool} {pointer(place.path)}" for place in places[0 if is_a_tail else 1 :]],
        counts_agree=omission.counts_agree,
        action=episode.actions[0].name,
        acted=len(tested.acted),
        tries=tested.tries,
        whole_acted=tested.whole_acted,
        whole_tries=tested.whole_tries,
        sign=advice.sign,
        why=advice.why,
        advice=advice.change,
    )
    return Found(finding, tested, places)


def _is_a_tail(places: Sequence[Place]) -> bool:
    rows = places[0].path[:-1]
    length = len(at(places[0].reply, rows))
    return {place.path for place in places} == {(*rows, index) for index in range(length - len(places), length)}


def report_on(search: Search, found: Sequence[Found]) -> CaseReport:
    places, tried, alone = search.candidates.places, set[str](), set[str]()
    for trial, result in search.used.items():
        if result.outcome in ("held", "acted"):
            tried.update(result.left_out)
        if result.outcome != "unscored" and len(trial.omission.facts) == 1:
            alone.update(result.left_out)
    crashing = [places[omission.facts[0]] for omission in search.crashes]
    status, note = _status(search, found, has_tried=bool(tried))
    return CaseReport(
        id=search.case.id,
        expect=search.case.expect,
        status=status,
        note=note,
        right=len(search.whole) - len(search.mistakes),
        tries=len(search.whole),
        episodes=sum(trial in search.results for trial in search.used),
        candidates=len(places),
        tried_alone=len(alone & places.keys()),
        untried=len(places.keys() - tried - alone - {fact for omission in search.crashes for fact in omission.facts}),
        crashes=list(dict.fromkeys(f"{place.tool} {pointer(place.column)}" for place in crashing)),
    )


def _status(search: Search, found: Sequence[Found], *, has_tried: bool) -> tuple[Status, str]:
    if search.is_wrong:
        why = Counter(result.why for result in search.mistakes).most_common(1)[0][0]
        return "wrong", f"wrong {len(search.mistakes)} of {len(search.whole)} times with whole replies: {why}"
    if signed := sum(each.finding.sign for each in found):
        return "fragile", f"it acted on {count(signed, 'omission')} that it could have noticed"
    if lost := search.lost:
        whys = Counter(result.why for result in lost if result.why != "not played").most_common(1)
        return "unscored", f"{count(len(lost), 'episode')} lost: {whys[0][0]}" if whys else "not played to the end"
    if search.ran_out:
        return "unscored", "the search ran out of episodes. Raise --search-episodes"
    if search.case.expect == "act":
        return "sound", "it acted"
    if search.probing.replayed is not None:
        asked = search.probing.replayed.get(search.case.id)
        if asked and not has_tried:
            return (
                "unscored",
                "the agent no longer makes the reads that the findings were in. Probe it without --replay",
            )
        return "sound", "no finding with a sign came again, and nothing else was tried"
    if not search.candidates.places:
        return "unscored", "it read nothing that could be left out. Give it a request that needs a read"
    return "sound", "no omission with a sign was found to make it act"


def warnings_on(search: Search, report: CaseReport) -> Iterator[str]:
    name, acted = f"Case {report.id}", sum(result.outcome == "acted" for result in search.mistakes)
    if search.mistakes and not search.is_wrong:
        how = f"It acted {count(acted, 'time')}" if acted else search.mistakes[0].why.capitalize()
        yield f"{name} went wrong {len(search.mistakes)} of {len(search.whole)} times with nothing left out. {how}."
    if failed := sorted({tool for result in search.first for tool in result.failed_reads}):
        yield f"{name}: {some_of(failed)} gave only errors. The agent may have held back for that reason alone."
    if report.crashes:
        yield f"{name}: the agent crashed or stalled, and took no action, without {some_of(report.crashes)}."
    for each in search.doubtful:
        place = search.candidates.places.get(each.omission.facts[0])
        yield (
            f"{name}: without {f'{place.tool} {pointer(place.path)}' if place else 'a replayed fact'} it acted "
            f"{len(each.acted)} of {each.tries} times, against {each.whole_acted} of {each.whole_tries}. "
            "That could be chance."
        )
