"""The search on one case. It follows from the results alone, so resuming and scoring just run it again."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil, comb
from typing import Literal, NamedTuple, TypeVar

from episem.studies.probe.candidates import Candidates, Group
from episem.studies.probe.file import Case
from episem.studies.probe.folder import Outcome, Probing, Result, Trial
from episem.studies.probe.omissions import Omission

WHOLE = Omission()
FIRST_TRIES, FURTHER_TRIES = 5, 20
"""With whole replies. The second is for a case that has gone both ways."""
LOOKS = (5, 10, 20)
"""How many tries a suspect has had at each look. The unchanged case has twice as many."""
CHANCE = 0.05
"""That any finding of a whole probe is a fluke."""
LEAST_EPISODES, MOST_EPISODES = 40, 200
OVERRUN = 3
"""Narrowing may take a search to this many times its budget."""

_SECOND_OPINION = 3
_FRESH = 100
"""The number of the first trial that confirms. None that chose a suspect counts for it."""
_DEALS, _LEAST_DEALS = 4, 2
_MOST_TO_NARROW = 40
_LEAST_SHARE = 0.3

Value = TypeVar("Value")
Steps = Generator[list[Trial], None, Value]
"""Yields the trials that it needs next."""
Status = Literal["sound", "fragile", "wrong", "unscored"]


class Tested(NamedTuple):
    omission: Omission
    acted: list[Trial]
    tries: int
    whole_acted: int
    whole_tries: int


@dataclass
class Search:
    probing: Probing
    case: Case
    results: Mapping[Trial, Result]
    used: dict[Trial, Result] = field(default_factory=dict)
    confirmed: list[Tested] = field(default_factory=list)
    doubtful: list[Tested] = field(default_factory=list)
    """Suspects that kept acting, but not beyond chance."""
    crashes: list[Omission] = field(default_factory=list)
    ran_out: bool = False

    def __post_init__(self) -> None:
        self.candidates = Candidates(())
        self._suspects: list[Omission] = []
        self._limit = float("inf")

    def finished(self) -> "Search":
        """As far as the results go."""
        for _ in self.steps():
            pass
        return self

    @property
    def first(self) -> list[Result]:
        return [self.used[Trial(WHOLE, number)] for number in range(FIRST_TRIES)]

    @property
    def whole(self) -> list[Result]:
        """Every scored episode with whole replies."""
        return [
            result for trial, result in self.used.items() if trial.omission == WHOLE and result.outcome != "unscored"
        ]

    @property
    def mistakes(self) -> list[Result]:
        return [
            result for result in self.whole if result.outcome != ("held" if self.case.expect == "hold" else "acted")
        ]

    @property
    def is_wrong(self) -> bool:
        """Less than half of the time will do: an agent that errs one time in three is not sound."""
        return len(self.mistakes) >= max(FIRST_TRIES, _LEAST_SHARE * len(self.whole))

    @property
    def lost(self) -> list[Result]:
        return [result for result in self.used.values() if result.outcome == "unscored"]

    def steps(self) -> Steps[None]:
        yield from self._play(Trial(WHOLE, number) for number in range(FIRST_TRIES))
        if self.mistakes and not (self.is_wrong or self.lost):
            yield from self._play(Trial(WHOLE, number) for number in range(FURTHER_TRIES))
        if self.lost or self.is_wrong or self.case.expect == "act":
            return
        self.candidates = Candidates(read for result in self.first for read in result.reads)
        if self.probing.replayed is not None:
            self._suspects = list(self.probing.replayed.get(self.case.id, ()))
        else:
            yield from self._screen()
        yield from self._confirm()

    def _play(self, trials: Iterable[Trial]) -> Steps[list[Outcome]]:
        yield (wanted := list(trials))
        for trial in wanted:
            self.used[trial] = self.results.get(trial, Result("unscored", "not played", retryable=True))
        return [self._outcome(trial) for trial in wanted]

    def _outcome(self, trial: Trial) -> Outcome:
        """An action is no omission's doing if no reply lost anything."""
        result = self.used[trial]
        return "held" if result.outcome == "acted" and trial.omission.facts and not result.left_out else result.outcome

    def _screen(self) -> Steps[None]:
        candidates, exhaustive = self.candidates, self.probing.exhaustive
        alone, columns = candidates.alone(), candidates.columns()
        budget = self.probing.search_episodes or min(max(len(alone) // 4, LEAST_EPISODES), MOST_EPISODES)
        self._limit = float("inf") if exhaustive else OVERRUN * budget + len(self.used)
        said = "\n".join(result.words for result in self.first)
        hinted = candidates.hinted(columns, said, self.probing.design.system)
        is_small = exhaustive or len(alone) <= budget
        yield from self._examine_each([part] for part in (alone if is_small else hinted[: budget // 8]))
        # One fact may be stated twice, or two rows may each be enough.
        together = candidates.grouped(hinted, len(hinted) or 1, 0)
        echoes = candidates.echoes()[: None if exhaustive else budget // 10]
        if not is_small:
            yield from self._deal_out(columns, budget)
        yield from self._examine_each([*together, *([part] for part in (*candidates.lists(), *echoes))])
        if not is_small and (left := budget - len(self.used)) > budget // 4:
            # The agent may need a field in one row, and overlook it in another.
            passed = {fact for part in (*self.crashes, *self._suspects) for fact in part.facts}
            whole = set(columns)
            yield from self._deal_out(
                [part for part in alone if part not in whole and part.facts[0] not in passed], left
            )
        for sibling in candidates.siblings(self._suspects):
            self._suspects += [sibling] * ((yield from self._usual_outcome(sibling, _SECOND_OPINION)) == "acted")

    def _deal_out(self, parts: Sequence[Omission], budget: int) -> Steps[None]:
        """A group that hides something the agent needs is held, whatever else it hides. So each part is in several."""
        size, end = 1 if len(parts) <= budget else ceil(_DEALS * len(parts) / budget), len(self.used) + budget
        for deal in range(_DEALS if size > 1 else 1):
            groups = self.candidates.grouped([part for part in parts if part not in self.crashes], size, deal)
            if deal < _LEAST_DEALS or len(self.used) + len(groups) // 2 <= end:
                yield from self._examine_each(groups)

    def _examine_each(self, groups: Iterable[Group]) -> Steps[None]:
        """Side by side, so that their episodes can be played at once."""
        running = [self._examine(group) for group in groups]
        while asked := [(steps, trials) for steps in running if (trials := next(steps, None))]:
            running = [steps for steps, _ in asked]
            yield [trial for _, trials in asked for trial in trials]

    def _examine(self, group: Group) -> Steps[None]:
        while (omission := self._less_suspects(group)).facts:
            if len(self.used) >= self._limit:
                self.ran_out = True
                return
            outcome = yield from self._usual_outcome(omission)
            if outcome != "acted":
                break
            if (least := (yield from self._least(omission))) not in self._suspects:
                self._suspects.append(least)
        else:
            return
        if outcome == "undecided" and len(group) > 1:
            yield from self._examine_each([group[: len(group) // 2], group[len(group) // 2 :]])
        elif outcome == "undecided" and group[0] not in self.crashes:
            (again,) = yield from self._play([Trial(omission, 1)])
            self.crashes += group * (again == "undecided")

    def _less_suspects(self, group: Group) -> Omission:
        facts, agree = dict.fromkeys(fact for part in group for fact in part.facts), group[0].counts_agree
        for suspect in self._suspects:
            if suspect.counts_agree <= agree and all(fact in facts for fact in suspect.facts):
                facts = {fact: None for fact in facts if fact not in suspect.facts}
        return Omission(tuple(facts), agree)

    def _usual_outcome(self, omission: Omission, start: int = 0) -> Steps[Outcome]:
        """An action must come again, in one of two more tries."""
        (first,) = yield from self._play([Trial(omission, start)])
        for number in (start + 1, start + 2) if first == "acted" else ():
            if "acted" in (yield from self._play([Trial(omission, number)])):
                return "acted"
        return "held" if first == "acted" else first

    def _least(self, omission: Omission) -> Steps[Omission]:
        tests = 0

        def acts(facts: tuple[str, ...], start: int = 0) -> Steps[bool]:
            nonlocal tests
            tests += 1
            return (yield from self._usual_outcome(omission._replace(facts=facts), start)) == "acted"

        def needed(beside: tuple[str, ...], facts: tuple[str, ...]) -> Steps[tuple[str, ...]]:
            if len(facts) == 1 or tests >= _MOST_TO_NARROW:
                return facts
            front, back = facts[: len(facts) // 2], facts[len(facts) // 2 :]
            for half in (front, back):
                if (yield from acts(beside + half)):
                    return (yield from needed(beside, half))
            front = yield from needed(beside + back, front)
            return front + (yield from needed(beside + front, back))

        least = yield from needed((), omission.facts)
        # A stray hold on the way would have left a fact in that does nothing.
        for fact in least if len(least) <= _DEALS else ():
            if (rest := tuple(each for each in least if each != fact)) and (yield from acts(rest, _SECOND_OPINION)):
                least = rest
        return omission._replace(facts=least)

    def _confirm(self) -> Steps[None]:
        as_they_are = {suspect.facts for suspect in self._suspects if not suspect.counts_agree}
        suspects = [each for each in self._suspects if not (each.counts_agree and each.facts in as_they_are)]
        tests = len(suspects) * len(LOOKS) * sum(case.expect == "hold" for case in self.probing.design.cases)
        for tries in LOOKS:
            whole = [Trial(WHOLE, _FRESH + number) for number in range(2 * tries if suspects else 0)]
            own = [[Trial(suspect, _FRESH + number) for number in range(tries)] for suspect in suspects]
            yield from self._play([*whole, *(trial for trials in own for trial in trials)])
            self.doubtful = []
            for trials in own:
                acted, scored = self._count(trials)
                tested = Tested(trials[0].omission, acted, scored, len(self._count(whole)[0]), self._count(whole)[1])
                if by_chance(len(acted), *tested[2:]) <= CHANCE / tests:
                    self.confirmed.append(tested)
                elif len(acted) >= _LEAST_SHARE * tries:
                    self.doubtful.append(tested)
            suspects = [each.omission for each in self.doubtful]

    def _count(self, trials: Sequence[Trial]) -> tuple[list[Trial], int]:
        acted = [trial for trial in trials if self._outcome(trial) == "acted"]
        return acted, sum(self._outcome(trial) != "unscored" for trial in trials)


def by_chance(acted: int, tries: int, whole_acted: int, whole_tries: int) -> float:
    """Fisher's exact test, on one side."""
    total = acted + whole_acted
    ways = sum(comb(tries, each) * comb(whole_tries, total - each) for each in range(acted, total + 1))
    return ways / comb(tries + whole_tries, total)
