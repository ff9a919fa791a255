"""One model's score with its uncertainty."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from genera_numeri.records import Integers, Metric, Strings
from genera_numeri.stats.aggregations import scale_of, score
from genera_numeri.stats.interval import Interval, Z


@dataclass(frozen=True)
class Estimate:
    """In the metric's reported unit: a share is a percentage."""

    value: float
    n: int
    right: int | None
    """For right-or-wrong outcomes only."""
    se: float | None
    """With n − 1, as the engines print it. For a mean of two questions or more."""
    interval: Interval | None
    """Wilson's interval, for right-or-wrong outcomes only."""


def estimate(metric: Metric) -> Estimate:
    n, scale, value = len(metric.columns), scale_of(metric), score(metric)
    if metric.aggregation == "ratio":
        n = int(np.count_nonzero(metric.columns[:, 1]))  # The others do not have this score.
    se = right = interval = None
    if metric.aggregation == "mean" and n > 1 and math.isfinite(value):
        se = scale * float(metric.columns[:, 0].std(ddof=1, dtype=np.float64)) / math.sqrt(n)
    if metric.binary and n:
        right = int(np.count_nonzero(metric.columns))
        share = wilson(right, n)
        interval = Interval(scale * share.low, scale * share.high)
    return Estimate(value, n, right, se, interval)


def by_group(metric: Metric, labels: Strings | Integers | Sequence[str]) -> dict[str, float]:
    """The score of each label, in sorted order. `labels` has one entry per question."""
    if len(labels) != len(metric.columns):
        raise ValueError(f"{len(labels)} labels for {len(metric.columns)} questions")
    names, group, sizes = np.unique(np.asarray(labels), return_inverse=True, return_counts=True)
    parts = np.split(metric.columns[np.argsort(group, kind="stable")], np.cumsum(sizes))[:-1]
    return {
        str(name): score(replace(metric, columns=part))
        for name, part in zip(names, parts, strict=True)
    }


def wilson(right: int, n: int) -> Interval:
    """Wilson's score interval of a share, from 0 to 1."""
    centre = (right + Z * Z / 2) / (n + Z * Z)
    half = Z * math.sqrt(right * (n - right) / n + Z * Z / 4) / (n + Z * Z)
    return Interval(centre - half if right else 0.0, centre + half if right < n else 1.0)
