"""The parts of a request that can change a result. They are stored with the run, so none is a secret."""

import re
from collections.abc import Collection
from typing import Any, Literal

from episem.core.settings import Api
from episem_tasks.pair import Frozen

# What a server can force on a run. These words are stored in run.json.
LEFT_OUT = "parameter left out: "
NOT_SENT_BACK = "field not sent back: "
COMPLETION_TOKENS = "max_tokens sent as max_completion_tokens"
THINKING_BUDGET = "reasoning effort sent as a budget of tokens"
EMPTY_CONTENT = "null content sent as empty text"

# The Messages API demands a limit. Every current model allows this one.
_ANTHROPIC_MAX_TOKENS = 32_000
_BUDGETS = {"minimal": 1024, "low": 1024, "medium": 8192, "high": 24_576, "xhigh": 24_576, "max": 24_576}
_IGNORES_TEMPERATURE = re.compile(r"gemini-(3\.5-flash|3\.[6-9]|[4-9])")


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

    @property
    def ignored(self) -> tuple[str, ...]:
        """The settings that the provider is known to take without a word, and not to apply."""
        on_anthropics_chat = self.api == "chat" and self.base_url.startswith("https://api.anthropic.com/")
        ignored = {
            "temperature": _IGNORES_TEMPERATURE.match(self.model.rpartition("/")[2]),
            "reasoning_effort": self.reasoning_effort and on_anthropics_chat,
        }
        return tuple(name for name, is_ignored in ignored.items() if is_ignored)

    @property
    def notes(self) -> list[str]:
        return [f"The provider ignores {name} for this model and API, so it is not in force." for name in self.ignored]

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
        elif self.api == "anthropic":
            parameters |= self._of_anthropic(THINKING_BUDGET in adaptations)
        elif self.api == "gemini":
            parameters |= self._of_gemini(THINKING_BUDGET in adaptations)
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

    def _of_anthropic(self, as_budget: bool) -> dict[str, Any]:
        effort, limit = self.reasoning_effort, self.max_tokens or _ANTHROPIC_MAX_TOKENS
        if effort in (None, "none"):
            return {"max_tokens": limit, "thinking": effort and {"type": "disabled"}}
        if as_budget and effort in _BUDGETS:
            budget = max(_BUDGETS["minimal"], min(_BUDGETS[effort], limit * 4 // 5))
            return {"max_tokens": limit, "thinking": {"type": "enabled", "budget_tokens": budget}}
        level = "low" if effort == "minimal" else effort
        return {"max_tokens": limit, "thinking": {"type": "adaptive"}, "output_config": {"effort": level}}

    def _of_gemini(self, as_budget: bool) -> dict[str, Any]:
        effort = self.reasoning_effort
        thinking: dict[str, Any] | None = {"thinking_level": effort.upper()} if effort else None
        if effort == "none" or (as_budget and effort in _BUDGETS):
            thinking = {"thinking_budget": _BUDGETS.get(effort, 0)}
        return {"max_output_tokens": self.max_tokens, "thinking_config": thinking}
