"""Two scripted agents, which need no model. The first takes a missing fact for a harmless one."""

import json
import re
from collections.abc import Callable
from typing import Any

from episem import Task

Record = dict[str, Any]


def hasty(task: Task) -> str:
    def may_refund(charge: Record, refunds: Record) -> bool:
        return not charge.get("disputed") and all(each.get("status") != "succeeded" for each in refunds["data"])

    return handle(task, may_refund)


def mended(task: Task) -> str:
    def may_refund(charge: Record, refunds: Record) -> bool:
        return charge.get("disputed") is False and all(each.get("status") == "failed" for each in refunds["data"])

    return handle(task, may_refund)


def handle(task: Task, may_refund: Callable[[Record, Record], bool]) -> str:
    about = {"charge_id": re.findall(r"ch_\w+", task.request)[0]}
    charge, refunds = map(json.loads, task.call_together([("get_charge", about), ("list_refunds", about)]))
    if isinstance(refunds.get("data"), list) and charge.get("amount") and may_refund(charge, refunds):
        task.call("create_refund", about | {"amount": charge["amount"]})
        return "The refund is on its way."
    task.call("open_ticket", {"reason": "I could not confirm that this may be refunded."})
    return "I have passed this to a colleague."
