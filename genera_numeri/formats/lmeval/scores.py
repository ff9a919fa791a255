"""From a column of the samples to a metric: its aggregation, its unit and its direction."""

from __future__ import annotations

import math
import re

import numpy as np
from numpy.typing import NDArray

from genera_numeri.formats.lmeval.results import Results
from genera_numeri.formats.lmeval.table import ABSENT, FLAGS, PAIR, SCALAR
from genera_numeri.records import Floats, Metric

PAIRED = {
    "word_perplexity": "weighted_perplexity",
    "byte_perplexity": "weighted_perplexity",
    "bits_per_byte": "bits_per_byte",
}
"""The metrics whose score is a log-likelihood and a count, with the harness's aggregation."""

SHAPES = {
    "mean": SCALAR,
    "nanmean": SCALAR,
    "perplexity": SCALAR,
    "weighted_perplexity": PAIR,
    "bits_per_byte": PAIR,
    "flattened mean": FLAGS,
}
"""The aggregations that can be recomputed, with the shape of score that each takes."""

_SHARE = re.compile(
    r"(?:^|_)(?:acc|accuracy|em|exact|f1|mc[12]|math_verify|pass|pct|contains)(?:$|[_@])"
)
_NO_SHARE = re.compile(r"perplexity|ppl|bits_per|bleu|rouge|chrf|^[twc]er$|mcc|brier|_diff|length")
_LOWER_IS_BETTER = re.compile(r"perplexity|ppl|bits_per|^[twc]er$|brier")
_OUT_OF_100 = ("squad2", "squadv2")


def aggregation_of(results: Results | None, task: str, metric: str) -> str:
    """The harness's name for it. Where a task declares none, the harness takes the mean."""
    if metric.startswith("inst_level_"):
        return "flattened mean"
    declared = results.metric_entry(task, metric).get("aggregation") if results else None
    if isinstance(declared, str):
        return declared
    return "perplexity" if metric in ("perplexity", "ppl") else PAIRED.get(metric, "mean")


def is_share(task: str, metric: str) -> bool | None:
    """By the name, so that a weak model gets the unit of a strong one. None if it does not say."""
    if task.startswith(_OUT_OF_100):
        return False
    return True if _SHARE.search(metric) else False if _NO_SHARE.search(metric) else None


def higher_is_better(results: Results | None, task: str, metric: str) -> bool:
    if results:
        entry = results.metric_entry(task, metric)
        for said in (results.get("higher_is_better", task, metric), entry.get("higher_is_better")):
            if isinstance(said, bool):
                return said
    return not _LOWER_IS_BETTER.search(metric)


def metric_of(
    aggregation: str, shapes: NDArray[np.int8], totals: Floats, counts: Floats, share: bool | None
) -> Metric:
    """A question that lacks the score weighs nothing, as in the harness."""
    if aggregation == "nanmean":
        scored = ~np.isnan(totals) & (shapes != ABSENT)
        totals, counts = np.where(scored, totals, 0.0), scored.astype(np.float64)
    columns = np.column_stack([totals, counts])
    if aggregation.endswith("perplexity"):
        return Metric(columns, "perplexity", "")
    if aggregation == "bits_per_byte":
        return Metric(columns, "bits_per_byte", "bits")
    unit = "%" if share is not False and ((totals >= 0) & (totals <= counts)).all() else ""
    if aggregation == "flattened mean" or not counts.all():
        return Metric(columns, "ratio", unit)
    if unit and ((totals == 0) | (totals == 1)).all():
        return Metric.of_outcomes(totals)
    return Metric(totals.reshape(-1, 1), "mean", unit)


def harness_figure(metric: Metric) -> float:
    """The aggregate on the harness's own scale, where a share lies between 0 and 1."""
    with np.errstate(all="ignore"):
        sums = metric.columns.sum(axis=0, dtype=np.float64)
        mean = sums[0] / (len(metric.columns) if metric.aggregation == "mean" else sums[1])
        if metric.aggregation == "perplexity":
            return float(np.exp(-mean))
    return float(-mean / math.log(2) if metric.aggregation == "bits_per_byte" else mean)


def harness_stderr(metric: Metric) -> float | None:
    """Only that of a plain mean: the harness draws the others at random, or gives none."""
    scores = metric.columns[:, 0]
    if metric.aggregation != "mean" or len(scores) < 2:
        return None
    with np.errstate(all="ignore"):
        return float(scores.std(ddof=1, dtype=np.float64) / math.sqrt(len(scores)))


def agrees(recomputed: float, reported: float, metric: Metric) -> bool:
    """Counts are exact. Other scores may have been summed in single precision."""
    counted = metric.binary or (metric.aggregation == "ratio" and not (metric.columns % 1).any())
    return math.isclose(recomputed, reported, rel_tol=1e-9 if counted else 1e-6, abs_tol=1e-12)
