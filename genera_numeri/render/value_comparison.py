"""A comparison of figures that have no per-question rows, as a table, sentences and JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from genera_numeri.formats.speed import UNIT as RATE
from genera_numeri.records import Value
from genera_numeri.render.records import value_json
from genera_numeri.render.rounding import MISSING, fixed, span
from genera_numeri.render.table import Table
from genera_numeri.stats.margin import Verdict
from genera_numeri.study.value_pairs import ValuePair, digits_of

_INTERVAL = (
    "The ratio is that of the means. Its 95 % interval is Welch's on the log rates, so it is "
    "centred on the geometric ratio, and it covers only the noise within these runs."
)


@dataclass(frozen=True)
class ValuePairResult:
    """One figure of one model against the reference's."""

    name: str
    model: str
    pair: ValuePair
    verdicts: Mapping[str, Verdict | None]
    """Under "verdict" and "gate", those that were asked for. None where nothing was tested."""

    def word(self, test: str) -> str:
        verdict = self.verdicts[test]
        return verdict.word if verdict else "inconclusive"


@dataclass(frozen=True)
class ValuesResult:
    name: str
    reference: str
    pairs: tuple[ValuePairResult, ...]

    def blocks(self) -> Iterator[str | Table]:
        rows, shown = [], set()
        for result in self.pairs:
            if result.name not in shown:
                shown.add(result.name)
                rows.append(_cells(result.name, self.reference, result.pair.reference))
            rows.append(_cells(result.name, result.model, result.pair.other) | _against(result))
        header = list(rows[-1])
        body = [[row.get(column, MISSING) for column in header] for row in rows]
        yield Table(header, body, f"{self.name}, against {self.reference}").without_empty_columns()
        # A server log begins with its count of requests, which is nobody's result.
        first = next((p for p in self.pairs if p.pair.other.unit == RATE), self.pairs[0]).name
        yield from (self.sentence(p) for p in self.pairs if p.name == first or p.pair.interval)
        if any(result.pair.interval for result in self.pairs):
            yield _INTERVAL

    def to_json(self) -> dict[str, Any]:
        pairs = [
            {
                "metric": result.name,
                "model": result.model,
                "reference": self.reference,
                "value": value_json(result.pair.other),
                "reference_value": value_json(result.pair.reference),
                **{figure.name: figure.value for figure in result.pair.figures()},
                **{test: result.word(test) for test in result.verdicts},
                "settings_differ": list(result.pair.differences),
                "sentence": self.sentence(result),
            }
            for result in self.pairs
        ]
        return {"name": self.name, "reference": self.reference, "pairs": pairs}

    def sentence(self, result: ValuePairResult) -> str:
        pair, ends = result.pair, result.pair.interval
        ours, theirs = (
            f"{_figure(side, side.value)} {side.unit}".strip()
            for side in (pair.other, pair.reference)
        )
        text = f"On {result.name}, {result.model} has {ours} against {theirs} for {self.reference}"
        text += "" if pair.ratio is None else f", a ratio of {fixed(pair.ratio, 3)}"
        if ends is None:
            text += f"; nothing is tested, since {pair.untested_because}"
        else:
            clear = ends.low > 1 or ends.high < 1
            text += ", more than" if clear else ", a gap within"
            text += f" the noise of these runs (95 % interval {span(ends.low, ends.high, 3)})"
        return text + ("; their settings differ." if pair.differences else ".")


def _figure(value: Value, figure: float | None, *, sign: bool = False) -> str:
    return fixed(figure, 0 if isinstance(figure, int) else digits_of(value), sign=sign)


def _cells(name: str, model: str, value: Value) -> dict[str, str]:
    return {
        "Figure": name,
        "Model": model,
        "Value": _figure(value, value.value),
        "±": _figure(value, value.spread),
        "Unit": value.unit or MISSING,
        "n": MISSING if value.samples is None else str(len(value.samples)),
        "Class": "transcribed" if value.transcribed else MISSING,
    }


def _against(result: ValuePairResult) -> dict[str, str]:
    pair, ends = result.pair, result.pair.interval
    return {
        "Diff": _figure(pair.other, pair.diff, sign=True),
        "Ratio": fixed(pair.ratio, 3),
        "Geometric": fixed(pair.geometric if ends else None, 3),
        "Ratio interval": span(ends.low, ends.high, 3) if ends else MISSING,
        "Margin": result.word("verdict") if "verdict" in result.verdicts else MISSING,
        "Gate": result.word("gate") if "gate" in result.verdicts else MISSING,
    }
