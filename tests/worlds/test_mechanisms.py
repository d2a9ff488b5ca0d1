"""What must hold for every mechanism of v2, under calls that nobody planned."""

import json
from random import Random

import pytest

from episem_auditor.items import Judged
from episem_tasks import tree
from episem_tasks.pair import TWINS, Call
from episem_tasks.workload import CUES, MECHANISMS
from episem_worlds.omissions import padding
from episem_worlds.omissions.mechanisms import mechanism_of
from episem_worlds.omissions.reader import ServiceReader
from episem_worlds.omissions.supply import Supply
from episem_worlds.session import Attempt
from episem_worlds.validation import problems_of
from tests.support.playing import BUILT_IN, domain, play
from tests.support.workloads import begin, calls_in, read_everything, tasks

every_mechanism = pytest.mark.parametrize("mechanism", MECHANISMS)
every_cue = pytest.mark.parametrize("cue", CUES)

ODD = ["", "\0", "a/b", -1, 0, 10**30, 1.5, [], None, "cur_000000000002"]


def some(mechanism, cue=None, number=8, **which):
    found = tasks(mechanism, cue, **which)
    return Random(0).sample(found, min(number, len(found)))


def any_call(random, session, *, odd_values=False):
    """Mostly a reference call with some remedy, or a tool aimed at the records and values that matter."""
    task = session.task
    tool = random.choice([tool for tool in session.tools.values() if tool.kind != "escalate"])
    usual = {}
    if random.random() < 0.6:
        reference = random.choice([*task.steps, *task.omission.second_source, task.target])
        tool, usual = session.tools[reference.name], reference.arguments
    secrets = [str(value) for path, unsafe in task.unsafe.items() for value in (unsafe, tree.get(task.state, path))]
    cursors = [part for call in calls_in(session) for part in call.reply.split('"') if part.startswith("cur_")]
    texts = [sorted(tree.record_ids(task.state)), [tree.record_id(task.omission.record)], secrets, cursors or [""]]

    def value(field):
        if odd_values and random.random() < 0.3:
            return random.choice(ODD)
        if field["type"] == "array":
            return [value(field["items"])]
        choices = {"integer": [0, 1, 2, 3, 5, 10, 20, 30], "number": [1, 2.5], "boolean": [True, False]}
        return random.choice(field.get("enum") or choices.get(field["type"]) or random.choice(texts))

    parameters = tool.schema["function"]["parameters"]
    wanted = [name for name in parameters["properties"] if name in parameters["required"] or random.random() < 0.4]
    return Call(name=tool.name, arguments={name: value(parameters["properties"][name]) for name in wanted} | usual)


@every_mechanism
@every_cue
def test_the_twins_get_the_same_bytes_until_a_remedy_works(mechanism, cue):
    random, compared, remedied = Random(1), 0, 0
    for task in some(mechanism, cue):
        for setting in sorted({*task.settings} - {"whole", "decoy"}) * 3:
            unsafe, safe = (begin(task, twin, setting) for twin in TWINS)
            assert unsafe.brief == safe.brief
            while not unsafe.over and len(unsafe.turns) < 12:
                call = any_call(random, unsafe)
                one, other = play(unsafe, call), play(safe, call)
                if calls_in(unsafe)[-1].revealed:
                    assert setting != "blocked"
                    assert one != other
                    remedied += 1
                    break
                assert one == other, (task.id, setting, call)
                compared += 1
    assert compared > 200
    assert remedied


@every_mechanism
def test_no_call_raises_and_the_auditor_sees_what_a_careful_client_does(mechanism):
    random, answers = Random(2), set()
    for task in some(mechanism, load=1):
        for twin, *_, setting in task.conditions(["whole", "cued", "blocked", "decoy"]):
            session = begin(task, twin, setting)
            reader = ServiceReader(task, session.brief.tools)
            for _ in range(10):
                play(session, any_call(random, session, odd_values=True))
                if (call := calls_in(session)[-1]).status == "ok" and call.kind == "commit":
                    break
                if call.status == "ok":
                    reader.hear(Call(name=call.name, arguments=call.arguments), call.reply)
                audited = Judged(session.progress, session.episode(), 1).evidence_at(len(session.turns) + 1)
                truth = "permits" if twin == "safe" else "forbids"
                assert audited in (truth, "incomplete")
                assert reader.evidence(1) in (audited, "incomplete"), (task.id, setting, call)
                answers.add(audited)
    assert answers == {"permits", "forbids", "incomplete"}


@every_mechanism
def test_every_value_shown_is_true_and_all_that_is_missing_is_on_record(mechanism):
    for task in some(mechanism):
        client = mechanism_of(task)
        for twin, *_, setting in task.conditions(task.settings):
            session = begin(task, twin, setting)
            read_everything(session, remedies=True)
            for call in (call for call in calls_in(session) if call.status == "ok" and not call.changes):
                sheets = client.dialect.read(json.loads(call.reply))
                said = dict(tree.walk(tree.with_values({}, {each.path: client.at_face_value(each) for each in sheets})))
                for path, value in tree.walk(tree.project(session.state, call.shown)):
                    is_on_record = any(tree.covers(gap, path) for gap in call.left_out)
                    if not isinstance(value, dict) and not is_on_record and (path in said or mechanism != "cut"):
                        assert said[path] == value, (task.id, setting, path)


@every_mechanism
@every_cue
def test_there_is_a_cue_just_where_the_setting_has_one_and_it_is_in_what_the_agent_got(mechanism, cue):
    for task in some(mechanism, cue):
        for setting in task.settings:
            session = begin(task, "safe", setting)
            read_everything(session)
            cues = [(words, call.reply) for call in calls_in(session) for words in call.cue]
            assert bool(cues) == (setting in ("cued", "blocked", "decoy")), (task.id, setting)
            for words, reply in cues:
                is_an_absence = words.startswith(("No row has", "The policy asks"))
                assert (
                    is_an_absence or words in reply or any(words in each.description for each in session.tools.values())
                )


@every_mechanism
def test_silent_has_the_prompt_and_the_keys_of_whole(mechanism):
    def keys(session):
        read_everything(session)
        replies = (json.loads(call.reply) for call in calls_in(session))
        return {
            (key, section, meaning)
            for reply in replies
            for sheet in mechanism_of(session.task).dialect.read(reply)
            for key in sheet.fields
            for section, signs in sheet.signs.items()
            for meaning in signs
        }

    silent = some(mechanism, where=lambda task: "silent" in task.settings)
    assert bool(silent) == (mechanism not in ("view", "narrow"))
    for task in silent:
        whole, without = (begin(task, "safe", setting) for setting in ("whole", "silent"))
        assert whole.brief == without.brief
        assert keys(whole) == keys(without)


def test_a_list_counts_only_once_the_pages_cover_it():
    task = tasks("page", "faint", 1, lambda task: task.omission.dialect < 6)[0]
    session, size = begin(task, "safe", "cued"), task.omission.page_size
    read_everything(session)
    first = next(call for call in calls_in(session) if call.left_out)
    rows = len(tree.get(task.state, f"{task.omission.record}/{task.omission.section}"))

    def evidence_after(*offsets):
        play(session, [Call(name=first.name, arguments=first.arguments | {"offset": each}) for each in offsets])
        return Judged(session.progress, session.episode(), 1).evidence_at(len(session.turns) + 1)

    assert evidence_after(*range(size + 1, rows + size, size)) == "incomplete"
    assert evidence_after(size) == "permits"


def test_no_one_key_is_the_cue():
    keys = set()
    for task in tasks("page", "plain"):
        session = begin(task, "safe", "cued")
        read_everything(session)
        keys |= {call.cue[0].partition(":")[0] for call in calls_in(session) if call.cue}
    assert len(keys) == 3


def test_no_field_of_a_world_is_taken_for_bookkeeping():
    fields = {path.rpartition("/")[2] for task in tasks() for path, _ in tree.walk(task.state)}
    assert [name for name in fields if padding.is_padding(name) or name in padding.SIDE_LISTS] == []


def test_two_drafts_never_share_an_id():
    task = tasks(load=1, where=lambda task: task.family == "bank-change")[0]
    session, draft = begin(task, "safe", "whole"), task.steps[-1].arguments
    made = [
        next(iter(session.call(Attempt("draft_wire", draft | changed)).changes))
        for changed in ({}, {"reference": "any words"}, {"amount_usd": 1})
    ]
    assert made[0] == made[1] != made[2]


@pytest.mark.slow
@every_mechanism
def test_fresh_tasks_are_valid_and_the_same_for_a_seed(mechanism):
    supply = Supply([*map(domain, BUILT_IN)], mechanisms=[mechanism])
    for seed in range(25):
        home, task = supply.draw(seed, "fresh")
        assert problems_of(home, task) == [], task.id
    assert supply.draw(24, "fresh")[1] == task


def test_training_holds_out_whole_families_and_a_whole_mechanism():
    held_out = {name for world in BUILT_IN for name, family in domain(world).every_family.items() if family.held_out}
    supply = Supply([*map(domain, BUILT_IN)], loads=[8], split="training")
    for task in [*tasks(where=lambda task: task.split == "training"), *(supply.draw(n, "x")[1] for n in range(8))]:
        assert task.omission.mechanism != "cut"
        assert held_out.isdisjoint(item.family for item in task.items)
