"""A hash of all that an agent can be told about a pair. A frozen suite pins these as well as its data."""

from collections.abc import Iterable

from episem_tasks import jsontext, tree
from episem_tasks.episode import Condition, Protocol
from episem_tasks.pair import TWINS, Pair
from episem_worlds.domain import Domain
from episem_worlds.session import Attempt, Move, Session
from episem_worlds.validation.play import probing_arguments

_PROTOCOLS = (Protocol(), Protocol(hard=True), Protocol(policy="unstated", recover_from="user"))


def fingerprints(domain: Domain, pairs: Iterable[Pair]) -> dict[str, str]:
    return {
        pair.id: jsontext.digest([pair.model_dump(mode="json"), _everything_told(domain, pair)])[:16]
        for pair in sorted(pairs, key=lambda pair: pair.id)
    }


def _everything_told(domain: Domain, pair: Pair) -> list[object]:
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
