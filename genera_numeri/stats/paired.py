"""Differences and ratios between models on the same questions, with bootstrap intervals."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from genera_numeri.findings import Finding, counted, warning
from genera_numeri.records import Floats, Metric, Strings
from genera_numeri.stats.aggregations import quotient, reported, score
from genera_numeri.stats.bootstrap import Resampling, resampled_sums
from genera_numeri.stats.interval import Interval
from genera_numeri.stats.mcnemar import Discordance

K = TypeVar("K", bound=Hashable)

FEW_DISCORDANT = 20
FEW_CLUSTERS = 30


@dataclass(frozen=True)
class Paired:
    """One model against a reference. What is undefined is None."""

    diff: float
    """other − reference in the reported unit: points, for a percentage."""
    diff_interval: Interval | None
    ratio: float | None
    """other / reference, where 1 means equal."""
    ratio_interval: Interval | None
    cluster_diff_interval: Interval | None
    cluster_ratio_interval: Interval | None
    clusters: int | None
    discordance: Discordance | None
    """For right-or-wrong outcomes only."""
    findings: tuple[Finding, ...]
    """Findings without a model or a file, which the caller adds."""
    draws: tuple[Floats, Floats] = field(compare=False)
    """The two scores in each resample of the questions."""


@dataclass(frozen=True, eq=False)
class _Scores:
    """One metric on the questions as they are, and in each resample."""

    metric: Metric
    observed: float
    by_question: Floats
    by_cluster: Floats | None


def compare_pairs(
    metrics: Mapping[K, Metric],
    pairs: Sequence[tuple[K, K]],
    resampling: Resampling,
    subjects: Strings | Sequence[str] | None = None,
) -> dict[tuple[K, K], Paired]:
    """Compare each (other, reference) pair. One set of draws serves them all.

    With `subjects`, one label per question, there is a cluster bootstrap too. No result depends
    on which other pairs are asked for.
    """
    used = {key: metrics[key] for pair in pairs for key in pair}
    if not used:
        return {}
    sizes = {len(metric.columns) for metric in used.values()}
    if subjects is not None:
        sizes.add(len(subjects))
    if len(sizes) > 1 or 0 in sizes:
        raise ValueError(f"pairing needs the same questions, at least one; found {sorted(sizes)}")
    columns = [column for metric in used.values() for column in metric.columns.T]
    by_question = _scores(used, resampled_sums(columns, resampling), sizes.pop())
    clusters = None
    by_cluster: dict[K, Floats] = {}
    if subjects is not None:
        clusters, by_cluster = _cluster_scores(used, columns, subjects, resampling)
    scores = {
        key: _Scores(metric, score(metric), by_question[key], by_cluster.get(key))
        for key, metric in used.items()
    }
    return {(a, b): _compare(scores[a], scores[b], clusters) for a, b in pairs}


def _scores(metrics: Mapping[K, Metric], sums: Floats, rows: Floats | float) -> dict[K, Floats]:
    scores, first = {}, 0
    for key, metric in metrics.items():
        last = first + metric.columns.shape[1]
        scores[key], first = reported(metric, sums[:, first:last], rows), last
    return scores


def _cluster_scores(
    metrics: Mapping[K, Metric],
    columns: Sequence[NDArray[Any]],
    subjects: Strings | Sequence[str],
    resampling: Resampling,
) -> tuple[int, dict[K, Floats]]:
    """Draw subjects, in sorted order, and pool the questions of those drawn."""
    names, cluster = np.unique(np.asarray(subjects), return_inverse=True)
    if len(names) < 2:
        return len(names), {}
    totals = [np.bincount(cluster, weights=column) for column in columns]
    sums = resampled_sums([*totals, np.bincount(cluster)], resampling)
    return len(names), _scores(metrics, sums, sums[:, -1])


def _compare(other: _Scores, reference: _Scores, clusters: int | None) -> Paired:
    diff_interval, ratio_interval = intervals_of(other.by_question, reference.by_question)
    findings = [*_undefined(diff_interval, ratio_interval, "questions")]
    cluster_intervals: tuple[Interval | None, Interval | None] = None, None
    if other.by_cluster is not None and reference.by_cluster is not None:
        cluster_intervals = intervals_of(other.by_cluster, reference.by_cluster)
        findings += _undefined(*cluster_intervals, "subjects")
    findings += _too_few(other.metric, reference.metric, clusters)
    discordance = None
    if other.metric.binary and reference.metric.binary:
        discordance = Discordance.between(other.metric.columns, reference.metric.columns)
    ratio = other.observed / reference.observed if reference.observed else math.nan
    return Paired(
        other.observed - reference.observed,
        diff_interval,
        ratio if math.isfinite(ratio) else None,
        ratio_interval,
        *cluster_intervals,
        clusters,
        discordance,
        tuple(findings),
        (other.by_question, reference.by_question),
    )


def intervals_of(other: Floats, reference: Floats) -> tuple[Interval | None, Interval | None]:
    """Intervals of the difference and the ratio. No undefined resample is silently dropped."""
    if not (np.isfinite(other).all() and np.isfinite(reference).all()):
        return None, None
    ratios = quotient(other, reference)
    ratio_interval = percentiles(ratios) if np.isfinite(ratios).all() else None
    return percentiles(other - reference), ratio_interval


def percentiles(values: Floats) -> Interval:
    """`numpy.percentile` at 2.5 and 97.5, to the bit, without its overhead."""
    last = len(values) - 1
    ordered, ends = np.sort(values), []
    for share in (2.5 / 100, 97.5 / 100):
        below, past = divmod(last * share, 1)
        a, b = float(ordered[int(below)]), float(ordered[min(int(below) + 1, last)])
        ends.append(a + (b - a) * past if past < 0.5 else b - (b - a) * (1 - past))
    return Interval(*ends)


def _undefined(diff: Interval | None, ratio: Interval | None, drawn: str) -> Iterator[Finding]:
    if diff is None:
        message = f"no interval: a score is undefined in some resamples of the {drawn}"
        yield warning("no-interval", message, remedy="Look for zero counts or infinite scores.")
    elif ratio is None:
        message = (
            f"no interval of the ratio: the reference scores 0 in some resamples of the {drawn}"
        )
        yield warning("no-ratio-interval", message, remedy="Quote the difference instead.")


def count_differing(other: Metric, reference: Metric) -> int:
    """The questions on which two metrics of one kind differ."""
    return int(np.count_nonzero((other.columns != reference.columns).any(axis=1)))


def _too_few(other: Metric, reference: Metric, clusters: int | None) -> Iterator[Finding]:
    if other.columns.shape == reference.columns.shape:
        differing = count_differing(other, reference)
        if differing < FEW_DISCORDANT:
            exact = other.binary and reference.binary
            yield warning(
                "few-discordant-pairs",
                f"the scores differ on {counted(differing, 'question')}; below {FEW_DISCORDANT}, "
                "a bootstrap interval is too narrow",
                remedy="Rely on the exact p or on a verdict against a margin." if exact else None,
            )
    if clusters is not None and clusters < FEW_CLUSTERS:
        effect = f"below {FEW_CLUSTERS}, a cluster interval is too narrow"
        yield warning(
            "few-clusters",
            f"the questions fall in {counted(clusters, 'subject')}; "
            + (effect if clusters > 1 else "there is no cluster interval"),
        )
