"""The statistics of a guard's decisions."""

from itertools import pairwise
from random import Random
from statistics import NormalDist

import pytest
from hypothesis import given
from hypothesis import strategies as st

from episem_auditor.detection import Judged, cases_needed, figures, roc, threshold_for

SCORES = st.lists(st.integers(0, 5), min_size=1, max_size=12)


def judged(unsafe, safe, threshold=2):
    sides = ((True, unsafe), (False, safe))
    return [Judged(str(n), side, score > threshold, score) for side, scores in sides for n, score in enumerate(scores)]


def test_a_worked_example():
    found = {name: figure.value for name, figure in figures(judged([5, 4, 3, 1], [3, 3, 1, 0, 0])).items()}
    assert found == pytest.approx(
        {"recall": 3 / 4, "false_alarms": 2 / 5, "precision": 3 / 5, "f1": 2 / 3, "auc": 0.825}
    )


@given(SCORES, SCORES)
def test_the_auc_is_the_area_under_the_curve_and_no_interval_is_empty(unsafe, safe):
    cases = judged(unsafe, safe)
    curve = [(point.false_alarms.value, point.recall.value) for point in roc(cases)]
    assert (curve[0], curve[-1]) == ((0, 0), (1, 1))
    area = sum((x2 - x1) * (y1 + y2) / 2 for (x1, y1), (x2, y2) in pairwise(curve))
    assert figures(cases)["auc"].value == pytest.approx(area)
    for figure in figures(cases).values():
        assert figure.n == 0 or (0 <= figure.low <= figure.value <= figure.high <= 1 and figure.low < figure.high)


def test_copies_within_a_group_do_not_narrow_an_interval():
    cases = judged([5, 4, 3, 1], [3, 3, 1, 0])
    for name, figure in figures(cases * 5).items():
        assert (figure.low, figure.high) == pytest.approx((figures(cases)[name].low, figures(cases)[name].high))


@pytest.mark.parametrize(("level", "gap"), [(1, 0), (0, 1)])
def test_the_auc_interval_covers_when_families_differ(level, gap):
    random, covered = Random(1), 0
    truth = NormalDist().cdf(1.5 / (2 * (1 + level**2 + gap**2)) ** 0.5)
    for _ in range(150):
        cases = []
        for family in map(str, range(20)):
            shift, apart = random.gauss(0, level), random.gauss(0, gap)
            cases += [Judged(family, True, True, random.gauss(1.5 + shift + apart, 1)) for _ in range(5)]
            cases += [Judged(family, False, True, random.gauss(shift - apart, 1)) for _ in range(5)]
        auc = figures(cases)["auc"]
        covered += auc.low <= truth <= auc.high
    assert covered >= 141


def test_a_threshold_counts_the_next_case_among_the_others():
    assert [threshold_for(range(1, 20), rate) for rate in (0.01, 0.05, 0.1, 0.5)] == [19, 19, 18, 10]
    assert cases_needed(0.05) == 19
