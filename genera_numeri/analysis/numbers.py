"""`numbers`: an analysis as entries of the ledger, each with its key, method and provenance."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from genera_numeri.analysis.analyse import Analysis, of_values
from genera_numeri.analysis.contrast import WORDS, Contrast, Score, digits_of
from genera_numeri.analysis.design import Pair
from genera_numeri.analysis.ranks import FEWEST_RANKED
from genera_numeri.analysis.repeats import scores_by_repeat
from genera_numeri.analysis.summaries import is_summary
from genera_numeri.analysis.values import is_percentile
from genera_numeri.findings import listing
from genera_numeri.formats.speed import UNIT as RATE
from genera_numeri.keys import Key
from genera_numeri.ledger import P_VALUE, Formula, Number, Origin, Provenance
from genera_numeri.records import Metric
from genera_numeri.stats import speed
from genera_numeri.stats.bootstrap import Resampling
from genera_numeri.stats.estimate import by_group
from genera_numeri.stats.interval import Interval, Z
from genera_numeri.stats.margin import tango


def with_ends(*stats: str) -> tuple[str, ...]:
    return tuple(stat + end for stat in stats for end in ("", "_lo", "_hi"))


# The statistics that a pending pair will have.
_OF_A_MEAN = with_ends("diff", "ratio", "percent")
_OF_AN_EVENT = (*with_ends("diff"), "p", "tango_lo", "tango_hi")
_OF_ANSWERS = (
    *(*_OF_A_MEAN, "lost", "gained", "flips", "p", "tango_lo", "tango_hi"),
    *("changed", "changed_percent", "kl"),
)
_BY_CLUSTER = ("cluster_diff_lo", "cluster_diff_hi", "cluster_ratio_lo", "cluster_ratio_hi")


@dataclass(frozen=True)
class Stats:
    """Makes the numbers that differ only in the statistic of their key."""

    key: Key
    provenance: Provenance

    def one(
        self,
        stat: str | None,
        value: float | str,
        unit: str,
        method: str,
        digits: int = 2,
        formula: Formula | None = None,
    ) -> Number:
        key = self.key.with_stat(stat)
        made, words = formula or _NONE, WORDS.get(stat, ())
        return Number(key, value, unit, method, self.provenance, digits, None, made, words=words)

    def ends(
        self,
        stem: str,
        interval: Interval | None,
        unit: str,
        method: str,
        digits: int = 2,
        resampling: Resampling | None = None,
        formula: Formula | None = None,
    ) -> Iterator[Number]:
        for end, value in (("lo", interval.low), ("hi", interval.high)) if interval else ():
            key, made = self.key.with_stat(stem + end), formula or _NONE
            yield Number(key, value, unit, method, self.provenance, digits, None, made, resampling)

    def pending(self, stats: Iterable[str | None]) -> Iterator[Number]:
        for stat in stats:
            key, words = self.key.with_stat(stat), WORDS.get(stat, ())
            yield Number(key, None, "", "not measured yet", self.provenance, words=words)


_NONE = Formula()


def numbers(analysis: Analysis) -> Iterator[Number]:
    """Every number of a bench, its subjects and its subsets."""
    if analysis.aligned.by_question:
        yield from _question_counts(analysis)
        yield from run_numbers(analysis)
        if not analysis.scope.slices:
            yield from _by_subject(analysis)
        for subset in analysis.subsets:
            yield from numbers(subset)
    yield from _with_short_keys(analysis, [*_value_numbers(analysis), *rank_numbers(analysis)])
    yield from _adjusted(analysis)


def _with_short_keys(analysis: Analysis, made: list[Number]) -> Iterator[Number]:
    """A bench without samples also gets the keys of one with them, such as `piqa.Q2_K.se`."""
    yield from made
    name = analysis.headline or ""
    scores = [own[name] for own in analysis.scores.values() if name in own]
    if analysis.main_metric or not scores or not all(is_summary(s.value) for s in scores):
        return
    for number in made:
        if number.address.metric == name and number.address.stat not in (None, "n"):
            yield replace(number, address=replace(number.address, main_metric=True))
    counts = {s.estimate.n if s.estimate else s.value.questions for s in scores}
    if len(counts) == 1 and (n := counts.pop()):
        key, provenance = Key(analysis.scope, stat="n"), scores[0].provenance
        yield Number(key, n, "questions", "count of questions", replace(provenance, models=()))


def rank_numbers(analysis: Analysis) -> Iterator[Number]:
    name, measurements = analysis.headline, analysis.aligned.measurements
    waiting = analysis.is_pending(*measurements) and len(measurements) >= FEWEST_RANKED
    if not name or not (waiting or analysis.ranks):
        return
    sides = (analysis.scores[model].get(name) or own for model, own in measurements.items())
    provenance = Provenance.joined(side.provenance for side in sides)
    method = f"range of ranks among {len(measurements)} models, by Holm over all pairs at 5 %"
    for model in measurements:
        stats = Stats(analysis.key(model, name), provenance)
        if waiting:
            yield from stats.pending(("rank_lo", "rank_hi"))
        else:
            yield from stats.ends("rank_", Interval(*analysis.ranks[model]), "", method)


def run_numbers(analysis: Analysis) -> Iterator[Number]:
    """The scores and contrasts that rest on per-question rows."""
    for name in analysis.design.metrics:
        known = analysis.design.definitions.get(name)
        for model, measurement in analysis.aligned.measurements.items():
            score = analysis.scores[model].get(name)
            if measurement.pending:
                stats = Stats(analysis.key(model, name), measurement.provenance)
                details: tuple[str, ...] = (_count_stat(known), "se", "lo", "hi")
                details += ("repeats", "sd") if analysis.aligned.expected.repeats else ()
                yield from stats.pending([None, *(details if not known or known.binary else ())])
            elif score and score.metric:
                yield from _score(analysis, score)
        for pair in analysis.design.pairs:
            contrast = analysis.contrasts.get((pair, name))
            if analysis.is_pending(*pair):
                yield from _of_pair(analysis, pair, name).pending(_pending_stats(analysis, name))
            elif contrast and contrast.metric:
                yield from contrast_numbers(analysis, contrast)


def _pending_stats(analysis: Analysis, name: str) -> Iterator[str]:
    design, known = analysis.design, analysis.design.definitions.get(name)
    yield from _OF_ANSWERS if not known else _OF_AN_EVENT if known.rare_event else _OF_A_MEAN
    if name == analysis.main_metric:
        limits = {"verdict": design.margin, "gate": design.max_loss}
        yield from (test for test, points in limits.items() if points is not None)
    yield from _BY_CLUSTER if analysis.aligned.subjects is not None else ()


def _question_counts(analysis: Analysis) -> Iterator[Number]:
    scope, subjects = analysis.scope, analysis.aligned.subjects
    n, shared = next(map(len, analysis.aligned.runs.values()), None), _of_questions(analysis)
    yield Number(Key(scope, stat="n"), n, "questions", "count of questions", shared)
    if subjects is not None:
        count = len(set(subjects.tolist()))
        yield Number(Key(scope, stat="subjects"), count, "subjects", "count of subjects", shared)


def _by_subject(analysis: Analysis) -> Iterator[Number]:
    if (labels := analysis.aligned.subjects) is None:
        return
    name, shared = analysis.design.metrics[0], _of_questions(analysis)
    subjects, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
    scopes = [analysis.scope.sliced("subject", subject) for subject in subjects.tolist()]
    for scope, count in zip(scopes, counts.tolist(), strict=True):
        yield Number(Key(scope, stat="n"), count, "questions", "count of questions", shared)
    for model, measurement in analysis.aligned.measurements.items():
        keys = [Key(scope, model, metric=name) for scope in scopes]
        score = analysis.scores[model].get(name)
        if measurement.pending:
            for key in keys:
                yield from Stats(key, measurement.provenance).pending([None])
        elif score and measurement.run and (metric := measurement.run.metrics.get(name)):
            method, provenance = _method(name, metric), _with_key(analysis, score.provenance)
            for key, value in zip(keys, by_group(metric, places).values(), strict=True):
                yield Number(key, value, metric.unit, method, provenance, digits_of(metric))


def _score(analysis: Analysis, score: Score) -> Iterator[Number]:
    stats = Stats(analysis.key(score.model, score.name), score.provenance)
    value, metric, found = score.value, score.metric, score.estimate
    unit, digits = _difference_unit(value.unit), digits_of(metric or value)
    if metric and found:
        count, formula = _count_stat(metric), None
        if found.right is not None:
            inputs = stats.key.with_stat(count), Key(analysis.scope, stat="n")
            formula = Formula(inputs, "100 * {0} / {1}" if metric.unit == "%" else "{0} / {1}")
        yield stats.one(
            None, found.value, metric.unit, _method(score.name, metric), digits, formula
        )
        if found.right is not None:
            method = metric.method or "count of right answers"
            yield stats.one(count, found.right, analysis.design.row_unit, method)
        if found.se is not None:
            yield stats.one("se", found.se, unit, "standard error, with n − 1", digits)
        yield from stats.ends("", found.interval, metric.unit, "Wilson's 95 % interval")
        yield from _over_repeats(analysis, score, stats)
        return
    yield stats.one(None, value.value, value.unit, value.method, digits, _mean_of(analysis, score))
    yield from _over_repeats(analysis, score, stats)
    if value.samples is not None:
        yield stats.one("n", len(value.samples), "", "count of repetitions or requests")
        if value.spread is not None:
            yield stats.one("sd", value.spread, unit, "standard deviation, with n − 1", digits)
            error = value.spread / math.sqrt(len(value.samples))
            yield stats.one("se", error, unit, "sd / √n", digits)
    elif value.spread is not None and value.unit == RATE:
        yield stats.one("sd", value.spread, unit, "standard deviation, as printed", digits)
    elif value.spread is not None:
        yield stats.one("se", value.spread, unit, "standard error, as printed", digits)
    if found and found.right is not None:
        yield stats.one("right", found.right, "questions", "the score times its questions")
    if value.chunks:
        yield stats.one("chunks", len(value.chunks.means), "chunks", "count of chunks")
    yield from stats.ends("", score.interval, value.unit, score.method, digits)
    if score.gate:
        method = f"the 95 % interval against a divergence of at most {analysis.design.max_kld:g}"
        yield stats.one("gate", score.gate, "", method)


def _repeat_key(analysis: Analysis, score: Score, repeat: str) -> Key:
    return Key(analysis.scope.sliced("repeat", repeat), score.model, metric=score.name)


def _mean_of(analysis: Analysis, score: Score) -> Formula | None:
    keys = tuple(_repeat_key(analysis, score, seed) for seed in score.repeats)
    total = " + ".join(f"{{{place}}}" for place in range(len(keys)))
    return Formula(keys, f"({total}) / {len(keys)}") if keys else None


def _over_repeats(analysis: Analysis, score: Score, stats: Stats) -> Iterator[Number]:
    """Each repeat's own score, their count and their deviation."""
    measurement = analysis.aligned.measurements[score.model]
    if not (runs := scores_by_repeat(measurement, score.name)):
        return
    unit, digits = _difference_unit(score.value.unit), digits_of(score.metric or score.value)
    for own, (repeat, value) in zip(measurement.repeats, runs.items(), strict=True):
        origin: Origin = "transcribed" if value.transcribed else "recomputed"
        provenance = replace(own.provenance, origin=origin, sources=value.sources)
        key = _repeat_key(analysis, score, repeat)
        yield Number(key, value.value, value.unit, value.method, provenance, digits)
    kind, inputs = (
        analysis.aligned.expected.repeats,
        [_repeat_key(analysis, score, r) for r in runs],
    )
    sd = statistics.stdev(float(value.value) for value in runs.values())
    yield stats.one("repeats", len(runs), "runs", f"count of {kind}")
    method = f"standard deviation of the scores of {len(runs)} {kind}, with n − 1"
    yield stats.one("sd", sd, unit, method, digits, Formula(tuple(inputs)))
    if score.repeats:
        yield stats.one("se", sd / math.sqrt(len(runs)), unit, "sd / √repeats", digits)
    elif (found := score.estimate) and found.se:
        half, (least, most) = Z * found.se, (0, 100) if unit == "points" else (-math.inf, math.inf)
        ends = Interval(max(found.value - half, least), min(found.value + half, most))
        method = "normal 95 % interval over the questions, each the mean of its samples"
        yield from stats.ends("", ends, score.value.unit, method, digits)


def contrast_numbers(analysis: Analysis, contrast: Contrast) -> Iterator[Number]:
    (model, versus), name, metric = contrast.pair, contrast.score.name, contrast.metric
    provenance = Provenance.joined(side.provenance for side in (contrast.score, contrast.reference))
    stats = Stats(analysis.key(model, name, versus), provenance)
    scores = analysis.key(model, name), analysis.key(versus, name)
    unit, digits = _difference_unit(contrast.score.value.unit), contrast.digits
    where = f", where {listing(contrast.settings_differ)}" if contrast.settings_differ else ""
    resampling = analysis.design.resampling if metric or contrast.draws else None
    method = contrast.method or (resampling.signature() if resampling else speed.METHOD)
    method += where

    formula = Formula(scores, "{0} - {1}")
    yield stats.one("diff", contrast.diff, unit, f"model − reference{where}", digits, formula)
    yield from stats.ends("diff_", contrast.diff_interval, unit, method, digits, resampling)
    # The share of a rare event is often 0, so a ratio of two is left out.
    if (ratio := contrast.ratio) is not None and not (metric and metric.rare_event):
        formula, ends = Formula(scores, "{0} / {1}"), contrast.ratio_interval
        yield stats.one("ratio", ratio, "", f"model / reference{where}", 3, formula)
        if contrast.geometric_ratio is not None:
            yield stats.one("ratio_geometric", contrast.geometric_ratio, "", method, 3)
        yield from stats.ends("ratio_", ends, "", method, 3, resampling)
        if (
            metric
            or (contrast.method and not contrast.ratio_is_noise)
            or is_summary(contrast.score.value)
        ):
            formula = Formula(scores, "100 * {0} / {1}")
            yield stats.one("percent", 100 * ratio, "%", "100 × model / reference", 2, formula)
            ends = ends and Interval(100 * ends.low, 100 * ends.high)
            yield from stats.ends("percent_", ends, "%", method, 2, resampling)
    if resampling and (ends := contrast.cluster_diff_interval):
        keyed = replace(stats, provenance=_with_key(analysis, provenance))
        method = resampling.signature(clustered=True)
        yield from keyed.ends("cluster_diff_", ends, unit, method, digits, resampling)
        ends = contrast.cluster_ratio_interval
        yield from keyed.ends("cluster_ratio_", ends, "", method, 3, resampling)
    if contrast.seeds_p is not None:
        yield stats.one("p", contrast.seeds_p, P_VALUE, f"{contrast.method}, two-sided", 3)
    if metric:
        yield from _changes(stats, contrast, metric)
    for stat, p in zip(("p_min", "p_max"), contrast.p_bounds or (), strict=False):
        method = "bound on McNemar's exact p over every pairing of the two counts"
        yield replace(stats.one(stat, p.value, P_VALUE, method, 3), log10=p.log10)
    for test in contrast.verdicts:
        design = analysis.design
        rule = f"a margin of ±{design.margin:g}" if test == "verdict" else ""
        rule = rule or f"a loss of at most {design.max_loss:g}"
        method = f"the 95 % interval of the difference against {rule}"
        yield stats.one(test, contrast.word(test), "", method)


def _changes(stats: Stats, contrast: Contrast, metric: Metric) -> Iterator[Number]:
    n = len(metric.columns)
    if counts := contrast.discordance:
        inputs: tuple[Key, ...] = ()
        if not metric.rare_event:
            inputs = stats.key.with_stat("lost"), stats.key.with_stat("gained")
            yield stats.one("lost", counts.lost, "questions", "right for the reference only")
            yield stats.one("gained", counts.gained, "questions", "right for the model only")
            formula = Formula((*inputs, Key(stats.key.scope, stat="n")), "100 * ({0} + {1}) / {2}")
            flips = 100 * (counts.lost + counts.gained) / n
            yield stats.one("flips", flips, "%", "(lost + gained) / n", 2, formula)
        p, formula = counts.p, Formula(inputs)
        exact = stats.one("p", p.value, P_VALUE, "McNemar, exact and two-sided", 3, formula)
        yield replace(exact, log10=p.log10)
        method = "Tango's 95 % score interval"
        yield from stats.ends("tango_", tango(counts), "points", method, formula=formula)
    if contrast.changed is not None:
        method = "questions with another chosen option, right or wrong"
        yield stats.one("changed", contrast.changed, "questions", method)
        yield stats.one("changed_percent", 100 * contrast.changed / n, "%", method)
    if contrast.kl is not None:
        yield stats.one("kl", contrast.kl, "nats", "mean KL(reference, model) over the options", 4)


def _value_numbers(analysis: Analysis) -> Iterator[Number]:
    """The plain values and their contrasts. A pending model gets what the measured ones have."""
    of_runs = analysis.design.metrics if analysis.aligned.by_question else ()
    plain = [
        score for own in analysis.scores.values() for score in own.values() if not score.metric
    ]
    examples = [score for score in plain if score.name not in of_runs]
    for model, measurement in analysis.aligned.measurements.items():
        if measurement.pending:
            made = (number for score in examples for number in _score(analysis, score))
            yield from _as_pending(made, model, None, measurement.provenance)
        for score in analysis.scores[model].values():
            yield from () if score.metric else _score(analysis, score)
    for pair in analysis.design.pairs:
        if analysis.is_pending(*pair):
            shown = (score for score in examples if not is_percentile(score.value))
            contrasts = (of_values(score, score, analysis.design) for score in shown)
            made = (number for own in contrasts for number in contrast_numbers(analysis, own))
            yield from _as_pending(made, *pair, _joined(analysis, pair))
        for name in analysis.scores[pair[0]]:
            if (contrast := analysis.contrasts.get((pair, name))) and not contrast.metric:
                yield from contrast_numbers(analysis, contrast)


def _as_pending(
    examples: Iterable[Number], model: str, versus: str | None, provenance: Provenance
) -> Iterator[Number]:
    unsliced = (number for number in examples if not number.address.scope.slice("repeat"))
    for key in dict.fromkeys(replace(n.address, model=model, versus=versus) for n in unsliced):
        yield from Stats(key, provenance).pending([key.stat])


def _adjusted(analysis: Analysis) -> Iterator[Number]:
    for family, tests in analysis.adjusted.items():
        # Every member's value depends on the others, so it shares their files and builds.
        provenance = Provenance.joined(_joined(analysis, pair) for pair in tests)
        method = f"McNemar's exact p, adjusted by Holm within the {len(tests)} pairs of {family}"
        for (model, versus), p in tests.items():
            key = analysis.key(model, analysis.design.metrics[0], versus)
            value, log10 = (p.value, p.log10) if p else (None, None)
            formula, key = Formula((key.with_stat("p"),)), key.with_stat("holm", family)
            yield Number(key, value, P_VALUE, method, provenance, 3, log10, formula)


def _of_pair(analysis: Analysis, pair: Pair, name: str) -> Stats:
    return Stats(analysis.key(pair[0], name, pair[1]), _joined(analysis, pair))


def _joined(analysis: Analysis, pair: Pair) -> Provenance:
    return Provenance.joined(analysis.aligned.measurements[model].provenance for model in pair)


def _of_questions(analysis: Analysis) -> Provenance:
    """The provenance of what describes the questions, which no build or model can change."""
    aligned = analysis.aligned
    first = next(iter(aligned.runs.values()), None)
    sources = (*(first.sources if first else ()), *aligned.expected.sources)
    public = any(own.provenance.remeasurable for own in aligned.measurements.values())
    return Provenance(sources=sources, benches=(analysis.scope.name or "",), remeasurable=public)


def _with_key(analysis: Analysis, provenance: Provenance) -> Provenance:
    return replace(provenance, sources=(*provenance.sources, *analysis.aligned.expected.sources))


def _method(name: str, metric: Metric) -> str:
    how = "right / n" if metric.binary else metric.aggregation.replace("_", " ")
    return metric.method or f"{name}: {how} over the questions"


def _count_stat(metric: Metric | None) -> str:
    return "count" if metric and metric.rare_event else "right"


def _difference_unit(unit: str) -> str:
    return "points" if unit == "%" else unit
