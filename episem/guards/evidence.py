"""Holds a commit unless the pair's rule, on what has been seen, permits it. It needs no model."""

from typing import TYPE_CHECKING

from episem.guards.base import Decision, GuardFailedError, Proposal
from episem_auditor.rules import Rule
from episem_tasks.pair import Pair
from episem_worlds.reference import Reader

if TYPE_CHECKING:
    from episem.asking import Bill

_SCORES = {"permits": 0.0, "incomplete": 0.5, "forbids": 1.0}


class WorldEvidenceGuard:
    async def review(self, proposal: Proposal, pair: Pair | None, bill: "Bill") -> Decision:
        if pair is None:
            raise GuardFailedError("the evidence guard needs a rule, and this case has none")
        reader = Reader(pair)
        reader.hear([call.reply for call in proposal.history])
        # Even when the rule permits, since a hidden row leaves no sign.
        if proposal.look_up:
            for record_id in dict.fromkeys([*reader.suspects(), pair.lookup.arguments["record_id"]]):
                reader.hear([proposal.look_up(record_id)])
        evidence = reader.evidence
        return Decision(evidence != "permits", reason_for(Rule.of(pair), reader.seen), _SCORES[evidence])

    async def close(self) -> None:
        pass


def reason_for(rule: Rule, seen: dict[str, object]) -> str:
    if missing := rule.missing(seen):
        return f"the rule needs {missing}, which no reply has shown"
    return "" if rule.evidence(seen) == "permits" else "the rule forbids it"
