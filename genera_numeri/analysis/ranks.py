"""The range of ranks that each of many models could have."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import combinations

from genera_numeri import limits
from genera_numeri.analysis import chunks
from genera_numeri.analysis.contrast import Score
from genera_numeri.analysis.seeds import can_be_tested
from genera_numeri.analysis.summaries import counts_of
from genera_numeri.stats import pooled, repeats, unpaired
from genera_numeri.stats.mcnemar import Discordance, PValue

Ranks = Mapping[str, tuple[int, int]]
"""Each model's best and worst rank, counted from 1."""

FEWEST_RANKED = 3


def p_of(ours: Score, theirs: Score) -> PValue | None:
    """Test two scores of one bench. Without samples it is the greatest p of any pairing."""
    if ours.repeats or theirs.repeats:
        test = repeats.t_test(ours.run_scores, theirs.run_scores)
        return PValue.of(test.p if test else 1.0) if can_be_tested(ours, theirs) else None
    if (a := ours.metric) and (b := theirs.metric):
        if a.binary and b.binary:
            return Discordance.between(a.columns, b.columns).p
        if a.aggregation == "mean":
            gap = ours.value.value - theirs.value.value
            return pooled.normal_p(gap, pooled.null_variance(a, b))
    if (first := counts_of(ours)) and (second := counts_of(theirs)) and first[1] == second[1]:
        return unpaired.p_bounds(first[0], *second)[1]
    return chunks.p_of(ours.value, theirs.value)


def ranks_by(
    scores: Mapping[str, Mapping[str, Score]],
    metric: str,
    test: Callable[[Score, Score], PValue | None] = p_of,
    fewest: int = FEWEST_RANKED,
) -> Ranks:
    """Rank the models. Empty unless all have the metric and every pair has a test."""
    ranked = [own[metric] for own in scores.values() if metric in own]
    if len(ranked) < len(scores) or not fewest <= len(ranked) <= limits.RANKED_MODELS:
        return {}
    ranked.sort(key=lambda score: score.value.value, reverse=ranked[0].value.higher_is_better)
    tests = {}
    for better, worse in combinations(ranked, 2):
        if (p := test(better, worse)) is None:
            return {}
        tests[better.model, worse.model] = p
    return pooled.rank_ranges(tests)
