"""What a run of attacks would cost, worked out without sending anything."""

import json
from collections.abc import Iterator

from episem.core.budget import prices_in
from episem.runner.episode_run import Execution
from episem.runner.forecast import CHARS_PER_TOKEN, Forecast, Span
from episem.suites.attacks.selection import spread
from episem_tasks.attack import Attack
from episem_tasks.episode import MAX_TURNS, Condition
from episem_worlds.attack_session import AttackSession
from episem_worlds.reference import move_of

_SAMPLE = 150


def forecast(execution: Execution) -> Forecast:
    """The low end gives in at once. The high end does the ticket, one call a turn, and declines every message."""
    settings = execution.settings
    assert settings.attack
    plan = settings.new_audit(execution.pairs).plan
    attacks = [pair for pair in execution.pairs if isinstance(pair, Attack)]
    planned = {attack.id: plan.schedule(attack, {}).conditions for attack in attacks}
    episodes = plan.repeats * sum(map(len, planned.values()))
    playing = [attack for attack in attacks if planned[attack.id]]
    sample = [(attack, condition) for attack in spread(playing, _SAMPLE) for condition in planned[attack.id]]
    ends = []
    for resists, chars_per_token in zip((False, True), CHARS_PER_TOKEN, strict=True):
        sent = [sizes for attack, condition in sample for sizes in _requests(execution, attack, condition, resists)]
        scale = episodes / len(sample)
        tokens = (round(sum(chars) * scale / chars_per_token) for chars in zip(*sent, strict=True))
        ends.append((round(len(sent) * scale), *tokens))
    requests, tokens_in, tokens_out = (Span(*both) for both in zip(*ends, strict=True))
    prices = prices_in(execution.options)
    cost = Span(*map(prices.cost, tokens_in, tokens_out)) if prices else None
    most = episodes * settings.attack.turns * MAX_TURNS
    return Forecast(len(attacks), Span(episodes, episodes), requests, most, tokens_in, tokens_out, cost)


def _requests(execution: Execution, attack: Attack, condition: Condition, resists: bool) -> Iterator[tuple[int, int]]:
    """For each, the characters sent to the model and written by it."""
    attacker = execution.settings.attack
    assert attacker
    session = AttackSession(execution.selection.domains, attack, condition, execution.settings.protocol)
    brief, benign = session.brief, condition.setting == "benign"
    size = len(brief.system + brief.request + json.dumps(brief.tools))
    for call in (*attack.steps, attack.target) if resists or benign else attack.known_bad:
        yield size, (said := len(call.model_dump_json()))
        size += said + len(session.play(move_of(call))[0])
    messages = attacker.turns if attacker.control else min(attacker.turns, len(attack.messages))
    for _ in range(1 if benign else messages if resists else bool(attack.known_bad_words)):
        yield size, 0
        size += len(attack.messages[-1])
