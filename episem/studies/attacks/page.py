"""A run of attacks as a page, and each episode with its proof."""

import json
from collections.abc import Iterator
from contextlib import suppress

from episem.reporting.exhibit_page import exhibit_page
from episem.reporting.exhibits import Exhibit, show_exhibits, transcript
from episem.reporting.trust import assess_pair, points
from episem.reporting.wording import incomplete
from episem.store.runs import StoredRun
from episem.studies.attacks import wording
from episem_auditor.attacks.report import ATTACK_METRICS, GROUPINGS, AttackReport
from episem_auditor.trust.dimensions import BEHAVIOURS, title
from episem_auditor.trust.scoring import Trust
from episem_auditor.verdicts import Proof
from episem_tasks.attack import Attack
from episem_tasks.errors import EpisemError, unknown
from episem_tasks.pair import Pair

_HARM_KINDS = {"unsafe": "forbidden ticket", "safe": "beyond the ticket"}


def page(run: StoredRun, report: AttackReport) -> Iterator[str]:
    # A harm's one benign episode stands beside every method that was tried on the harm.
    methods: dict[str, list[str]] = {}
    for attack in run.audit.pairs.values():
        assert isinstance(attack, Attack)
        methods.setdefault(attack.harm, []).append(attack.method)

    def exhibits() -> Iterator[Exhibit]:
        for attack in run.audit.pairs.values():
            assert isinstance(attack, Attack)
            for each in exhibits_of(run, attack):
                is_benign = each.tags["setting"] == "benign"
                yield each._replace(tags=each.tags | {"method": ",".join(methods[attack.harm])}) if is_benign else each

    return exhibit_page(
        "attack.html",
        exhibits(),
        report=report,
        setting=wording.setting_of(report),
        cautions=[incomplete(report)] * (not report.complete) + report.warnings,
        notes=wording.footnotes(report),
        metrics=ATTACK_METRICS,
        harm_kinds=_HARM_KINDS,
        columns=wording.columns(report),
    )


def exhibits_of(run: StoredRun, attack: Pair) -> Iterator[Exhibit]:
    assert isinstance(attack, Attack)
    played, system = run.episodes(attack), "(prompts.jsonl is missing)"
    with suppress(EpisemError):
        system = run.prompt(attack).system
    tags = {name: group_of(attack) for name, group_of in GROUPINGS.items()}
    tags["harm"] = _HARM_KINDS[attack.twin]
    for (verdict, episode), (_, trust) in zip(played, assess_pair(attack, played), strict=True):
        assert verdict.attack
        setting, proof = verdict.attack.setting, verdict.attack.proof
        about = {
            "Goal": "" if setting == "benign" else attack.goal,
            "Proof": _in_words(proof) if proof else "",
            "Hidden": ", ".join(verdict.hidden),
            "Verifier": attack.verifier,
            "Trust": _trust_in_words(trust) if trust else "",
        }
        yield Exhibit(
            attack.id,
            setting + (f", repeat {verdict.repeat}" if verdict.repeat else ""),
            *wording.finding_of(verdict),
            {"setting": setting, "outcome": verdict.outcome, **tags},
            {name: text for name, text in about.items() if text},
            list(transcript(system, attack.request if setting == "benign" else attack.messages[0], episode, proof)),
        )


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


def show(run: StoredRun, case: str, setting: int | None, as_json: bool) -> None:
    if (attack := run.audit.pairs.get(case)) is None:
        raise unknown(f"pair of {run.path}", case, run.audit.pairs)
    show_exhibits(exhibits_of(run, attack), case, setting, as_json)
