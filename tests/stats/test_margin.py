import math
from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from genera_numeri.stats.interval import Interval
from genera_numeri.stats.margin import (
    against_margin,
    against_max_loss,
    gate_word,
    margin_word,
    tango,
)
from genera_numeri.stats.mcnemar import Discordance

Z = stats.norm.ppf(0.975)


def test_the_published_interval():
    assert astuple(tango(Discordance(16, 6, 161))) == pytest.approx((-12.40, -0.54), abs=0.005)


@pytest.mark.parametrize("counts", [(16, 6, 161), (823, 748, 14_042), (1, 30, 40)])
def test_each_end_is_where_the_score_test_rejects(counts):
    """The constrained likelihood is maximised numerically here, not by the closed form."""
    lost, gained, n = counts
    for end, z in zip(astuple(tango(Discordance(*counts))), (Z, -Z), strict=True):
        d = end / 100

        def slope(q, d=d):
            return lost / q + gained / (q + d) - 2 * (n - lost - gained) / (1 - 2 * q - d)

        q = optimize.brentq(slope, max(0, -d) + 1e-12, (1 - d) / 2 - 1e-12)
        assert (gained - lost - n * d) / math.sqrt(n * (2 * q + d - d * d)) == pytest.approx(z)


def test_no_discordant_pair_still_leaves_doubt():
    half = 100 * Z**2 / (100 + Z**2)
    assert astuple(tango(Discordance(0, 0, 100))) == pytest.approx((-half, half))
    assert against_margin(Discordance(0, 0, 100), 1).word == "inconclusive"


@given(st.integers(0, 50), st.integers(0, 50), st.integers(0, 10**6))
def test_the_interval_holds_the_estimate_and_mirrors(lost, gained, agreeing):
    n = max(1, lost + gained + agreeing)
    found, mirrored = tango(Discordance(lost, gained, n)), tango(Discordance(gained, lost, n))
    assert -100 <= found.low <= 100 * (gained - lost) / n <= found.high <= 100
    assert astuple(found) == pytest.approx((-mirrored.high, -mirrored.low), abs=1e-7)


@pytest.mark.parametrize(
    ("low", "high", "margin", "gate", "gate_if_lower_is_better"),
    [
        (-1, 1, "equivalent", "passed", "passed"),
        (-3, -1.1, "different", "failed", "passed"),
        (1.1, 3, "different", "passed", "failed"),
        (-3, -1, "inconclusive", "inconclusive", "passed"),
        (0, 2, "inconclusive", "passed", "inconclusive"),
        (-2, 2, "inconclusive", "inconclusive", "inconclusive"),
    ],
)
def test_words(low, high, margin, gate, gate_if_lower_is_better):
    assert margin_word(Interval(low, high), 1) == margin
    assert gate_word(Interval(low, high), 1) == gate
    assert gate_word(Interval(low, high), 1, higher_is_better=False) == gate_if_lower_is_better


@pytest.mark.parametrize(
    ("judge", "lost", "gained", "settled"),
    [
        (against_margin, 0, 0, "equivalent"),
        (against_margin, 10, 11, "equivalent"),
        (against_margin, 14, 10, "different"),
        (against_max_loss, 10, 11, "passed"),
        (against_max_loss, 14, 10, "failed"),
    ],
)
def test_the_questions_needed_just_settle_it(judge, lost, gained, settled):
    def at(n):
        return judge(Discordance(lost * n / 200, gained * n / 200, n), 1)

    needed = at(200).questions_needed
    assert at(needed - 1).word == "inconclusive"
    assert (at(needed).word, at(needed).questions_needed) == (settled, None)


def test_nothing_settles_a_difference_on_the_margin():
    for verdict in (
        against_margin(Discordance(10, 8, 200), 1),
        against_margin(Discordance(0, 0, 200), 0),
        against_max_loss(Discordance(5, 5, 200), 0),
    ):
        assert (verdict.word, verdict.questions_needed) == ("inconclusive", None)
