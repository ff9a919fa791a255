"""Every metric as a function of its column sums, so that one bootstrap serves them all."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

from genera_numeri.records import Floats, Metric

Aggregation = Callable[[Floats, "Floats | float"], Floats]
"""Takes sums (columns on the last axis) and row counts. Where undefined, it is not finite."""


def mean(sums: Floats, rows: Floats | float) -> Floats:
    return quotient(sums[..., 0], rows)


def ratio(sums: Floats, rows: Floats | float) -> Floats:
    """From (right, total) pairs, such as the instructions of each IFEval prompt."""
    return quotient(sums[..., 0], sums[..., 1])


def perplexity(sums: Floats, rows: Floats | float) -> Floats:
    """From (log-likelihood, count of words or bytes) pairs."""
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(-ratio(sums, rows)))


def bits_per_byte(sums: Floats, rows: Floats | float) -> Floats:
    """From (log-likelihood, count of bytes) pairs."""
    return -ratio(sums, rows) / math.log(2)


def bleu(sums: Floats, rows: Floats | float) -> Floats:
    """Corpus BLEU from 0 to 100, with exponential smoothing.

    The columns are sacreBLEU's: the length of the hypothesis, that of the reference, the matching
    n-grams of orders 1 to 4, and all the hypothesis's n-grams of those orders.
    """
    length, reference_length = sums[..., 0], sums[..., 1]
    matches, totals = sums[..., 2:6], sums[..., 6:10]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
    with np.errstate(all="ignore"):
        log_brevity = np.minimum(0.0, 1 - reference_length / length)
        score = 100 * np.exp(log_brevity + np.log(smoothed / totals).mean(axis=-1))
    return np.where(matches.any(axis=-1) & totals.all(axis=-1), score, 0.0)


AGGREGATIONS: Mapping[str, Aggregation] = {
    "mean": mean,
    "ratio": ratio,
    "perplexity": perplexity,
    "bits_per_byte": bits_per_byte,
    "bleu": bleu,
}


def quotient(above: Floats, below: Floats | float) -> Floats:
    """Division that leaves a zero denominator for the caller to find as inf or NaN."""
    with np.errstate(all="ignore"):
        return np.asarray(np.divide(above, below))


def scale_of(metric: Metric) -> float:
    return 100.0 if metric.unit == "%" else 1.0


def reported(metric: Metric, sums: Floats, rows: Floats | float) -> Floats:
    """The metric in its reported unit, from sums of its columns."""
    aggregate, scale = AGGREGATIONS[metric.aggregation], scale_of(metric)
    if aggregate in (mean, ratio):
        # Scaled before the division, a share of counts is the nearest float to its true value.
        return quotient(scale * sums[..., 0], rows if aggregate is mean else sums[..., 1])
    return aggregate(sums, rows) * scale


def score(metric: Metric) -> float:
    """The metric over all its questions, in its reported unit."""
    columns = metric.columns
    # Row order and memory layout move the last bits of a plain sum; they must not move a score.
    exact = columns.dtype.kind == "f" and bool((np.abs(columns) < 1e290).all())
    sums = [math.fsum(column.tolist()) for column in columns.T] if exact else columns.sum(axis=0)
    return float(reported(metric, np.asarray(sums, dtype=np.float64), len(columns)))
