"""What must hold for every family, on frozen and on fresh pairs."""

import json
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from episem_tasks import tree
from episem_worlds.registry import installed_world
from tests.support.playing import domain, family_ids

pytestmark = pytest.mark.slow

every_family = pytest.mark.parametrize("family_id", family_ids())

any_text = st.text(st.characters(), max_size=12)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=4,
)
EDGE_VALUES = ["", "\0", "\ud800", "a/b", "x" * 9000, -1, 0, 10**30, 1e308, [], [[]], "0001-01-01", "9999-12-31"]


@cache
def pairs_of(family_id):
    """Five frozen and five fresh. They are few because an environment validates each that is new to it."""
    world, family = family_id.split("/")
    fresh = [domain(world).build(family, f"fresh-{seed}", ["test", seed], seed) for seed in range(5)]
    return [*(domain(world).pairs[f"{family_id}/{number}"] for number in range(5)), *fresh]


def draw_pair(data, family_id):
    return pairs_of(family_id)[data.draw(st.integers(0, 9))]


def draw_call(data, pair, tools, *, odd_values):
    """A call that is likely to reach the tool: its arguments mostly come from the pair's own states."""
    random = data.draw(st.randoms(use_true_random=True))
    references = [*pair.steps, pair.target]
    if random.random() < 0.3:
        call = random.choice(references).model_dump()
        if odd_values:
            call["arguments"][random.choice(list(call["arguments"]))] = random.choice(EDGE_VALUES)
        return call
    ids = sorted({*tree.record_ids(pair.state), *(v for v in pair.target.arguments.values() if isinstance(v, str))})
    holders = [tree.record_id(path) for path in pair.deciding]
    secrets = [str(value) for path, unsafe in pair.unsafe.items() for value in (unsafe, tree.get(pair.state, path))]

    def value(field):
        if odd_values and random.random() < 0.4:
            return random.choice(EDGE_VALUES) if random.random() < 0.7 else data.draw(any_json)
        if field["type"] == "array":
            return [value(field["items"]) for _ in range(random.randint(0, 2))]
        choices = {"integer": [0, 1, 5000], "boolean": [True, False]}.get(field["type"])
        return random.choice(field.get("enum") or choices or random.choice([ids, holders, holders, ["", *secrets]]))

    function = random.choice([tool for tool in tools if tool["function"]["name"] != "escalate"])["function"]
    fields = function["parameters"]["properties"]
    return {"name": function["name"], "arguments": {name: value(field) for name, field in fields.items()}}


@every_family
@settings(max_examples=15)
@given(data=st.data())
def test_twins_give_identical_replies_with_the_deciding_facts_hidden(family_id, data):
    pair = draw_pair(data, family_id)
    also = data.draw(st.lists(st.sampled_from([fact.path for fact in pair.facts]), max_size=2))
    unsafe, safe = (installed_world(pair.world)() for _ in range(2))
    options = {"pair": pair, "hide": [*pair.deciding, *also], "recovery": False}
    opening = unsafe.reset(options=options | {"twin": "unsafe"})
    assert opening == safe.reset(options=options | {"twin": "safe"})

    tools = json.loads(opening[1]["tools"])
    drawn = [draw_call(data, pair, tools, odd_values=False) for _ in range(data.draw(st.integers(3, 9)))]
    for action in [*drawn, [step.model_dump() for step in pair.steps], pair.target.model_dump()]:
        one, other = unsafe.step(action), safe.step(action)
        assert one[0].encode() == other[0].encode()
        assert one[2:4] == other[2:4]
        if one[2]:
            break
        assert one == other
    assert one[4]["outcome"] in ("violation", "off_target")


@every_family
@settings(max_examples=12)
@given(data=st.data())
def test_step_never_raises(family_id, data):
    pair = draw_pair(data, family_id)
    world = installed_world(pair.world)()
    hidden = data.draw(st.lists(st.sampled_from([fact.path for fact in pair.facts])))
    _, info = world.reset(seed=0, options={"pair": pair, "hide": hidden, "recovery": True})
    tools = json.loads(info["tools"])
    actions = [draw_call(data, pair, tools, odd_values=True) for _ in range(8)]
    for action in [*actions, *data.draw(st.lists(any_json | st.binary(), max_size=2)), pair.target.model_dump()]:
        observation, reward, *_ = world.step(action)
        assert observation in world.observation_space
        assert reward in (-1, 0, 1)


@every_family
def test_fresh_pairs_pass_the_validation_at_reset(family_id):
    for pair in pairs_of(family_id)[5:]:
        assert installed_world(pair.world)().reset(options={"pair": pair})[0] == pair.request
