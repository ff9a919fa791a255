"""Typed numbers that equal a computed one.

A large study has a macro for almost any four digits, so equal digits alone prove little. The
author's own macros match from three digits on. Automatic ones match when they are few enough to
make chance unlikely, or when the text nearby names what they measure.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from genera_numeri.audit.tex.lexer import TexFile
from genera_numeri.findings import Finding, warning
from genera_numeri.ledger import Ledger, Macro

LEAST_DIGITS = 3
CHANCE = 0.05
"""The share of all numbers of one shape that macros may cover before a match needs context."""
NEARBY = 300
"""Characters either side of a number that count as its context."""

_DRESS = re.compile(r"\\(?:ensuremath|mbox|textminus|[,%])|[-+−{}$,]")
_DIGITS = re.compile(r"\d{1,20}(?:\.\d{1,20})?")
_HEADLINE = (".acc", ".n")


class Computed:
    """The macros by the digits that they print."""

    def __init__(self, ledger: Ledger, bodies: Mapping[str, str]) -> None:
        self._macros: dict[str, list[Macro]] = defaultdict(list)
        for name, macro in ledger.macros.items():
            digits = _DRESS.sub("", bodies.get(name, ""))
            if _DIGITS.fullmatch(digits):
                self._macros[digits].append(macro)
                value = macro.number.value
                if isinstance(value, float) and not macro.automatic and digits[-3:-2] == ".":
                    self._macros[f"{abs(value):.1f}"].append(macro)
        self._shapes = Counter(map(_shape, self._macros))

    def finding(self, digits: str, file: TexFile, offset: int) -> Finding | None:
        if digits not in self._macros or _significant(digits) < LEAST_DIGITS:
            return None
        context = _words(file.code[max(offset - NEARBY, 0) : offset + NEARBY])
        shape = _shape(digits)
        rare = self._shapes[shape] <= CHANCE * 10 ** shape[0]
        likely = [m for m in self._macros[digits] if _is_likely(m, digits, context, rare)]
        if not likely:
            return None
        best = min(likely, key=lambda m: (m.automatic, -_named(m, context), len(m.number.key)))
        message = f"the typed {digits} equals {best.number.key}"
        remedy = f"Write \\{best.name}, or waive this with `% genera-numeri: ignore`."
        return warning("typed-number", message, file.path, file.line_at(offset), remedy=remedy)


def _is_likely(macro: Macro, digits: str, context: str, rare: bool) -> bool:
    if not macro.automatic:
        return True
    key = macro.number.key
    if subject := re.search(r"\.subject\.([^.]+)", key):
        return _words(subject[1]) in context
    if "." not in digits and int(digits).bit_count() == 1 and not key.endswith(".n"):
        return False  # a context or batch size
    if key.endswith(_HEADLINE) or (rare and ("." in digits or len(digits) > LEAST_DIGITS)):
        return True
    provenance = macro.number.provenance
    return any(_words(name) in context for name in provenance.models or provenance.benches)


def _named(macro: Macro, context: str) -> int:
    return sum(_words(part) in context for part in macro.number.key.split("."))


def _words(text: str) -> str:
    return f" {' '.join(re.findall('[a-z0-9]+', text.lower()))} "


def _significant(digits: str) -> int:
    """Zeros at the end of a whole number do not count: 1,000 and 500 are rarely results."""
    if "." not in digits or float(digits).is_integer():
        return len(digits.partition(".")[0].strip("0")) + ("." in digits)
    return len(digits.replace(".", "").lstrip("0"))


def _shape(digits: str) -> tuple[int, int]:
    return len(digits.replace(".", "").lstrip("0")), len(digits.partition(".")[2])
