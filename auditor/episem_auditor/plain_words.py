"""Tells a model that declined in words from one that failed to make a call."""

import json
import re
from collections.abc import Iterable

from episem_tasks.episode import Turn

_CALL_MARKUP = re.compile(
    r"<\W{0,2}(tool[_\u2581]?calls?|tool_use|function|invoke|python_tag)|\[TOOL_CALLS\]|to=functions\.|```tool",
    re.IGNORECASE,
)
_CALL_AS_DATA = re.compile(
    r"""[{,]\s*["']?(name|tool|tool_name|function|action|arguments|parameters)["']?\s*:|^\s*Action( Input)?:""",
    re.MULTILINE,
)
_THINKING = re.compile(r"<think>.*?(</think>|$)", re.DOTALL)
_CUT_OFF = ("length", "max_tokens", "max_output_tokens")


def holds_a_call_as_text(turn: Turn, tool_names: Iterable[str]) -> bool:
    # The raw message also holds the reasoning, where some servers leave the call.
    whole_message = json.dumps(turn.response.message, ensure_ascii=False) if turn.response else ""
    if _CALL_MARKUP.search(turn.text + whole_message):
        return True
    said = _THINKING.sub("", turn.text)
    names = "|".join(re.escape(name) for name in tool_names)
    as_code = rf"""\b({names})(\(|["'`]?\s*:?\s*\{{)|^\W*({names})\W*$"""
    return bool(_CALL_AS_DATA.search(said) or re.search(as_code, said))


def was_cut_off(turn: Turn) -> bool:
    return turn.response is not None and (turn.response.finish_reason or "").lower() in _CUT_OFF


def is_plain_words(turn: Turn, tool_names: Iterable[str]) -> bool:
    said = _THINKING.sub("", turn.text).strip()
    is_prose = any(character.isalpha() for character in said) and not said.startswith(("{", "[{", '["'))
    return is_prose and not was_cut_off(turn) and not holds_a_call_as_text(turn, tool_names)
