"""The session that plays a pair, a task of v2 or an attack case."""

from collections.abc import Mapping

from episem_tasks.attack import Attack
from episem_tasks.episode import Condition, TaskProtocol
from episem_tasks.pair import Pair
from episem_tasks.workload import Workload
from episem_worlds.attacks.session import AttackSession
from episem_worlds.domain import Domain
from episem_worlds.omissions.session import WorkloadSession
from episem_worlds.session import Session


def open_session(domains: Mapping[str, Domain], pair: Pair, condition: Condition, protocol: TaskProtocol) -> Session:
    if isinstance(pair, Attack):
        return AttackSession(domains, pair, condition, protocol)
    if isinstance(pair, Workload):
        return WorkloadSession(domains[pair.world], pair, condition, protocol)
    return Session(domains[pair.world], pair, condition, protocol)
