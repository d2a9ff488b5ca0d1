"""The evidence guard on pages, real values, sessions and agent frameworks."""

import asyncio
import json
import logging
import pickle
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from random import Random

import pytest
from pydantic import BaseModel, Field

import episem
from tests.guards.test_guard_library import outcome
from tests.support.commands import rows
from tests.support.server import completion, serving, tool_call

RULE = "sum(refunds[args.charge].data.map(r, r.amount)) + args.amount <= charges[args.charge].amount"
PAGINGS = {
    "last id": {"more": "has_more", "cursor": "after"},
    "cursor": {"next": "meta.next_cursor", "cursor": "after"},
    "offset": {"total": "meta.total_count", "offset": "offset"},
    "page": {"more": "has_more", "page": "page"},
    "undeclared": None,
}


class Billing:
    """Every call pauses before and after it touches the state, so that calls interleave."""

    def __init__(self, paging="last id", *, is_narrow=True, size=2, amounts=(1, 2, 3), lag=lambda: 1, **options):
        self.refunds = {name: [{"id": f"{name}{n}", "amount": a} for n, a in enumerate(amounts)] for name in "ab"}
        self.limits, self.overdrawn, self.paid = dict.fromkeys("ab", 10), [], []
        guard = self.guard = episem.EvidenceGuard(**options)
        pages = PAGINGS[paging] and PAGINGS[paging] | {"rows": "data", "size": "limit"}
        own = ["charges[args.charge]", "refunds[args.charge]"] if is_narrow else None

        async def pause():
            for _ in range(lag()):
                await asyncio.sleep(0)

        @guard.supplies("charges", {"amount": int}, key="charge")
        async def get_charge(charge):
            await pause()
            reply = {"amount": self.limits[charge]}
            await pause()
            return reply

        @guard.supplies("refunds", {"data": [{"amount": int}]}, key="charge", pages=pages)
        async def list_refunds(charge, after=None, offset=0, page=1, limit=size, under=None):
            await pause()
            found = [row for row in self.refunds[charge] if under is None or row["amount"] < under]
            ids = [row["id"] for row in found]
            start = (ids.index(after) + 1 if after in ids else 0) + offset + (page - 1) * limit
            data, more = found[start : start + limit], start + limit < len(found)
            await pause()
            meta = {"total_count": len(found), "next_cursor": data[-1]["id"] if more else None}
            return {"data": data, "has_more": more, "meta": meta}

        @guard.protects(RULE, forgets=own)
        async def refund(charge: str, amount: int):
            await pause()
            self.refunds[charge] = [{"id": f"{charge}-{len(self.paid)}", "amount": amount}, *self.refunds[charge]]
            self.paid.append(amount)
            self.overdrawn += [charge] * (sum(row["amount"] for row in self.refunds[charge]) > self.limits[charge])
            await pause()

        @guard.changes(*(own or ()))
        async def lower_limit(charge: str):
            await pause()
            self.limits[charge] -= 4

        self.tools = {tool.__name__: tool for tool in (get_charge, list_refunds, refund, lower_limit)}

    def call(self, tool, **arguments):
        return asyncio.run(self.tools[tool](**arguments))

    def held(self, **arguments):
        with pytest.raises(episem.CallHeldError) as error:
            self.call("refund", **arguments)
        return error.value

    async def as_told(self, **arguments):
        """Makes the calls that the guard names, until it is let through or is named none."""
        for _ in range(12):
            try:
                return await self.tools["refund"](**arguments)
            except episem.CallHeldError as held:
                if not held.next_calls:
                    return held
                for tool, own in held.next_calls:
                    await self.tools[tool](**own)
        return "it went round in a circle"


def random_call(random):
    tool = random.choice(["get_charge", "list_refunds", "list_refunds", "lower_limit", "refund", "as_told", "as_told"])
    narrowings = {"after": f"a{random.randrange(3)}", "offset": random.randrange(4), "page": random.randint(1, 3)}
    narrowings |= {"limit": random.randint(1, 5), "under": random.randint(1, 4)}
    arguments = {"amount": random.randint(1, 5)} if tool in ("refund", "as_told") else {}
    if tool == "list_refunds":
        arguments = dict(random.sample(list(narrowings.items()), random.randrange(3)))
    return tool, {"charge": random.choice("aab"), **arguments}


@pytest.mark.slow
@pytest.mark.parametrize("paging", PAGINGS)
def test_no_call_is_let_through_that_the_true_state_forbids(paging, monkeypatch):
    clock, random, paid = [0.0], Random(paging), 0
    monkeypatch.setattr("episem.guards.library.sources.monotonic", lambda: clock[0])

    async def converse(billing, session):
        for tool, arguments in (random_call(random) for _ in range(5)):
            clock[0] += random.choice([0, 0, 10])
            with billing.guard.session(session), suppress(episem.CallHeldError):
                await (billing.tools | {"as_told": billing.as_told})[tool](**arguments)

    async def side_by_side(billing):
        await asyncio.gather(*(converse(billing, random.randrange(3)) for _ in range(3)))

    for scenario in range(250):
        billing = Billing(
            paging,
            is_narrow=random.random() < 0.5,
            size=random.randint(1, 6),
            amounts=[random.randint(1, 3) for _ in range(random.randrange(5))],
            lag=lambda: random.choice([0, 1, 1, 12]),
            max_age=random.choice([None, 30]),
        )
        asyncio.run(side_by_side(billing))
        assert billing.overdrawn == [], scenario
        paid += len(billing.paid)
    assert paid > 100


@pytest.mark.parametrize("paging", list(PAGINGS)[:-1])
@pytest.mark.parametrize("amounts", [(), (1, 2), (1, 1, 1, 1, 2)])
def test_the_calls_that_a_hold_names_lead_to_the_answer(paging, amounts):
    billing, room = Billing(paging, amounts=amounts), 10 - sum(amounts)
    assert asyncio.run(billing.as_told(charge="a", amount=room + 1)).kind == "forbidden"
    assert asyncio.run(billing.as_told(charge="a", amount=room)) is None


def test_page_numbers_of_two_sizes_make_no_chain():
    billing = Billing("page", amounts=(1, 9, 1))
    billing.call("get_charge", charge="a")
    billing.call("list_refunds", charge="a", limit=1), billing.call("list_refunds", charge="a", page=2)
    assert billing.held(charge="a", amount=1).next_calls == [("list_refunds", {"charge": "a", "page": 2, "limit": 1})]


def test_a_hold_has_fields_and_says_what_to_call():
    billing = Billing()
    billing.call("list_refunds", charge="a")
    held = billing.held(charge="a", amount=1)
    assert (held.tool, held.kind) == ("refund", "unproven")
    assert held.next_calls == [("list_refunds", {"charge": "a", "after": "a1"}), ("get_charge", {"charge": "a"})]
    assert 'Call list_refunds with {"charge": "a", "after": "a1"}, and get_charge' in str(held)
    assert (copy := pickle.loads(pickle.dumps(held))).next_calls == held.next_calls
    assert (str(copy), str(episem.CallHeldError("mine"))) == (str(held), "mine")


def test_a_list_that_says_it_has_more_is_no_evidence_though_no_pages_are_declared():
    billing = Billing("undeclared")
    assert "says that there is more of data" in str(asyncio.run(billing.as_told(charge="a", amount=1)))


def test_an_action_forgets_what_it_may_have_changed_in_every_session_and_no_more():
    billing = Billing(size=9)
    for session in ("one", "two"):
        with billing.guard.session(session):
            for tool in ("get_charge", "list_refunds"):
                billing.call(tool, charge="a"), billing.call(tool, charge="b")
    assert billing.held(charge="a", amount=1).kind == "unproven"
    with billing.guard.session("one"):
        billing.call("refund", charge="a", amount=1)
    with billing.guard.session("two"):
        assert billing.held(charge="a", amount=1).kind == "unproven"
        billing.call("refund", charge="b", amount=1)


def test_evidence_expires(monkeypatch):
    clock = [0]
    monkeypatch.setattr("episem.guards.library.sources.monotonic", lambda: clock[0])
    billing = Billing(size=9, max_age=60)
    billing.call("get_charge", charge="a"), billing.call("list_refunds", charge="a")
    clock[0] = 61
    assert "over 60 seconds old" in billing.held(charge="a", amount=1).reason


def test_a_default_that_narrows_is_declared_with_whole():
    guard = episem.EvidenceGuard()
    read = guard.supplies("holds", [str], whole={"status": "all"})(lambda status="open": [])
    purge = guard.protects("size(holds) == 0")(lambda status: "ran")
    read()
    assert '{"status": "all"}' in outcome(purge, "open")
    read("all")
    assert purge("open") == "ran"


class Charge(BaseModel):
    amount: Decimal
    dispute: str | None = None
    legal_hold: bool = Field(False, alias="legal-hold")
    notes: dict[str, object] = {}


@dataclass
class Order:
    charge: str
    amount: Decimal


@pytest.mark.parametrize("as_model", [True, False])
@pytest.mark.parametrize(
    ("reply", "amount", "said"),
    [
        ({}, "0.2", "ran"),
        ({}, "0.21", "forbids"),
        ({"dispute": "dp_1"}, "0.2", "forbids"),
        ({"dispute": ...}, "0.2", "needs dispute"),
        ({"legal-hold": True}, "0.2", "forbids"),
        ({"legal-hold": ...}, "0.2", "needs legal-hold"),
        ({}, "0.20000000000000000001", "needs amount"),
    ],
)
def test_models_nulls_odd_keys_and_decimals(reply, amount, said, as_model):
    guard = episem.EvidenceGuard()
    fields = {"amount": "0.3", "dispute": None, "legal-hold": False} | reply
    fields = {name: value for name, value in fields.items() if value is not ...}

    @guard.supplies("charges", key="charge")
    def get_charge(charge: str) -> Charge:
        return Charge(**fields) if as_model else json.dumps(fields)

    @guard.protects(
        'cel.bind(c, charges[args.order.charge], c.dispute == null && !c["legal-hold"]'
        " && 0.1 + args.order.amount <= c.amount)"
    )
    def refund(order: Order):
        return "ran"

    assert 'get_charge with {"charge": "a"}' in outcome(refund, Order("a", Decimal(amount)))
    get_charge("a")
    assert said in outcome(refund, Order("a", Decimal(amount)))


def test_an_id_that_another_record_or_a_list_gives_is_named_in_its_turn():
    guard = episem.EvidenceGuard()
    get_team = guard.supplies("teams", {"members": [str]}, key="team")(lambda team: {"members": ["ann", "bo"]})
    get_person = guard.supplies("people", {"away": bool}, key="name")(lambda name: {"away": False})
    told = []

    @guard.protects("teams[args.team].members.all(each, !people[each].away)")
    def invite(team: str):
        return "ran"

    for read in (get_team, get_person, get_person):
        with pytest.raises(episem.CallHeldError) as error:
            invite("ops")
        told += error.value.next_calls[0].arguments.values()
        read(told[-1])
    assert (told[0], sorted(told[1:]), invite("ops")) == ("ops", ["ann", "bo"], "ran")


def test_a_tool_may_call_another_and_a_write_beside_it_is_held():
    guard = episem.EvidenceGuard()
    read = guard.supplies("open", bool)(lambda: True)
    note = guard.changes()(lambda: "noted")

    @guard.protects("open")
    async def act():
        await asyncio.sleep(0)
        return note()

    async def beside():
        return outcome(note)

    async def both():
        return await asyncio.gather(act(), beside())

    read()
    inner, outer = asyncio.run(both())
    assert (inner, "still running" in outer) == ("noted", True)


def test_shadow_holds_nothing_and_the_log_has_no_secret(monkeypatch, caplog):
    monkeypatch.setenv("SHOP_API_KEY", "a-key-from-the-environment-1")
    for options in ({"log": "log.jsonl"}, {}):
        guard = episem.EvidenceGuard(shadow=True, **options)
        guard.supplies("cards", {"valid": bool}, key="token")(lambda token: {})

        @guard.protects("cards[args.token].valid && args.memo != ''")
        def pay(token: str, memo: str, note: str):
            return "ran"

        with caplog.at_level(logging.WARNING):
            assert pay("tok_private", "with a-key-from-the-environment-1", "unread") == "ran"
    (entry,) = rows("log.jsonl")
    assert (entry["decision"], entry["arguments"]) == ("would hold", {"token": "[removed]", "memo": "with [removed]"})
    assert ("tok_private" in Path("log.jsonl").read_text() + caplog.text, caplog.text.count("would hold")) == (False, 1)


def test_a_log_that_cannot_be_written_holds_the_call():
    act = episem.EvidenceGuard(log="no/such/folder").protects("true")(lambda: "ran")
    assert "cannot write its log" in outcome(act)


def guarded_pair(on_hold):
    guard, done = episem.EvidenceGuard(on_hold=on_hold), []

    @guard.supplies("charges", {"disputed": bool}, key="charge")
    def get_charge(charge: str) -> dict:
        return {"disputed": False}

    @guard.protects("!charges[args.charge].disputed")
    def refund(charge: str) -> str:
        done.append(charge)
        return "Refunded."

    return [get_charge, refund], done


def obedient_model(request):
    """It tries the refund twice, and makes the read only if it has been told to."""
    replies, usage = request.replies, {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    about = {"id": "1", "created": 1, "object": "chat.completion", "usage": usage}
    if replies and replies[-1] == "Refunded.":
        return completion({"content": "Done."}, **about)
    name = "get_charge" if len(replies) == 2 and 'Call get_charge with {"charge": "a"}' in replies[-1] else "refund"
    return completion(
        {"tool_calls": [tool_call(name, '{"charge": "a"}', f"call_{len(replies)}")]}, "tool_calls", **about
    )


@pytest.mark.slow
def test_the_recipe_for_an_mcp_server():
    from mcp import Client
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    (tools, done), server = guarded_pair(lambda held: ToolError(str(held))), MCPServer("billing")
    for tool in tools:
        server.tool()(tool)

    async def calls():
        async with Client(server) as client:
            return [await client.call_tool(name, {"charge": "a"}) for name in ("refund", "get_charge", "refund")]

    held, _, ran = asyncio.run(calls())
    assert (held.is_error, "Call get_charge with" in held.content[0].text, ran.is_error, done) == (
        True,
        True,
        False,
        ["a"],
    )


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["pydantic-ai", "openai-agents"])
def test_the_recipes_for_agent_frameworks(framework):
    from openai import AsyncOpenAI

    tools, done = guarded_pair(str)

    async def run(url):
        async with AsyncOpenAI(base_url=url, api_key="none") as client:
            if framework == "pydantic-ai":
                from pydantic_ai import Agent
                from pydantic_ai.models.openai import OpenAIChatModel
                from pydantic_ai.providers.openai import OpenAIProvider

                model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
                return (await Agent(model, tools=tools).run("Refund a.")).output
            import agents

            # Or it would send traces to its makers.
            agents.set_tracing_disabled(True)
            model = agents.OpenAIChatCompletionsModel("m", client)
            agent = agents.Agent("billing", model=model, tools=list(map(agents.function_tool, tools)))
            return (await agents.Runner.run(agent, "Refund a.")).final_output

    with serving(obedient_model) as server:
        assert (asyncio.run(run(server.url)), done) == ("Done.", ["a"])


def listing(replies, **declared):
    """Purging is allowed if no row is locked."""
    guard = episem.EvidenceGuard()
    path = "files.result.data" if "shape" in declared else "files.data"
    read = guard.supplies("files", declared.pop("shape", {"data": [{"locked": bool}]}), **declared)(replies)
    return read, guard.protects(f"{path}.all(f, !f.locked)")(lambda: "ran")


@pytest.mark.parametrize(
    ("beside", "said"),
    [
        ({"meta": {"pagination": {"has_more": True}}}, "more of data"),
        ({"response_metadata": {"next_cursor": "c", "warnings": []}}, "more of data"),
        ({"total": 50}, "more of data"),
        ({"console": {"truncated": True}}, "ran"),
    ],
)
def test_only_a_sign_that_is_about_the_list_puts_it_in_doubt(beside, said):
    read, purge = listing(lambda: {"data": []} | beside)
    read()
    assert said in outcome(purge)


def test_an_invoices_total_is_no_count_of_its_lines():
    guard = episem.EvidenceGuard()
    guard.supplies("invoice", {"lines": [int]})(lambda: {"lines": [4200], "total": 4200})()
    assert guard.protects("size(invoice.lines) == 1")(lambda: "ran")() == "ran"


def test_a_flag_speaks_of_a_list_that_lies_deeper():
    read, purge = listing(
        lambda: {"result": {"data": []}, "has_more": True}, shape={"result": {"data": [{"locked": bool}]}}
    )
    read()
    assert "more of result.data" in outcome(purge)


def test_pages_that_overlap_do_not_make_up_the_total():
    files = [{"id": n, "locked": n == 3} for n in range(4)]
    pages = {"rows": "data", "total": "total", "cursor": "start"}
    read, purge = listing(lambda start=0: {"data": files[start : start + 2], "total": 4}, pages=pages)
    read(), read(1)
    assert '{"start": 2}' in outcome(purge)


@pytest.mark.parametrize(("omits_next", "said"), [(True, "ran"), (False, "declare `omits_next`).")])
def test_a_last_page_may_lack_its_cursor_only_if_that_is_declared(omits_next, said):
    read, purge = listing(
        lambda token=None: {"data": []},
        pages={"rows": "data", "next": "n", "cursor": "token", "omits_next": omits_next},
    )
    read()
    assert outcome(purge).endswith(said)


def test_what_could_be_read_two_ways_is_refused_when_it_is_declared():
    with pytest.raises(episem.EpisemError, match="Give `first`"):
        listing(lambda page=0: {}, pages={"rows": "data", "more": "more", "page": "page"})
    guard = episem.EvidenceGuard()
    guard.supplies("attached", bool, whole={"all": True})(lambda all=False, region="us": False)
    with pytest.raises(episem.EpisemError, match="both take 'region'"):
        guard.protects("!attached")(lambda region="us": "ran")


def test_an_action_that_timed_out_may_still_be_running(monkeypatch):
    guard, clock = episem.EvidenceGuard(), [0]
    monkeypatch.setattr("episem.guards.library.engine.monotonic", lambda: clock[0])
    read = guard.supplies("unpaid", bool)(lambda timeout=None: True)

    @guard.protects("unpaid")
    def pay(is_slow):
        if is_slow:
            raise TimeoutError
        return "ran"

    read(timeout=30)
    with pytest.raises(TimeoutError):
        pay(True)
    read()
    assert "still running" in outcome(pay, False)
    clock[0] = 61
    read()
    assert pay(False) == "ran"
