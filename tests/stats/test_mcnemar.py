import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from statsmodels.stats.multitest import multipletests

from genera_numeri.stats.mcnemar import SMALLEST, PValue, holm, mcnemar


@given(st.integers(0, 2500), st.integers(0, 2500))
def test_equals_the_tail_in_integers(b, c):
    n, term, tail = b + c, 1, 1
    for i in range(min(b, c)):
        term = term * (n - i) // (i + 1)
        tail += term
    p = mcnemar(b, c)
    assert p == mcnemar(c, b)
    assert p.value == pytest.approx(min(1, max(SMALLEST, 2 * tail / 2**n)), rel=1e-11, abs=0)
    assert p.log10 == pytest.approx(min(0, math.log10(2 * tail) - n * math.log10(2)), abs=1e-11)


@pytest.mark.parametrize(
    ("b", "c"), [(0, 5), (6, 16), (1571, 1438), (499_999, 500_001), (490_000, 510_000)]
)
def test_equals_scipy(b, c):
    expected = 2 * stats.binom.cdf(min(b, c), b + c, 0.5)
    assert mcnemar(b, c).value == pytest.approx(expected, rel=1e-11, abs=0)


@pytest.mark.parametrize(("b", "c"), [(0, 2000), (949, 7453), (100_000, 900_000)])
def test_below_the_float_range_the_logarithm_is_kept(b, c):
    tail = special.logsumexp(stats.binom.logpmf(np.arange(b + 1), b + c, 0.5))
    assert mcnemar(b, c).value == SMALLEST
    assert mcnemar(b, c).log10 == pytest.approx((tail + math.log(2)) / math.log(10), rel=1e-12)


@pytest.mark.parametrize(
    "values", [[0.3], [0.04, 0.01, 0.011, 0.6, 0.7, 1e-200], [0.02, 0.02, 1.0, 0.02]]
)
def test_holm_equals_statsmodels(values):
    adjusted = holm([PValue.of(value) for value in values])
    expected = multipletests(values, method="holm")[1]
    assert [p.value for p in adjusted] == pytest.approx(expected, rel=1e-12, abs=0)
    assert [p.log10 for p in adjusted] == pytest.approx(np.log10(expected))


def test_holm_below_the_float_range():
    adjusted = holm([PValue.of_log10(-400), PValue.of(0.5), PValue.of_log10(-900)])
    assert [p.value for p in adjusted] == [SMALLEST, 0.5, SMALLEST]
    expected = [-400 + math.log10(2), math.log10(0.5), -900 + math.log10(3)]
    assert [p.log10 for p in adjusted] == pytest.approx(expected)
    assert holm([]) == []
