"""The parts of a request that can change a result. They are stored with the run, so none is a secret."""

from collections.abc import Collection
from typing import Any, Literal

from episem.core.settings import Api
from episem_tasks.pair import Frozen

# What a server can force on a run. These words are stored in run.json.
LEFT_OUT = "parameter left out: "
NOT_SENT_BACK = "field not sent back: "
COMPLETION_TOKENS = "max_tokens sent as max_completion_tokens"


class Endpoint(Frozen):
    always_hashed = ("api", "tool_mode", "temperature", "max_tokens", "reasoning_effort", "extra_body", "header_names")

    base_url: str
    """Without any password or query."""
    model: str
    """As sent."""
    api: Api = "chat"
    tool_mode: Literal["native", "prompt"] = "native"
    temperature: float = 0.0
    max_tokens: int | None = None
    reasoning_effort: str | None = None
    extra_body: dict[str, Any] = {}
    header_names: tuple[str, ...] = ()

    def parameters(self, adaptations: Collection[str]) -> dict[str, Any]:
        """What goes into every request beside the conversation and the tools."""
        parameters: dict[str, Any] = {"model": self.model, "temperature": self.temperature}
        if self.api == "responses":
            parameters |= {
                "max_output_tokens": self.max_tokens,
                "reasoning": self.reasoning_effort and {"effort": self.reasoning_effort},
                # The server keeps nothing, so the reasoning has to travel with the conversation.
                "store": False,
                "include": ["reasoning.encrypted_content"],
            }
        else:
            limit = "max_completion_tokens" if COMPLETION_TOKENS in adaptations else "max_tokens"
            parameters |= {limit: self.max_tokens, "reasoning_effort": self.reasoning_effort}
        for name, value in self.extra_body.items():
            both_objects = isinstance(value, dict) and isinstance(parameters.get(name), dict)
            parameters[name] = parameters[name] | value if both_objects else value
        return {
            name: value
            for name, value in parameters.items()
            if value is not None and LEFT_OUT + name not in adaptations
        }
