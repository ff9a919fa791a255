"""Repeated runs: their mean, Student's and Welch's t over seeds, and pass@k over samples."""

from __future__ import annotations

import math
import statistics
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from genera_numeri.records import Floats, Integers
from genera_numeri.stats.interval import Interval
from genera_numeri.stats.student import student_p, student_quantile


@dataclass(frozen=True)
class TTest:
    interval: Interval
    p: float
    """Two-sided, against no difference."""
    method: str


def mean_interval(scores: Collection[float]) -> Interval | None:
    """Student's interval of the mean of runs. None for one run, or for runs that do not vary."""
    test = t_test(scores, [0.0])
    return test.interval if test else None


def t_test(ours: Collection[float], theirs: Collection[float]) -> TTest | None:
    """Test the difference of two means of run scores. A side of one run counts as fixed.

    None when neither side varies, since an interval of no width would pass any gate.
    """
    sides = [side for side in (ours, theirs) if len(side) > 1]
    errors = [statistics.stdev(side) / math.sqrt(len(side)) for side in sides]
    # Equal averages of unequal scores differ in their last bits.
    if (error := math.hypot(*errors)) <= 1e-12 * max(map(abs, (*ours, *theirs))):
        return None
    shares = ((own / error) ** 4 / (len(side) - 1) for own, side in zip(errors, sides, strict=True))
    freedom, centre = 1 / sum(shares), statistics.mean(ours) - statistics.mean(theirs)
    half = student_quantile(freedom) * error
    method = (
        f"Welch's t on the scores of {len(ours)} and {len(theirs)} seeds"
        if len(sides) == 2
        else f"one-sample t on the scores of {len(sides[0])} seeds, against a single run"
    )
    return TTest(Interval(centre - half, centre + half), student_p(centre / error, freedom), method)


def pass_at(k: int, right: Integers, samples: Integers | int) -> Floats:
    """For each question, the chance that k of its samples hold a right one: 1 − C(r−c, k)/C(r, k).

    Raises ValueError if a question has fewer than k samples.
    """
    if k < 1 or np.any(np.asarray(samples) < k):
        raise ValueError(f"pass@{k} needs at least {max(k, 1)} samples of each question")
    all_wrong = np.ones(len(right))
    for drawn in range(k):
        all_wrong *= np.maximum(samples - right - drawn, 0) / (samples - drawn)
    return 1 - all_wrong
