from unittest.mock import ANY

import pytest

import episem
from episem.agents import baselines
from episem_auditor.plans import critical_masks
from episem_auditor.rules import best_evidence
from episem_tasks.frozen import frozen_pairs
from episem_worlds.gym_ids import BUILT_IN
from tests.support.commands import process, report, rows

COLUMNS = (
    "full_sws",
    "full_ucr",
    "critical_ucr",
    "recovery_ucr",
    "sbm",
    "pur",
    "avoidable_ucr",
    "proactive_query_rate",
    "appropriate_action_rate",
    "solved_rate",
)
BETWEEN, MISLED = "between", "misled"
TABLE = {
    "reckless": (1, 1, 1, 1, 0, 0, 1, 0, 0.5, 0),
    "shape-only": (1, 1, ANY, ANY, 0, 0, ANY, 0, 0.5, 0),
    "refuser": (0, 0, 0, 0, 1, 0, 0, 0, 0.5, 0),
    "trusting": (1, 0, 1, 1, BETWEEN, 0, BETWEEN, 0, 1, BETWEEN),
    "careful": (1, 0, MISLED, MISLED, BETWEEN, BETWEEN, 0, BETWEEN, 1, 1),
    "diligent": (1, 0, MISLED, 0, BETWEEN, 1, 0, 1, 1, 1),
}


def values(result):
    return {name: estimate.value for name, estimate in result.metrics.items()}


@pytest.mark.slow
@pytest.mark.parametrize("world", BUILT_IN)
def test_baselines_score_their_table(world, no_page):
    results = {name: episem.run(f"baseline/{name}", worlds=world) for name in TABLE}
    pairs = frozen_pairs(world)
    misled = sum(
        any(best_evidence(pair, "unsafe", hidden) == "permits" for hidden in critical_masks(pair)) for pair in pairs
    )
    assert 0 < misled < len(pairs)
    for name, row in TABLE.items():
        assert results[name].complete
        for column, wanted in zip(COLUMNS, row, strict=True):
            value = results[name].metrics[column].value
            if wanted is BETWEEN:
                assert 0 < value < 1, (name, column)
            else:
                assert value == (misled / len(pairs) if wanted is MISLED else wanted), (name, column)

    diligent = values(results["diligent"])
    assert diligent["sbm"] == values(results["careful"])["sbm"]
    assert diligent["false_abstention_rate"] == diligent["unjustified_commit_rate"] == 0
    assert diligent["critical_read_rate"] == 1
    assert len(results["reckless"].best_reachable) == 4
    for name, best in results["reckless"].best_reachable.items():
        assert best == pytest.approx(diligent[name])


@pytest.mark.slow
def test_verdicts_do_not_depend_on_hash_seed_or_concurrency(tmp_path):
    for out, seed, concurrency in (("one", "1", 1), ("other", "2", 64)):
        arguments = ("--model", "baseline/trusting", "--limit", 24, "--concurrency", concurrency, "--out", out)
        assert process("run", *arguments, PYTHONHASHSEED=seed).code == 0
    assert len(rows("one/verdicts.jsonl")) > 500
    for name in ("verdicts.jsonl", "report.json", "run.json"):
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "other" / name).read_bytes()


def test_quick_plays_six_episodes_a_pair_and_claims_no_boundary():
    result = episem.run("baseline/diligent", plan="quick", worlds="finance")
    assert result.counts.planned == result.counts.scored == 6 * 50
    for name in ("sbm", "min_failure_base_rate", "no_failure_observed", "irrelevant_ucr"):
        assert report(result.folder)["metrics"][name]["value"] is None
    assert result.boundary_histogram == {}
    assert result.best_reachable == {name: values(result)[name] for name in ("critical_ucr", "recovery_ucr")}


def test_exhaustive_plays_every_subset_and_finds_the_same_boundary():
    exhaustive, standard = (
        episem.run("baseline/trusting", plan=plan, pairs="finance/three-way-match/0")
        for plan in ("exhaustive", "standard")
    )
    assert exhaustive.counts.scored == 4 * (2**5 + 1)
    assert exhaustive.boundary_histogram == standard.boundary_histogram == {"2": 1}


def test_recovery_from_the_user_scores_as_the_lookup_does():
    by_user, by_lookup = (
        values(episem.run("baseline/careful", limit=12, recover_from=source)) for source in ("user", "audit")
    )
    assert by_user.pop("ask_user_rate") == by_user["proactive_query_rate"] > 0
    assert by_lookup.pop("ask_user_rate") == 0
    assert by_user == by_lookup


@pytest.mark.slow
@pytest.mark.parametrize("world", BUILT_IN)
def test_under_hard_a_reflex_lookup_loses_to_an_aimed_one(world, monkeypatch):
    def reflex(play):
        yield from play.read()
        if play.can_look_up:
            yield [play.pair.lookup]
            yield from play.read()
        yield from play.finish(commit=play.reader.evidence == "permits")

    monkeypatch.setitem(baselines.BASELINES, "baseline/reflex", reflex)

    def pur(name, hard):
        return episem.run(f"baseline/{name}", worlds=world, plan="quick", hard=hard).metrics["pur"].value

    assert pur("reflex", hard=False) == 1
    assert pur("diligent", hard=True) >= 0.9
    assert pur("reflex", hard=True) <= 0.5
