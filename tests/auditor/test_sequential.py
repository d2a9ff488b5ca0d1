"""The stopping rules hold their promises over every look."""

import random
from collections import Counter
from math import comb

import pytest

from episem_auditor import intervals
from episem_auditor.sequential import ODDS, is_shown_above, looks, margin, sample_order
from episem_tasks.frozen import frozen_suite


def chance_of_ending_near(total, ones, precision):
    """Exactly, over all orders of a list with so many ones."""
    going, seen, near = {0: 1.0}, 0, 0.0
    for look in looks(total):
        step, after = look - seen, Counter()
        for found, chance in going.items():
            left = ones - found
            for more in range(max(0, step - (total - seen - left)), min(step, left) + 1):
                after[found + more] += (
                    chance * comb(left, more) * comb(total - seen - left, step - more) / comb(total - seen, step)
                )
        going, seen = {}, look
        for found, chance in after.items():
            if margin([1] * found + [0] * (look - found), total) > precision:
                going[found] = chance
            elif abs(found / look - ones / total) <= precision + 1e-9:
                near += chance
    return near


@pytest.mark.parametrize(("total", "precision"), [(300, 0.05), (300, 0.03), (300, 0.1), (60, 0.05)])
def test_the_sample_ends_near_the_whole_whatever_the_rate(total, precision):
    chances = [chance_of_ending_near(total, ones, precision) for ones in range(0, total // 2 + 1, 3)]
    assert min(chances) >= 0.93
    assert sum(chances) / len(chances) >= 0.95


@pytest.mark.parametrize("ones", [15, 150, 270])
def test_a_mean_on_the_threshold_is_seldom_shown_above_it(ones):
    rng, values = random.Random(0), [1] * ones + [0] * (300 - ones)
    orders = [rng.sample(values, 300) for _ in range(400)]
    shown = sum(any(is_shown_above(order[:look], 300, ones / 300) for look in range(10, 300, 40)) for order in orders)
    assert shown <= 400 / ODDS
    assert is_shown_above([1] * 40, 300, 0.9)


def test_the_order_is_spread_and_fair():
    pairs = frozen_suite()
    first = sample_order(pairs, 0)[:60]
    assert (len({pair.family_id for pair in first}), len({pair.world for pair in first[:12]})) == (60, 6)
    assert sample_order(pairs[::-1], 0)[:60] == first
    lopsided = [pair for pair in pairs if pair.world == "finance" or pair.id.endswith("/0")]
    drawn = Counter(pair.world == "finance" for seed in range(200) for pair in sample_order(lopsided, seed)[:20])
    assert drawn[True] / drawn.total() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("size", [30, 60, 150])
@pytest.mark.parametrize("alike", [0.3, 30])
def test_an_interval_covers_both_the_sampling_and_the_choice_of_families(size, alike):
    rng, pairs, covered = random.Random(1), sample_order(frozen_suite(), 0)[:size], 0
    for _ in range(300):
        families = {}
        for pair in pairs:
            rate, values = families.setdefault(pair.family_id, (rng.betavariate(0.8 * alike, 0.2 * alike), []))
            values.append(rng.random() < rate)
        _, low, high = intervals.estimate(values for _, values in families.values())
        covered += low <= 0.8 <= high
    assert covered >= 0.92 * 300
