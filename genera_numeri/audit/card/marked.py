"""What each marker of a card should hold, by the ledger."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from genera_numeri.audit.card.document import LINE_END, Card
from genera_numeri.audit.card.markers import Marker
from genera_numeri.findings import (
    Finding,
    InputError,
    did_you_mean,
    error,
    gathering,
    listing,
    warning,
)
from genera_numeri.ledger import Ledger, Macro, Number, Provenance
from genera_numeri.render import escape
from genera_numeri.render.rounding import PENDING, shown
from genera_numeri.render.table import Table
from genera_numeri.study.expressions import ExpressionError, evaluate

Tables = Mapping[str, Callable[[], Table]]
"""By name. Only those that a card asks for are made."""

PENDING_CODE = "card-pending"


@dataclass(frozen=True)
class Marked:
    marker: Marker
    found: str
    expected: str

    @property
    def difference(self) -> tuple[int, str, str] | None:
        """The line, and the expected and the found text, where the two first differ."""
        if not self.marker.table:
            same = self.found == self.expected
            return None if same else (self.marker.line, self.expected, self.found)
        # A formatter may pad a table as it likes.
        pairs = zip_longest(_rows(self.expected), _rows(self.found), fillvalue=(0, "nothing"))
        for (_, expected), (offset, found) in pairs:
            if expected != found:
                return self.marker.line + offset, expected, found
        return None


def resolve(
    card: Card, markers: Sequence[Marker], ledger: Ledger, tables: Tables, findings: list[Finding]
) -> list[Marked]:
    marked = []
    for marker in markers:
        with gathering(findings):
            if marker.table:
                expected = _table(card, marker, tables)
            else:
                expected = _value(card, marker, ledger, findings)
            marked.append(Marked(marker, card.content[marker.start : marker.end], expected))
            if escape.markdown(PENDING) in expected:
                message = f"{marker.name} is pending"
                findings.append(warning(PENDING_CODE, message, card.path, marker.line))
    return marked


def stale(card: Card, marked: Sequence[Marked]) -> list[Finding]:
    findings = []
    for item in marked:
        if difference := item.difference:
            line, expected, found = difference
            kind = "table" if item.marker.table else "value of"
            findings.append(
                error(
                    "card-stale",
                    f"the {kind} {item.marker.name} is stale",
                    card.path,
                    line,
                    expected=expected,
                    found=found or "nothing",
                    remedy="Run `genera-numeri card update`.",
                )
            )
    return findings


def updated(card: Card, marked: Sequence[Marked]) -> Card:
    parts, position = [], 0
    for item in marked:
        if item.difference:
            parts += [card.content[position : item.marker.start], item.expected]
            position = item.marker.end
    return replace(card, content="".join(parts) + card.content[position:])


def _value(card: Card, marker: Marker, ledger: Ledger, findings: list[Finding]) -> str:
    try:
        macro = ledger.macros.get(marker.name.removeprefix("\\")) or _evaluated(marker.name, ledger)
    except ExpressionError as failure:
        remedy = failure.remedy
        if marker.name.isalpha():
            remedy = did_you_mean(marker.name, ledger.macros)
        message = f"the marker {marker.name[:80]!r}: {failure}"
        raise InputError(
            error(failure.code, message, card.path, marker.line, remedy=remedy)
        ) from None
    if (behind := macro.number.provenance).cross_build:
        message = f"{marker.name} is cross-build ({listing(behind.builds)})"
        findings.append(warning("cross-build", message, card.path, marker.line))
    digits = macro.digits if marker.digits is None else marker.digits
    sign, thousands = macro.sign or marker.sign, macro.thousands or marker.thousands
    return escape.markdown(shown(macro.number, digits, sign=sign, thousands=thousands))


def _evaluated(expression: str, ledger: Ledger) -> Macro:
    result = evaluate(expression, ledger.numbers)
    if result.is_key:
        return Macro(expression, result.inputs[0])
    if isinstance(result.value, bool):
        raise ExpressionError("it is true or false, not a number", "Move it to [claims].")
    if not result.inputs:
        raise ExpressionError("it uses no number of the study", "Name a key, or drop the marker.")
    provenance = Provenance.joined(number.provenance for number in result.inputs)
    return Macro(expression, Number(expression, result.value, "", expression, provenance))


def _table(card: Card, marker: Marker, tables: Tables) -> str:
    if marker.name not in tables:
        message = f"numbers.toml declares no table {marker.name!r}"
        remedy = did_you_mean(marker.name, tables)
        raise InputError(error("table-unknown", message, card.path, marker.line, remedy=remedy))
    ending = LINE_END.search(card.content, marker.start) or LINE_END.search(card.content)
    lines = ["", *tables[marker.name]().markdown().split("\n"), ""]
    indented = [(marker.indent + line).rstrip() for line in lines]
    return (ending[0] if ending else "\n").join(["", *indented, marker.indent])


def _rows(text: str) -> list[tuple[int, str]]:
    rows = (
        " ".join(line.lstrip(" \t>").replace("|", " | ").split()) for line in LINE_END.split(text)
    )
    return [
        (offset, re.sub(r" :?-+:?(?= \|)", " -", row)) for offset, row in enumerate(rows) if row
    ]
