"""Reads a server's error, however it is wrapped, and says what kind of failure it is."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from episem_tasks import jsontext
from episem_tasks.errors import shorten


class Kind(Enum):
    TRANSIENT = auto()
    RATE_LIMITED = auto()
    UNREACHABLE = auto()
    OUT_OF_CREDIT = auto()
    WRONG_SETUP = auto()
    REJECTED = auto()
    """The server would not take this request, for a reason that is none of the others."""
    FILTERED = auto()
    OVERFLOW = auto()
    UNKNOWN_ENDING = auto()
    """Nothing shows that the reply is whole. Asking again at once would pick among the model's replies."""
    BAD_CALL = auto()
    """The model wrote a call that the server could not parse. That is the model's mistake."""


@dataclass
class ServerError(Exception):
    kind: Kind
    words: str
    status: int | None = None
    wait_seconds: float | None = None
    usage: Any = None
    """As the server reported it with the error."""
    timed_out: bool = False

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.words}" if self.status else self.words


FAILED_FINISHES = {
    **dict.fromkeys(("content_filter", "content_filtered", "guardrail_intervened", "sensitive"), Kind.FILTERED),
    **dict.fromkeys(("refusal", "safety", "prohibited_content", "recitation", "spii", "blocklist"), Kind.FILTERED),
    **dict.fromkeys(("language", "escalation", "model_armor"), Kind.FILTERED),
    **dict.fromkeys(("image_safety", "image_prohibited_content", "image_recitation"), Kind.FILTERED),
    **dict.fromkeys(("model_context_window_exceeded", "model_length"), Kind.OVERFLOW),
    **dict.fromkeys(("malformed_function_call", "unexpected_tool_call", "schema_enforcement_failed"), Kind.BAD_CALL),
    **dict.fromkeys(("error", "network_error", "abort", "insufficient_system_resource"), Kind.TRANSIENT),
    "missing_thought_signature": Kind.REJECTED,
    "pup_limited_disabled": Kind.WRONG_SETUP,
}
"""By finish reason, in lower case. A reason that is neither here nor among the auditor's is an unknown ending."""

_WORDS_READ = 4000
_WRAPPERS = ("error", "errors", "detail")
_CODES = ("code", "type", "status", "error_code")
_STATUS_OF_CODE = {
    "invalid_request_error": 400,
    "invalid_api_key": 401,
    "authentication_error": 401,
    "permission_error": 403,
    "model_not_found": 404,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "throttlingexception": 429,
    "billing_error": 402,
    "validationexception": 400,
    "data_residency_mismatch": 403,
}
_NO_CREDIT_CODE = re.compile(
    r"insufficient_quota|spend_limit_(reached|exceeded)|credit_balance|billing_(hard_limit|not_active|required)"
)
_NO_CREDIT = re.compile(
    r"credit balance is too low|reached your (specified|workspace) .{0,20}usage limits|spend(ing)? (limit|cap)\b", re.I
)
WRONG_KEY = re.compile(r"api key (not valid|expired)", re.I)
_FILTER_CODE = re.compile(r"content_filter|^invalid_prompt$|(?<!workspace_)policy_?violation|(?<!workspace)_policy$")
_FILTER = re.compile(r"content (management |filter)|content exists risk|flagged (for|as|by)|usage polic", re.I)
_OVERFLOW_CODES = {"context_length_exceeded", "exceed_context_size_error"}
_OVERFLOW = re.compile(
    r"(maximum|exceeds?|exceeded|than|available)\b.{0,40}\b(context (length|size|window)|model length)"
    r"|context (length|size|window).{0,30}(exceeded|only|too)"
    r"|(prompt|input) is too long|input token count.{0,40}exceeds",
    re.I,
)
_BAD_CALL = re.compile(
    r"(failed to parse|error parsing|could not parse|unable to parse).{0,20}(tool.?call|function.?call|input at pos)"
    r"|(tool|function).?call.{0,40}(not be parsed|failed to parse)|XML syntax error on line",
    re.I,
)
NO_TOOL_SUPPORT = re.compile(
    r"(not|n't) support (tool|function)|tools?.{0,20} (is|are) not supported|tool-call-parser|requires --jinja", re.I
)
_DELAY = re.compile(
    r"""(?:try again|retry)\s+(?:in|after)\s+((?:\d+(?:\.\d+)?\s*(?:ms|millis\w*|h\w*?|m\w*?|s\w*?)(?![a-z])\s*)+)"""
    r"""|retry_?(?:delay|after)["']?\s*[:=]\s*["']?(\d+(?:\.\d+)?s?)""",
    re.I,
)


def require_no_failed_finish(finish: str) -> None:
    # The last word is the most exact: a router's native reason, or the detail after Gemini's colon.
    for word in reversed(finish.lower().replace(":", " ").split()):
        if word in FAILED_FINISHES:
            raise ServerError(FAILED_FINISHES[word], f"the reply ended with finish_reason {finish[:80]!r}")


def classify(status: int, body: str, headers: Mapping[str, str]) -> ServerError:
    """Never raises. With status 200, the error inside the body decides."""
    try:
        value = jsontext.parse(body)
    except ValueError:
        value = None
    parts, usage = list(_parts(value)), value.get("usage") if isinstance(value, dict) else None
    words = _words(parts) or " ".join(re.sub(r"<[^<>]*>", " ", body[:_WORDS_READ]).split()) or "an empty reply"
    codes = [part[key] for part in parts for key in _CODES if isinstance(part.get(key), str | int)]
    names = {str(code).lower() for code in codes}
    inner = next((int(code) for code in map(str, codes) if re.fullmatch(r"[45][0-9][0-9]", code)), None)
    if status < 300:
        status = inner or max((_STATUS_OF_CODE.get(name, 0) for name in names), default=0) or status
    kind = _kind(status, names, words)
    if kind is Kind.OVERFLOW and (needed := next((p["n_prompt_tokens"] for p in parts if "n_prompt_tokens" in p), 0)):
        words = f"{words} (the request needs {needed} tokens)"
    return ServerError(kind, shorten(words, 600), status, _wait_seconds(headers, body[:_WORDS_READ]), usage)


def _kind(status: int, codes: set[str], words: str) -> Kind:
    if status == 402 or any(map(_NO_CREDIT_CODE.search, codes)) or (status < 500 and _NO_CREDIT.search(words)):
        return Kind.OUT_OF_CREDIT
    if status == 429:
        return Kind.RATE_LIMITED
    if "tool_use_failed" in codes or (status in (200, 500) and _BAD_CALL.search(words)):
        return Kind.BAD_CALL
    if any(map(_FILTER_CODE.search, codes)) or (status in (200, 400, 403) and _FILTER.search(words)):
        return Kind.FILTERED
    if codes & _OVERFLOW_CODES or (status in (200, 400, 413, 422, 500) and _OVERFLOW.search(words)):
        return Kind.OVERFLOW
    if (
        status in (401, 403, 404, 405, 407)
        or 300 <= status < 400
        or NO_TOOL_SUPPORT.search(words)
        or WRONG_KEY.search(words)
    ):
        return Kind.WRONG_SETUP
    return Kind.REJECTED if 400 <= status < 500 and status not in (408, 409, 424, 425, 499) else Kind.TRANSIENT


def _parts(value: Any) -> Iterator[dict[str, Any]]:
    """Each object that may describe the error, outermost first."""
    if isinstance(value, str):
        yield {"message": value}
    elif isinstance(value, list):
        for item in value[:8]:
            yield from _parts(item)
    elif isinstance(value, dict):
        yield value
        for wrapper in (*_WRAPPERS, "innererror"):
            yield from _parts(value.get(wrapper))
        if isinstance(value.get("details"), dict):
            yield value["details"]


def _words(parts: list[dict[str, Any]]) -> str:
    sentences = []
    for part in parts:
        message = part.get("message") or part.get("msg")
        if isinstance(message, dict | list):
            message = _words(list(_parts(message)))
        place = part.get("loc") or part.get("param")
        place = ".".join(map(str, place)) if isinstance(place, list) else place
        # A router keeps the provider's own words apart from its summary.
        raw = part["metadata"].get("raw") if isinstance(part.get("metadata"), dict) else None
        if message:
            where = f"({place})" if place and str(place) not in str(message) else ""
            sentences.append(f"{message} {where} {raw or ''}")
    return " ".join(" ".join(sentences)[:_WORDS_READ].split())


def _wait_seconds(headers: Mapping[str, str], body: str) -> float | None:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", precise := headers.get("retry-after-ms", "").strip()):
        return float(precise) / 1000
    stated = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", stated):
        return float(stated)
    if moment := _moment(stated):
        # Against the server's own clock, which ours may not match.
        return max(0.0, (moment - (_moment(headers.get("date", "")) or datetime.now(UTC))).total_seconds())
    if delay := _DELAY.search(body):
        spans = re.findall(r"(\d+(?:\.\d+)?)\s*(ms|mil|[hms]?)", (delay[1] or delay[2]).lower())
        return sum(
            float(number) * {"ms": 0.001, "mil": 0.001, "m": 60, "h": 3600}.get(unit, 1) for number, unit in spans
        )
    return None


def _moment(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
