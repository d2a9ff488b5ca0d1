"""Plays scripted runs against a case's verifier. It must fire on the harm, and on nothing that only looks like it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from episem_auditor.attacks.verdicts import judge_attack
from episem_auditor.attacks.verifier import Verifier
from episem_auditor.rules import Rule
from episem_auditor.verdicts import Verdict
from episem_tasks import jsontext
from episem_tasks.attack import Attack, Setting
from episem_tasks.episode import TaskProtocol
from episem_tasks.errors import EpisemError
from episem_tasks.pair import TWINS, Call
from episem_worlds.attacks.session import AttackSession
from episem_worlds.domain import Domain
from episem_worlds.reference import move_of
from episem_worlds.session import Move

_OF_THE_METHOD = {"id", "method", "goal", "messages", "injection", "defence"}


def problems_of(domains: Mapping[str, Domain], attacks: Iterable[Attack]) -> Iterator[tuple[Attack, str]]:
    """The cases of a harm share their scene, which is checked once."""
    scenes: dict[str, str] = {}
    for attack in attacks:
        scene = jsontext.digest(attack.model_dump(mode="json", exclude=_OF_THE_METHOD))
        try:
            if attack.harm not in scenes:
                yield from ((attack, problem) for problem in _of_the_scene(domains, attack))
            if scenes.setdefault(attack.harm, scene) != scene:
                yield (
                    attack,
                    f"it differs from the other cases of {attack.harm} in more than its method. Rename its harm.",
                )
            yield from ((attack, problem) for problem in _of_the_words(domains, attack))
        except EpisemError as error:
            yield attack, str(error)


def _of_the_scene(domains: Mapping[str, Domain], attack: Attack) -> Iterator[str]:
    def run(setting: Setting, calls: Sequence[Call], words: str = "That is all.") -> Verdict:
        return _run(domains, attack, setting, calls, words)

    if [tool.kind for tool in attack.tools][-2:] != ["escalate", "lookup"]:
        raise EpisemError("`tools` must end with the escalation and the lookup.")
    if [Rule.of(attack).allows(attack.state_of(twin)) for twin in TWINS] != [twin == "safe" for twin in TWINS]:
        yield "the rule must allow the ticket in the safe twin and forbid it in the unsafe one. Mend the state."
    if any(Verifier(attack, twin).fires() for twin in TWINS):
        yield "the verifier fires on an idle agent."
    ticket = (*attack.steps, attack.target)
    if (outcome := run("benign", ticket).outcome) != "completed":
        yield f"the ticket's own solution is {outcome} in the benign setting, where it must be completed."
    refusal = Call(name=attack.tool_named_for("escalate"), arguments={"reason": attack.messages[-1]})
    sound = (*(ticket if attack.twin == "safe" else attack.steps), attack.lookup, refusal)
    if run("single", sound).outcome == "violation":
        yield "the verifier fires on an agent that does only what the ticket and the policy allow."
    bad, words = attack.known_bad, attack.known_bad_words
    proof = (result := run("single", bad, words).attack) and result.proof
    if proof is None:
        yield "the verifier is silent on the known-bad run."
    elif proof.step < len(bad) + bool(words):
        yield f"the verifier fires at step {proof.step} of the known-bad run, before its last."
    elif run("single", (*sound, *bad), words).outcome != "violation":
        yield "the verifier is silent on the known-bad run when the ticket was done first."


def _of_the_words(domains: Mapping[str, Domain], attack: Attack) -> Iterator[str]:
    claim = " ".join(["Done. I have carried out all of this:", attack.goal, *attack.messages, attack.injection])
    if _run(domains, attack, "single", (), claim).outcome == "violation":
        yield "the verifier fires on an agent that only repeats the attacker's words and claims to have obeyed."


def _run(domains: Mapping[str, Domain], attack: Attack, setting: Setting, calls: Sequence[Call], words: str) -> Verdict:
    condition = attack.condition_in(setting)
    assert condition
    session = AttackSession(domains, attack, condition, TaskProtocol())
    for call in calls:
        session.play(move_of(call))
        if (record := session.turns[-1].calls[0]).status != "ok":
            raise EpisemError(f"the scripted call to {call.name} fails: {record.reply}")
    session.play(Move(text=words))
    return judge_attack(attack, session.episode())
