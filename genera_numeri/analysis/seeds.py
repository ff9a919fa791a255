"""Scores and contrasts whose uncertainty is that between seeds, and not between questions."""

from __future__ import annotations

from dataclasses import replace

from genera_numeri.analysis.align import Aligned
from genera_numeri.analysis.contrast import Contrast, Score
from genera_numeri.analysis.repeats import mean_value, scores_by_repeat
from genera_numeri.formats.speed import UNIT as RATE
from genera_numeri.stats.interval import Interval
from genera_numeri.stats.repeats import mean_interval, t_test


def over_seeds(aligned: Aligned, score: Score) -> Score:
    """Make a score the mean of its seeds' scores. Any other is returned as it is."""
    if aligned.expected.repeats != "seeds":
        return score
    if not (runs := scores_by_repeat(aligned.measurements[score.model], score.name)):
        return score
    repeats = {seed: float(own.value) for seed, own in runs.items()}
    return Score(
        score.model,
        score.name,
        mean_value(list(runs.values()), aligned.expected),
        score.provenance,
        interval=mean_interval(repeats.values()),
        method=f"Student's 95 % interval on the scores of {len(repeats)} seeds",
        repeats=repeats,
    )


def can_be_tested(ours: Score, theirs: Score) -> bool:
    """A single run counts as fixed, unless it is a speed, which differs from run to run."""
    return ours.value.unit != RATE or bool(ours.repeats and theirs.repeats)


def tested(contrast: Contrast) -> Contrast:
    """Add the t test of a contrast in which at least one side has seeds."""
    ours, theirs = contrast.score.run_scores, contrast.reference.run_scores
    if not (can_be_tested(contrast.score, contrast.reference) and (test := t_test(ours, theirs))):
        return contrast
    ends = None
    # To first order, a ratio errs by (model − ratio × reference) / reference.
    if (ratio := contrast.ratio) and (scaled := t_test(ours, [ratio * own for own in theirs])):
        half = (scaled.interval.high - scaled.interval.low) / 2 / contrast.reference.value.value
        ends = Interval(ratio - half, ratio + half)
    return replace(
        contrast,
        diff_interval=test.interval,
        ratio_interval=ends,
        seeds_p=test.p,
        method=test.method,
    )
