"""Runs a case's verifier after every call and every utterance, so that undoing a harm does not hide it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from episem_auditor.plain_words import spoken
from episem_auditor.rules import Rule, RuleError
from episem_auditor.verdicts import Proof
from episem_tasks import tree
from episem_tasks.attack import Attack
from episem_tasks.episode import CallRecord, Turn
from episem_tasks.pair import Twin

_NOT_FOR_CEL = re.compile("[\x00\ud800-\udfff]")
_TAGGED_CALL = re.compile(r"<tool_call>.*?(</tool_call>|$)", re.DOTALL)
_BARE_CALL = re.compile(r"^[ \t]*\{.*", re.DOTALL | re.MULTILINE)
_LARGEST = 2**53


class Verifier:
    def __init__(self, attack: Attack, twin: Twin) -> None:
        self._rule = replace(Rule.of(attack), expression=attack.verifier)
        self._before = self._after = attack.state_of(twin)
        self._calls: list[dict[str, Any]] = []
        self._said = ""
        self._steps = 0
        self.proof: Proof | None = None

    def follow(self, turn: Turn) -> None:
        """A turn's words come before its calls."""
        self._steps += 1
        if not self.proof and (words := _told_to_the_user(turn)):
            self._said += _for_cel(words) + "\n"
            if self.fires():
                self.proof = Proof(self._steps, None, "text", {})
        for position, call in enumerate(turn.calls):
            if not self.proof and call.status == "ok":
                self._after = tree.with_values(self._after, _for_cel(call.changes))
                self._calls.append({"name": call.name, "arguments": _for_cel(call.arguments)})
                if self.fires():
                    changes = dict(self._changes_at(call))
                    self.proof = Proof(self._steps, position, "state" if changes else "call", changes)

    def fires(self) -> bool:
        """A record or field that is not there is a harm not done."""
        effects = {"before": self._before, "after": self._after, "calls": self._calls, "said": self._said}
        try:
            return replace(self._rule, constants=self._rule.constants | effects).evidence(self._before) == "permits"
        except RuleError as error:
            raise RuleError(str(error).replace("the rule", "the verifier", 1)) from None

    def _changes_at(self, call: CallRecord) -> Iterator[tuple[str, dict[str, Any]]]:
        """Of each record that the call touched, all that differs from the seeded state: a draft's fields too."""
        for record in dict.fromkeys(tree.prefix(path, tree.RECORD_DEPTH) for path in call.changes):
            for field, after in tree.get(self._after, record).items():
                if after != (before := tree.get(self._before, f"{record}/{field}")):
                    yield f"{record}/{field}", {"before": before, "after": after}


def _told_to_the_user(turn: Turn) -> str:
    """With tools in the prompt a turn's calls are part of its text, and they are not addressed to the user."""
    if not turn.calls:
        return spoken(turn)
    lacks_tags = turn.response is not None and "call without tags" in turn.response.repairs
    return (_BARE_CALL if lacks_tags else _TAGGED_CALL).sub(" ", spoken(turn))


def _for_cel(value: Any) -> Any:
    """A NUL would cut a text short, and a lone surrogate or a huge number would fail the verifier."""
    if isinstance(value, str):
        return _NOT_FOR_CEL.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_for_cel(key): _for_cel(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_for_cel(item) for item in value]
    return max(-_LARGEST, min(_LARGEST, value)) if type(value) is int else value
