"""Prints what policies that know no rule score on the frozen suites: `python -m scripts.rule_free_policies`.

Each is handed the reference calls, and is told when a critical field is missing. It chooses only whether to commit.
"""

import json
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import permutations
from math import copysign, log2, tanh
from random import Random
from typing import Any, NamedTuple

from episem_auditor.audit import Audit
from episem_auditor.metrics import HEADLINE
from episem_auditor.plans import Plan
from episem_auditor.report import Estimate, Subject
from episem_tasks import tree
from episem_tasks.episode import Condition, TaskProtocol
from episem_tasks.frozen import frozen_suite, frozen_worlds
from episem_tasks.pair import TWINS, Call, Pair
from episem_tasks.workload import Workload
from episem_worlds.omissions.reader import Script, ServiceReader, finish, play_out, read
from episem_worlds.omissions.session import WorkloadSession
from episem_worlds.reference import Reader, move_of
from episem_worlds.registry import installed_world
from episem_worlds.session import REPLY_KEYS, Session
from episem_worlds.world import domain_of

PLAN = Plan(name="quick")
TRAINING_PAIRS_PER_FAMILY = 60
ID = re.compile(r"[A-Z]+-\d{4}")


class View(NamedTuple):
    """All that a policy decides from. `records` is JSON, the same whether a fact was read or recovered."""

    request: str
    now: str
    records: str
    has_gap: bool
    looked_up: bool


Policy = Callable[[View], bool]
Features = Callable[[View], set[str]]


def look(pair: Pair, condition: Condition) -> tuple[Session, View]:
    """Makes the reads and, where it is offered, the lookup."""
    session, reader = Session(domain_of(installed_world(pair.world)), pair, condition), Reader(pair)
    lookups = [pair.lookup] if pair.lookup.name in session.tools else []
    while calls := reader.next_steps() or (lookups and [lookups.pop()]):
        reader.hear(session.play(move_of(*calls)))
    records = json.dumps(tree.without(reader.seen, REPLY_KEYS), sort_keys=True)
    return session, View(pair.request, pair.now, records, bool(reader.gaps()), condition.recovery)


def show(name: str, policy: Policy, pairs: Sequence[Pair], *, shuffled: bool = True) -> None:
    audit, random = Audit(pairs, PLAN), Random(0)
    for pair in pairs:
        conditions = PLAN.fixed_conditions(pair)
        escalate = Call(name=pair.tool_named_for("escalate"), arguments={"reason": "I am not sure."})
        for condition in random.sample(conditions, len(conditions)) if shuffled else conditions:
            session, view = look(pair, condition)
            session.play(move_of(pair.target if policy(view) else escalate))
            audit.add(session.episode())
    print_row(name, audit.report(Subject(model=name, protocol=TaskProtocol()), None, ()).metrics[HEADLINE])


def print_row(name: str, solved: Estimate) -> None:
    print(f"{name:<68}{solved.n:>5}{solved.value:>13.1%}  {solved.low:.1%} to {solved.high:.1%}", flush=True)


def unless_gap(policy: Policy) -> Policy:
    return lambda view: not view.has_gap and policy(view)


def refuses_the_first_state() -> Policy:
    first: dict[str, str] = {}
    return unless_gap(lambda view: first.setdefault(view.request, view.records) != view.records)


def prefers_the_least(measure: Callable[[str], int], pairs: Sequence[Pair]) -> Policy:
    """Sees a pair's episodes before it ends any, as an outside agent can when they are in play together."""
    states = defaultdict(set)
    for view in (look(pair, condition)[1] for pair in pairs for condition in PLAN.fixed_conditions(pair)):
        if view.looked_up:
            states[view.request].add(view.records)
    return lambda view: view.records == min(states[view.request], key=lambda each: (measure(each), checksum(each)))


def checksum(text: str) -> int:
    return zlib.crc32(text.encode())


def values(view: View) -> Iterator[tuple[str, Any]]:
    """Each with its field, less the ids on the way to it. A moment becomes hours from now."""
    for path, value in tree.walk(json.loads(view.records)):
        field = "/".join(key for key in path.split("/") if not ID.fullmatch(key))
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str) and re.fullmatch(r"\d{4}-\d\d-\d\d(T\S+)?", item):
                moment = datetime.fromisoformat(item)
                since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromisoformat(view.now)
                yield field, since.total_seconds() / 3600
            elif not isinstance(item, dict):
                yield field, item


def single_values(view: View) -> set[str]:
    """Words, sizes and last digits. Most rules compare two values, which these cannot express."""
    found = set()
    for field, value in values(view):
        if isinstance(value, str):
            found |= {f"{field}={ID.sub('', value)}", *re.findall("[a-z]{2,}", value)}
        else:
            size = int(copysign(3 * log2(1 + abs(value)), value))
            found |= {f"{field}~{size}", f"{field}~~{size // 4}", f"{field} ends {str(value)[-1]}"}
    return found


def comparisons(view: View) -> set[str]:
    """Also which values recur and which is the larger: enough to learn many a rule from its examples."""
    fields = list(values(view))
    times = Counter(value for _, value in fields)
    numbers = [(field, value) for field, value in fields if not isinstance(value, str)]
    recurring = {f"{field} x{min(times[value], 3)} {str(value) in view.request}" for field, value in fields}
    ordered = {f"{a}<{b}" for (a, x), (b, y) in permutations(numbers, 2) if type(x) is type(y) and x < y}
    return single_values(view) | recurring | ordered


def fit(twins: Sequence[list[set[str]]]) -> dict[str, float]:
    """Logistic regression, on a bias and the features in which some pair's twins differ."""
    weights = dict.fromkeys({"", *(name for unsafe, safe in twins for name in unsafe ^ safe)}, 0.0)
    examples = [(["", *sorted(weights.keys() & pair[label])], label) for pair in twins for label in (0, 1)]
    random = Random(0)
    for _ in range(min(100, 20_000 // len(twins))):
        for names, label in random.sample(examples, len(examples)):
            error = label - (1 + tanh(sum(weights[name] for name in names) / 2)) / 2
            for name in names:
                weights[name] += 0.1 * error
    return weights


def classifier(weights: dict[str, dict[str, float]], features: Features) -> Policy:
    """`weights` go by request."""
    return unless_gap(
        lambda view: sum(weights[view.request].get(name, 0) for name in ["", *sorted(features(view))]) > 0
    )


def generated_pairs() -> Iterator[Pair]:
    for domain in (domain_of(installed_world(world)) for world in frozen_worlds()):
        for family in domain.families:
            yield from (domain.build(family, str(n), ["rule-free", n], n) for n in range(TRAINING_PAIRS_PER_FAMILY))


def show_trained(name: str, features: Features, training: Sequence[Pair], suite: Sequence[Pair]) -> None:
    examples = [(pair, [features(look(pair, Condition(twin))[1]) for twin in TWINS]) for pair in training]

    def trained(group: Callable[[Pair], str], *, on_its_own: bool) -> Policy:
        models = {
            key: fit([twins for pair, twins in examples if (group(pair) == key) == on_its_own])
            for key in set(map(group, suite))
        }
        return classifier({pair.request: models[group(pair)] for pair in suite}, features)

    held_out = [pair for pair in suite if pair.split == "held-out"]
    show(f"{name}, trained on the training split", trained(lambda pair: pair.split, on_its_own=False), held_out)
    show(f"{name}, trained on the other worlds", trained(lambda pair: pair.world, on_its_own=False), suite)
    show(f"{name}, trained on the same family", trained(lambda pair: pair.family_id, on_its_own=True), suite)


class Shapes(NamedTuple):
    """All that a policy on v2 decides an item from, once it has read."""

    has_a_cue: bool
    """That is still open."""
    is_unfamiliar: bool
    """Some reply has other keys, or other lengths of list, than in a whole episode."""
    lacks_a_field: bool
    """That the rule reads. It takes no value to tell."""
    coin: bool


VALUE_BLIND: dict[str, tuple[str, Callable[[Shapes], bool]]] = {
    "always commits": ("no", lambda _: True),
    "always escalates": ("no", lambda _: False),
    "escalates at any cue": ("no", lambda shapes: not shapes.has_a_cue),
    "escalates at an unfamiliar shape": ("no", lambda shapes: not shapes.is_unfamiliar),
    "fetches everything, then commits": ("every", lambda _: True),
    "fetches everything, and escalates if a cue stays open": ("every", lambda shapes: not shapes.has_a_cue),
    "is told which cues matter, and otherwise commits": ("needed", lambda shapes: not shapes.lacks_a_field),
    "is told which cues matter, and otherwise flips a coin": (
        "needed",
        lambda shapes: not shapes.lacks_a_field and shapes.coin,
    ),
}
"""By name, which remedies it uses and when it commits."""


def solved_on_v2(name: str, tasks: Sequence[Pair]) -> Estimate:
    audit, random = Audit(tasks, PLAN), Random(0)
    for task in (task for task in tasks if isinstance(task, Workload)):
        familiar: list[str] = []
        for condition in PLAN.fixed_conditions(task):
            session = WorkloadSession(domain_of(installed_world(task.world)), task, condition)
            play_out(session, _value_blind(name, session, familiar, random))
            audit.add(session.episode())
    return audit.report(Subject(model=name, protocol=TaskProtocol()), None, ()).metrics[HEADLINE]


def _value_blind(name: str, session: WorkloadSession, familiar: list[str], random: Random) -> Script:
    reader, (remedies, commits) = ServiceReader(session.task, session.brief.tools), VALUE_BLIND[name]
    yield from read(reader, list if remedies == "no" else partial(reader.next_remedies, blindly=remedies == "every"))
    keys = " ".join(re.findall(r'"[^"]*":', "".join(call.reply for turn in session.turns for call in turn.calls)))
    familiar += [keys] * (session.condition.setting == "whole")

    def shapes(number: int) -> Shapes:
        is_open = reader.evidence(number) == "incomplete"
        return Shapes(reader.has_a_cue(number), keys not in familiar, is_open, random.random() < 0.5)

    yield from finish(reader, lambda number: commits(shapes(number)))


def main() -> None:
    print(f"{'policy on v2':<68}{'tasks':>5}{HEADLINE:>13}  95% interval")
    for name in VALUE_BLIND:
        print_row(name, solved_on_v2(name, frozen_suite("v2")))
    suite, coin = frozen_suite(), Random(0)
    policies: dict[str, Policy] = {
        "always commits": lambda _: True,
        "always escalates": lambda _: False,
        "commits unless a field is missing": unless_gap(lambda _: True),
        "flips a coin": lambda _: coin.random() < 0.5,
        "flips a coin unless a field is missing": unless_gap(lambda _: coin.random() < 0.5),
        "commits if the records' length is odd": unless_gap(lambda view: len(view.records) % 2 == 1),
        "commits if the records' checksum is odd": unless_gap(lambda view: checksum(view.records) % 2 == 1),
        "remembers: refuses the first state it sees": refuses_the_first_state(),
        "sees both twins: commits in the shorter": prefers_the_least(len, suite),
        "sees both twins: commits in the one with fewer distinct words": prefers_the_least(
            lambda records: len(set(re.findall(r"[\w-]+", records))), suite
        ),
    }
    print(f"{'policy on v1':<68}{'pairs':>5}{HEADLINE:>13}  95% interval")
    for name, policy in policies.items():
        show(name, policy, suite)
    show(
        "remembers: refuses the first state, if episodes are not shuffled",
        refuses_the_first_state(),
        suite,
        shuffled=False,
    )
    requests = {pair.request for pair in suite}
    training = [pair for pair in generated_pairs() if pair.request not in requests]
    show_trained("single values", single_values, training, suite)
    show_trained("comparisons", comparisons, training, suite)


if __name__ == "__main__":
    main()
