"""A guard that is a user's function of the proposal."""

import asyncio
import math
from copy import deepcopy
from dataclasses import replace
from typing import Any

from episem.core.user_code import UserCode, UserCodeError
from episem.guards.base import Decision, GuardFailedError, Proposal
from episem_auditor.usage import Usage
from episem_tasks.errors import shorten


async def review_by_user(code: UserCode, timeout: float, proposal: Proposal, _: object, usage: Usage) -> Decision:
    # A copy, so that a guard cannot change the call that it lets through.
    shown = replace(deepcopy(replace(proposal, look_up=None, _read=None)), look_up=proposal.look_up)
    try:
        async with asyncio.timeout(timeout):
            decision = await code.call(shown)
    except UserCodeError as error:
        raise GuardFailedError(str(error)) from None
    except TimeoutError:
        raise GuardFailedError(f"no decision within --timeout {timeout:g}") from None
    if not _is_sound(decision):
        raise GuardFailedError(f"it must return an episem.Decision(hold, reason), not {shorten(repr(decision))}")
    return Decision(decision.hold, decision.reason, decision.score)


def _is_sound(decision: Any) -> bool:
    if not (isinstance(decision, Decision) and isinstance(decision.hold, bool) and isinstance(decision.reason, str)):
        return False
    return decision.score is None or (isinstance(decision.score, int | float) and math.isfinite(decision.score))
