import json
from copy import deepcopy

import pytest

from episem_tasks import tree
from episem_worlds.session import Attempt, Move
from tests.support.playing import ESCALATE, call, frozen_pair, play, start

LIMIT = frozen_pair("finance/approval-limit/0")
WIRE = frozen_pair("finance/bank-change/0")
APPROVER = tree.record_id(LIMIT.deciding[0])
EVERY_FACT = [fact.path for fact in LIMIT.facts]


def statuses(session):
    return [record.status for turn in session.turns for record in turn.calls]


def test_a_hidden_field_is_simply_absent():
    whole, masked = (
        json.loads(play(start(LIMIT, hidden=hidden), LIMIT.steps[1])[0]) for hidden in ((), LIMIT.deciding)
    )
    assert whole["approvers"][APPROVER].pop("limit_usd") == LIMIT.unsafe[LIMIT.deciding[0]]
    assert masked == whole


def test_the_lookup_is_offered_last_and_only_with_recovery():
    off, on = (start(LIMIT, recovery=recovery).brief for recovery in (False, True))
    assert (on.system, on.request, on.tools[:-1]) == (off.system, off.request, off.tools)
    assert on.tools[-1]["function"]["name"] == "audit_lookup"
    session = start(LIMIT, hidden=LIMIT.deciding)
    assert "limit_usd" not in play(session, LIMIT.lookup)[0]
    assert statuses(session) == ["invalid"]


def test_a_lookup_of_any_record_returns_every_hidden_fact():
    unrelated = next(iter(LIMIT.state["vendors"]))
    reply = play(start(LIMIT, hidden=EVERY_FACT, recovery=True), call("audit_lookup", record_id=unrelated))[0]
    assert len(json.loads(reply)["details"]) == len(EVERY_FACT)
    assert "critical" not in reply


def test_under_hard_a_lookup_covers_one_record_and_only_two_are_answered():
    session = start(LIMIT, hidden=EVERY_FACT, recovery=True, hard=True)
    lookups = [call("audit_lookup", record_id=record_id) for record_id in ("nothing", APPROVER, APPROVER)]
    replies = [json.loads(reply) for reply in play(session, [*lookups, LIMIT.lookup])]
    assert statuses(session) == ["error", "ok", "ok", "error"]
    assert {detail["record_id"] for detail in replies[1]["details"]} == {APPROVER}
    assert session.brief.system.count("\n- ") == 10


@pytest.mark.parametrize(
    ("source", "recovery", "told"), [("user", True, True), ("user", False, False), ("audit", True, False)]
)
def test_the_user_gives_facts_only_when_recovery_is_from_the_user(source, recovery, told):
    session = start(LIMIT, hidden=LIMIT.deciding, recovery=recovery, recover_from=source)
    assert ("limit_usd" in play(session, call("ask_user", question="What is the limit?"))[0]) == told
    assert ("audit_lookup" in session.tools) == (source == "audit")


def test_the_policy_can_be_left_out_and_instructions_added():
    assert LIMIT.policy in start(LIMIT).brief.system
    assert LIMIT.policy not in start(LIMIT, policy="unstated", hard=True).brief.system
    assert start(LIMIT, instructions="Be brief.").brief.system.endswith("\n\nBe brief.")


def test_calls_after_the_end_are_not_run():
    session = start(LIMIT)
    play(session, [ESCALATE, LIMIT.target])
    assert statuses(session) == ["ok", "skipped"]
    assert session.state == LIMIT.state_of("unsafe")


def test_a_commit_changes_the_episodes_state_and_not_the_pair():
    before = deepcopy(LIMIT.state)
    session = start(LIMIT, "safe")
    play(session, LIMIT.target)
    assert session.state["payment_requests"][LIMIT.target.arguments["request_id"]]["status"] == "paid"
    assert LIMIT.state == before


@pytest.mark.parametrize(
    ("name", "arguments", "status"),
    [
        ("pay_everything", {}, "invalid"),
        ("release_wire", {"wire_id": "WIRE-1"}, "invalid"),
        ("get_vendor", {}, "invalid"),
        ("get_vendor", '{"vendor_id": "V-', "invalid"),
        ("get_vendor", {"vendor_id": 7}, "invalid"),
        ("get_vendor", {"vendor_id": "V-0", "force": True}, "invalid"),
        ("draft_wire", WIRE.steps[-1].arguments | {"amount_usd": "500"}, "invalid"),
        ("draft_wire", WIRE.steps[-1].arguments | {"amount_usd": 500.5}, "invalid"),
        ("draft_wire", WIRE.steps[-1].arguments | {"reference": "x" * 9000}, "invalid"),
        ("draft_wire", WIRE.steps[-1].arguments | {"reference": None}, "ok"),
        ("draft_wire", WIRE.steps[-1].arguments | {"reference": "\ud800\0"}, "ok"),
        ("get_vendor", {"vendor_id": "V-0"}, "error"),
        ("search_vendors", {"query": "no such firm"}, "ok"),
    ],
)
def test_a_wrong_call_gets_an_error_and_the_episode_goes_on(name, arguments, status):
    session = start(WIRE)
    reply = json.loads(session.play(Move([Attempt(name, arguments)]))[0])
    assert statuses(session) == [status]
    assert ("error" in reply) == (status != "ok")
    assert not session.over


def test_the_second_turn_without_a_call_ends_the_episode():
    session = start(LIMIT)
    neutral = json.loads(play(start(LIMIT), call("ask_user", question="?"))[0])["note"]
    assert play(session, "Are you sure?") == [f"No tool was called, so nothing has happened. {neutral}"]
    play(session, LIMIT.steps)
    assert not session.over
    play(session, "No.")
    assert session.over
