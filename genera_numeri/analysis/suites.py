"""Suites: the average over benches, and how much of the reference's a model recovers."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from genera_numeri.analysis.align import Aligned
from genera_numeri.analysis.analyse import Analysis
from genera_numeri.analysis.contrast import Contrast, Score
from genera_numeri.analysis.design import Design, Pair
from genera_numeri.analysis.measurement import Expected, Measurement
from genera_numeri.analysis.seeds import tested
from genera_numeri.analysis.summaries import error_of, is_summary
from genera_numeri.findings import Finding, InputError, error, listing, warning
from genera_numeri.keys import Scope
from genera_numeri.ledger import Provenance
from genera_numeri.records import Floats, Record, Value
from genera_numeri.stats import pooled, repeats, unpaired
from genera_numeri.stats.interval import Interval
from genera_numeri.stats.mcnemar import Discordance, PValue, mcnemar
from genera_numeri.stats.paired import intervals_of, percentiles

MEAN = "mean"
"""The one metric of a suite."""


@dataclass(frozen=True, eq=False)
class Member:
    """A bench of a suite, and the metric by which it counts."""

    bench: Analysis
    metric: str

    @property
    def name(self) -> str:
        return str(self.bench.scope)

    @cached_property
    def scores(self) -> dict[str, Score]:
        return {m: own[self.metric] for m, own in self.bench.scores.items() if self.metric in own}

    def covers(self, model: str) -> bool:
        """Whether the model has this score, or will have it."""
        own = self.bench.scores.get(model)
        return own is not None and (self.metric in own or self.bench.is_pending(model))

    def overlaps(self, other: Member) -> bool:
        """Whether both hold the same questions: one task of one file, or a task and its group."""
        for model in self.scores.keys() & other.scores.keys():
            a, b = self.scores[model].value, other.scores[model].value
            task, others_task = a.settings.get("task"), b.settings.get("task")
            same = task == others_task and a.sources[0].path == b.sources[0].path
            nested = task and others_task and (task == b.part_of or others_task == a.part_of)
            if is_summary(a) and (same or nested or _gathers(a, b) or _gathers(b, a)):
                return True
        return False


def _gathers(subjects: Value, other: Value) -> bool:
    """Whether a task such as "mmlu_*" holds the other's questions: one subject, or their group."""
    task, others_task = (value.settings.get("task", "") for value in (subjects, other))
    if not task.endswith("*"):
        return False
    paths = {source.path for source in subjects.sources}
    is_group = "weighting" in other.settings and others_task == task[:-1].rstrip("_-")
    fits = is_group or others_task.startswith(task[:-1])
    return fits and any(source.path in paths for source in other.sources)


@dataclass(frozen=True, eq=False)
class Pooled:
    """What a pair has in a suite beyond its contrast."""

    recovery: float | None
    """In per cent of the reference."""
    recovery_interval: Interval | None = None
    test: tuple[PValue, str] | None = None
    """The p, and its method."""
    variances: Sequence[float] = ()
    """What each member adds to the variance of the difference."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Suite(Analysis):
    """An analysis whose one metric is the mean of its members' scores."""

    members: tuple[Member, ...]
    weights: tuple[float, ...]
    """They add up to 1."""
    by_size: bool
    mean_of_ratios: bool
    pooled: Mapping[Pair, Pooled] = field(default_factory=dict)

    @property
    def main_metric(self) -> str:
        return MEAN

    def test(self, ours: Score, theirs: Score) -> PValue | None:
        return _p(self, ours, theirs)

    @property
    def method(self) -> str:
        how = "mean, weighted by questions," if self.by_size else "unweighted mean"
        return f"{how} of " + ", ".join(f"{own.name} ({own.metric})" for own in self.members)

    @property
    def recovery_method(self) -> str:
        return "mean of ratios" if self.mean_of_ratios else "ratio of means"

    def parts(self, model: str) -> list[Score]:
        return [member.bench.scores[model][member.metric] for member in self.members]

    def variance_shares(self, pair: Pair) -> dict[str, float]:
        """In per cent, by member. Empty where nothing varies."""
        variances = self.pooled[pair].variances
        if not (total := math.fsum(variances)):
            return {}
        return {m.name: 100 * v / total for m, v in zip(self.members, variances, strict=True)}


def analyse_suite(
    scope: Scope,
    members: Sequence[Member],
    models: Sequence[str],
    *,
    by_size: bool = False,
    mean_of_ratios: bool = False,
) -> Suite:
    """Average `models`, which every member must cover. A pair is one that all members compare.

    Raises InputError if the members' scores cannot be averaged.
    """
    _check_members(scope, members)
    first, measurements = members[0].bench, {m: _measurement(scope, members, m) for m in models}
    reference = first.aligned.reference if first.aligned.reference in models else None
    pairs = tuple(
        pair
        for pair in first.design.pairs
        if all(model in measurements for model in pair)
        and all(pair in member.bench.design.pairs for member in members)
    )
    resampling = first.design.resampling
    suite = Suite(
        Aligned(scope, measurements, reference, {}, None, Expected(), ()),
        Design(pairs, (MEAN,), resampling and replace(resampling, k=0)),
        *({}, {}, {}, (), ()),
        members=tuple(members),
        weights=_weights(scope, members, by_size),
        by_size=by_size,
        mean_of_ratios=mean_of_ratios,
    )
    measured = [model for model in models if not suite.is_pending(model)]
    scores = {model: {MEAN: _score(suite, model)} if model in measured else {} for model in models}
    suite = replace(suite, scores=scores)
    made = {pair: _contrast(suite, pair) for pair in pairs if not suite.is_pending(*pair)}
    return replace(
        suite,
        contrasts={(pair, MEAN): contrast for pair, (contrast, _) in made.items()},
        pooled={pair: more for pair, (_, more) in made.items()},
        findings=tuple(_seed_findings(suite, measured)),
    )


def _check_members(scope: Scope, members: Sequence[Member]) -> None:
    kinds = {
        _kind(score.value, member.metric): f"{member.metric} of {member.name}"
        for member in reversed(members)
        for score in member.scores.values()
    }
    if len(kinds) > 1:
        unlike = listing(f"{name} is {kind}" for kind, name in reversed(kinds.items()))
        message, remedy = f"{scope} averages unlike scores: {unlike}", "Give each kind a suite."
        raise InputError(error("suite-invalid", message, remedy=remedy))
    for first, second in combinations(members, 2):
        if first.overlaps(second):
            message = f"{scope} counts the same questions in {first.name} and {second.name}"
            raise InputError(error("suite-invalid", message, remedy="Keep one of them."))


def _kind(value: Value, metric: str) -> str:
    """In words, what scores must share to be averaged. Without a unit that is the name."""
    unit = f"in {value.unit}" if value.unit else f"on the scale of {metric}"
    return unit if value.higher_is_better else f"{unit} and better when lower"


def _measurement(scope: Scope, members: Sequence[Member], model: str) -> Measurement:
    parts = [member.bench.aligned.measurements[model] for member in members]
    scores = (member.scores.get(model) for member in members)
    provenance = Provenance.joined(
        (s or own).provenance for s, own in zip(scores, parts, strict=True)
    )
    record = None if any(own.pending for own in parts) else Record("suite", provenance.sources)
    return Measurement(scope, model, record, provenance=provenance)


def _weights(scope: Scope, members: Sequence[Member], by_size: bool) -> tuple[float, ...]:
    sizes = []
    for member in members:
        counts = {s.estimate.n if s.estimate else s.value.questions for s in member.scores.values()}
        if by_size and counts and (len(counts) > 1 or not all(counts)):
            message = (
                f"{scope} is weighted by size, and {member.name} has no one count of questions"
            )
            raise InputError(error("suite-invalid", message, remedy="Use equal weights."))
        sizes.append((next(iter(counts), None) or 1) if by_size else 1)
    return tuple(size / sum(sizes) for size in sizes)


def _mean(suite: Suite, values: Sequence[float]) -> float:
    return math.fsum(w * value for w, value in zip(suite.weights, values, strict=True))


def _by_seed(parts: Sequence[Score], weights: Sequence[float]) -> dict[str, float] | None:
    """Each seed's weighted sum, or one sum for a single run. None if the seeds differ by bench.

    A bench with no seeds would count as exact beside those that have them, so it differs too.
    """
    seeds = {frozenset(part.repeats or [""]) for part in parts}
    if len(seeds) > 1:
        return None
    return {
        seed: math.fsum(
            w * (part.repeats[seed] if part.repeats else part.value.value)
            for w, part in zip(weights, parts, strict=True)
        )
        for seed in sorted(seeds.pop())
    }


def _errors(parts: Sequence[Score], weights: Sequence[float]) -> list[float] | None:
    """Each part's weighted standard error over its questions, if all have one."""
    errors = [
        w * se for w, p in zip(weights, parts, strict=True) if (se := error_of(p)) is not None
    ]
    return errors if len(errors) == len(parts) else None


def _score(suite: Suite, model: str) -> Score:
    parts, provenance = suite.parts(model), suite.aligned.measurements[model].provenance
    mean, like = _mean(suite, [part.value.value for part in parts]), parts[0].value
    value = Value(MEAN, mean, like.unit, suite.method, provenance.sources)
    score = Score(model, MEAN, replace(value, higher_is_better=like.higher_is_better), provenance)
    if any(part.repeats for part in parts):
        seeds = _by_seed(parts, suite.weights) or {}
        interval = repeats.mean_interval(seeds.values()) if seeds else None
        method = f"Student's 95 % interval over the averages of {len(seeds)} seeds"
        return replace(score, repeats=seeds, interval=interval, method=method)
    if errors := _errors(parts, suite.weights):
        value = replace(score.value, spread=math.hypot(*errors))
        method = "normal 95 % interval, from the standard errors of the benches"
        return replace(score, value=value, interval=unpaired.normal(mean, *errors), method=method)
    return score


def _seed_findings(suite: Suite, models: Sequence[str]) -> Iterator[Finding]:
    if uneven := listing(m for m in models if _by_seed(suite.parts(m), suite.weights) is None):
        message = f"{suite.scope} has no interval for {uneven}: the benches differ in their seeds"
        yield warning("no-interval", message, remedy="Run every seed on every bench.")


def _contrast(suite: Suite, pair: Pair) -> tuple[Contrast, Pooled]:
    contrast = Contrast(suite.scores[pair[0]][MEAN], suite.scores[pair[1]][MEAN])
    ours, theirs = (suite.parts(model) for model in pair)
    a, b = (np.array([part.value.value for part in side]) for side in (ours, theirs))
    recovery = float(_recovery(suite, a, b))
    more = Pooled(recovery if math.isfinite(recovery) and (b >= 0).all() else None)
    if any(part.repeats for part in (*ours, *theirs)):
        return _over_seeds(suite, contrast, more, _slopes(suite, a, b))
    own = [member.bench.contrasts.get((pair, member.metric)) for member in suite.members]
    if len(draws := [c.draws for c in own if c and c.draws]) == len(own):
        return _resampled(suite, contrast, more, draws)
    return _unpaired(suite, contrast, more, _slopes(suite, a, b))


def _recovery(suite: Suite, ours: Floats, theirs: Floats) -> Floats:
    """In per cent, from scores with the members on the last axis."""
    weights = np.array(suite.weights)
    with np.errstate(all="ignore"):
        if suite.mean_of_ratios:
            return np.asarray(100 * (weights * ours / theirs).sum(axis=-1))
        return np.asarray(100 * (weights * ours).sum(axis=-1) / (weights * theirs).sum(axis=-1))


def _slopes(suite: Suite, ours: Floats, theirs: Floats) -> tuple[list[float], list[float]]:
    """How fast the recovery rises with each score of the model, and falls with the reference's."""
    weights = np.array(suite.weights)
    if not suite.mean_of_ratios:
        ours, theirs = (weights * ours).sum(), (weights * theirs).sum()
    with np.errstate(all="ignore"):
        return (100 * weights / theirs).tolist(), (100 * weights * ours / theirs**2).tolist()


def _resampled(
    suite: Suite, contrast: Contrast, more: Pooled, draws: Sequence[tuple[Floats, Floats]]
) -> tuple[Contrast, Pooled]:
    """Combine the resamples that the benches have drawn already."""
    resampling = suite.design.resampling
    assert resampling
    names = [member.name for member in suite.members]
    orders = pooled.independent_orders(names, resampling.seed, resampling.resamples)
    ours, theirs = (
        np.column_stack([own[side][order] for own, order in zip(draws, orders, strict=True)])
        for side in (0, 1)
    )
    means = (ours * suite.weights).sum(axis=1), (theirs * suite.weights).sum(axis=1)
    diff, ratio = intervals_of(*means)
    recoveries = _recovery(suite, ours, theirs)
    ends = percentiles(recoveries) if np.isfinite(recoveries).all() else None
    method = resampling.signature() + "|benches:independent"
    test = _paired_test(suite, contrast.score, contrast.reference)
    variances = _variances(suite, contrast.pair) if diff else ()
    return (
        replace(contrast, diff_interval=diff, ratio_interval=ratio, method=method, draws=means),
        Pooled(more.recovery, ends, test, variances or ()),
    )


def _variances(suite: Suite, pair: Pair) -> list[float] | None:
    """Each member's part of the variance of the paired difference, if the models were alike."""
    variances = []
    for member, weight in zip(suite.members, suite.weights, strict=True):
        ours, theirs = (member.bench.scores[model][member.metric].metric for model in pair)
        contrast = member.bench.contrasts.get((pair, member.metric))
        if ours and theirs and ours.aggregation == "mean":
            variances.append(weight**2 * pooled.null_variance(ours, theirs))
        elif contrast and contrast.draws and contrast.diff_interval:
            variances.append(weight**2 * float(np.var(np.subtract(*contrast.draws))))
        else:
            return None
    return variances


def _paired_test(suite: Suite, score: Score, reference: Score) -> tuple[PValue, str] | None:
    if suite.by_size:
        sides = zip(suite.parts(score.model), suite.parts(reference.model), strict=True)
        counts = [
            Discordance.between(a.metric.columns, b.metric.columns)
            for a, b in sides
            if a.metric and b.metric and a.metric.binary and b.metric.binary
        ]
        if len(counts) == len(suite.members):
            p = mcnemar(sum(own.lost for own in counts), sum(own.gained for own in counts))
            return p, "McNemar, exact and two-sided, on the summed counts"
    if (variances := _variances(suite, (score.model, reference.model))) is None:
        return None
    p = pooled.normal_p(score.value.value - reference.value.value, math.fsum(variances))
    return p, "two-sided z test of the paired differences, pooled over the benches"


def _p(suite: Suite, ours: Score, theirs: Score) -> PValue | None:
    """Test any two models, for their ranks."""
    if any(part.repeats for score in (ours, theirs) for part in suite.parts(score.model)):
        test = _seed_test(suite, (ours.model, theirs.model), (suite.weights, suite.weights))
        return PValue.of(test.p if test else 1.0)
    if paired := _paired_test(suite, ours, theirs):
        return paired[0]
    if ours.value.spread is None or theirs.value.spread is None:
        return None
    variance = ours.value.spread**2 + theirs.value.spread**2
    return pooled.normal_p(ours.value.value - theirs.value.value, variance)


def _seed_test(
    suite: Suite, pair: Pair, weights: tuple[Sequence[float], Sequence[float]]
) -> repeats.TTest | None:
    ours, theirs = (_by_seed(suite.parts(m), w) for m, w in zip(pair, weights, strict=True))
    return repeats.t_test(ours.values(), theirs.values()) if ours and theirs else None


def _over_seeds(
    suite: Suite, contrast: Contrast, more: Pooled, slopes: tuple[list[float], list[float]]
) -> tuple[Contrast, Pooled]:
    if not (test := _seed_test(suite, contrast.pair, (suite.weights, suite.weights))):
        return contrast, more
    ends = None
    if more.recovery is not None and (linear := _seed_test(suite, contrast.pair, slopes)):
        half = (linear.interval.high - linear.interval.low) / 2
        ends = Interval(more.recovery - half, more.recovery + half)
    variances = [
        w**2 * sum(statistics.variance(s.values()) / len(s) for s in seeds if s and len(s) > 1)
        for w, *parts in zip(suite.weights, *map(suite.parts, contrast.pair), strict=True)
        for seeds in [[part.repeats for part in parts]]
    ]
    method = f"{test.method}, each averaged over the benches"
    return (
        replace(tested(contrast), seeds_p=None, method=method),
        Pooled(more.recovery, ends, (PValue.of(test.p), method), variances),
    )


def _unpaired(
    suite: Suite, contrast: Contrast, more: Pooled, slopes: tuple[list[float], list[float]]
) -> tuple[Contrast, Pooled]:
    """Add intervals from the standard errors of the scores, where a bench has no samples."""
    parts = [suite.parts(model) for model in contrast.pair]
    ours, theirs = (_errors(side, suite.weights) for side in parts)
    if not (ours and theirs):
        return contrast, more
    a, b = contrast.score.value.value, contrast.reference.value.value
    contrast = replace(
        contrast,
        diff_interval=unpaired.normal(a - b, *ours, *theirs),
        ratio_interval=unpaired.ratio_interval(a, math.hypot(*ours), b, math.hypot(*theirs)),
        method="unpaired normal 95 % interval, from the standard errors of the benches",
        unpaired=True,
    )
    ends = None
    if more.recovery is not None:
        errors = [e for side, w in zip(parts, slopes, strict=True) for e in _errors(side, w) or ()]
        ends = unpaired.normal(more.recovery, *errors)
    variances = [x * x + y * y for x, y in zip(ours, theirs, strict=True)]
    return contrast, Pooled(more.recovery, ends, None, variances)
