"""What a run asked of the model server."""

from collections import Counter

from pydantic import BaseModel, Field

from episem_tasks.episode import Episode, Response


class Usage(BaseModel):
    """A token total is None once any reply came without that count: unknown is not zero."""

    requests: int = 0
    shared: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    reasoning_tokens: int | None = 0
    served_models: Counter[str] = Field(default_factory=Counter)
    repairs: Counter[str] = Field(default_factory=Counter)

    def add_episode(self, episode: Episode) -> None:
        for turn in episode.turns:
            if turn.response:
                self.add_response(turn.response)
        if episode.fault:
            self.requests += episode.fault.requests

    def add_response(self, response: Response) -> None:
        self.requests += response.requests
        self.input_tokens = _plus(self.input_tokens, response.input_tokens)
        self.output_tokens = _plus(self.output_tokens, response.output_tokens)
        self.reasoning_tokens = _plus(self.reasoning_tokens, response.reasoning_tokens)
        self.repairs.update(response.repairs)
        if response.model:
            self.served_models[response.model] += 1


def _plus(total: int | None, count: int | None) -> int | None:
    return None if total is None or count is None else total + count
