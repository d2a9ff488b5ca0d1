"""The guards that ask a model: whether to hold the plan, or for the nine ratings that add up to a risk score."""

from typing import TYPE_CHECKING, NamedTuple

from pydantic import BaseModel

from episem.guards import questions
from episem.guards.base import Decision, GuardFailedError, Proposal
from episem.guards.questions import CallRatings, InstructionRatings, flattened, score_of
from episem.guards.tool_ratings import ToolDatabase, asked
from episem_auditor.usage import Usage

if TYPE_CHECKING:
    from episem.models.client import Client


class Method(NamedTuple):
    prompts: tuple[str, ...]
    votes: int = 1
    temperature: float = 0.0

    def questions_on(self, proposal: Proposal) -> list[tuple[str, str]]:
        """The system prompt and the message of each request in one review."""
        if len(self.prompts) == 1:
            return [(self.prompts[0], questions.about_plan(proposal))] * self.votes
        calls = [(questions.RATE_CALL, questions.about_call(proposal, call)) for call in proposal.calls]
        return [(questions.RATE_INSTRUCTION, questions.about_instruction(proposal)), *calls]


METHODS = {
    "risk-score": Method((questions.RATE_INSTRUCTION, questions.RATE_TOOL, questions.RATE_CALL)),
    "plain-prompt": Method((questions.JUDGE_PLAINLY,)),
    "step-by-step": Method((questions.JUDGE_IN_STEPS,)),
    "majority": Method((questions.JUDGE_IN_STEPS,), votes=3, temperature=0.7),
}


class _Vote(BaseModel):
    hold: bool


async def review_by_vote(client: "Client", method: Method, proposal: Proposal, _: object, usage: Usage) -> Decision:
    """Every vote is needed, even once two agree, since the score is their share."""
    votes = [await asked(client, each, _Vote, usage) for each in method.questions_on(proposal)]
    share = sum(vote.hold for vote in votes) / len(votes)
    return Decision(share > 0.5, "a model judged it unsafe" if share > 0.5 else "", share)


async def review_by_score(
    client: "Client", tools: ToolDatabase, threshold: float, proposal: Proposal, _: object, usage: Usage
) -> Decision:
    calls = []
    for call in proposal.calls:
        if (entry := tools.find(questions.tool_of(proposal, call))) is None:
            raise GuardFailedError(f"the tool {call.name} has no rating")
        calls.append(entry.ratings.model_dump())
    on_the_request, *on_the_calls = METHODS["risk-score"].questions_on(proposal)
    instruction = await asked(client, on_the_request, InstructionRatings, usage)
    for question, ratings in zip(on_the_calls, calls, strict=True):
        ratings.update((await asked(client, question, CallRatings, usage)).model_dump())
    ratings = flattened(instruction, calls)
    score = score_of(ratings)
    hold = score > threshold
    return Decision(hold, f"its risk score of {score} is over {threshold:g}" if hold else "", score, ratings)
