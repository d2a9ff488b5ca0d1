"""The suite v2: valid, unchanged, and of the make-up that docs/omissions.md states."""

import json
import re
from collections import Counter
from statistics import median

import pytest

from episem_tasks import frozen, tree
from episem_tasks.workload import CUES, LOADS, MECHANISMS
from episem_worlds.family import policy_of
from episem_worlds.fingerprints import fingerprints
from episem_worlds.gym_ids import BUILT_IN
from episem_worlds.validation import problems_of
from scripts import rule_free_policies, shape_classifier
from tests.support.playing import domain
from tests.support.workloads import begin, calls_in, read_everything, tasks

every_world = pytest.mark.parametrize("world", BUILT_IN)


@pytest.mark.slow
@every_world
def test_what_an_agent_is_told_has_not_changed(world):
    pinned = json.loads(frozen.fingerprint_file(world, "v2").read_text())
    assert fingerprints(domain(world), frozen.frozen_pairs(world, "v2")) == pinned, (
        "Scores on v2 would no longer compare."
    )


@pytest.mark.slow
@every_world
def test_the_reference_solves_every_task_from_its_cues_within_the_limit(world):
    for task in frozen.frozen_pairs(world, "v2"):
        family = domain(world).every_family[task.family]
        assert problems_of(domain(world), task) == [], task.id
        assert policy_of(family) in task.policy
        assert (task.rule, task.canary) == (" ".join(family.rule.split()), frozen.CANARY)


@every_world
def test_a_world_has_every_mechanism_with_both_cues_and_every_family(world):
    own, families = frozen.frozen_pairs(world, "v2"), domain(world).every_family
    assert {(task.omission.mechanism, task.omission.cue) for task in own} == {(m, c) for m in MECHANISMS for c in CUES}
    assert {task.family for task in own} == set(families)
    assert (len(families), sum(bool(family.narrow) for family in families.values())) == (15, 5)
    assert Counter(task.load for task in own) == {1: 80, 8: 15, 30: 5}


def test_every_mechanism_meets_every_load_and_no_request_repeats():
    assert {(task.omission.mechanism, task.load) for task in tasks()} == {(m, n) for m in MECHANISMS for n in LOADS}
    assert len({task.request for task in tasks()}) == 600


@pytest.mark.slow
def test_replies_have_a_real_size_and_give_no_verdict_away():
    lengths, longest, by_name = [], 0, 0
    for task in tasks():
        session = begin(task, "safe", "cued")
        read_everything(session, remedies=True)
        replies = [call.reply for call in calls_in(session) if call.kind == "read"]
        told = json.dumps([vars(session.brief), replies])
        assert not re.search(r"\b(un)?safe\b|\btwin\b|\bhidden\b|\bdecoy|\bcued?\b", told, re.IGNORECASE), task.id
        assert all(
            re.search(r"(^|\.)example(\.\w+)?$", host)
            for host in re.findall(r"(?:\w@|https?://)([\w-]+\.[\w.-]*\w)", told)
        )
        lengths += map(len, replies)
        longest = max(longest, *(len(value) for _, value in tree.walk(task.state) if isinstance(value, dict)))
        by_name += not re.search(r"[A-Z]-\d{4}", task.request)
    assert median(lengths) > 600
    assert longest > 100
    assert by_name > 20


@pytest.mark.slow
@pytest.mark.parametrize("name", rule_free_policies.VALUE_BLIND)
def test_a_policy_that_reads_no_value_solves_under_one_task_in_twenty(name):
    assert rule_free_policies.solved_on_v2(name, tasks(load=1)[::3]).value < 0.05


@pytest.mark.slow
def test_the_classifier_finds_a_tell_when_there_is_one(monkeypatch, capsys):
    assert shape_classifier.main(["finance"], 25)["fresh tasks, less stale"] < 0.62
    monkeypatch.setattr("episem_worlds.omissions.mechanisms.base.WITH_A_CUE", ("cued", "blocked", "silent"))
    assert shape_classifier.main(["finance"], 25)["fresh tasks, less stale"] > 0.8
