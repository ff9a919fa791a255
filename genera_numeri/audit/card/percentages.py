"""Percentages against the two numbers that they relate."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations, takewhile
from statistics import mean

from genera_numeri.audit.card.grids import Cell, Column, Grid, folded
from genera_numeri.audit.card.printed import NUMBER, Printed, Range, read_printed
from genera_numeri.audit.card.relation import (
    Comparison,
    Implication,
    Relation,
    Subject,
    down,
    numeric,
)

_NEIGHBOURS = 12
"""Columns that a percentage may refer to. More would fit by chance, and take long to try."""

_SHARE = r"(?:%|percent\w*|pct)\)? ?(?:of|vs)\b|\b(?:recovery|retention|retained|relative)\b"
_AGAINST = r"\b(?:of|vs|relative to)\b\.? (?:the )?([^()%]+)"
_NOT_A_SHARE = r"\bof (?:the )?(?:total|all)\b|δ|\b(?:delta|diff\w*|change|error|gain|drop)\b"
_REFERENCE = r"\b(?:base|baseline|reference|ref|teacher|original|unquantized|b?fp?16|fp?32)\b"
_AVERAGE = re.compile(r"(?i)\b(?:average|avg|mean|overall)\b")
_LOWER_IS_BETTER = re.compile(r"(?i)\b(?:perplexity|ppl|loss|[wc]er|error)\b|↓")
_BRACKETED = re.compile(rf"\(([-+−]?{NUMBER} ?%)(?: of [^()]*)?\)")
_FRACTION = re.compile(
    rf"(?<![/\w.,-])({NUMBER})(?: ?/ ?| of | out of )({NUMBER})(?: [a-z]+)? \(({NUMBER} ?%)\)"
)
_FRACTION_LAST = re.compile(rf"(?<![-+−±])({NUMBER} ?%) \(({NUMBER})(?: ?/ ?| of )({NUMBER})\)")


def in_grid(grid: Grid) -> Iterator[Subject]:
    shares = [
        column
        for column in numeric(grid, f"{_SHARE}|{_AGAINST}", _NOT_A_SHARE)
        if _in_percent(column) and (column.says(_SHARE) or _at(column, 100))
    ]
    values = [column for column in numeric(grid) if column not in shares]
    for column in shares:
        named = re.search(_AGAINST, column.words)
        name = rf"(?<!\w){re.escape(named[1].strip())}(?!\w)" if named else _REFERENCE
        near = _nearest(grid, column, values)
        readings = [*_across(column, near, name), *_against_a_row(column, near, name)]
        names = [*(value.words for value in near), *map(folded, column.labels)]
        found = any(re.search(name, text) for text in names)
        if found if named else len(values) == 2:
            # One row has no majority to ask, and here the table's own words make the reading plain.
            readings = [replace(r, stated=len(r.comparisons) == 1) for r in readings]
        elif named and not _at(column, 100):
            readings = [reading for reading in readings if reading.credible]
        yield Subject(column.line, column.name, readings, "its reference is not in the table")
    for column in values:
        yield _bracketed(column)


def in_sentence(text: str, line: int) -> Iterator[Relation]:
    found = [match.group(3, 1, 2) for match in _FRACTION.finditer(text)]
    for texts in found + [match.group(1, 2, 3) for match in _FRACTION_LAST.finditer(text)]:
        share, part, whole = map(read_printed, texts)
        if (
            share
            and part
            and whole
            and part.count is not None
            and part.count <= (whole.count or -1)
        ):
            # "14/20" may as well be 14 wins and 20 losses.
            wholes = [whole.value, whole.value + part.value]
            ranges = [Range.around(100 * part.value / total) for total in wholes if total]
            implied = next((r for r in ranges if r.meets(share.range)), ranges[0])
            basis = f"{part.text} of {whole.text}"
            comparison = Comparison(line, "the percentage", share, implied, basis)
            yield Relation("percentage", "a percentage against its counts", [comparison])


def _in_percent(column: Column) -> bool:
    numbers = [cell.number for cell in column.cells if cell.number]
    marked = column.says("%|percent|pct") or any(number.unit == "%" for number in numbers)
    return marked and all(n.unit in ("", "%") and n.text[0].isdigit() for n in numbers)


def _nearest(grid: Grid, column: Column, values: list[Column]) -> list[Column]:
    """The left neighbour first, since a percentage usually follows its value."""
    place = grid.index(column) - 0.25
    return sorted(values, key=lambda value: abs(grid.index(value) - place))[:_NEIGHBOURS]


def _at(column: Column, value: int) -> list[int]:
    return [row for row, c in enumerate(column.cells) if c.number and c.number.value == value]


def _across(column: Column, values: list[Column], name: str) -> Iterator[Relation]:
    """One column of each row as a percentage of another."""
    others = [value for value in values if not value.says("this model")]
    wholes = [value for value in others if value.says(name)] or others
    for whole, part in permutations(values, 2):
        if whole in wholes:
            what = f"{column.name!r} against {part.name!r} / {whole.name!r}"
            inverse = down(column, [whole, part], _share)
            yield _relation(what, down(column, [part, whole], _share), inverse)


def _against_a_row(column: Column, values: list[Column], name: str) -> Iterator[Relation]:
    """Each row as a percentage of the reference's row."""
    named = [row for row, label in enumerate(column.labels) if re.search(name, folded(label))]
    for row in list(dict.fromkeys([*named, *_at(column, 100)]))[:4]:
        for value in values:
            if whole := value.cells[row].number:
                what = f"{column.name!r} against {value.name!r} of {column.labels[row]!r}"
                rest = _without(column, row)
                yield _relation(what, down(rest, [value], partial(_share, whole=whole)))
                if _LOWER_IS_BETTER.search(value.name):
                    inverse = down(rest, [value], partial(_inverse_share, whole=whole))
                    yield _relation(f"{what}, inverted", inverse)


def _bracketed(column: Column) -> Subject:
    """Cells such as `6.06 (+1.7%)` or `78.6 (99.6%)`, under one that stands for the reference."""
    cells = []
    for cell in column.cells:
        match = _BRACKETED.search(cell.number.rest) if cell.number else None
        cells.append(Cell(cell.text, cell.line, read_printed(match[1]) if match else None))
    shares = replace(column, cells=tuple(cells))
    bare = [row for row, cell in enumerate(cells) if not cell.number and column.cells[row].number]
    readings = [
        _relation(
            f"the percentages in {column.name!r} against {column.labels[row]!r}",
            down(_without(shares, row), [column], partial(_share, whole=column.cells[row].number)),
        )
        for row in [*bare, *_at(shares, 100), *_at(shares, 0)][:4]
        if any(cell.number for cell in cells)
    ]
    # Nothing but the numbers suggests this reading, so one agreeing row may be chance.
    return Subject(column.line, column.name, [r for r in readings if r.agreeing > 1])


def _without(column: Column, row: int) -> Column:
    """The reference is 100 % of itself, which would check nothing."""
    cells = (replace(c, number=None) if i == row else c for i, c in enumerate(column.cells))
    return replace(column, cells=tuple(cells))


def _relation(what: str, rows: list[Comparison], inverse: Sequence[Comparison] = ()) -> Relation:
    """A row that fails is given the other meaning that its label allows, if that one holds."""
    inverted = {(c.line, c.place): c for c in inverse if _LOWER_IS_BETTER.search(c.label)}
    settled = []
    for index, row in enumerate(rows):
        meanings = [row, inverted.get((row.line, row.place), row)]
        if not row.holds and _AVERAGE.search(row.label):
            meanings += (replace(row, implied=values) for values in _means(rows, index))
        settled.append(next((meaning for meaning in meanings if meaning.holds), row))
    return Relation("percentage", what, settled, stated=False)


def _means(rows: list[Comparison], index: int) -> Iterator[Range]:
    """The mean of the percentages is not the ratio of the means, and cards print either."""

    def single(row: Comparison) -> bool:
        return not _AVERAGE.search(row.label)

    above, below = takewhile(single, rows[:index][::-1]), takewhile(single, rows[index + 1 :])
    for part in (above, below, filter(single, rows)):
        if ranges := [row.printed.range for row in part]:
            yield Range(mean(r.low for r in ranges), mean(r.high for r in ranges))


def _inverse_share(share: Printed, part: Printed, whole: Printed) -> Implication:
    return _share(share, whole, part)


def _share(share: Printed, part: Printed, whole: Printed | None) -> Implication:
    if whole is None or part.unit != whole.unit:
        return None
    if (implied := part.range.percent_of(whole.range)) is None:
        return None
    if share.text[0] in "+-−":
        implied = Range(implied.low - 100, implied.high - 100)
    return implied, f"{part.text} against {whole.text}"
