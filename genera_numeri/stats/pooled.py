"""Tests of paired means on one bench or several, and the ranks that such tests leave open."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from genera_numeri.records import Integers, Metric
from genera_numeri.stats.aggregations import scale_of
from genera_numeri.stats.mcnemar import SMALLEST, PValue, holm

LEVEL = 0.05


def null_variance(ours: Metric, theirs: Metric) -> float:
    """The variance of a paired difference of means for alike models: (lost + gained) / n²."""
    gaps = np.subtract(ours.columns[:, 0], theirs.columns[:, 0], dtype=np.float64)
    return float(np.square(gaps).sum()) * (scale_of(ours) / len(gaps)) ** 2


def normal_p(difference: float, variance: float) -> PValue:
    """Two-sided, against no difference."""
    z = abs(difference) / math.sqrt(variance) if variance else 0.0
    if (p := math.erfc(z / math.sqrt(2))) > SMALLEST:
        return PValue.of(p)
    return PValue.of_log10((-z * z / 2 - math.log(z * math.sqrt(math.pi / 2))) / math.log(10))


def independent_orders(names: Sequence[str], seed: int, resamples: int) -> list[Integers]:
    """An order of each bench's resamples, so that benches with one seed share no draws.

    It depends on the place of the bench's name among the sorted names.
    """
    return [_order(seed, sorted(names).index(name), resamples) for name in names]


@lru_cache(maxsize=16)
def _order(seed: int, place: int, resamples: int) -> Integers:
    """Every pair of models asks for the same orders."""
    return np.random.default_rng([seed, place]).permutation(resamples)


def rank_ranges(tests: Mapping[tuple[str, str], PValue]) -> dict[str, tuple[int, int]]:
    """Each model's best and worst rank, from the p of every (better, worse) pair, after Holm."""
    models = dict.fromkeys(model for pair in tests for model in pair)
    best, worst = dict.fromkeys(models, 1), dict.fromkeys(models, len(models))
    for (better, worse), p in zip(tests, holm(list(tests.values())), strict=True):
        if p.value < LEVEL:
            best[worse] += 1
            worst[better] -= 1
    return {model: (best[model], worst[model]) for model in models}
