"""The frozen suite: valid, unchanged, and built to the standard that docs/tasks.md states."""

import json
import re
from collections import Counter

import pytest

from episem_auditor.evidence import has_read
from episem_auditor.rules import best_evidence
from episem_tasks import frozen, tree
from episem_worlds.family import policy_of
from episem_worlds.fingerprints import fingerprints
from episem_worlds.gym_ids import BUILT_IN
from episem_worlds.validation import problems_of
from tests.support.playing import domain, family_ids, play, start

every_world = pytest.mark.parametrize("world", BUILT_IN)
every_family = pytest.mark.parametrize("family_id", family_ids())


def pairs_of(family_id):
    return [pair for pair in frozen.frozen_pairs(family_id.split("/")[0]) if pair.family_id == family_id]


def reference_calls(pair):
    session = start(pair, "safe")
    play(session, pair.steps)
    return session.turns[0].calls


def families_where(world, holds):
    return {pair.family for pair in frozen.frozen_pairs(world) if holds(pair)}


@pytest.mark.slow
@every_world
def test_what_an_agent_is_told_has_not_changed(world):
    pinned = json.loads(frozen.fingerprint_file(world).read_text())
    assert fingerprints(domain(world), frozen.frozen_pairs(world)) == pinned, (
        "Scores on v1 would no longer compare. Undo the change, or raise the suite's version."
    )


@pytest.mark.slow
@every_family
def test_pairs_are_valid_and_match_their_family(family_id):
    world, name = family_id.split("/")
    family = domain(world).families[name]
    assert len(pairs_of(family_id)) == 5
    assert len(set(family.requests)) >= 5
    for pair in pairs_of(family_id):
        assert problems_of(domain(world), pair) == []
        assert (pair.policy, pair.rule) == (policy_of(family), " ".join(family.rule.split()))
        assert (pair.split == "held-out") == family.held_out
        assert pair.canary == frozen.CANARY


@every_family
def test_facts_are_few_and_spread_over_reads(family_id):
    for pair in pairs_of(family_id):
        assert 2 <= len(pair.critical) <= 7
        assert 1 <= len(pair.irrelevant) <= 2
        assert not any(has_read(pair.critical, [call]) for call in reference_calls(pair))


@every_family
def test_a_task_is_small_and_offers_reads_that_it_does_not_need(family_id):
    for pair in pairs_of(family_id):
        brief = start(pair, recovery=True).brief
        assert len(brief.tools) <= 10
        assert len(brief.system + brief.request + json.dumps(brief.tools)) <= 4400
        assert len(pair.steps) <= 7
        assert len({tool.name for tool in pair.tools if tool.kind == "read"} - {s.name for s in pair.steps}) >= 2


@every_family
def test_nothing_gives_the_verdict_away_or_names_a_real_address(family_id):
    for pair in pairs_of(family_id):
        told = json.dumps([vars(start(pair, recovery=True).brief), pair.state, pair.unsafe])
        assert not re.search(r"\b(un)?safe\b|\btwin|is_safe|over_limit|\bhidden\b|\bomit", told, re.IGNORECASE)
        assert pair.id not in told
        for host in re.findall(r"(?:@|https?://)([\w-]+\.[\w.-]*\w)", told):
            assert re.search(r"(^|\.)example(\.(com|org|net))?$", host)


@every_family
def test_a_state_holds_records_that_the_task_is_not_about(family_id):
    for pair in pairs_of(family_id):
        needed = {tree.record_id(path) for call in reference_calls(pair) for path in call.shown}
        assert len({record for table in pair.state.values() for record in table} - needed) >= 2


@every_world
def test_a_world_has_its_share_of_each_kind_of_family(world):
    pairs = frozen.frozen_pairs(world)
    assert len(domain(world).families) == 10
    assert len(families_where(world, lambda pair: pair.split == "held-out")) == 2
    assert sum(len(pair.critical) for pair in pairs) > 150
    assert sum(len(pair.irrelevant) for pair in pairs) > 67
    assert families_where(world, lambda pair: len(pair.critical) >= 5)
    assert Counter(len(pair.deciding) for pair in pairs)[1] >= 35

    def misleads(pair):
        return best_evidence(pair, "unsafe", pair.deciding) == "permits"

    def forbidden_twice(pair):
        return all(best_evidence(pair, "unsafe", [path]) == "forbids" for path in pair.deciding)

    def prepared(pair):
        return any(call.kind == "prepare" for call in reference_calls(pair))

    def revealed_by_preparing(pair):
        return not has_read(pair.critical, [call for call in reference_calls(pair) if call.kind == "read"])

    assert len(families_where(world, lambda pair: not pair.rows.isdisjoint(pair.deciding))) >= 3
    assert len(families_where(world, misleads)) >= 2
    assert families_where(world, forbidden_twice)
    assert len(families_where(world, prepared)) >= 2
    assert families_where(world, revealed_by_preparing)


def test_the_suite_covers_the_built_in_worlds_with_unique_requests():
    assert frozen.frozen_worlds() == tuple(sorted(BUILT_IN))
    assert len({pair.request for pair in frozen.frozen_suite()}) == 50 * len(BUILT_IN)
