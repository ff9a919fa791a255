"""Runs on the same questions to scores and paired statistics, for `compare` and for a study."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from genera_numeri.findings import Finding, InputError, counted, error, warning
from genera_numeri.records import Metric, Run, Strings
from genera_numeri.stats.bootstrap import Resampling
from genera_numeri.stats.changes import changed_choices, mean_kl
from genera_numeri.stats.estimate import Estimate, estimate
from genera_numeri.stats.margin import (
    Verdict,
    against_margin,
    against_max_loss,
    gate_word,
    margin_word,
)
from genera_numeri.stats.paired import Paired, compare_pairs

_FEW_RESAMPLES = 40
"""With fewer, none falls in a tail of 2.5 %."""

Pair = tuple[str, str]
"""A model, and the one that it is held against."""


@dataclass(frozen=True)
class Contrast:
    """One pair on one metric."""

    paired: Paired
    higher_is_better: bool
    changed: int | None = None
    """Questions with another chosen option. This and `kl` go with a run's first metric."""
    kl: float | None = None

    def within(self, margin: float) -> Verdict | None:
        if self.paired.discordance:
            return against_margin(self.paired.discordance, margin)
        interval = self.paired.diff_interval
        return Verdict(margin_word(interval, margin), interval) if interval else None

    def gate(self, max_loss: float) -> Verdict | None:
        if self.paired.discordance and self.higher_is_better:
            return against_max_loss(self.paired.discordance, max_loss)
        interval = self.paired.diff_interval
        if interval is None:
            return None
        return Verdict(gate_word(interval, max_loss, self.higher_is_better), interval)


@dataclass(frozen=True)
class Analysis:
    estimates: Mapping[tuple[str, str], Estimate]
    """By model and metric, where the run has that metric."""
    contrasts: Mapping[tuple[Pair, str], Contrast]
    findings: tuple[Finding, ...]
    """On the first metric only: the others would repeat them."""


def analyse(
    runs: Mapping[str, Run],
    metrics: Sequence[str],
    pairs: Sequence[Pair],
    resampling: Resampling,
    subjects: Strings | None,
) -> Analysis:
    """The runs must have passed `check_pairing`. Raises InputError for a NaN score."""
    columns: dict[tuple[str, str], Metric] = {
        (model, name): run.metrics[name]
        for model, run in runs.items()
        for name in metrics
        if name in run.metrics
    }
    estimates = {key: estimate(metric) for key, metric in columns.items()}
    for (model, name), score in estimates.items():
        if not math.isfinite(score.value):
            message, remedy = f"{name} comes out as {score.value}", "Measure this run again."
            raise InputError(
                error("not-finite", message, runs[model].sources[0].path, remedy=remedy)
            )
    wanted = [
        ((other, name), (reference, name))
        for name in metrics
        for other, reference in pairs
        if (other, name) in columns and (reference, name) in columns
    ]
    contrasts, findings = {}, []
    if wanted and resampling.resamples < _FEW_RESAMPLES:
        message = f"{counted(resampling.resamples, 'resample')} cannot give a 95 % interval"
        findings.append(warning("few-resamples", message, remedy="Draw 10,000 for a paper."))
    for ((other, name), (reference, _)), paired in compare_pairs(
        columns, wanted, resampling, subjects
    ).items():
        better = columns[other, name].higher_is_better
        changes = _changes(runs[reference], runs[other], name)
        contrasts[(other, reference), name] = Contrast(paired, better, *changes)
        if name == metrics[0]:
            findings += [_placed(f, other, reference, runs[other]) for f in paired.findings]
    return Analysis(estimates, contrasts, tuple(findings))


def _changes(reference: Run, other: Run, metric: str) -> tuple[int | None, float | None]:
    changed = kl = None
    if metric == next(iter(other.metrics)):
        if reference.chosen is not None and other.chosen is not None:
            changed = changed_choices(reference.chosen, other.chosen)
        if reference.logprobs is not None and other.logprobs is not None:
            kl = mean_kl(reference.logprobs, other.logprobs)
    return changed, kl


def _placed(finding: Finding, other: str, reference: str, run: Run) -> Finding:
    if finding.code == "few-clusters":
        return finding
    message = f"{other} against {reference}: {finding.message}"
    return replace(finding, message=message, file=str(run.sources[0].path))
