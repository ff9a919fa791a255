"""What some numbers of a card say about another, and the verdict on it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from genera_numeri.audit.card.grids import Column
from genera_numeri.audit.card.printed import Printed, Range

Rule = Literal["perplexity", "percentage", "p-value", "size", "parameters"]


@dataclass(frozen=True)
class Comparison:
    line: int
    place: str
    printed: Printed
    implied: Range
    basis: str
    """What `implied` follows from, such as "a loss of 1.6662"."""
    label: str = ""
    """Of its row, in a table."""

    @property
    def holds(self) -> bool:
        return self.printed.range.meets(self.implied)


@dataclass(frozen=True)
class Relation:
    """One reading of a column, or of a sentence."""

    rule: Rule
    what: str
    comparisons: Sequence[Comparison]
    stated: bool = True
    """False when the card's words allow this reading without asserting it."""

    @property
    def agreeing(self) -> int:
        return sum(comparison.holds for comparison in self.comparisons)

    @property
    def credible(self) -> bool:
        """A reading that most rows contradict is more likely a wrong reading than a wrong card."""
        return self.stated or 2 * self.agreeing >= len(self.comparisons)


@dataclass(frozen=True)
class Subject:
    """Something in a card that a rule is about, with every reading of it, the likeliest first."""

    line: int
    name: str
    readings: Sequence[Relation]
    lacking: str = ""
    """Why it cannot be checked, should there be no reading. If empty, it goes unmentioned."""

    @property
    def best(self) -> Relation | None:
        readings = (reading for reading in self.readings if reading.comparisons)
        return max(readings, key=lambda r: (r.credible, r.agreeing), default=None)


Implication = tuple[Range, str] | None


def down(
    column: Column, others: Iterable[Column], implies: Callable[..., Implication]
) -> list[Comparison]:
    """Row by row. `implies` is given the row's number in `column`, then those in the others."""
    return [
        Comparison(
            column.cells[row].line, column.place(row), numbers[0], *implied, column.labels[row]
        )
        for row, numbers in _filled([column, *others])
        if (implied := implies(*numbers))
    ]


def _filled(columns: Sequence[Column]) -> Iterator[tuple[int, list[Printed]]]:
    for row, cells in enumerate(zip(*(column.cells for column in columns), strict=True)):
        numbers = [cell.number for cell in cells if cell.number]
        if len(numbers) == len(columns):
            yield row, numbers


def numeric(columns: Iterable[Column], pattern: str = "", unless: str = "(?!)") -> list[Column]:
    """The columns that hold a number and whose names say one thing and not another."""
    return [
        column
        for column in columns
        if column.says(pattern) and not column.says(unless)
        if any(cell.number for cell in column.cells)
    ]
