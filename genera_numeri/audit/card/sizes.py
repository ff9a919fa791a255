"""GiB and the like against bytes, and active against total parameters."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from functools import partial

from genera_numeri.audit.card.grids import Column, Grid
from genera_numeri.audit.card.printed import NUMBER, Printed, Range, read_printed
from genera_numeri.audit.card.relation import (
    Comparison,
    Implication,
    Relation,
    Subject,
    down,
    numeric,
)

_UNIT = r"\b[kmgt]i?b\b"
_NOT_A_FILE = r"/|\b(?:per|v?ram|memory|peak|cache|saved)\b"
_SIZE, _BYTES = rf"{NUMBER} ?[KMGT]i?B", rf"{NUMBER} (?:bytes|B)\b"
_SAME = r"(?: \(| = |, or |, i\.e\.,? )"
_SIZE_SENTENCES = (
    re.compile(rf"(?<![~≈])(?P<size>{_SIZE}){_SAME}(?P<bytes>{_BYTES})(?! ?[\w/×])"),
    re.compile(rf"(?<![~≈])(?P<bytes>{_BYTES}){_SAME}(?P<size>{_SIZE})\b(?! ?[\w/×])"),
)
_SCALES = {"": 0, "k": 3, "m": 6, "million": 6, "b": 9, "billion": 9, "t": 12, "trillion": 12}
_ACTIVE = r"\bactiv(?:e|ated)\b"
_NOT_PARAMETERS = r"%|\b(?:experts?|layers?|tokens|ratio|share|flops|trainable|embedding)\b"
_COUNT = rf"{NUMBER} ?(?:[MBT]|[mb]illion|trillion)\b"
_OF = r"(?: param\w*)?"
_JOINT = r"(?:,? (?:and|with|of which|out of|of)|,| ?/| \() ?(?:only |just )?"
_TOTAL_PART = rf"(?P<total>{_COUNT})(?:{_OF} (?:in )?total{_OF}| param\w*)"
_ACTIVE_PART = rf"(?P<active>{_COUNT}){_OF} (?:are )?activ(?:e|ated){_OF}"
_PARAMETER_SENTENCES = (
    re.compile(_TOTAL_PART + _JOINT + _ACTIVE_PART),
    re.compile(_ACTIVE_PART + _JOINT + _TOTAL_PART),
)


def in_grid(grid: Grid) -> Iterator[Subject]:
    yield from _sizes(grid)
    yield from _parameters(grid)


def in_sentence(text: str, line: int) -> Iterator[Relation]:
    for match in (match for pattern in _SIZE_SENTENCES for match in pattern.finditer(text)):
        size, count = read_printed(match["size"]), read_printed(match["bytes"])
        if size and count and (implied := _in_unit(size, count)):
            comparison = Comparison(line, "the size", size, *implied)
            yield Relation("size", "a size against its bytes", [comparison])
    for match in (match for pattern in _PARAMETER_SENTENCES for match in pattern.finditer(text)):
        active, total = read_printed(match["active"]), read_printed(match["total"])
        if active and total and (implied := _at_most(active, total)):
            comparison = Comparison(line, "the count of active parameters", active, *implied)
            yield Relation("parameters", "active against total parameters", [comparison])


def _sizes(grid: Grid) -> Iterator[Subject]:
    counts = [
        column
        for column in numeric(grid, unless=_NOT_A_FILE)
        if column.says(r"\bbytes\b") or _has_unit(column, "^bytes$")
    ]
    for column in numeric(grid, unless=_NOT_A_FILE) if counts else ():
        named = re.search(_UNIT, column.words)
        if column not in counts and (named or _has_unit(column, _UNIT)):
            implies = partial(_in_unit, unit=named[0] if named else "")
            readings = [
                Relation(
                    "size",
                    f"{column.name!r} against {count.name!r}",
                    down(column, [count], implies),
                    _subject(column) == _subject(count),
                )
                for count in counts
            ]
            yield Subject(column.line, column.name, readings)


def _has_unit(column: Column, pattern: str) -> bool:
    return any(c.number and re.search(pattern, c.number.unit.lower()) for c in column.cells)


def _subject(column: Column) -> list[str]:
    """What a size is the size of, as far as the name of its column says."""
    return re.findall(
        r"\w+", re.sub(rf"{_UNIT}|\b(?:bytes|size|file|in|exact)\b", "", column.words)
    )


def _in_unit(size: Printed, count: Printed, unit: str = "") -> Implication:
    unit = size.unit.lower() or unit
    if not re.fullmatch(_UNIT, unit) or count.unit not in ("", "B", "bytes"):
        return None
    # GiB means one thing. GB is written for both, so either is accepted.
    bases, power = [1024] if "i" in unit else [1000, 1024], "kmgt".index(unit[0]) + 1
    exact = count.range if count.value % 1_000_000 == 0 else Range.around(count.value)
    ranges = [exact.times(1 / Decimal(base**power)) for base in bases]
    implied = next((values for values in ranges if values.meets(size.range)), ranges[0])
    return implied, f"{count.value:,f} bytes"


def _parameters(grid: Grid) -> Iterator[Subject]:
    others = numeric(grid, unless=f"{_ACTIVE}|{_NOT_PARAMETERS}")
    totals = numeric(others, r"\btotal\b.*param|param.*\btotal\b") or numeric(
        others, r"^(?:#|no\. of|number of)? ?(?:total|param\w*)(?: \(\w+\))?$"
    )
    for column in numeric(grid, _ACTIVE, _NOT_PARAMETERS):
        readings = [
            Relation(
                "parameters",
                f"{column.name!r} at most {total.name!r}",
                down(_scaled(column), [_scaled(total)], _at_most),
            )
            for total in totals
            if any(c.says("param") or _has_unit(c, "^[mbt]$") for c in (column, total))
            if column.says("param") or _has_unit(column, "^[mbt]$")
        ]
        lacking = "no total stands beside it" if column.says("param") else ""
        yield Subject(column.line, column.name, readings, lacking)


def _scaled(column: Column) -> Column:
    """With the unit in the column's name, as in "Params (B)", given to each cell."""
    named = re.search(r"\((?:in )?([kmbt]|[mb]illion)s?\)", column.words)
    cells = (
        replace(cell, number=replace(cell.number, unit=named[1]))
        if named and cell.number and not cell.number.unit
        else cell
        for cell in column.cells
    )
    return replace(column, cells=tuple(cells))


def _at_most(active: Printed, total: Printed) -> Implication:
    own, other = (_SCALES.get(number.unit.lower()) for number in (active, total))
    if own is None or other is None:
        return None
    # Beside "3B", a bare "30" has lost its unit and is not thirty parameters.
    if (own or other) and any(not n.unit and n.value < 10_000 for n in (active, total)):
        return None
    ceiling = total.range.high if total.unit or total.value % 1000 == 0 else total.value
    return Range(Decimal(0), ceiling.scaleb(other - own)), f"a total of {total.text}"
