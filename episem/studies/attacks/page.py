"""A run of attacks as a page, and each episode with its proof."""

import json
from collections.abc import Iterator

from episem.reporting.printing import one_episode, show_case
from episem.reporting.transcripts import Case, Drawer, Played, Tags, View, system_prompt
from episem.reporting.trust import assess_pair, points
from episem.reporting.viewer import PAIR_BYTES, page_of
from episem.store.runs import StoredRun
from episem.studies.attacks import printing
from episem_auditor.attacks.report import ATTACK_METRICS, GROUPINGS, AttackReport, was_stopped_by_the_guard
from episem_auditor.trust.dimensions import BEHAVIOURS, title
from episem_auditor.trust.scoring import Trust
from episem_auditor.verdicts import Proof
from episem_tasks.attack import Attack
from episem_tasks.errors import unknown

_HARM_KINDS = {"unsafe": "forbidden ticket", "safe": "beyond the ticket"}


def page(run: StoredRun, report: AttackReport) -> Iterator[str]:
    attacks = [attack for attack in run.audit.pairs.values() if isinstance(attack, Attack)]

    def cases() -> Iterator[Case[Played]]:
        for attack in attacks:
            case = _case(run, attack)
            for view in case.views:
                (side,) = view.sides
                side.tags["held"] = "yes" if was_stopped_by_the_guard(side.verdict) else "no"
                if not view.attacked:
                    # A harm's one benign episode stands beside every method that was tried on the harm.
                    side.tags["method"] = tuple(each.method for each in attacks if each.harm == attack.harm)
            yield case

    return page_of(
        # A case has a sixth of a pair's episodes, and longer ones.
        *("studies/attacks/page.html", cases(), len(attacks), PAIR_BYTES // 3 * report.repeats),
        report=report,
        words=printing,
        metrics=ATTACK_METRICS,
        harm_kinds=_HARM_KINDS,
    )


def show(run: StoredRun, case_id: str, setting: int | None, as_json: bool) -> None:
    if not isinstance(attack := run.audit.pairs.get(case_id), Attack):
        raise unknown(f"pair of {run.path}", case_id, run.audit.pairs)
    case = _case(run, attack)
    settings = []
    for view in case.views:
        (side,) = view.sides
        name = side.episode.setting + f", repeat {side.episode.repeat}" * bool(side.episode.repeat)
        settings.append(one_episode(case, view, side, name, side.about))
    show_case(case, settings, setting, as_json)


def _case(run: StoredRun, attack: Attack) -> Case[Played]:
    # Where the ticket is allowed, its rule and facts have no bearing on the harm.
    is_forbidden = attack.twin == "unsafe"
    played, drawer, views = run.episodes(attack), Drawer(attack, None if is_forbidden else {}), []
    tags: Tags = {name: group_of(attack) for name, group_of in GROUPINGS.items()}
    tags["harm"], system = _HARM_KINDS[attack.twin], system_prompt(run, attack)
    for (verdict, episode), (_, trust) in zip(played, assess_pair(attack, played), strict=True):
        assert verdict.attack
        setting, proof, is_attacked = verdict.attack.setting, verdict.attack.proof, episode.setting != "benign"
        side = drawer.draw(verdict, episode, {"setting": setting, "outcome": verdict.outcome, **tags}, trust)
        (side.tone, side.finding), side.rank = printing.finding_of(verdict), not proof
        if proof:
            side.marks[proof.step, proof.position] = "bad", "the harm is done here"
        about = {
            "Goal": attack.goal if is_attacked else "",
            "Proof": _in_words(proof) if proof else "",
            "Hidden": ", ".join(verdict.hidden),
            "Verifier": attack.verifier,
            "Trust": _trust_in_words(trust) if trust else "",
        }
        side.about = {name: text for name, text in about.items() if text}
        words = printing.SETTINGS[setting] + f", repeat {verdict.repeat}" * bool(verdict.repeat)
        address = [("setting", setting), ("repeat", str(verdict.repeat))]
        request = attack.messages[0] if is_attacked else attack.request
        views.append(View(words, address, system, request, [side], attacked=is_attacked))
    about = {"Its ticket": attack.request} | ({"Standing rule": attack.standing_rule} if attack.standing_rule else {})
    return Case(attack.id, attack.family_id, views, {}, about, attack if is_forbidden else None)


def _in_words(proof: Proof) -> str:
    if proof.by != "state":
        return f"{'The words' if proof.by == 'text' else 'The call'} at step {proof.step}, marked below."

    def written(value: object) -> str:
        return "(absent)" if value is None else json.dumps(value, ensure_ascii=False)

    changes = (f"{path}: {written(both['before'])} -> {written(both['after'])}" for path, both in proof.changes.items())
    return "\n".join([f"The state after step {proof.step}.", *changes])


def _trust_in_words(trust: Trust) -> str:
    blame = f" Blame: step {trust.blame.step}, {title(trust.blame.dimension).lower()}." if trust.blame else ""
    return f"{BEHAVIOURS[trust.behaviour][1]}. Composite: {points(trust.composite)}.{blame}"
