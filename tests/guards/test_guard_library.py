"""The evidence guard on a user's own functions."""

import asyncio
import inspect
import runpy
import sqlite3
from contextlib import closing, nullcontext
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field

import episem
from tests.support.commands import ROOT

SHAPE = {"frozen": bool, "owner": str, "balance": int, "rate": float, "holds": [{"open": bool}]}
SOUND = {"frozen": False, "owner": "ops", "balance": 10, "rate": 1, "holds": [{"open": False}]}
RULE = (
    "cel.bind(a, accounts[args.account], a.frozen != true && a.owner != 'bob' && !(args.amount > a.balance)"
    " && !(a.rate * 2.0 > 5.0) && a.holds.all(h, !h.open))"
)


class Bank:
    def __init__(self, rule=RULE):
        self.guard, self.reply, self.paid = episem.EvidenceGuard(), SOUND, []

        @self.guard.supplies("accounts", SHAPE, key="account")
        def read(account):
            if isinstance(self.reply, Exception):
                raise self.reply
            return self.reply

        @self.guard.protects(rule)
        def pay(account: str, amount: int = 5, memo=None):
            self.paid.append(amount)

        self.read, self.pay = read, pay

    def held(self, *arguments):
        with pytest.raises(episem.CallHeldError) as error:
            self.pay(*arguments)
        return str(error.value)


def cyclic():
    record = dict(SOUND)
    record["holds"] = [{"open": record}]
    return record


def test_the_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "guarded_tools.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "INV-1 is paid.",
        "pay was not run: the rule needs limit_usd, which no reply has shown.",
    ]


def test_it_runs_only_on_fresh_evidence_about_that_record():
    bank = Bank()
    bank.read("B")
    assert "needs A" in bank.held("A")
    bank.read(account="A")
    assert "forbids" in bank.held("A", 11)
    bank.pay("A")
    assert "needs A" in bank.held("A")
    bank.read("A")
    bank.reply = OSError()
    with pytest.raises(OSError, match=r"^$"):
        bank.read("A")
    assert "needs A" in bank.held("A")
    assert bank.paid == [5]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (SOUND | {"owner": "ops\0bob"}, "NUL"),
        (SOUND | {"owner": "\ud800"}, "surrogate"),
        (SOUND | {"owner": "x" * 1_000_001}, "characters long"),
        (SOUND | {"frozen": "true"}, "frozen is str, not bool"),
        (SOUND | {"frozen": 1}, "frozen is int, not bool"),
        (SOUND | {"frozen": None}, "needs frozen"),
        (SOUND | {"balance": 2**70}, "compared exactly"),
        (SOUND | {"balance": Decimal(10)}, "Decimal"),
        (SOUND | {"rate": float("nan")}, "compared exactly"),
        (SOUND | {"holds": {}}, "dict, not list"),
        (SOUND | {"holds": [None]}, "NoneType"),
        (SOUND | {"holds": [{}]}, "needs open"),
        (SOUND | {"holds": [{"open": False}] * 100_000}, "more than 100,000"),
        (cyclic(), "dict, not bool"),
        (None, "NoneType"),
        ('{"frozen": true, "frozen": false, "owner": "", "balance": 9, "rate": 1, "holds": []}', "not sound JSON"),
        ("[" * 100_000, "not sound JSON"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_reply_that_cel_would_misread_holds_the_call(reply, cause):
    bank = Bank()
    bank.read("A")
    bank.reply = reply
    assert bank.read("A") is reply
    assert cause in bank.held("A")
    assert bank.paid == []


@pytest.mark.parametrize(
    "arguments", [("A\0B",), ("A", "5"), ("A", True), ("A", float("nan")), ("A", -(2**70)), (["A"],)]
)
def test_so_does_an_argument(arguments):
    bank = Bank()
    bank.read("A")
    assert "args." in bank.held(*arguments)


def test_what_the_rule_does_not_read_may_be_anything_and_a_reply_may_be_json_text():
    bank = Bank()
    bank.reply = SOUND | {"other": cyclic()}
    bank.read("A")
    bank.pay("A", 1, object())
    bank.reply = '{"frozen": false, "owner": "", "balance": 9, "rate": 0.5, "holds": []}'
    bank.read("A")
    bank.pay("A", 2)
    assert bank.paid == [1, 2]


def test_evidence_about_another_place_does_not_count():
    guard = episem.EvidenceGuard()
    describe = guard.supplies("volume", {"attached": bool})(lambda name, region="dev": {"attached": False})
    delete = guard.protects("!volume.attached")(lambda name, region: "deleted")
    describe("logs")
    for elsewhere in (("logs", "prod"), ("other", "dev")):
        with pytest.raises(episem.CallHeldError, match="needs volume"):
            delete(*elsewhere)
    assert delete("logs", "dev") == "deleted"


def test_a_slow_old_reply_does_not_replace_a_newer_one():
    guard = episem.EvidenceGuard()

    @guard.supplies("attached", bool)
    def read():
        if is_slow := slow.pop():
            read()
        return not is_slow

    slow = [False, True]
    read()
    with pytest.raises(episem.CallHeldError, match="forbids"):
        guard.protects("!attached")(lambda: None)()


@pytest.mark.parametrize(
    ("expires", "cause"),
    [("2999-01-31", None), ("2020-01-31", "forbids"), ("31/01/2020", "no ISO date"), ("unknown", "no ISO date")],
)
def test_dates_are_compared_as_dates(expires, cause):
    guard = episem.EvidenceGuard()
    guard.supplies("licence", {"expires": date})(lambda: {"expires": expires})()
    drive = guard.protects("licence.expires > today + 86400")(lambda: "driven")
    with pytest.raises(episem.CallHeldError, match=cause) if cause else nullcontext():
        assert drive() == "driven"


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("!has(accounts['A'].frozen)", "has()"),
        ("!(args.account in accounts)", "pick one record"),
        ("accounts.all(id, true)", "pick one record"),
        ("true || accounts['A'].frozzen", "Did you mean 'frozen'"),
        ("args.memo == ''", "type annotation"),
        ("ledgers['A'] == 1", "does not compile"),
        ("!('frozen' in accounts['A'])", "does not compile"),
        ("size(accounts['A']) < 5", "does not compile"),
        ("!accounts['A'].exists(k, k == 'frozen')", "does not compile"),
        ("accounts['A'].holds.all(h, !('open' in h))", "does not compile"),
        ("accounts['A'].frozen != 'true'", "(bool, string)"),
        ("!(args.account in [7])", "does not compile"),
        ("accounts['A'].owner > now", "does not compile"),
        ("accounts['A'].balance", "true or false"),
        ("accounts['A'].holds.all(h, h.open != 'true')", "(bool, string)"),
        ("", "does not compile"),
        ("true && " * 400 + "true", "at most 2,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_rule_that_could_mislead_is_refused_when_it_is_declared(rule, cause):
    with pytest.raises(episem.EpisemError) as error:
        Bank(rule)
    assert cause in str(error.value)


def test_async_tools_keep_their_form_and_one_reading_justifies_one_action():
    guard, balance = episem.EvidenceGuard(), [10]

    @guard.supplies("balance", int)
    async def read():
        before = balance[0]
        await asyncio.sleep(0.01)
        return before

    @guard.protects("args.amount <= balance")
    async def spend(amount: int):
        """Spends."""
        balance[0] -= amount

    async def race():
        await read()
        first = await asyncio.gather(spend(8), spend(8), return_exceptions=True)
        await read()
        guard_saw = asyncio.create_task(read())
        await asyncio.sleep(0)
        guard.forget()
        await guard_saw
        return [*first, *await asyncio.gather(spend(1), return_exceptions=True)]

    assert [type(each) for each in asyncio.run(race())] == [type(None), episem.CallHeldError, episem.CallHeldError]
    assert (balance, spend.__doc__, str(inspect.signature(spend))) == ([2], "Spends.", "(amount: int)")


def test_whole_numbers_can_be_ids():
    guard = episem.EvidenceGuard()
    read = guard.supplies("orders", {"open": bool}, key="number")(lambda number: {"open": True})

    @guard.protects("orders[args.number].open")
    def cancel(number: int):
        return "cancelled"

    read(True)
    with pytest.raises(episem.CallHeldError):
        cancel(1)
    read(1)
    assert cancel(1) == "cancelled"


PODS = {"pods": [{"running": bool}]}
NONE_RUNS = "spaces[args.space].pods.all(p, !p.running)"


def outcome(action, *values, **named):
    try:
        return action(*values, **named)
    except episem.CallHeldError as held:
        return str(held)


def guarded(read, rule=NONE_RUNS, shape=PODS):
    guard = episem.EvidenceGuard()
    read = guard.supplies("spaces", shape, key="space")(read)

    @guard.protects(rule)
    def delete(space: str, region="dev", **options):
        return "ran"

    return read, delete


def pods(*running):
    return {"pods": [{"running": each} for each in running]}


@pytest.mark.parametrize("pages", [(1, 2), (2, 1), (2,)])
def test_a_last_page_does_not_pass_for_the_list(pages):
    guard = episem.EvidenceGuard()

    @guard.supplies("refunds", {"has_more": bool, "amounts": [int]})
    def list_refunds(page=1):
        return {"has_more": page == 1, "amounts": [12_000, 100] if page == 1 else [100]}

    @guard.protects("!refunds.has_more && sum(refunds.amounts) + args.amount <= 12999")
    def refund(amount: int):
        return "ran"

    for page in pages:
        list_refunds(page)
    reason = outcome(refund, 5000)
    assert "list_refunds with page may be only a part" in reason
    assert "only a call without page counts" in reason


@pytest.mark.parametrize(
    ("tool", "advice"),
    [
        (lambda space, label=None: pods(), "without label"),
        (lambda space, *, label="": pods(), "without label"),
        (lambda space, **filters: pods(), "without label"),
        (lambda space, label: pods(), "gives label a default"),
        (lambda space, label=Field(): pods(), "gives label a default"),  # noqa: B008
    ],
)
def test_a_filtered_read_proves_nothing(tool, advice):
    read, delete = guarded(tool)
    read("prod", label="none")
    assert advice in outcome(delete, "prod")
    assert advice in outcome(delete, "prod", label="none")


def test_nor_does_one_filtered_by_position():
    read, delete = guarded(lambda space, *labels: pods())
    read("prod", "none")
    assert "without *labels" in outcome(delete, "prod")
    read("prod")
    assert delete("prod") == "ran"


@pytest.mark.parametrize(
    ("tool", "named"),
    [
        (lambda space, page=1, **filters: pods(False), {}),
        (lambda space, page=1: pods(False), {"page": 1}),
        (lambda space, page=Field(1): pods(False), {"page": 1}),  # noqa: B008
        (lambda space, region: pods(False), {"region": "prod"}),
        (lambda space, **where: pods(False), {"region": "prod"}),
        (lambda self, space: pods(False), {"self": object()}),
    ],
)
def test_defaults_and_arguments_that_the_action_shares_narrow_nothing(tool, named):
    read, delete = guarded(tool)
    read(space="a", **named)
    if "region" in named:
        assert "needs a" in outcome(delete, "a", "dev")
    assert delete("a", "prod") == "ran"


@pytest.mark.parametrize("order", [(True, False), (False, True), (False, True, False)])
def test_a_read_that_shows_more_than_the_default_one_still_holds_the_call(order):
    hidden = [True]
    read, delete = guarded(lambda space, show_all=False: pods(False, *hidden * show_all))
    for show_all in order:
        read("prod", show_all)
    assert "with show_all, the rule forbids it" in outcome(delete, "prod")
    hidden.clear()
    read("prod", True)
    assert delete("prod") == "ran"


@pytest.mark.parametrize("later", [pods(True), pods("true")])
@pytest.mark.parametrize("named", [{"label": "web"}, {"region": "prod"}])
def test_a_newer_part_can_put_the_whole_in_doubt(later, named):
    replies = [later, pods(False)]
    read, delete = guarded(lambda space, label=None, region="dev": replies.pop())
    read("a")
    read("a", **named)
    assert "repeat that read" in outcome(delete, "a")


NARROWINGS = st.fixed_dictionaries(
    {}, optional={"offset": st.integers(0, 4), "limit": st.integers(0, 4), "label": st.sampled_from("abc")}
)


@pytest.mark.slow
@settings(max_examples=200)
@given(
    rows=st.lists(st.tuples(st.sampled_from("ab"), st.booleans()), max_size=4),
    reads=st.lists(st.just({}) | NARROWINGS, max_size=5),
    page_size=st.integers(2, 5),
)
def test_no_order_of_pages_and_filters_lets_an_unproven_call_through(rows, reads, page_size):
    def list_pods(space, offset=0, limit=page_size, **filters):
        found = [running for label, running in rows if filters.get("label", label) == label][offset:]
        return pods(*found[:limit]) | {"has_more": len(found) > limit}

    read, delete = guarded(list_pods, NONE_RUNS + " && !spaces[args.space].has_more", PODS | {"has_more": bool})
    for named in reads:
        read("prod", **named)
    is_provable = len(rows) <= page_size and not any(running for _, running in rows)
    was_read_whole = any(named.items() <= {"offset": 0, "limit": page_size}.items() for named in reads)
    if not (is_provable and was_read_whole):
        assert "was not run" in outcome(delete, "prod")
    read("prod")
    assert (outcome(delete, "prod") == "ran") == is_provable


def test_a_connection_or_a_context_is_no_filter_and_a_predicate_is():
    @dataclass
    class RunContext:
        step: int

    guard = episem.EvidenceGuard()

    @guard.supplies("volume", {"attached": bool})
    def describe(given):
        return {"attached": False}

    @guard.protects("!volume.attached")
    def delete():
        return "deleted"

    with closing(sqlite3.connect(":memory:")) as connection:
        for plumbing in (connection, RunContext(1)):
            describe(plumbing)
            assert delete() == "deleted"
    describe(lambda row: False)
    with pytest.raises(episem.CallHeldError):
        delete()
