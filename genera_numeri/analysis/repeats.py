"""The repeats of a model as one measurement: their mean, and pass@k."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from genera_numeri.analysis.measurement import Completeness, Expected, Measurement
from genera_numeri.analysis.pairing import same_setting, setting_differences
from genera_numeri.analysis.values import scores_of
from genera_numeri.findings import Finding, error, listing, warning
from genera_numeri.ledger import Provenance
from genera_numeri.records import Metric, Run, Value
from genera_numeri.stats.repeats import pass_at

Values = Mapping[str, Value]

_PASS_AT_K = re.compile(r"pass@(?!1(?!\d))")


def without_seeds(measurement: Measurement) -> Measurement:
    """Drop the seeds from the settings, since repeats are meant to differ in them."""

    def kept(settings: Mapping[str, str]) -> dict[str, str]:
        return {name: text for name, text in settings.items() if not name.endswith("seed")}

    run = measurement.run and replace(measurement.run, protocol=kept(measurement.run.protocol))
    values = {value: replace(value, settings=kept(value.settings)) for value in measurement.values}
    builds = {values.get(value, value): own for value, own in measurement.value_builds.items()}
    return replace(measurement, run=run, values=tuple(values.values()), value_builds=builds)


def combined(
    repeats: Sequence[Measurement],
    values: Sequence[Values],
    expected: Expected,
    findings: list[Finding],
) -> tuple[Measurement, dict[str, Value]]:
    """One model's aligned repeats and their named values, as their mean.

    The mean has rows only if every repeat has them, and only the metrics that all of them have.
    """
    first, runs = repeats[0], [own.run for own in repeats if own.run]
    if len(repeats) == 1 or first.record is None:
        return _with_pass_at(first, runs, expected, findings), dict(values[0])
    scores = [
        {value.name: value for value in (scores_of(own.run) if own.run else ())} | dict(named)
        for own, named in zip(repeats, values, strict=True)
    ]
    shared = [name for name in scores[0] if all(name in own for own in scores)]
    findings += _differences(repeats, scores, shared)
    run = _mean_run(runs, expected) if len(runs) == len(repeats) else None
    means = {
        name: mean_value([own[name] for own in scores], expected)
        for name in shared
        if not (run and name in run.metrics)
    }
    order = (*get_args(Completeness), None)
    builds = [own for repeat in repeats for own in repeat.value_builds.values()]
    provenance = Provenance.joined(own.provenance for own in repeats)
    provenance = replace(provenance, builds=tuple(sorted(set(provenance.builds).union(*builds))))
    mean = replace(
        first,
        record=replace(first.record, sources=tuple(s for own in repeats for s in own.sources)),
        run=run,
        values=tuple(means.values()),
        jobs=tuple(job for own in repeats for job in own.jobs),
        provenance=provenance,
        value_builds={},
        completeness=max((own.completeness for own in repeats), key=order.index),
        repeat=None,
        repeats=tuple(
            replace(own, named_values=named) for own, named in zip(repeats, values, strict=True)
        ),
    )
    return _with_pass_at(mean, runs, expected, findings), means


def scores_by_repeat(measurement: Measurement, name: str) -> dict[str, Value]:
    """Each repeat's own score. Empty for a single run, and for what only their union has."""
    found = {}
    for own in measurement.repeats:
        if own.run and name in own.run.metrics:
            (value,) = scores_of(replace(own.run, metrics={name: own.run.metrics[name]}))
        elif name in own.named_values:
            value = own.named_values[name]
        else:
            return {}
        found[own.repeat or ""] = value
    return found


def mean_method(count: int, expected: Expected) -> str:
    if expected.repeats == "seeds":
        return f"mean of {count} seeds"
    return f"avg@{count}: mean of {count} samples of each question"


def _mean_run(runs: Sequence[Run], expected: Expected) -> Run:
    """Each question's mean over the runs. Its place in a file is that in the first run."""
    metrics = {
        name: replace(
            metric,
            columns=np.stack([run.metrics[name].columns for run in runs]).mean(axis=0),
            method=mean_method(len(runs), expected),
        )
        for name, metric in runs[0].metrics.items()
        if all(name in run.metrics and _alike(run.metrics[name], metric) for run in runs)
    }
    sources = (*runs[0].sources, *(source for run in runs[1:] for source in run.sources))
    unproved = tuple(finding for run in runs for finding in run.unproved)
    return replace(
        runs[0], metrics=metrics, sources=sources, unproved=unproved, chosen=None, logprobs=None
    )


def _alike(a: Metric, b: Metric) -> bool:
    return (a.aggregation, a.unit, a.columns.shape) == (b.aggregation, b.unit, b.columns.shape)


def mean_value(values: Sequence[Value], expected: Expected) -> Value:
    first = values[0]
    return Value(
        first.name,
        statistics.mean(float(value.value) for value in values),
        first.unit,
        f"{mean_method(len(values), expected)}, each {first.method}",
        tuple(dict.fromkeys(source for value in values for source in value.sources)),
        settings=first.settings,
        transcribed=any(value.transcribed for value in values),
        questions=first.questions if len({value.questions for value in values}) == 1 else None,
        part_of=first.part_of,
        higher_is_better=first.higher_is_better,
    )


def pass_name(metric: str, k: int) -> str:
    """EvalPlus has two scores, and the pass@k of `plus_pass@1` must not take the other's name."""
    return f"{metric[:-1]}{k}" if metric.endswith("pass@1") else f"pass@{k}"


def _with_pass_at(
    measurement: Measurement, runs: Sequence[Run], expected: Expected, findings: list[Finding]
) -> Measurement:
    """Add pass@k for each k that the bench asks for: of each pass@1, or else of the main metric."""
    if not expected.pass_at or measurement.pending:
        return measurement
    metrics = dict(run.metrics if (run := measurement.run) else {})
    named = (name for name in (*expected.metrics, *metrics) if name in metrics)
    plain = [name for name in named if not (metrics[name].reduced or _PASS_AT_K.search(name))]
    for name in [n for n in metrics if n.endswith("pass@1")] or plain[:1] or [""]:
        means = [own.metrics[name] for own in runs] if name else []
        for k, metric in _passes(measurement, name, means, expected.pass_at, findings):
            metrics.setdefault(pass_name(name, k), metric)
    return replace(measurement, run=run and replace(run, metrics=metrics))


def _passes(
    measurement: Measurement,
    name: str,
    means: Sequence[Metric],
    asked: Sequence[int],
    findings: list[Finding],
) -> Iterator[tuple[int, Metric]]:
    """Each pass@k that the samples behind these means can give."""
    model, path = measurement.model, measurement.sources[0].path
    counts = [mean.samples or int(mean.binary) for mean in means]
    if not (counts and all(counts)):
        message = f"{model} has no pass@k: that needs right-or-wrong samples of each question"
        remedy = "Keep the samples, the same number for every question, or drop `pass_at`."
        findings.append(warning("pass-at-undefined", message, path, remedy=remedy))
        return
    total = sum(counts)
    # A baseline that ran once is no mistake.
    if (beyond := [k for k in asked if k > total]) and total > 1:
        message = f"{model} has no pass@{beyond[0]}: that needs more than its {total} samples"
        findings.append(warning("pass-at-undefined", message, path, remedy="Lower `pass_at`."))
    right = np.rint(np.hstack([mean.columns for mean in means]) * counts).sum(axis=1)
    method = f"mean of 1 − C(r − c, k) / C(r, k), with c right of r = {total} samples by {name}"
    for k in (k for k in asked if k <= total):
        chances = pass_at(k, right, total).reshape(-1, 1)
        yield k, Metric(chances, higher_is_better=means[0].higher_is_better, method=method)


def _differences(
    repeats: Sequence[Measurement], scores: Sequence[Values], shared: Sequence[str]
) -> Iterator[Finding]:
    """What keeps the repeats of a model from being runs of the same thing."""
    first = repeats[0]
    for own, theirs in zip(repeats[1:], scores[1:], strict=True):
        path = own.sources[0].path
        units = [name for name in shared if theirs[name].unit != scores[0][name].unit]
        if units or not shared:
            message = f"{own.name} has no {listing(units) or 'score'} like that of {first.name}"
            yield error("repeats-differ", message, path, remedy="Check that it is the same bench.")
        elif lacking := listing(sorted(scores[0].keys() ^ theirs.keys())):
            message = f"only one of {first.name} and {own.name} has {lacking}, which gets no mean"
            yield warning("repeats-differ", message, path)
        # Two runs with rows were compared when they were paired.
        for name in () if first.run and own.run else shared[:1]:
            sides = scores[0][name].settings, theirs[name].settings
            if text := listing(setting_differences(*sides, same_setting)):
                message = f"{own.name} ran with other settings than {first.name}: {text}"
                remedy = "Their mean and deviation include the effect of these."
                yield warning("repeats-differ", message, path, remedy=remedy)
