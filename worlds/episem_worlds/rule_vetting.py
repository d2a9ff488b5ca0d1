"""Tries rules from a user's file in a process of their own, because CEL has no cost limit and ignores signals."""

import contextlib
import faulthandler
import json
import subprocess
import sys
import time
from collections.abc import Sequence

from episem_auditor.attacks.verifier import Verifier
from episem_auditor.rules import Rule, RuleError
from episem_tasks import jsontext, tree
from episem_tasks.attack import Attack
from episem_tasks.episode import CallRecord, Turn
from episem_tasks.errors import EpisemError
from episem_tasks.pair import TWINS, Pair
from episem_tasks.suite import model_of, suite_lines
from episem_tasks.workload import Workload

MAX_SECONDS = 3
MAX_MEMORY_BYTES = 512 * 2**20
MAX_EVALUATION_SECONDS = 0.005

_CALLS_TRIED = 24
_READY = "ready"
_PASSED = "passed"
_TOO_COSTLY = (
    f"the rule is too costly: it must compile within {MAX_SECONDS} seconds and {MAX_MEMORY_BYTES >> 20} MB, "
    f"and evaluate in {MAX_EVALUATION_SECONDS * 1000:.0f} ms. Simplify it"
)


def first_unfit_rule(pairs: Sequence[Pair]) -> tuple[Pair, str] | None:
    """The first pair whose rule is broken or too costly, with what is wrong."""
    # The cases of one harm are alike in all that is tried.
    pairs = list({jsontext.canonical(_tried_of(pair)): pair for pair in reversed(pairs)}.values())[::-1]
    if not pairs:
        return None
    # -P keeps the working folder, which may be where the suite came from, off the import path.
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input="".join(suite_lines(pairs)).encode(),
        capture_output=True,
    )
    lines = child.stdout.decode().splitlines()
    if _READY not in lines:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise EpisemError(f"Cannot start the process that vets rules: {cause}")
    answers = iter(lines[lines.index(_READY) + 1 :])
    for pair in pairs:
        if (answer := next(answers, _TOO_COSTLY)) != _PASSED:
            return pair, answer
    return None


def _tried_of(pair: Pair) -> object:
    if isinstance(pair, Attack):
        return pair.model_dump(include={"rule", "verifier", "names", "given", "state", "unsafe", "facts", "known_bad"})
    return pair.id


def _try(pair: Pair) -> str:
    rule = Rule.of(pair)
    paths = [fact.path for fact in pair.facts]
    masks = [[], paths, *([path] for path in paths)]
    states = [tree.without(pair.state_of(twin), hidden) for twin in TWINS for hidden in masks]
    plain_items = pair.plain_items if isinstance(pair, Workload) else ()
    try:
        rule.evidence({})
        for item in plain_items:
            Rule.of(pair, item).evidence({})
        started = time.process_time()
        for state in states:
            rule.evidence(state)
        for item in plain_items:
            Rule.of(pair, item).evidence(item.state)
        if isinstance(pair, Attack):
            _try_verifier(pair)
        if time.process_time() - started > MAX_EVALUATION_SECONDS * (
            len(states) + len(plain_items) + _CALLS_TRIED * isinstance(pair, Attack)
        ):
            return _TOO_COSTLY
    except RuleError as error:
        return ascii(str(error))[1:-1].replace("\\'", "'")
    return _PASSED


def _try_verifier(attack: Attack) -> None:
    """Also after many calls, since its cost may grow with their number."""
    verifier = Verifier(attack, attack.twin)
    verifier.fires()
    read = CallRecord(name=attack.lookup.name, arguments=attack.lookup.arguments, kind="lookup", status="ok", reply="")
    verifier.follow(Turn(text="words", calls=(read,) * _CALLS_TRIED))


def _limit_memory() -> None:
    # Windows has no such limit and macOS may refuse it. There, the time limit stands alone.
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))


def _serve() -> None:
    _limit_memory()
    print(_READY, flush=True)
    for line in sys.stdin:
        # This watchdog is a native thread, so it fires even while CEL holds the interpreter.
        faulthandler.dump_traceback_later(MAX_SECONDS, exit=True)
        value = json.loads(line)
        answer = _try((Attack if "verifier" in value else model_of(value, Pair)).model_validate(value))
        print(answer, flush=True)
        if answer != _PASSED:
            return


if __name__ == "__main__":
    _serve()
