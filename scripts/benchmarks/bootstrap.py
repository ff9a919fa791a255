"""The paired bootstrap beside scipy.stats.bootstrap, on synthetic outcomes."""

import argparse
import sys

import numpy as np
from harness import Row, report, run, timed

from genera_numeri.records import Metric
from genera_numeri.stats.bootstrap import Resampling
from genera_numeri.stats.paired import compare_pairs

SCIPY_BATCH = 20
"""Resamples at a time. Unbatched, SciPy takes gigabytes and is slower."""


def synthetic_outcomes(models, questions):
    rng = np.random.default_rng(0)
    return (rng.random(questions) < 0.8) ^ (rng.random((models, questions)) < 0.08)


def ours(outcomes, resampling):
    metrics = dict(enumerate(map(Metric.of_outcomes, outcomes)))
    compared = compare_pairs(metrics, [(i, 0) for i in range(1, len(outcomes))], resampling)
    return [(pair.ratio_interval.low, pair.ratio_interval.high) for pair in compared.values()]


def scipy_intervals(outcomes, resampling):
    """The interval of each model's ratio to the first, from the same generator."""
    from scipy.stats import bootstrap

    outcomes = outcomes.astype(float)  # SciPy is faster on floats than on booleans

    return [
        bootstrap(
            (other, outcomes[0]),
            lambda a, b, axis: a.mean(axis=axis) / b.mean(axis=axis),
            paired=True,
            vectorized=True,
            method="percentile",
            n_resamples=resampling.resamples,
            batch=SCIPY_BATCH,
            rng=np.random.default_rng(resampling.seed + resampling.k),
        ).confidence_interval
        for other in outcomes[1:]
    ]


def draw_only(questions, resampling):
    rng = np.random.default_rng(resampling.seed)
    for _ in range(resampling.resamples):
        rng.integers(0, questions, questions)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=12)
    parser.add_argument("--questions", type=int, default=14_042)
    parser.add_argument("--resamples", type=int, default=10_000)
    parser.add_argument("--once", action="store_true", help="run ours once and report nothing")
    args = parser.parse_args()
    resampling = Resampling(args.resamples)
    outcomes = synthetic_outcomes(args.models, args.questions)
    found = ours(outcomes, resampling)
    if args.once:
        return 0
    expected = []
    scipy_intervals(outcomes[:2], Resampling(100))  # so that SciPy's import is not timed
    fast = timed(lambda: ours(outcomes, resampling))
    peer = timed(lambda: expected.extend(scipy_intervals(outcomes, resampling)), repeats=1)
    floor = timed(lambda: draw_only(args.questions, resampling))
    larger = synthetic_outcomes(args.models, 10 * args.questions)
    tenfold = timed(lambda: ours(larger, resampling), repeats=2)
    process = run([sys.executable, *sys.argv, "--once"], repeats=1)
    rows = [
        Row("genera-numeri", fast.seconds, "s"),
        Row("scipy.stats.bootstrap", peer.seconds, "s"),
        Row("drawing the indices alone", floor.seconds, "s"),
        Row("speed-up over SciPy", peer.seconds / fast.seconds, "×", at_least=15),
        Row("speed-up in CPU time", peer.cpu_seconds / fast.cpu_seconds, "×"),
        Row("cost over drawing alone", fast.seconds / floor.seconds, "×"),
        Row("cost of 10 times the questions", tenfold.seconds / fast.seconds, "×", at_most=13),
        Row("largest gap to SciPy", np.abs(np.subtract(found, expected)).max(), at_most=1e-12),
        Row("peak memory of the process", process.peak_mb, "MB", at_most=300),
    ]
    size = f"{args.models} models × {args.questions:,} questions × {args.resamples:,} resamples"
    return report(f"Bootstrap: {size}", rows)


if __name__ == "__main__":
    sys.exit(main())
