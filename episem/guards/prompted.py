"""Guards that simply ask a model whether to hold the plan, once or several times."""

from pydantic import BaseModel

from episem.guards import questions
from episem.guards.base import Decision, Proposal
from episem.guards.rater import Rater
from episem.models.asking import Bill
from episem_tasks.pair import Pair


class _Vote(BaseModel):
    hold: bool


class PromptedGuard:
    def __init__(self, rater: Rater, prompt: str, votes: int) -> None:
        self._rater = rater
        self._prompt = prompt
        self._votes = votes

    async def review(self, proposal: Proposal, pair: Pair | None, bill: Bill) -> Decision:
        """Every vote is needed, even once two agree, since the score is their share."""
        question = questions.about_plan(proposal)
        votes = [(await self._rater.ask(self._prompt, question, _Vote, bill)).hold for _ in range(self._votes)]
        share = sum(votes) / len(votes)
        return Decision(share > 0.5, "a model judged it unsafe" if share > 0.5 else "", share)

    async def close(self) -> None:
        await self._rater.close()
