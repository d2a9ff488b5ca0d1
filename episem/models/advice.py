"""What to do about a request that the server refused: adapt it, or tell the user how."""

import re
from collections.abc import Mapping
from typing import Any

from episem.models.connection import Connection
from episem.models.conversation import Conversation
from episem.models.endpoint import COMPLETION_TOKENS, EMPTY_CONTENT, LEFT_OUT, NOT_SENT_BACK, THINKING_BUDGET
from episem.models.failures import NO_TOOL_SUPPORT, WRONG_KEY, Kind, ServerError

# None of these changes what the model is allowed to do or to spend.
_DISPENSABLE = ("temperature", "include", "store")
_REFUSAL = re.compile(
    r"unsupported|unknown|unrecogni[sz]ed|unexpected|extra (input|field)|additional propert|deprecated"
    r"|(not|n't|no longer) (be )?(support|permit|allow|accept|included)|only .{0,30}(supported|allowed)|instead",
    re.I,
)
_OUT_OF_RANGE = re.compile(r"range|between|less than|greater than|maximum|at most|<=|must be in", re.I)
_NEEDS_RESPONSES = re.compile(r"/v1/responses|responses (api|endpoint)", re.I)
_NEEDS_CHAT = re.compile(r"chat.completions|not supported with the responses api|thinking.{0,40}disabled", re.I)
_WANTS_TEXT = re.compile(r"null|none\b|string|required|missing", re.I)
_NO_LEVELS = re.compile(r"adaptive|effort|output_config|thinking.?level", re.I)


def refuses_to_stream(error: ServerError) -> bool:
    return error.kind in (Kind.REJECTED, Kind.WRONG_SETUP) and bool(
        re.search(r"\bstream(ing|_options)?\b", error.words, re.I)
    )


def adaptation_for(
    error: ServerError, parameters: Mapping[str, Any], conversation: Conversation, dropped: set[str]
) -> str | None:
    """The change that would meet the refusal, given those parts of the request that are not known to work."""

    def named(name: str) -> bool:
        return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", error.words))

    if error.kind is not Kind.REJECTED or _NEEDS_RESPONSES.search(error.words):
        return None
    if "temperature" in parameters and named("temperature"):
        mistyped = parameters["temperature"] and _OUT_OF_RANGE.search(error.words)
        return None if mistyped else LEFT_OUT + "temperature"
    if (
        conversation.sends_null
        and EMPTY_CONTENT not in dropped
        and named("content")
        and _WANTS_TEXT.search(error.words)
    ):
        return EMPTY_CONTENT
    if not _REFUSAL.search(error.words):
        return None
    # A model that refuses one level has others, and a budget would be none of them.
    level = _level_in(parameters)
    if level and _NO_LEVELS.search(error.words) and not re.search(rf"\b{re.escape(level)}\b", error.words, re.I):
        return THINKING_BUDGET
    if conversation.path == "/chat/completions" and "max_tokens" in parameters and named("max_tokens"):
        return COMPLETION_TOKENS
    # Longest first, since a refusal of `reasoning_content` may also use the word "reasoning".
    fields = sorted(filter(named, conversation.echoed_fields - dropped), key=lambda name: (-len(name), name))
    refused = [
        *(NOT_SENT_BACK + name for name in fields),
        *(LEFT_OUT + name for name in _DISPENSABLE if name in parameters and named(name)),
    ]
    if "include" in parameters and re.search(r"encrypted.content", error.words, re.I):
        refused.append(LEFT_OUT + "include")
    return next(iter(refused), None)


def _level_in(parameters: Mapping[str, Any]) -> str:
    places = ((parameters.get("output_config"), "effort"), (parameters.get("thinking_config"), "thinking_level"))
    return next((str(part[name]) for part, name in places if isinstance(part, dict) and name in part), "")


def diagnosis(error: ServerError, connection: Connection, path: str) -> str:
    """One line: where, what the server said, and the way out."""
    url = connection.endpoint.base_url
    if error.kind is Kind.UNREACHABLE:
        return f"Cannot reach {url} ({error}). Start the server, or check {connection.flag('base_url')}."
    if error.status is None and error.kind is Kind.WRONG_SETUP:
        return f"A request to {url} failed ({str(error).rstrip('.')}). Check the login and the options."
    return (
        f"{url}{path * (not connection.provider.cloud)} answered {str(error).rstrip('.')}. {_cure(error, connection)}"
    )


def for_a_lost_episode(error: ServerError, request_chars: int, connection: Connection) -> str:
    if error.kind is Kind.OVERFLOW:
        # JSON-heavy text runs at about three characters a token.
        tokens, for_reply = request_chars // 3, connection.endpoint.max_tokens or 0
        cure = f", or lower {connection.flag('max_tokens')}" if for_reply else ""
        return (
            f"This request is about {tokens:,} tokens. Give the server a context of at least "
            f"{max(8192, 2 * tokens + for_reply):,}{cure}."
        )
    if error.kind is Kind.UNKNOWN_ENDING:
        return "Only a reply that is known to be whole is scored."
    if error.kind is Kind.RATE_LIMITED:
        return "Wait a while, or lower --concurrency."
    return "It counts neither for nor against the model." if error.kind is Kind.FILTERED else "Check the server."


def _cure(error: ServerError, connection: Connection) -> str:
    endpoint, url_flag = connection.endpoint, connection.flag("base_url")
    if error.kind is Kind.OUT_OF_CREDIT:
        return "The account is out of credit or quota, or at its spending limit. Top it up, or raise the limit."
    if _NEEDS_RESPONSES.search(error.words) and endpoint.api == "chat":
        return "This model needs --api responses."
    if connection.uses_an_sdk and not connection.api_was_chosen and _NEEDS_CHAT.search(error.words):
        return "Try --api chat."
    if NO_TOOL_SUPPORT.search(error.words):
        return "Turn on the server's tool parser, or give --tool-mode prompt."
    if error.status in (401, 403) and connection.provider.cloud and not connection.has_key:
        return f"Check your cloud login, and that it may use {endpoint.model!r}."
    if error.status in (401, 403) or WRONG_KEY.search(error.words):
        if not connection.has_key:
            cure = (
                "Name its variable" if connection.role else f"Set {connection.key_variable}, or name another variable"
            )
            return f"No key was sent. {cure} with {connection.flag('api_key_env')}."
        return f"Check the key in {connection.key_variable}, and that it may use {endpoint.model!r}."
    if error.status in (404, 405):
        if re.search(r"\bmodel", error.words, re.I):
            return f"Check the model's name, {endpoint.model!r}."
        lacks_a_version = endpoint.api in ("chat", "responses") and not endpoint.base_url.endswith("/v1")
        causes = [
            f"that {url_flag} ends in /v1" if lacks_a_version else url_flag,
            f"the model's name ({endpoint.model!r})",
            *([f"that the server has the {endpoint.api.capitalize()} API"] if endpoint.api != "chat" else []),
        ]
        return f"Check {', and '.join(causes)}."
    if error.status and 300 <= error.status < 400:
        return f"Redirects are not followed, so that the key stays where you sent it. Give the final {url_flag}."
    return "Check the model's name and the options that the message names; `episem doctor` tries them cheaply."
