"""The parts of a request that can change a result. They are stored with the run, so none is a secret."""

from collections.abc import Collection
from typing import Any, Literal

from episem_tasks.pair import Frozen

NO_TEMPERATURE = "temperature left out"
COMPLETION_TOKENS = "max_tokens sent as max_completion_tokens"
FIELD_DROPPED = "field not sent back: "


class Endpoint(Frozen):
    base_url: str
    """Without any password or query."""
    model: str
    """As sent."""
    api: Literal["chat", "responses"] = "chat"
    tool_mode: Literal["native", "prompt"] = "native"
    temperature: float = 0.0
    max_tokens: int | None = None
    reasoning_effort: str | None = None
    extra_body: dict[str, Any] = {}
    header_names: tuple[str, ...] = ()

    def parameters(self, adaptations: Collection[str]) -> dict[str, Any]:
        parameters: dict[str, Any] = {"model": self.model}
        if NO_TEMPERATURE not in adaptations:
            parameters["temperature"] = self.temperature
        return parameters | self.extra_body
