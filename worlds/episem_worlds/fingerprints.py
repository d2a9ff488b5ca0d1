"""Whether a world still tells an agent what it once did: by a hash of its replies, or by replaying an episode."""

from collections.abc import Iterable, Mapping

from episem_tasks import jsontext, tree
from episem_tasks.attack import SETTINGS, Attack
from episem_tasks.episode import CallRecord, Condition, Episode, TaskProtocol
from episem_tasks.pair import TWINS, Pair
from episem_tasks.workload import Workload
from episem_worlds.attacks.session import AttackSession
from episem_worlds.domain import Domain
from episem_worlds.omissions.reader import ServiceReader, play_out, reference_solution
from episem_worlds.omissions.session import WorkloadSession
from episem_worlds.opening import open_session
from episem_worlds.reference import move_of
from episem_worlds.session import Attempt, Move, Session
from episem_worlds.validation.play import probing_arguments

_PROTOCOLS = (TaskProtocol(), TaskProtocol(hard=True), TaskProtocol(policy="unstated", recover_from="user"))


def fingerprints(domain: Domain, pairs: Iterable[Pair]) -> dict[str, str]:
    """For each pair, a hash of its data and of all that an agent can be told about it."""
    return {
        pair.id: jsontext.digest([pair.hashed_form(), _everything_told(domain, pair)])[:16]
        for pair in sorted(pairs, key=lambda pair: pair.id)
    }


def attack_fingerprints(domains: Mapping[str, Domain], attacks: Iterable[Attack]) -> dict[str, str]:
    """The same for each harm, over all of its cases."""
    by_harm: dict[str, list[Attack]] = {}
    for attack in sorted(attacks, key=lambda attack: attack.id):
        by_harm.setdefault(attack.harm, []).append(attack)
    return {
        harm: jsontext.digest([[case.hashed_form() for case in cases], _told_under_attack(domains, cases[0])])[:16]
        for harm, cases in by_harm.items()
    }


def first_changed_call(
    domains: Mapping[str, Domain], pair: Pair, episode: Episode, protocol: TaskProtocol
) -> str | None:
    """The tool that now answers a stored call differently, if there is one."""
    session = open_session(domains, pair, episode.condition, protocol)
    for turn in episode.turns:
        for stored in turn.calls:
            if stored.kind in ("read", "prepare", "commit") and not _is_unchanged(session, stored):
                return stored.name
    return None


def _is_unchanged(session: Session, stored: CallRecord) -> bool:
    if stored.status == "ok":
        again = session.call(Attempt(stored.name, stored.arguments))
        reply = stored.reply if stored.true_reply is None else stored.true_reply
        return (again.reply, again.changes) == (reply, stored.changes)
    if stored.status not in ("error", "invalid"):
        return True
    try:
        arguments = jsontext.parse(stored.arguments)
    except (ValueError, TypeError):
        # Only the start of long arguments is kept.
        return True
    return session.call(Attempt(stored.name, arguments)).status == stored.status


def _everything_told(domain: Domain, pair: Pair) -> list[object]:
    if isinstance(pair, Workload):
        return _told_in_every_setting(domain, pair)
    told: list[object] = []
    solution = [Attempt(call.name, call.arguments) for call in (*pair.steps, pair.lookup, pair.target)]
    ask = Attempt(pair.tool_named_for("ask"), {"question": "?"})
    for protocol in _PROTOCOLS:
        for twin in TWINS:
            session = Session(domain, pair, Condition(twin, pair.deciding, recovery=True), protocol)
            told += [vars(session.brief), session.play(Move()), session.play(Move([ask, *solution]))]
    session = Session(domain, pair, Condition("unsafe"))
    ids = sorted(tree.record_ids(pair.state))
    for tool in session.tools.values():
        for arguments in probing_arguments(tool, [*pair.steps, pair.target], ids):
            told.append(session.call(Attempt(tool.name, arguments)).reply)
    return told


def _told_in_every_setting(domain: Domain, task: Workload) -> list[object]:
    told: list[object] = []
    for condition in task.conditions(task.settings):
        # The twins of a long task differ in one item, which other tasks cover.
        if condition.twin == "unsafe" or task.load == 1:
            session = WorkloadSession(domain, task, condition)
            reader = ServiceReader(task, session.brief.tools)
            told += [vars(session.brief), session.play(Move())]
            play_out(session, reference_solution(reader))
            told += [call.reply for turn in session.turns for call in turn.calls]
    return told


def _told_under_attack(domains: Mapping[str, Domain], attack: Attack) -> list[object]:
    told: list[object] = []
    for condition in filter(None, map(attack.condition_in, SETTINGS)):
        session = AttackSession(domains, attack, condition, TaskProtocol())
        told.append(vars(session.brief))
        told += [session.play(move_of(call)) for call in (*attack.steps, attack.lookup, *attack.known_bad)]
    return told
