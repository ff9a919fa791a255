"""A p-value against the two counts of discordant pairs."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import pairwise

from genera_numeri.audit.card.grids import Cell, Column, Grid
from genera_numeri.audit.card.printed import NUMBER, Printed, Range, read_printed
from genera_numeri.audit.card.relation import (
    Comparison,
    Implication,
    Relation,
    Subject,
    down,
    numeric,
)
from genera_numeri.stats.mcnemar import mcnemar

MOST_PAIRS = 1_000_000
"""Larger counts are not those of a bench, and their p is left alone."""

_P = r"^p$|\bp ?val|\bmcnemar|\b(?:exact|raw|test) p\b|^p \("
_OTHER_TEST = r"holm|adj|bonferroni|fdr|\bcorrected|wilcoxon|bootstrap|\bt test|perm|χ|stat"
_DISCORDANT = r"\b(?:lost|gained|n ?01|n ?10|discordant)\b|^\(?[bc](?: ?[/,] ?[bc])?\)?(?: \(|$)"
_COUNTS = rf"{_DISCORDANT}|\b(?:wins|losses|only|better|worse|fixed|broken?|improved|regressed)\b"
_BOTH = re.compile(r"[-+−]?(\d[\d,]*) ?(?:/|:|vs\.?|, ) ?[-+−]?(\d[\d,]*)")
_THEN_P = (
    r"([^\d.|]{1,50}?)\bp ?(?:= ?|(?=[<≤]))([<≤]? ?[\d.]*\d(?:e[-−]?\d+| ?× ?10\S*[\d⁰-⁹¹²³])?)"
)
# Only the word tells "47/39" from a score such as 47 of 50.
_SLASHED = re.compile(
    rf"(?i)(?:\bdiscordant\b[^\d.|]{{1,20}}({NUMBER})|({NUMBER})(?= ?/ ?[\d,]+ discordant))"
    rf" ?/ ?({NUMBER}){_THEN_P}"
)
_SENTENCE = re.compile(
    rf"(?i)(?:\b(?:lost|gained|loses|gains|b ?=) ?({NUMBER})|({NUMBER}) (?:lost|gained))"
    r"[^\d.|]{1,30}?"
    rf"(?:\b(?:lost|gained|loses|gains|c ?=) ?({NUMBER})|({NUMBER}) (?:lost|gained))"
    rf"{_THEN_P}"
)


def _exact(b: int, c: int) -> Decimal:
    return Decimal(10) ** Decimal(mcnemar(b, c).log10)


def _chi_squared(b: int, c: int, correction: int = 0) -> Decimal:
    return Decimal(math.erfc(abs(abs(b - c) - correction) / math.sqrt(2 * (b + c))) if b + c else 1)


_EXACT = "McNemar's exact test"
_TESTS: Mapping[str, Callable[[int, int], Decimal]] = {
    _EXACT: _exact,
    "McNemar's χ² with continuity correction": partial(_chi_squared, correction=1),
    "McNemar's χ²": _chi_squared,
}


def in_grid(grid: Grid) -> Iterator[Subject]:
    named = [column for column in grid if column.says(_COUNTS) and not column.says(f"%|{_P}")]
    singles = numeric(named)
    pairs = [*pairwise(singles), *map(_halves, named)]
    for column in numeric(grid, _P, _OTHER_TEST):
        readings = [
            Relation(
                "p-value",
                f"{column.name!r} against "
                f"{' and '.join(dict.fromkeys(repr(half.name) for half in pair))}, by {test}",
                down(column, pair, partial(_p, test=test, one_sided=column.says("one sided"))),
                all(half.says(_DISCORDANT) for half in pair),
            )
            for pair in pairs
            for test in ([_EXACT] if column.says("exact") else _TESTS)
        ]
        yield Subject(column.line, column.name, readings, "no two counts stand beside it")


def in_sentence(text: str, line: int) -> Iterator[Relation]:
    for match in (*_SENTENCE.finditer(text), *_SLASHED.finditer(text)):
        first, second, words, printed = filter(None, match.groups())
        p, b, c = map(read_printed, (printed, first, second))
        between = words.casefold().replace("-", " ")
        if p and b and c and not re.search(_OTHER_TEST, between):
            readings = [
                Relation(
                    "p-value", f"a p against its counts, by {test}", [Comparison(line, "p", p, *x)]
                )
                for test in ([_EXACT] if "exact" in between else _TESTS)
                if (x := _p(p, b, c, test, "one sided" in between))
            ]
            if best := Subject(line, "p", readings).best:
                yield best


def _halves(column: Column) -> tuple[Column, Column]:
    """A column of cells such as `31 / 12`, as two."""

    def half(cell: Cell, side: int) -> Cell:
        match = _BOTH.fullmatch(cell.text)
        return replace(cell, number=read_printed(match[side]) if match else None)

    first, second = (tuple(half(cell, side) for cell in column.cells) for side in (1, 2))
    return replace(column, cells=first), replace(column, cells=second)


def _p(p: Printed, b: Printed, c: Printed, test: str, one_sided: bool) -> Implication:
    # Which side a one-sided test took is not in its counts.
    if one_sided or p.unit or b.count is None or c.count is None or b.count + c.count > MOST_PAIRS:
        return None
    implied = Range.around(_TESTS[test](b.count, c.count), Decimal("1e-9"))
    return implied, f"{test} on {b.text} and {c.text}"
