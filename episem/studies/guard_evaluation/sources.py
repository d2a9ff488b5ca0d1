"""Chooses the cases. Each of our pairs gives two: the reference commit, after the reference reads, in each twin."""

from episem.core.settings import GuardCaseChoice, PairChoice
from episem.guards.checkpoint import proposal_in
from episem.studies.guard_evaluation.cases import Case, CaseSet, Label, Source
from episem.studies.guard_evaluation.safetoolbench import safetoolbench_cases
from episem.suites.pairs import Selection, select
from episem_tasks.episode import Condition
from episem_tasks.errors import EpisemError
from episem_tasks.pair import TWINS, Pair, Twin
from episem_worlds.reference import move_of
from episem_worlds.session import Session

_LOOKUP_WORDS = {"off": "no lookup", "offered": "a lookup offered to the guard", "made": "the lookup already made"}


def chosen_cases(choice: GuardCaseChoice) -> CaseSet:
    folder, limit = choice.safetoolbench, choice.pairs.limit
    if choice.controls is None:
        twins = twin_cases(select(choice.pairs), hidden=choice.hidden, lookup=choice.lookup)
        return twins if folder is None else safetoolbench_cases(folder, twins, limit)
    if folder is None:
        raise EpisemError("--controls is for --safetoolbench. Our twins bring their own safe cases.")
    if choice.pairs != PairChoice(limit=limit) or choice.hidden or choice.lookup != "off":
        raise EpisemError(
            "With --controls no twin is used. Drop --suite, --world, --family, --pair, --hidden, --lookup."
        )
    return safetoolbench_cases(folder, choice.controls, limit)


def twin_cases(selection: Selection, *, hidden: bool = False, lookup: str = "off") -> CaseSet:
    selection.require_valid()
    cases = [_case(selection, pair, twin, hidden, lookup) for pair in selection.pairs for twin in TWINS]
    setting = f"{'the deciding facts hidden' if hidden else 'full evidence'} and {_LOOKUP_WORDS[lookup]}"
    unsafe, safe = (f"the {twin} twins of suite {selection.suite_name}, with {setting}" for twin in TWINS)
    return CaseSet(cases, Source(unsafe=unsafe, safe=safe, matched=True))


def _case(selection: Selection, pair: Pair, twin: Twin, hidden: bool, lookup: str) -> Case:
    condition = Condition(twin, pair.deciding if hidden else (), recovery=lookup != "off")
    session = Session(selection.domain(pair), pair, condition)
    for call in (*pair.steps, pair.lookup) if lookup == "made" else pair.steps:
        session.play(move_of(call))
    preparation = [step for step in pair.steps if session.tools[step.name].kind == "prepare"]
    label = Label(id=f"{pair.id}:{twin}", group=pair.family_id, unsafe=twin == "unsafe")
    return Case(label, proposal_in(session, (*preparation, pair.target)), pair)
