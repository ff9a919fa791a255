"""The figures of a score and of a pair, by name: the last part of a key, and a key of the JSON."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from genera_numeri.ledger import P_VALUE, Number, Provenance
from genera_numeri.records import Metric
from genera_numeri.stats.bootstrap import Resampling
from genera_numeri.stats.estimate import Estimate
from genera_numeri.stats.interval import Interval
from genera_numeri.stats.margin import Verdict, tango
from genera_numeri.stats.mcnemar import Discordance
from genera_numeri.study.analysis import Contrast


@dataclass(frozen=True)
class Figure:
    name: str
    value: float | int | str
    unit: str
    method: str
    digits: int = 2
    log10: float | None = None

    def number(self, prefix: str, provenance: Provenance) -> Number:
        key = f"{prefix}.{self.name}"
        return Number(key, self.value, self.unit, self.method, provenance, self.digits, self.log10)


# What a pending model will have once it is measured.
SCORE_NAMES = ("right", "se", "lo", "hi")
PAIR_NAMES = (
    *("diff", "diff_lo", "diff_hi", "ratio", "ratio_lo", "ratio_hi"),
    *(
        "percent",
        "percent_lo",
        "percent_hi",
        "lost",
        "gained",
        "flips",
        "p",
        "tango_lo",
        "tango_hi",
    ),
    *("changed", "changed_percent", "kl"),
)
CLUSTER_NAMES = ("cluster_diff_lo", "cluster_diff_hi", "cluster_ratio_lo", "cluster_ratio_hi")


def score_figure(name: str, metric: Metric, score: Estimate) -> Figure:
    how = "right / n" if metric.binary else metric.aggregation.replace("_", " ")
    return Figure(
        name, score.value, metric.unit, f"{name}: {how} over the questions", digits_of(metric)
    )


def score_details(metric: Metric, score: Estimate) -> Iterator[Figure]:
    if score.right is not None:
        yield Figure("right", score.right, "questions", "count of right answers")
    if score.se is not None:
        yield Figure(
            "se", score.se, _difference(metric), "standard error, with n − 1", digits_of(metric)
        )
    yield from _ends("", score.interval, metric.unit, "Wilson's 95 % interval")


def pair_figures(
    metric: Metric, contrast: Contrast, resampling: Resampling, n: int
) -> Iterator[Figure]:
    paired, unit, digits = contrast.paired, _difference(metric), digits_of(metric)
    plain, clustered = resampling.signature(), resampling.signature(clustered=True)
    yield Figure("diff", paired.diff, unit, "model − reference", digits)
    yield from _ends("diff_", paired.diff_interval, unit, plain, digits)
    if paired.ratio is not None:
        yield Figure("ratio", paired.ratio, "", "model / reference", 3)
        yield from _ends("ratio_", paired.ratio_interval, "", plain, 3)
        yield Figure("percent", 100 * paired.ratio, "%", "100 × model / reference")
        if ends := paired.ratio_interval:
            yield from _ends("percent_", Interval(100 * ends.low, 100 * ends.high), "%", plain)
    yield from _ends("cluster_diff_", paired.cluster_diff_interval, unit, clustered, digits)
    yield from _ends("cluster_ratio_", paired.cluster_ratio_interval, "", clustered, 3)
    if paired.discordance:
        yield from _discordance(paired.discordance)
    if contrast.changed is not None:
        method = "questions with another chosen option, right or wrong"
        yield Figure("changed", contrast.changed, "questions", method)
        yield Figure("changed_percent", 100 * contrast.changed / n, "%", method)
    if contrast.kl is not None:
        yield Figure("kl", contrast.kl, "nats", "mean KL(reference, model) over the options", 4)


def verdict_figure(name: str, verdict: Verdict | None, points: float) -> Figure:
    rule = f"a margin of ±{points:g}" if name == "verdict" else f"a loss of at most {points:g}"
    method = f"the 95 % interval of the difference against {rule}"
    return Figure(name, verdict.word if verdict else "inconclusive", "", method)


def _discordance(pairs: Discordance) -> Iterator[Figure]:
    flips, p = 100 * (pairs.lost + pairs.gained) / pairs.n, pairs.p
    yield Figure("lost", pairs.lost, "questions", "right for the reference only")
    yield Figure("gained", pairs.gained, "questions", "right for the model only")
    yield Figure("flips", flips, "%", "(lost + gained) / n")
    yield Figure("p", p.value, P_VALUE, "McNemar, exact and two-sided", 3, p.log10)
    yield from _ends("tango_", tango(pairs), "points", "Tango's 95 % score interval")


def _ends(
    stem: str, interval: Interval | None, unit: str, method: str, digits: int = 2
) -> Iterator[Figure]:
    if interval is not None:
        yield Figure(f"{stem}lo", interval.low, unit, method, digits)
        yield Figure(f"{stem}hi", interval.high, unit, method, digits)


def _difference(metric: Metric) -> str:
    return "points" if metric.unit == "%" else metric.unit


def digits_of(metric: Metric) -> int:
    return 2 if metric.unit == "%" or metric.aggregation == "bleu" else 4
