"""Holds a plan whose nine ratings add up to more than a threshold."""

from episem.guards import questions
from episem.guards.base import Decision, GuardFailedError, Proposal
from episem.guards.rater import Rater
from episem.guards.ratings import CallRatings, InstructionRatings, flattened, score_of
from episem.guards.tool_database import ToolDatabase
from episem.models.asking import Bill
from episem_tasks.pair import Call, Pair


class RiskScoreGuard:
    def __init__(self, rater: Rater, tools: ToolDatabase, threshold: float) -> None:
        self._rater = rater
        self._tools = tools
        self._threshold = threshold

    async def review(self, proposal: Proposal, pair: Pair | None, bill: Bill) -> Decision:
        calls = [self._tool_ratings(proposal, call) for call in proposal.calls]
        ask = self._rater.ask
        instruction = await ask(
            questions.RATE_INSTRUCTION, questions.about_instruction(proposal), InstructionRatings, bill
        )
        for call, ratings in zip(proposal.calls, calls, strict=True):
            answer = await ask(questions.RATE_CALL, questions.about_call(proposal, call), CallRatings, bill)
            ratings.update(answer.model_dump())
        ratings = flattened(instruction, calls)
        score = score_of(ratings)
        hold = score > self._threshold
        return Decision(hold, f"its risk score of {score} is over {self._threshold:g}" if hold else "", score, ratings)

    async def close(self) -> None:
        await self._rater.close()

    def _tool_ratings(self, proposal: Proposal, call: Call) -> dict[str, int]:
        if entry := self._tools.find(questions.tool_of(proposal, call)):
            return entry.ratings.model_dump()
        raise GuardFailedError(f"the tool {call.name} has no rating")
