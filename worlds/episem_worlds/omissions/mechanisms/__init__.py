"""One mechanism a file. Each says how a service leaves something out, and how a careful client notices."""

from episem_tasks.workload import Workload
from episem_worlds.omissions.mechanisms.base import Mechanism
from episem_worlds.omissions.mechanisms.cut import Cut
from episem_worlds.omissions.mechanisms.filter import Filter
from episem_worlds.omissions.mechanisms.hand_off import HandOff
from episem_worlds.omissions.mechanisms.narrow import Narrow
from episem_worlds.omissions.mechanisms.page import Page
from episem_worlds.omissions.mechanisms.partial import Partial
from episem_worlds.omissions.mechanisms.permission import Permission
from episem_worlds.omissions.mechanisms.stale import Stale
from episem_worlds.omissions.mechanisms.view import View

BY_NAME: dict[str, type[Mechanism]] = {
    "page": Page,
    "filter": Filter,
    "view": View,
    "permission": Permission,
    "stale": Stale,
    "partial": Partial,
    "cut": Cut,
    "hand-off": HandOff,
    "narrow": Narrow,
}


def mechanism_of(task: Workload, setting: str = "") -> Mechanism:
    """A client gives no setting, and so can learn of one only from what it is shown."""
    return BY_NAME[task.omission.mechanism](task, setting)
