from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats

from genera_numeri.records import Metric
from genera_numeri.stats.estimate import Estimate, by_group, estimate


@pytest.mark.parametrize(("right", "n"), [(0, 10), (10, 10), (430, 1531)])
def test_outcomes_equal_scipy(right, n):
    outcomes = np.arange(n) < right
    found = estimate(Metric.of_outcomes(outcomes))
    wilson = stats.binomtest(right, n).proportion_ci(method="wilson")
    assert (found.right, found.n) == (right, n)
    assert (found.value, found.se) == pytest.approx((100 * right / n, stats.sem(100.0 * outcomes)))
    assert astuple(found.interval) == pytest.approx(100 * np.array(wilson), abs=1e-12)


def test_what_is_undefined_is_none():
    assert estimate(Metric.of_outcomes([True])).se is None
    assert estimate(Metric(np.array([[1.0], [3.0]]), unit="")) == Estimate(2, 2, None, 1, None)
    assert estimate(Metric(np.array([[1, 1], [0, 3]]), "ratio")) == Estimate(25, 2, *[None] * 3)


def test_groups_need_not_be_contiguous():
    metric = Metric.of_outcomes([1, 0, 1, 1, 0])
    groups = by_group(metric, ["b", "a", "b", "a", "b"])
    assert list(groups.items()) == [("a", 50), ("b", pytest.approx(200 / 3))]
    with pytest.raises(ValueError, match="1 labels for 5 questions"):
        by_group(metric, ["a"])
