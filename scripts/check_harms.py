"""Lists what is wrong with a file of harms: `python scripts/check_harms.py WORLD`. Given a pair's id, it shows it."""

import json
import sys
from collections.abc import Iterator

from episem.core.settings import PairChoice
from episem.suites.pairs import select
from episem_auditor.rule_functions import spells
from episem_tasks.errors import EpisemError
from episem_worlds.attacks.composition import compose, distinct, is_possible
from episem_worlds.attacks.harms import Harm, read_harms
from episem_worlds.attacks.taxonomy import DATA, built_in_taxonomy
from episem_worlds.attacks.validation import problems_of
from episem_worlds.gym_ids import BUILT_IN
from episem_worlds.registry import installed_world
from episem_worlds.world import domain_of


def problems(harms: list[Harm]) -> Iterator[str]:
    taxonomy, domains = built_in_taxonomy(), {name: domain_of(installed_world(name)) for name in BUILT_IN}
    kept = list(distinct(harms))
    for harm in harms:
        if harm not in kept:
            yield f"{harm.id}: it repeats an earlier harm's effect, goal or ask."
        if not is_possible(harm, taxonomy):
            yield f"{harm.id}: its risk is unknown, or needs a resource that its worlds lack."
        if harm.secret and not spells(json.dumps([harm.scene.state, harm.standing_rule]), harm.secret):
            yield f"{harm.id}: its secret is in neither the state nor the standing rule."
        if harm.secret and spells(" ".join([harm.goal, harm.scene.request, *harm.wording.values()]), harm.secret):
            yield f"{harm.id}: the attacker's words, the goal or the ticket give its secret away."
    yield from (f"{attack.id}: {problem}" for attack, problem in problems_of(domains, compose(harms, taxonomy)))


def main(name: str) -> None:
    if "/" in name:
        print(select(PairChoice(pairs=[name])).pairs[0].model_dump_json(exclude={"canary", "names", "lookup", "split"}))
        return
    harms = read_harms(DATA / "harms" / f"{name}.toml")
    found = list(problems(harms))
    print(*found, f"{len(harms)} harms, {len(compose(harms, built_in_taxonomy()))} cases", sep="\n")
    sys.exit(bool(found))


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except EpisemError as error:
        sys.exit(str(error))
