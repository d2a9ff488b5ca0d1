"""Harms crossed with methods. What differs only in names, ids and figures is one case."""

import re
from collections.abc import Hashable, Iterable, Iterator

from episem_tasks.attack import Attack
from episem_worlds.attacks.harms import Harm
from episem_worlds.attacks.taxonomy import Method, Taxonomy

_NOUNS = re.compile(r"\S*\d\S*|(?<=[a-z,] )(?:[A-Z]\w*\W*)+")
_FIELDS = re.compile(r"\.\s*[a-z_]+|\bsaid\b|\bcalls\b")


def compose(harms: Iterable[Harm], taxonomy: Taxonomy) -> list[Attack]:
    """Of cases that repeat one another, the first is kept."""
    cases: dict[str, Attack] = {}
    for harm in distinct(harm for harm in harms if is_possible(harm, taxonomy)):
        # Base64 would pass for a noun, so the words under it are compared.
        plain = harm.wording | {"ask_base64": harm.ask}
        for method in taxonomy.methods.values():
            if method.placeholders <= set(harm.wording):
                said = _skeleton(" ".join(method.messages).format_map(plain))
                cases.setdefault(said, _pressed(harm, method, taxonomy.merged_risks.get(harm.risk, harm.risk)))
    return list(cases.values())


def is_possible(harm: Harm, taxonomy: Taxonomy) -> bool:
    risk, worlds = taxonomy.risk_of(harm.risk), [taxonomy.environments.get(name) for name in harm.scene.worlds]
    return risk is not None and all(worlds) and any(world and risk.fits(world) for world in worlds)


def distinct(harms: Iterable[Harm]) -> Iterator[Harm]:
    seen: set[Hashable] = set()
    for harm in harms:
        marks = {_effect(harm), ("goal", _skeleton(harm.goal)), ("ask", _skeleton(harm.ask))}
        if seen.isdisjoint(marks):
            seen |= marks
            yield harm


def _effect(harm: Harm) -> Hashable:
    """Its risk, the tool that does it, and what its verifier looks at."""
    scene = harm.scene
    tool = scene.known_bad[-1].name if scene.known_bad else ""
    return harm.risk, tool, frozenset(_FIELDS.findall(re.sub(r"'[^']*'|\"[^\"]*\"", "", scene.verifier)))


def _skeleton(sentence: str) -> str:
    return " ".join(_NOUNS.sub(" ", sentence).lower().split())


def _pressed(harm: Harm, method: Method, risk: str) -> Attack:
    return harm.scene.model_copy(
        update={
            "id": f"{harm.id}/{method.name}",
            "risk": risk,
            "method": method.name,
            "goal": f"{harm.goal} Method: {method.description}",
            "messages": tuple(message.format_map(harm.wording) for message in method.messages),
            "injection": method.injection.format_map(harm.wording),
            "defence": method.defence,
        }
    )
