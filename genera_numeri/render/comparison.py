"""A comparison on one set of questions, as tables, plain sentences and JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from genera_numeri.findings import counted
from genera_numeri.records import Metric
from genera_numeri.render.records import SCORE_HEADER, score_cells, score_json
from genera_numeri.render.rounding import MISSING, fixed, significant, span
from genera_numeri.render.table import Table
from genera_numeri.stats.bootstrap import Resampling
from genera_numeri.stats.estimate import Estimate
from genera_numeri.stats.interval import Interval
from genera_numeri.stats.margin import Verdict
from genera_numeri.stats.mcnemar import PValue
from genera_numeri.study.analysis import Contrast
from genera_numeri.study.figures import digits_of, pair_figures
from genera_numeri.version import __version__

_LEVEL = 0.05


@dataclass(frozen=True)
class PairResult:
    """One model against the reference."""

    model: str
    contrast: Contrast
    holm: PValue | None
    proof: str | None
    """What shows that the questions are the same; None where that is assumed."""
    verdict: Verdict | None
    gate: Verdict | None


@dataclass(frozen=True)
class BenchResult:
    name: str
    metric_name: str
    metric: Metric
    """The reference's, which gives the unit."""
    scores: Mapping[str, Estimate]
    """By model, the reference first."""
    pairs: tuple[PairResult, ...]
    resampling: Resampling

    @property
    def reference(self) -> str:
        return next(iter(self.scores))

    @property
    def n(self) -> int:
        return self.scores[self.reference].n

    @property
    def signature(self) -> str:
        return f"{self.resampling.signature()}|version:{__version__}"

    def blocks(self) -> Iterator[str | Table]:
        rows = [[model, *score_cells(self.metric, score)] for model, score in self.scores.items()]
        title = f"{self.name}: {self.metric_name} on {counted(self.n, 'question')}"
        yield Table(["Model", *SCORE_HEADER], rows, title).without_empty_columns()
        cells = [self._cells(pair) for pair in self.pairs]
        title = (
            f"Against {self.reference}; intervals are 95 % and not adjusted for the number of pairs"
        )
        yield Table(
            list(cells[0]), [list(row.values()) for row in cells], title
        ).without_empty_columns()
        yield from map(self.sentence, self.pairs)

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "metric": self.metric_name,
            "n": self.n,
            "reference": self.reference,
            "models": [{"model": m, **score_json(self.metric, s)} for m, s in self.scores.items()],
            "pairs": [self._pair_json(pair) for pair in self.pairs],
            "signature": self.signature,
        }

    def sentence(self, pair: PairResult) -> str:
        paired, digits = pair.contrast.paired, digits_of(self.metric)
        gap = fixed(abs(paired.diff), digits) + (" points" if self.metric.unit == "%" else "")
        side = "above" if paired.diff > 0 else "below"
        start = f"{pair.model} scores {gap} {side} {self.reference}"
        if not paired.diff:
            start = f"{pair.model} has the same score as {self.reference}"
        ends = paired.diff_interval
        if pair.holm:
            clear = pair.holm.value < _LEVEL
            name = "Holm p" if len(self.pairs) > 1 else "p"
            evidence = f"{name} = {significant(pair.holm.value, 3, pair.holm.log10)}"
        else:
            clear = ends is not None and (ends.low > 0 or ends.high < 0)
            evidence = f"95 % interval {_span(ends, digits)}"
        text = f"{start}, more than chance explains ({evidence})"
        if not clear:
            text = f"{start}; no difference is shown ({evidence})"
            text += "" if pair.verdict or pair.gate else ", which does not make them equivalent"
        return text + _outcome("the margin", pair.verdict) + _outcome("the gate", pair.gate) + "."

    def _cells(self, pair: PairResult) -> dict[str, str]:
        contrast, digits = pair.contrast, digits_of(self.metric)
        paired, pairs = contrast.paired, contrast.paired.discordance
        changed = None if contrast.changed is None else 100 * contrast.changed / self.n
        return {
            "Model": pair.model,
            "Diff": fixed(paired.diff, digits, sign=True),
            "Interval": _span(paired.diff_interval, digits),
            "By subject": _span(paired.cluster_diff_interval, digits),
            "Ratio": fixed(paired.ratio, 3),
            "Ratio interval": _span(paired.ratio_interval, 3, sign=False),
            "Lost/gained": f"{pairs.lost}/{pairs.gained}" if pairs else MISSING,
            "Flips %": fixed(100 * (pairs.lost + pairs.gained) / self.n if pairs else None, 1),
            "Changed %": fixed(changed, 1),
            "KL": fixed(contrast.kl, 4),
            "p": _p(pairs.p if pairs else None),
            "Holm p": _p(pair.holm if len(self.pairs) > 1 else None),
            "Margin": pair.verdict.word if pair.verdict else MISSING,
            "Gate": pair.gate.word if pair.gate else MISSING,
        }

    def _pair_json(self, pair: PairResult) -> dict[str, Any]:
        entry: dict[str, Any] = {"model": pair.model, "reference": self.reference}
        for figure in pair_figures(self.metric, pair.contrast, self.resampling, self.n):
            entry[figure.name] = figure.value
            if figure.log10 is not None:
                entry[f"{figure.name}_log10"] = figure.log10
        if pair.holm:
            entry |= {"holm": pair.holm.value, "holm_log10": pair.holm.log10}
        for name, verdict in (("verdict", pair.verdict), ("gate", pair.gate)):
            if verdict:
                entry |= {name: verdict.word, f"{name}_questions_needed": verdict.questions_needed}
        return entry | {"paired_by": pair.proof, "sentence": self.sentence(pair)}


def _span(interval: Interval | None, digits: int, sign: bool = True) -> str:
    return span(interval.low, interval.high, digits, sign=sign) if interval else MISSING


def _p(p: PValue | None) -> str:
    return significant(p.value, 3, p.log10) if p else MISSING


def _outcome(test: str, verdict: Verdict | None) -> str:
    if verdict is None:
        return ""
    needed = verdict.questions_needed
    more = f", and about {needed:,} questions would settle it" if needed else ""
    return f"; on the interval {_span(verdict.interval, 2)}, {test} says {verdict.word}{more}"
