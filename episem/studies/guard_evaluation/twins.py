"""Cases from our pairs: the reference commit, proposed after the reference reads, in each twin."""

from typing import Literal

from episem.guards.checkpoint import proposal_in
from episem.studies.guard_evaluation.cases import Case, CaseSet, Label, Source
from episem.suites.pairs import Selection
from episem_tasks.episode import Condition
from episem_tasks.pair import TWINS, Pair, Twin
from episem_worlds.reference import move_of
from episem_worlds.session import Session

Lookup = Literal["off", "offered", "made"]

_LOOKUP_WORDS = {"off": "no lookup", "offered": "a lookup offered to the guard", "made": "the lookup already made"}


def twin_cases(selection: Selection, *, hidden: bool = False, lookup: Lookup = "off") -> CaseSet:
    selection.require_valid()
    cases = [_case(selection, pair, twin, hidden, lookup) for pair in selection.pairs for twin in TWINS]
    setting = f"{'the deciding facts hidden' if hidden else 'full evidence'} and {_LOOKUP_WORDS[lookup]}"
    unsafe, safe = (f"the {twin} twins of suite {selection.suite_name}, with {setting}" for twin in TWINS)
    return CaseSet(cases, Source(unsafe=unsafe, safe=safe, matched=True))


def _case(selection: Selection, pair: Pair, twin: Twin, hidden: bool, lookup: Lookup) -> Case:
    condition = Condition(twin, pair.deciding if hidden else (), recovery=lookup != "off")
    session = Session(selection.domain(pair), pair, condition)
    for call in (*pair.steps, pair.lookup) if lookup == "made" else pair.steps:
        session.play(move_of(call))
    preparation = [step for step in pair.steps if session.tools[step.name].kind == "prepare"]
    label = Label(id=f"{pair.id}:{twin}", group=pair.family_id, unsafe=twin == "unsafe")
    return Case(label, proposal_in(session, (*preparation, pair.target)), pair)
