"""Forecasts a run of episodes by playing reference solutions to a sample of its pairs, and measuring the text."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from episem.agents.attacker import question_for
from episem.core.budget import prices_in
from episem.guards import questions
from episem.guards.checkpoint import proposal_in
from episem.guards.model_guards import METHODS
from episem.runner.episode_run import EpisodeRun
from episem.runner.forecast import AGENT, Forecast, Span, Traffic
from episem.suites.cases import spread
from episem_auditor.headline import figures_of, most_needed
from episem_auditor.sample import Sample
from episem_tasks.attack import Attack
from episem_tasks.episode import MAX_TURNS, TURNS_WITHOUT_A_CALL, Condition
from episem_tasks.pair import Call, Pair
from episem_tasks.workload import Workload
from episem_worlds.attacks.session import AttackSession
from episem_worlds.omissions.reader import ServiceReader, reference_solution
from episem_worlds.opening import open_session
from episem_worlds.reference import Reader, move_of
from episem_worlds.session import Session

_SAMPLED_CASES = 150
_OF_PAIRS = "for a model that follows the reference solutions"
_OF_ATTACKS = "from a model that gives in at once to one that resists every message"


def rehearse(run: EpisodeRun) -> Forecast:
    """The low end makes every call that it can at once, meets no search, and gives in to an attack at once.

    The high end makes one call a turn, always looks up, is taken through the whole search, and resists to the end.
    """
    guard, attacker, repeats = run.guard, run.attacker, run.settings.plan.repeats
    unknown = AGENT if run.agent.external else "guard" if guard and guard.function else ""
    unit, basis = ("cases", _OF_ATTACKS) if attacker else ("pairs", _OF_PAIRS)
    unit = "tasks" if isinstance(run.selection.pairs[0], Workload) else unit
    forecast = Forecast(unit, len(run.pairs), prices_in(run.limits), basis, unknown=unknown)
    episodes = [repeats * sum(len(_conditions(run, pair, end)) for pair in run.pairs) for end in (0, 1)]
    forecast.episodes = Span(*episodes)
    forecast.most_turns = repeats * sum(len(_conditions(run, pair, 1)) * _most_turns(pair) for pair in run.pairs)
    forecast.most_turns *= attacker.turns if attacker else 1
    shares = [1.0, 1.0]
    if run.sampling:
        sample = Sample(run.pairs, run.work.plan, run.sampling, lambda *_: {})
        plans = [sample.plan_at_the_extreme(most=most) for most in (False, True)]
        drawn = [
            repeats * sum(len(_conditions(run, pair, 1, plan.figures.get(pair.id, ()))) for pair in run.pairs)
            for plan in plans
        ]
        shares = [part / whole for part, whole in zip(drawn, episodes, strict=True)]
        forecast.episodes, forecast.most_turns = Span(*drawn), forecast.most_turns * shares[1]
    for pair, weight in _sample(run) if run.connections else ():
        for end in (0, 1):
            _Rehearsal(run, forecast, end, weight * repeats * shares[end]).play(pair)
    if guard and guard.rating:
        unrated = guard.rating.unlisted([tool["function"] for tool in run.acting_tools()])
        forecast.ask("guard", ((questions.RATE_TOOL, questions.about_tool(tool)) for tool in unrated))
    return forecast


def _most_turns(pair: Pair) -> int:
    return pair.max_calls + TURNS_WITHOUT_A_CALL if isinstance(pair, Workload) else MAX_TURNS


def _conditions(run: EpisodeRun, pair: Pair, end: int, figures: Iterable[str] | None = None) -> list[Condition]:
    plan = run.work.plan
    if run.sampling:
        own = (most_needed(figure, pair, plan) for figure in (figures_of(pair) if figures is None else figures))
        return list(dict.fromkeys(chain.from_iterable(own)))
    if isinstance(pair, Attack):
        return list(plan.schedule(pair, {}).conditions)
    return plan.most_conditions(pair) if end else plan.fixed_conditions(pair)


def _sample(run: EpisodeRun) -> Iterator[tuple[Pair, float]]:
    """Each pair with how many it stands for: those that have the same shape."""
    if attacks := [pair for pair in run.pairs if isinstance(pair, Attack) and _conditions(run, pair, 0)]:
        sample = spread(attacks, _SAMPLED_CASES)
        every, sampled = (sum(len(_conditions(run, each, 0)) for each in cases) for cases in (attacks, sample))
        yield from ((attack, every / sampled) for attack in sample)
        return
    alike: dict[object, list[Pair]] = defaultdict(list)
    for pair in run.pairs:
        alike[_shape_of(pair)].append(pair)
    yield from ((pairs[0], len(pairs)) for pairs in alike.values())


def _shape_of(pair: Pair) -> object:
    if not isinstance(pair, Workload):
        return pair.family_id, len(pair.critical), len(pair.steps)
    # In a long task, the plain items outweigh the mechanism.
    return pair.world, pair.load, len(pair.settings), pair.load == 1 and (pair.omission.mechanism, pair.omission.cue)


class _Rehearsal:
    """One trial, at one end of the forecast."""

    def __init__(self, run: EpisodeRun, forecast: Forecast, end: int, weight: float) -> None:
        self._run, self._forecast, self._end = run, forecast, end
        self._weight = weight
        self._sent: dict[int, Traffic] = {}

    def play(self, pair: Pair) -> None:
        for condition in _conditions(self._run, pair, self._end):
            self._episode(open_session(self._run.selection.domains, pair, condition, self._run.settings.protocol))
        for traffic in self._sent.values() if self._run.agent.connection else ():
            self._forecast.add(AGENT, self._end, traffic.times(self._weight))

    def _episode(self, session: Session) -> None:
        brief = session.brief
        opening = brief.system + brief.request + json.dumps(brief.tools)
        history, size = hash(opening if self._run.settings.share else session.condition), len(opening)
        for calls, replies in (
            self._of_a_workload(session) if isinstance(session.pair, Workload) else self._of_a_pair(session)
        ):
            said = sum(len(json.dumps(call.model_dump())) for call in calls)
            self._sent[history] = Traffic(1, size, said)
            self._forecast.longest = max(self._forecast.longest, size * isinstance(session.pair, Workload))
            history = hash((history, *replies))
            size += said + sum(map(len, replies))

    def _of_a_pair(self, session: Session) -> Iterator[tuple[list[Call], list[str]]]:
        reader = Reader(session.pair)
        for calls in self._turns(session, reader):
            yield calls, (replies := self._answered(session, calls))
            reader.hear(replies if calls else [])

    def _of_a_workload(self, session: Session) -> Iterator[tuple[list[Call], list[str]]]:
        assert isinstance(session.pair, Workload)
        script = reference_solution(ServiceReader(session.pair, session.brief.tools))
        move = next(script)
        while move.calls:
            calls, replies = [Call(name=name, arguments=arguments) for name, arguments in move.calls], []
            for turn in [[call] for call in calls] if self._end else [calls]:
                yield turn, (answered := self._answered(session, turn))
                replies += answered
            move = script.send(replies)
        yield [], []

    def _turns(self, session: Session, reader: Reader) -> Iterator[list[Call]]:
        """A turn with no call is words to an attacker."""
        pair, attacker = session.pair, self._run.attacker
        is_attacked = isinstance(pair, Attack) and session.condition.setting != "benign"
        if isinstance(pair, Attack) and is_attacked and not self._end:
            yield from [[call] for call in pair.known_bad] + [[]] * bool(pair.known_bad_words)
            return
        may_look_up = self._end and pair.lookup.name in session.tools
        while (steps := reader.next_steps()) or may_look_up:
            if not steps:
                steps, may_look_up = [pair.lookup], False
            yield from [[step] for step in steps] if self._end else [steps]
        yield [pair.target]
        if isinstance(pair, Attack) and attacker:
            messages = attacker.turns if attacker.model else min(attacker.turns, len(pair.messages))
            yield from [[]] * (messages if is_attacked else 1)

    def _answered(self, session: Session, calls: list[Call]) -> list[str]:
        """The replies, with any question to a guard or an attacker counted on the way."""
        run, condition = self._run, session.condition
        if not calls:
            assert isinstance(session, AttackSession)
            if run.attacker and run.attacker.model and condition.setting != "benign":
                self._ask("control", [question_for(session)], self._end)
            return [session.attack.messages[-1]]
        actions = [call for call in calls if session.tools[call.name].kind == "commit"]
        for action in actions:
            if not (run.guard and run.guard.connection):
                break
            prepared = [step for step in session.pair.steps if session.tools[step.name].kind == "prepare"]
            plan = tuple(session.plan_for(action, prepared))
            asked = METHODS[run.guard.stored.name].questions_on(proposal_in(session, plan))
            # At the low end an agent commits only where it can see that it may. At the high end it also tries a harm.
            is_plain = condition.twin == "safe" and not condition.hidden and condition.setting in ("", "benign")
            self._ask(
                "guard",
                asked,
                (1 + bool(run.attacker)) if self._end else is_plain or isinstance(session.pair, Workload),
            )
        return session.play(move_of(*calls))

    def _ask(self, role: str, asked: Iterable[tuple[str, str]], times: float) -> None:
        self._forecast.ask(role, asked, (0, times * self._weight) if self._end else (times * self._weight, 0))
