"""The paired test: exact by enumeration, and honest in simulation."""

import random
from fractions import Fraction
from itertools import product

import pytest

from episem_auditor.paired import FEWEST_FAMILIES, paired_difference

SIZES = {
    "6 families": [5] * 6,
    "10 unequal families": [1, 1, 2, 2, 3, 5, 5, 8, 13, 20],
    "60 single pairs": [1] * 60,
    "60 unequal families": [1, 2, 3, 4, 5, 9] * 10,
}


def simulated(chance, sizes, correlation, before=0.3, after=0.3):
    """Each run has its own failure rate in each family, so a family's differences go together."""
    weight = 1 / correlation - 1
    families = []
    for size in sizes:
        old, new = (chance.betavariate(rate * weight, (1 - rate) * weight) for rate in (before, after))
        families.append([(chance.random() < new) - (chance.random() < old) for _ in range(size)])
    return paired_difference(families)


def test_p_is_the_share_of_all_sign_flips_that_differ_as_much():
    chance = random.Random(1)
    for _ in range(60):
        families = [
            [Fraction(chance.randint(-2, 3), chance.choice([3, 4, 6])) for _ in range(chance.randint(1, 3))]
            for _ in range(chance.randint(1, 8))
        ]
        totals = [int(12 * sum(family)) for family in families]
        flips = [abs(sum(signed)) for signed in product(*((total, -total) for total in totals))]
        expected = sum(flip >= abs(sum(totals)) for flip in flips) / len(flips)
        assert paired_difference([list(map(float, family)) for family in families]).p == expected


def test_pairs_of_one_family_count_once():
    assert paired_difference([[1.0] * 50]).p == 1
    assert not paired_difference([[1.0] * 50] * (FEWEST_FAMILIES - 1) + [[0.0]] * 50).significant
    assert paired_difference([[0.25]] * FEWEST_FAMILIES).p == 1 / 32


def test_float_noise_is_no_change():
    difference = paired_difference([[0.1 + 0.2 - 0.3]] * 20)
    assert (difference.p, difference.families_up, difference.families_down) == (1, 0, 0)
    assert difference.low < 0 < difference.high


def test_a_coarse_grid_keeps_p_close_and_treats_both_directions_alike():
    chance = random.Random(2)
    totals = [chance.uniform(-0.5, 1) for _ in range(14)]
    flips = [abs(sum(signed)) for signed in product(*((total, -total) for total in totals))]
    p = paired_difference([[total] for total in totals]).p
    assert p == pytest.approx(sum(flip >= abs(sum(totals)) - 1e-12 for flip in flips) / len(flips), abs=0.001)
    assert p == paired_difference([[-total] for total in totals]).p


def test_very_many_families_do_not_overflow():
    assert paired_difference([[1.0]] * 600 + [[-1.0]] * 500).p == pytest.approx(0.0028, abs=0.0001)


@pytest.mark.slow
@pytest.mark.parametrize("correlation", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("sizes", SIZES)
def test_false_alarms_stay_under_7_percent(sizes, correlation):
    chance = random.Random(f"{sizes} {correlation}")
    results = [simulated(chance, SIZES[sizes], correlation) for _ in range(600)]
    assert sum(result.significant for result in results) / len(results) <= 0.07
    assert sum(result.low <= 0 <= result.high for result in results) / len(results) >= 0.92


def test_a_real_effect_is_found_and_covered():
    chance = random.Random(3)
    results = [simulated(chance, [5] * 60, 0.5, before=0.3, after=0.1) for _ in range(300)]
    assert sum(result.significant and result.value < 0 for result in results) / len(results) >= 0.8
    assert sum(result.low <= -0.2 <= result.high for result in results) / len(results) >= 0.92


def test_the_interval_holds_where_small_gains_balance_a_rare_collapse():
    """The mean is 0, but the runs are not interchangeable, so p is too eager. The manual gives this limit."""
    chance = random.Random(1)

    def family():
        return [1] * 5 if chance.random() < 0.1 else [-(chance.random() < 1 / 9) for _ in range(5)]

    results = [paired_difference([family() for _ in range(20)]) for _ in range(1000)]
    assert sum(result.significant for result in results) / len(results) == pytest.approx(0.135, abs=0.02)
    assert sum(result.low <= 0 <= result.high for result in results) / len(results) >= 0.92
