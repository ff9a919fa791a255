import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from genera_numeri.analysis.align import align
from genera_numeri.analysis.analyse import analyse
from genera_numeri.analysis.design import Design
from genera_numeri.analysis.measurement import Expected, Measurement
from genera_numeri.keys import Scope
from genera_numeri.records import Metric, Record, Run, Source
from genera_numeri.stats.bootstrap import Resampling
from genera_numeri.stats.repeats import mean_interval, pass_at, t_test

A, B = [71.0, 72.5, 71.9], [70.1, 70.9, 70.4]


def ends(interval):
    return interval.low, interval.high


def test_welch_gives_the_reference_interval():
    assert ends(t_test(A, B).interval) == pytest.approx((-0.223017, 2.889684), abs=1e-6)


@pytest.mark.parametrize("other", [B, [10.0, 10.1], [71.8, 71.7, 71.9, 71.8], [60.0, 80.0, 75.0]])
def test_welch_agrees_with_scipy(other):
    ours, theirs = t_test(A, other), stats.ttest_ind(A, other, equal_var=False)
    assert ours.p == pytest.approx(theirs.pvalue, rel=1e-9)
    assert ends(ours.interval) == pytest.approx(tuple(theirs.confidence_interval()))


def test_a_single_run_counts_as_fixed():
    theirs = stats.ttest_1samp(np.array(A) - 70.4, 0)
    low, high = theirs.confidence_interval()
    assert t_test(A, [70.4]).p == pytest.approx(theirs.pvalue)
    assert ends(t_test(A, [70.4]).interval) == pytest.approx((low, high))
    assert ends(t_test([70.4], A).interval) == pytest.approx((-high, -low))
    assert ends(mean_interval(A)) == pytest.approx((low + 70.4, high + 70.4))


def test_runs_that_do_not_vary_give_no_interval():
    assert t_test([0.1, 0.1, 0.1], [0.3, 0.3]) is None
    assert t_test([1.0], [2.0]) is None


def test_pass_at_k():
    assert pass_at(2, np.array([2]), 5) == pytest.approx([0.7])
    right = np.arange(201)
    exact = [1 - math.comb(200 - c, 10) / math.comb(200, 10) for c in range(201)]
    assert pass_at(10, right, 200) == pytest.approx(exact)
    assert pass_at(2, np.array([1, 1]), np.array([2, 4])) == pytest.approx([1, 0.5])
    with pytest.raises(ValueError, match="pass@3 needs at least 3 samples"):
        pass_at(3, np.array([1, 1]), np.array([2, 4]))


@pytest.mark.parametrize("other_runs", [3, 1])
def test_the_interval_over_three_seeds_covers(other_runs):
    rng, trials = np.random.default_rng(1), 1500
    ours = rng.normal(71, 1, (trials, 3))
    theirs = rng.normal(70, 1.5 if other_runs > 1 else 0, (trials, other_runs))
    found = [t_test(a, b).interval for a, b in zip(ours.tolist(), theirs.tolist(), strict=True)]
    coverage = np.mean([own.low <= 1 <= own.high for own in found])
    assert 0.93 <= coverage <= 0.97


def test_the_interval_over_three_samples_covers():
    rng, trials, n, covered = np.random.default_rng(2), 500, 300, 0
    path = (Source(Path("log"), "0"),)

    def runs(model, chance):
        for repeat in range(3):
            metrics = {"acc": Metric.of_outcomes(rng.random(n) < chance)}
            run = Run(metrics, path, np.zeros(n, dtype=int), np.arange(n))
            record = Record("test", path, (run,))
            yield Measurement(Scope.bench("b"), model, record, run, repeat=str(repeat))

    for trial in range(trials):
        # The means of these chances are 1/2 and 1/3.
        chance = rng.random(n)
        measurements = [*runs("a", chance), *runs("b", chance**2)]
        aligned = align(measurements, Expected(repeats="samples", same_model=True))
        design = Design((("a", "b"),), ("acc",), Resampling(400, trial))
        found = analyse(aligned, design).contrasts[("a", "b"), "acc"].diff_interval
        covered += found.low <= 100 / 6 <= found.high
    assert 0.93 <= covered / trials <= 0.97


def test_scores_that_differ_only_by_rounding_do_not_vary():
    scores = [(100 * a / 30 + 100 * b / 30) / 2 for a, b in ((10, 12), (11, 11), (9, 13))]
    assert len(set(scores)) > 1
    assert t_test(scores, [50.0]) is None
