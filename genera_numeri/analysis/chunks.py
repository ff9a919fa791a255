"""Perplexity and KL divergence: intervals and pairing from the chunks of their text."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from genera_numeri.analysis.align import Aligned
from genera_numeri.analysis.contrast import Contrast, Score
from genera_numeri.analysis.measurement import Measurement
from genera_numeri.findings import Finding, counted, listing, note, warning
from genera_numeri.records import Floats, Value
from genera_numeri.stats.batches import BATCHES, FEW_CHUNKS, batch_interval, batch_p
from genera_numeri.stats.interval import Interval
from genera_numeri.stats.margin import gate_word
from genera_numeri.stats.mcnemar import PValue

KLD = "kld"
"""The name of the mean KL divergence among the values of a log."""

_METHOD = f"Student's 95 % interval on up to {BATCHES} batches of neighbouring chunks"
_RANGES = {"nats": (0.0, math.inf), "%": (0.0, 100.0)}


def with_interval(score: Score) -> Score:
    """Add the interval of a value that has chunks."""
    value, ends = score.value, None
    if (chunks := value.chunks) and chunks.logarithmic:
        ends = _exp(batch_interval(math.log(value.value), chunks.means))
    elif chunks and (ends := batch_interval(value.value, chunks.means)):
        least, most = _RANGES.get(value.unit, (-math.inf, math.inf))
        ends = Interval(max(ends.low, min(least, value.value)), min(ends.high, most))
    return replace(score, interval=ends, method=_METHOD) if ends else score


def with_gate(score: Score, max_kld: float | None) -> Score:
    """Judge a KL divergence by its interval, which is over chunks or over seeds."""
    if max_kld is None or score.name != KLD:
        return score
    ends = score.interval
    gate = gate_word(ends, max_kld, higher_is_better=False) if ends else "inconclusive"
    return replace(score, gate=gate)


def paired(contrast: Contrast) -> Contrast:
    """Add the intervals of two values, if their chunks can be the same ones."""
    ours, theirs = contrast.score.value, contrast.reference.value
    if not (sides := _side_by_side(ours, theirs)):
        return contrast
    (a, b), ratio = sides, None
    if ours.chunks and ours.chunks.logarithmic:
        ratio = _exp(batch_interval(math.log(ours.value / theirs.value), a - b))
        # To first order, a perplexity moves by its own size times the move of its logarithm.
        a, b = ours.value * a, theirs.value * b
    diff, method = batch_interval(contrast.diff, a - b), f"{_METHOD}, paired by chunk"
    return replace(contrast, diff_interval=diff, ratio_interval=ratio, method=method)


def p_of(ours: Value, theirs: Value) -> PValue | None:
    sides = _side_by_side(ours, theirs)
    return sides and PValue.of(batch_p(sides[0] - sides[1]))


def _side_by_side(ours: Value, theirs: Value) -> tuple[Floats, Floats] | None:
    """The chunks of each, if there are as many, two at least, and of one length."""
    if not (ours.chunks and theirs.chunks):
        return None
    a, b = ours.chunks.means, theirs.chunks.means
    contexts = {side.settings.get("context") for side in (ours, theirs)} - {None}
    return (a, b) if len(a) == len(b) > 1 and len(contexts) < 2 else None


def same_text_by(ours: Measurement, theirs: Measurement) -> str | None:
    """What shows that two logs which pass `align` are of the same text."""
    proof, other = (own.record and own.record.traits.same_text_by for own in (ours, theirs))
    if proof and proof == other:
        return proof
    if all(any(job.inputs for job in own.jobs) for own in (ours, theirs)):
        return "the hash of the text"
    return None


def findings_of(
    aligned: Aligned, scores: Mapping[str, Mapping[str, Score]], contrasts: list[Contrast]
) -> Iterator[Finding]:
    every = (score for own in scores.values() for score in own.values() if score.interval)
    counts = [len(score.value.chunks.means) for score in every if score.value.chunks]
    if counts and min(counts) < FEW_CHUNKS:
        message = (
            f"{aligned.scope} has {counted(min(counts), 'chunk')}; below {FEW_CHUNKS}, "
            "an interval by chunk is too narrow for other text"
        )
        yield warning("few-chunks", message, remedy="Measure on a longer text.")
    by_chunk = (c for c in contrasts if c.score.value.chunks and c.diff_interval)
    if assumed := dict.fromkeys(m for c in by_chunk if not c.paired_by for m in c.pair):
        message = (
            f"on {aligned.scope}, {listing(assumed)} are assumed to share their text, tokenizer "
            "and context: the logs agree on the number of chunks, and cannot prove more"
        )
        yield note("pairing-assumed", message)


def _exp(ends: Interval | None) -> Interval | None:
    """An interval from that of its logarithm. None where an end is too large for a float."""
    with np.errstate(over="ignore"):
        low, high = np.exp([ends.low, ends.high]).tolist() if ends else (0.0, math.inf)
    return Interval(low, high) if math.isfinite(high) else None
