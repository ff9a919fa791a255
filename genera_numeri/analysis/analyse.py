"""`analyse`: aligned measurements and a design to scores and contrasts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from genera_numeri.analysis import chunks, seeds, summaries, values
from genera_numeri.analysis.align import Aligned
from genera_numeri.analysis.contrast import Contrast, Score, verdicts_of
from genera_numeri.analysis.design import Design, Pair
from genera_numeri.analysis.pairing import flag_differences, paired_by
from genera_numeri.analysis.ranks import Ranks, p_of, ranks_by
from genera_numeri.findings import Finding, InputError, counted, error, listing, note, warning
from genera_numeri.formats.speed import UNIT as RATE
from genera_numeri.keys import Key, Scope
from genera_numeri.records import Run
from genera_numeri.stats.changes import changed_choices, mean_kl
from genera_numeri.stats.estimate import estimate
from genera_numeri.stats.mcnemar import Discordance, PValue, holm
from genera_numeri.stats.paired import Paired, compare_pairs
from genera_numeri.stats.speed import speed_ratio

_FEW_RESAMPLES = 40
"""With fewer, none falls in a tail of 2.5 %."""

_SPEED_DRIFT = 2
"""In per cent."""

Scores = Mapping[str, Mapping[str, Score]]
"""By model and metric."""


@dataclass(frozen=True, eq=False)
class Analysis:
    aligned: Aligned
    design: Design
    scores: Scores
    contrasts: Mapping[tuple[Pair, str], Contrast]
    """By pair and metric, where both models have that metric."""
    adjusted: Mapping[str, Mapping[Pair, PValue | None]]
    """Holm's p-values of each family whose pairs are all tested. None while one is pending."""
    subsets: tuple[Analysis, ...]
    findings: tuple[Finding, ...]

    @property
    def scope(self) -> Scope:
        return self.aligned.scope

    @property
    def main_metric(self) -> str | None:
        """None for a bench of plain values."""
        return self.design.metrics[0] if self.aligned.by_question else None

    @property
    def headline(self) -> str | None:
        """The metric that represents the bench: its main one, or else its first value."""
        names = [name for own in self.scores.values() for name in own]
        return self.main_metric or next(
            (n for n in (self.design.headline, *names) if n in names), None
        )

    @cached_property
    def ranks(self) -> Ranks:
        return ranks_by(self.scores, self.headline or "", self.test)

    def test(self, ours: Score, theirs: Score) -> PValue | None:
        """Test any two of its scores, for their ranks."""
        return p_of(ours, theirs)

    def key(self, model: str, metric: str, versus: str | None = None) -> Key:
        return Key(self.scope, model, versus, metric, main_metric=metric == self.main_metric)

    def is_pending(self, *models: str) -> bool:
        return any(self.aligned.measurements[model].pending for model in models)


def analyse(aligned: Aligned, design: Design) -> Analysis:
    """Raises InputError for a score that is not finite."""
    findings: list[Finding] = []
    scores = {
        model: {
            name: chunks.with_gate(seeds.over_seeds(aligned, score), design.max_kld)
            for name, score in _scores(aligned, design, model)
        }
        for model in aligned.measurements
    }
    made = [*_by_question(aligned, design, scores, findings)]
    for pair in design.pairs:
        made += _by_value(aligned, design, scores, pair, findings)
    findings += chunks.findings_of(aligned, scores, made)
    contrasts = {(contrast.pair, contrast.score.name): contrast for contrast in made}
    subsets = []
    for name, rows in design.subsets.items() if aligned.by_question else ():
        subsets.append(own := analyse(aligned.subset(name, rows), replace(design, subsets={})))
        findings += (replace(f, message=f"subset {name}: {f.message}") for f in own.findings)
    adjusted = dict(_adjusted(aligned, design, contrasts))
    return Analysis(aligned, design, scores, contrasts, adjusted, tuple(subsets), tuple(findings))


def _scores(aligned: Aligned, design: Design, model: str) -> Iterator[tuple[str, Score]]:
    measurement = aligned.measurements[model]
    run, provenance = measurement.run, measurement.provenance
    for name in design.metrics:
        if run and (metric := run.metrics.get(name)):
            if not math.isfinite((found := estimate(metric)).value):
                message, remedy = f"{name} comes out as {found.value}", "Measure this run again."
                raise InputError(error("not-finite", message, run.sources[0].path, remedy=remedy))
            value = values.score_value(run, name, found)
            yield name, Score(model, name, value, provenance, metric, found)
    for name, value in aligned.values.get(model, {}).items():
        own = replace(
            provenance,
            origin="transcribed" if value.transcribed else provenance.origin,
            sources=value.sources,
            builds=measurement.value_builds.get(value, provenance.builds),
        )
        score = Score(model, name, value, own)
        # A mean of runs is no count of right answers, even where it looks like one.
        score = score if measurement.repeats else summaries.with_estimate(score)
        yield name, chunks.with_interval(score)


def _by_question(
    aligned: Aligned, design: Design, scores: Scores, findings: list[Finding]
) -> Iterator[Contrast]:
    """Contrast the runs. One set of resamples serves every pair and metric."""
    metrics = {(m, name): s.metric for m in scores for name, s in scores[m].items() if s.metric}
    wanted = [
        ((model, name), (versus, name))
        for name in design.metrics
        for model, versus in design.pairs
        if (model, name) in metrics and (versus, name) in metrics
    ]
    resampled: Mapping[tuple[tuple[str, str], tuple[str, str]], Paired] = {}
    if wanted and (resampling := design.resampling):
        resampled = compare_pairs(metrics, wanted, resampling, aligned.subjects)
        if resampling.resamples < _FEW_RESAMPLES:
            message = f"{counted(resampling.resamples, 'resample')} cannot give a 95 % interval"
            findings.append(warning("few-resamples", message, remedy="Draw 10,000 for a paper."))
    runs = aligned.runs
    for ours, theirs in wanted:
        (model, name), (versus, _) = ours, theirs
        contrast = _of_runs(scores[model][name], scores[versus][name], runs[model], runs[versus])
        if paired := resampled.get((ours, theirs)):
            contrast = replace(
                contrast,
                diff_interval=paired.diff_interval,
                ratio_interval=paired.ratio_interval,
                cluster_diff_interval=paired.cluster_diff_interval,
                cluster_ratio_interval=paired.cluster_ratio_interval,
                draws=paired.draws,
            )
        # The other metrics would repeat the warnings of the main one.
        if name == design.metrics[0]:
            contrast = replace(contrast, verdicts=verdicts_of(contrast, design))
            findings += (_about(f, contrast) for f in (paired.findings if paired else ()))
        yield contrast


def _of_runs(score: Score, reference: Score, ours: Run, theirs: Run) -> Contrast:
    a, b = ours.metrics[score.name], theirs.metrics[score.name]
    counts = Discordance.between(a.columns, b.columns) if a.binary and b.binary else None
    changed = kl = None
    if score.name == next(iter(ours.metrics)):
        if theirs.chosen is not None and ours.chosen is not None:
            changed = changed_choices(theirs.chosen, ours.chosen)
        if theirs.logprobs is not None and ours.logprobs is not None:
            kl = mean_kl(theirs.logprobs, ours.logprobs)
    proof = paired_by(theirs, ours)
    return Contrast(score, reference, discordance=counts, changed=changed, kl=kl, paired_by=proof)


def _about(finding: Finding, contrast: Contrast) -> Finding:
    """Name the pair in a finding of the statistics, unless it is about the questions alone."""
    if finding.code == "few-clusters":
        return finding
    message = f"{contrast.score.model} against {contrast.reference.model}: {finding.message}"
    return replace(finding, message=message, file=str(contrast.score.value.sources[0].path))


def _by_value(
    aligned: Aligned, design: Design, scores: Scores, pair: Pair, findings: list[Finding]
) -> Iterator[Contrast]:
    """Contrast what at least one side has only as a plain value."""
    ours, theirs = (scores[model] for model in pair)
    shared = [(own, theirs[name]) for name, own in ours.items() if name in theirs]
    if not shared and ours and theirs:
        message = f"on {aligned.scope}, {pair[0]} and {pair[1]} have no value in common"
        findings.append(replace(warning("unpaired", message), models=pair))
    transcribed, by_chunk = [], any(score.value.chunks for score, _ in shared)
    flags = flag_differences(*(aligned.measurements[model] for model in reversed(pair)))
    for score, reference in shared:
        if score.metric and reference.metric:
            continue
        if not values.is_percentile(score.value) or score.name in design.metrics:
            contrast = of_values(score, reference, design)
            unlogged = values.unlogged_differences(score.value, flags)
            contrast = replace(contrast, settings_differ=(*contrast.settings_differ, *unlogged))
            if score.value.chunks:
                proof = chunks.same_text_by(*(aligned.measurements[model] for model in pair))
                contrast = replace(contrast, paired_by=proof)
            findings += _value_findings(contrast, flags.of_variant)
            findings += _narrow_margin(contrast, design)
            # Where no model has samples, the note of their reader says it all.
            told = summaries.is_summary(score.value) and not aligned.runs
            told = told or contrast.seeds_p is not None or by_chunk
            if (score.value.transcribed or reference.value.transcribed) and not told:
                transcribed.append(score.name)
            yield contrast
    if transcribed:
        # It names no bench or model, so that the sixty tasks of a group share one note.
        message = f"transcribed values get no paired test or interval: {listing(transcribed)}"
        findings.append(note("pair-untested", message))


def of_values(score: Score, reference: Score, design: Design) -> Contrast:
    ours, theirs = score.value, reference.value
    contrast = Contrast(score, reference, settings_differ=tuple(values.differences(ours, theirs)))
    if ours.unit == RATE and ours.samples is not None and theirs.samples is not None:
        centre, interval = speed_ratio(ours.samples, theirs.samples)
        if interval:
            contrast = replace(contrast, geometric_ratio=centre, ratio_interval=interval)
    if score.repeats or reference.repeats:
        contrast = seeds.tested(contrast)
    else:
        contrast = summaries.without_pairing(chunks.paired(contrast))
    return replace(contrast, verdicts=verdicts_of(contrast, design))


def _value_findings(contrast: Contrast, of_variant: bool) -> Iterator[Finding]:
    (model, versus), path = contrast.pair, contrast.score.value.sources[0].path
    differences = listing(contrast.settings_differ)
    if differences and of_variant:
        yield note("variant", f"{model} has other settings than {versus}: {differences}", path)
    elif differences:
        message = f"{model} ran with other settings than {versus}: {differences}"
        remedy = "The comparison includes the effect of these too."
        yield warning("settings-differ", message, path, remedy=remedy)
    ends, ratio = contrast.ratio_interval, contrast.ratio
    if ends and ratio and contrast.geometric_ratio and not ends.low <= ratio <= ends.high:
        message = (
            f"the ratio of the means of {contrast.score.name} lies outside its interval, which is "
            f"about the ratio of geometric means: the rates of {model} or {versus} vary widely"
        )
        yield note("ratio-off-centre", message, path, remedy="Quote ratio_geometric with it.")


def _narrow_margin(contrast: Contrast, design: Design) -> Iterator[Finding]:
    limits = [points for points in (design.margin, design.max_loss) if points is not None]
    if contrast.geometric_ratio and min(limits, default=_SPEED_DRIFT) < _SPEED_DRIFT:
        message = (
            f"a margin of {min(limits):g} % on a speed is less than runs of one build drift apart, "
            "and the interval covers only the noise within each run"
        )
        yield warning("margin-narrow", message, remedy=f"Allow {_SPEED_DRIFT} % or more.")


def _adjusted(
    aligned: Aligned, design: Design, contrasts: Mapping[tuple[Pair, str], Contrast]
) -> Iterator[tuple[str, Mapping[Pair, PValue | None]]]:
    for family, pairs in design.families.items() if aligned.by_question else ():
        pending = [p for p in pairs if any(aligned.measurements[model].pending for model in p)]
        tested = (contrasts.get((pair, design.metrics[0])) for pair in pairs)
        raw = [own.discordance.p for own in tested if own and own.discordance]
        if len(raw) + len(pending) == len(pairs):
            yield (
                family,
                dict.fromkeys(pairs) if pending else dict(zip(pairs, holm(raw), strict=True)),
            )
