"""Simulate how often each gate passes falsely, and how often each interval holds the truth.

    python scripts/simulate.py gates|coverage [--trials N]
    python scripts/simulate.py chunks LOG...    # coverage on stretches of real perplexity logs

Every draw is seeded. Nothing here was measured, except the logs that are named.
"""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from genera_numeri.analysis import chunks, summaries
from genera_numeri.analysis.align import Aligned
from genera_numeri.analysis.analyse import Analysis, analyse, of_values
from genera_numeri.analysis.contrast import Contrast, Score, verdicts_of
from genera_numeri.analysis.design import Design
from genera_numeri.analysis.measurement import Expected, Measurement
from genera_numeri.analysis.suites import MEAN, Member, analyse_suite
from genera_numeri.formats import registry
from genera_numeri.formats.speed import UNIT as RATE
from genera_numeri.keys import SUITES, Scope
from genera_numeri.ledger import Provenance
from genera_numeri.records import Chunks, Floats, Metric, Record, Run, Source, Value
from genera_numeri.stats.aggregations import score as score_of
from genera_numeri.stats.batches import batch_interval
from genera_numeri.stats.bootstrap import Resampling
from genera_numeri.stats.interval import Interval
from genera_numeri.stats.margin import against_max_loss
from genera_numeri.stats.mcnemar import Discordance

Random = np.random.Generator
Trial = Callable[[Random], bool]
Draw = Callable[[Random, int], tuple[Metric, Metric]]

PAIR = ("model", "reference")
SIZES = (30, 100, 300)
_SOURCES = (Source(Path("simulated"), ""),)


def rate(trial: Trial, trials: int) -> float:
    """How often a trial comes out true, in per cent."""
    random = np.random.default_rng(1)
    return 100 * sum(trial(random) for _ in range(trials)) / trials


def _plain(value: Value, model: str = "model") -> Score:
    return Score(model, value.name, value, Provenance())


# Gates. The true loss is exactly the largest that is allowed, so every pass is false.


@cache
def _outcomes_pass(worse: int, better: int, n: int, loss: float, higher: bool) -> bool:
    counts = Discordance(worse, better, n) if higher else Discordance(better, worse, n)
    return against_max_loss(counts, loss, higher).word == "passed"


def _outcomes(n: int, loss: float, churn: float, higher: bool, random: Random) -> bool:
    worse, better, _ = random.multinomial(n, [churn + loss, churn, 1 - 2 * churn - loss]).tolist()
    return _outcomes_pass(worse, better, n, 100 * loss, higher)


def _shares(chance: float, noise: float, random: Random, n: int) -> tuple[Metric, Metric]:
    """Partial scores, of which a few collapse to 0."""
    reference = random.uniform(0.8, 0.95, (n, 1))
    model = (reference + random.uniform(-noise, noise, (n, 1))) * (random.random((n, 1)) > chance)
    return Metric(model), Metric(reference)


def _ratings(chance: float, noise: float, random: Random, n: int) -> tuple[Metric, Metric]:
    """A judge's marks from 1 to 10, of which a few collapse to 0."""
    reference = random.uniform(1, 10, (n, 1))
    model = (reference + random.normal(0, noise, (n, 1))) * (random.random((n, 1)) > chance)
    return Metric(model, unit=""), Metric(reference, unit="")


def _sentences(chance: float, noise: float, random: Random, n: int) -> tuple[Metric, Metric]:
    """BLEU's statistics. A few translations match nothing, and a share `noise` are reworded."""
    length = random.integers(8, 40, (n, 1))
    totals = length - np.arange(4)
    quality = random.uniform(0.5, 0.9, (n, 1)) ** np.arange(1, 5)
    reference, reworded = (random.binomial(totals, quality) for _ in range(2))
    model = np.where(random.random((n, 1)) < noise, reworded, reference)
    model = model * (random.random((n, 1)) > chance)
    sides = (np.hstack([length, length, matches, totals]) for matches in (model, reference))
    ours, theirs = (Metric(columns, "bleu", "") for columns in sides)
    return ours, theirs


def _scores(draw: Draw, n: int, loss: float, random: Random) -> bool:
    ours, theirs = (
        Score(model, "", Value("", 0, own.unit, "", ()), Provenance(), own)
        for model, own in zip(PAIR, draw(random, n), strict=True)
    )
    verdict = verdicts_of(Contrast(ours, theirs), Design(max_loss=loss))["gate"]
    return verdict is not None and verdict.word == "passed"


def _speeds(n: int, spread: float, random: Random) -> bool:
    sides = (centre * random.lognormal(0, s, n) for centre, s in ((95, spread), (100, 0.02)))
    ours, theirs = (_plain(Value("", own.mean(), RATE, "", (), samples=own)) for own in sides)
    return of_values(ours, theirs, Design(max_loss=5)).word("gate") == "passed"


def _divergence(n: int, variation: float, random: Random) -> Score:
    """Independent chunks, skewed as real ones are, with a true mean of 0.1 nats."""
    means = random.gamma(variation**-2, 0.1 * variation**2, n)
    value = Value(chunks.KLD, means.mean(), "nats", "", (), chunks=Chunks(means))
    return chunks.with_gate(chunks.with_interval(_plain(value)), 0.1)


def _divergence_passes(n: int, variation: float, random: Random) -> bool:
    return _divergence(n, variation, random).gate == "passed"


def gates(sizes: tuple[int, ...] = SIZES) -> Iterator[tuple[str, str, Trial]]:
    """The kind of gate, its setting, and a trial that is true on a false pass."""
    for n in sizes:
        for loss in (0.01, 0.05, 0.12):
            for churn in (0, 0.02, 0.2):
                for higher, kind in ((True, "right or wrong"), (False, "0 or 1, lower is better")):
                    setting = f"n={n} loss={loss} churn={churn}"
                    yield kind, setting, partial(_outcomes, n, loss, churn, higher)
        for variation in (0.2, 0.5):
            yield (
                "KL divergence",
                f"n={n} cv={variation}",
                partial(_divergence_passes, n, variation),
            )
    for n in (3, 5, 30):
        for spread in (0.02, 0.1):
            yield "speed", f"n={n} sd={spread}", partial(_speeds, n, spread)
    kinds = (
        ("mean in [0, 1]", _shares, 0.05),
        ("other mean", _ratings, 1),
        ("BLEU", _sentences, 0.8),
    )
    for kind, make, most_noise in kinds:
        for chance in (0.01, 0.04, 0.15):
            for noise in (0, most_noise):
                draw = partial(make, chance, noise)
                # Every score falls, on average, by the share of questions that collapse.
                loss = chance * score_of(draw(np.random.default_rng(0), 50_000)[1])
                for n in sizes:
                    setting = f"n={n} collapse={chance} noise={noise}"
                    yield kind, setting, partial(_scores, draw, n, loss)


# Intervals


def _holds(interval: Interval | None, truth: float) -> bool:
    return interval is not None and interval.low <= truth <= interval.high


def _summary(right: int, n: int) -> Value:
    share = 100 * right / n
    error = math.sqrt(share * (100 - share) / (n - 1))
    return Value("acc", share, "%", "", _SOURCES, error, questions=n)


def _unpaired(n: int, of_ratio: bool, random: Random) -> bool:
    sides = (_summary(int(random.binomial(n, share)), n) for share in (0.6, 0.7))
    ours, theirs = (summaries.with_estimate(_plain(value)) for value in sides)
    found = summaries.without_pairing(Contrast(ours, theirs))
    return _holds(found.ratio_interval, 6 / 7) if of_ratio else _holds(found.diff_interval, -10)


def _perplexities(n: int, of_ratio: bool, random: Random) -> bool:
    reference = random.normal(2, 0.3, n)
    ours, theirs = (
        _plain(Value("ppl", math.exp(own.mean()), "", "", (), chunks=Chunks(own, True)))
        for own in (reference + random.normal(0.04, 0.02, n), reference)
    )
    found = chunks.paired(Contrast(ours, theirs))
    if of_ratio:
        return _holds(found.ratio_interval, math.exp(0.04))
    return _holds(found.diff_interval, math.exp(2.04) - math.exp(2))


def _divergence_covered(n: int, random: Random) -> bool:
    return _holds(_divergence(n, 0.3, random).interval, 0.1)


_BENCHES = {"a": (500, 0.7), "b": (500, 0.5), "c": (1200, 0.4)}
"""Questions and the reference's accuracy. The model is 2 points below on each."""


def _bench(name: str, kind: str, shifts: Floats, random: Random) -> Analysis:
    (n, share), scope = _BENCHES[name], Scope.bench(name)
    draws, source = random.random(n), (Source(Path(name), ""),)
    outcomes = (draws > 0.06) & (draws < share + 0.04), draws < share
    if kind == "without samples":
        outcomes = random.random(n) < share - 0.02, outcomes[1]
    measurements, values = {}, {}
    for model, right in zip(PAIR, outcomes, strict=True):
        rows = np.zeros(n, dtype=np.int64)
        run = Run({"acc": Metric.of_outcomes(right)}, source, rows, rows)
        if kind != "paired":
            summary = _summary(int(right.sum()), n)
            values[model] = {"acc": replace(summary, sources=source)}
        measurements[model] = Measurement(scope, model, Record("", source), None if values else run)
    aligned = Aligned(scope, measurements, "reference", values, None, Expected(), ())
    analysis = analyse(aligned, Design((PAIR,), ("acc",), Resampling(600, threads=1)))
    if kind != "over 3 seeds":
        return analysis
    scores = {}
    for model, centre, own in zip(PAIR, (100 * share - 2, 100 * share), shifts, strict=True):
        runs = centre + own + random.normal(0, 0.5, 3)
        value = replace(values[model]["acc"], value=float(runs.mean()))
        scores[model] = {
            "acc": replace(
                _plain(value, model), repeats=dict(zip("123", runs.tolist(), strict=True))
            )
        }
    return replace(analysis, scores=scores)


def suite_coverage(kind: str, trials: int) -> dict[str, float]:
    """In per cent, for each interval of a suite of three benches."""
    random, held = np.random.default_rng(1), []
    shares = 100 * np.array([share for _, share in _BENCHES.values()])
    for _ in range(trials):
        # A seed that is good on one bench tends to be good on all.
        shifts = random.normal(0, 0.5, (2, 3))
        members = [Member(_bench(name, kind, shifts, random), "acc") for name in _BENCHES]
        suite, other = (
            analyse_suite(Scope(SUITES, "s"), members, PAIR, mean_of_ratios=option)
            for option in (False, True)
        )
        held.append(
            [
                _holds(suite.scores["reference"][MEAN].interval, shares.mean()),
                _holds(suite.contrasts[PAIR, MEAN].diff_interval, -2),
                _holds(suite.pooled[PAIR].recovery_interval, 100 - 200 / shares.mean()),
                _holds(other.pooled[PAIR].recovery_interval, 100 - (200 / shares).mean()),
            ]
        )
    names = "mean", "difference", "ratio of means", "mean of ratios"
    return dict(zip(names, (100 * np.mean(held, axis=0)).tolist(), strict=True))


SUITE_KINDS = ("paired", "without samples", "over 3 seeds")
INTERVALS: dict[str, Trial] = {
    "unpaired difference, 100 questions": partial(_unpaired, 100, False),
    "unpaired ratio, 100 questions": partial(_unpaired, 100, True),
    "perplexity difference, 100 independent chunks": partial(_perplexities, 100, False),
    "perplexity ratio, 100 independent chunks": partial(_perplexities, 100, True),
    "KL divergence, 100 independent chunks": partial(_divergence_covered, 100),
}


def _chunk_coverage(logs: list[Path]) -> None:
    """Compare the interval of every stretch of a log with the mean of the whole."""
    values = (value for log in logs for value in registry.read([log]).values)
    series = [v.chunks.means for v in values if v.chunks and v.name in ("ppl", chunks.KLD)]
    for n in (8, 16, 30, 50, 100, 200):
        held = []
        for means in (own for own in series if len(own) >= 2.5 * n):
            # The whole holds the stretch, which brings the two means nearer by this factor.
            nearer = math.sqrt(1 - n / len(means))
            for start in range(len(means) - n + 1):
                stretch = means[start : start + n]
                gap = (means.mean() - stretch.mean()) / nearer
                held.append(_holds(batch_interval(0.0, stretch), gap))
        if held:
            print(f"{n:4} chunks: {100 * np.mean(held):.0f} % of {len(held):,} stretches")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["gates", "coverage", "chunks"])
    parser.add_argument("logs", nargs="*", type=Path)
    parser.add_argument("--trials", type=int, default=1000)
    given = parser.parse_args()
    if given.what == "chunks":
        _chunk_coverage(given.logs)
    elif given.what == "gates":
        worst: dict[str, tuple[float, str]] = {}
        for kind, setting, trial in gates():
            worst[kind] = max(worst.get(kind, (0.0, "")), (rate(trial, given.trials), setting))
        for kind, (share, setting) in worst.items():
            print(f"{kind}: at most {share:.1f} % ({setting})")
    else:
        for name, trial in INTERVALS.items():
            print(f"{name}: {rate(trial, given.trials):.1f} %")
        for kind in SUITE_KINDS:
            for name, share in suite_coverage(kind, given.trials).items():
                print(f"suite, {kind}, {name}: {share:.1f} %")


if __name__ == "__main__":
    main()
