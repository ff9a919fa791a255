"""The rows of a samples file as columns, at about a hundred bytes a row whatever a row holds."""

from __future__ import annotations

import hashlib
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import UNSET

from genera_numeri.records import Integers, Strings

HASH_DIGITS = 16
"""How much of a sha256 is kept for pairing. NumPy spends four bytes on each digit."""

ABSENT, SCALAR, FLAGS, PAIR, OTHER = range(5)
"""The shapes of a score: none, a number, a list of booleans, two numbers, anything else."""

_WORDS = {"true": 1.0, "false": 0.0}


def short_hash(data: bytes | str) -> str:
    content = data.encode(errors="replace") if isinstance(data, str) else data
    return hashlib.sha256(content).hexdigest()[:HASH_DIGITS]


def number_of(cell: object) -> float | None:
    """A score or a log-likelihood, which the harness may have written as a string."""
    if not isinstance(cell, int | float | str):
        return None
    try:
        return float(cell)
    except (ValueError, OverflowError):
        return _WORDS.get(str(cell).lower()) if isinstance(cell, str) else None


def _shape_of(cell: object) -> tuple[int, float, float]:
    if cell is UNSET:
        return ABSENT, 0.0, 0.0
    if (number := number_of(cell)) is not None:
        return SCALAR, number, 1.0
    if isinstance(cell, list):
        numbers = [number for item in cell if (number := number_of(item)) is not None]
        if len(numbers) == len(cell):
            if all(number in (0, 1) for number in numbers):
                return FLAGS, sum(numbers), len(numbers)
            if len(numbers) == 2:
                return PAIR, numbers[0], numbers[1]
    return OTHER, 0.0, 0.0


@dataclass
class Column:
    """One metric: for each row its shape, a total, and what the total is out of."""

    shapes: array[int] = field(default_factory=lambda: array("b"))
    totals: array[float] = field(default_factory=lambda: array("d"))
    counts: array[float] = field(default_factory=lambda: array("d"))

    def extend(self, cells: Sequence[Any], *, pairs: bool = False) -> None:
        """With `pairs`, [0, 1] is a log-likelihood and a count, not two outcomes."""
        if set(map(type, cells)) <= {float, bool}:
            self.shapes.frombytes(bytes([SCALAR]) * len(cells))
            self.totals.extend(cells)
            self.counts.extend([1.0] * len(cells))
            return
        for cell in cells:
            shape, total, count = _shape_of(cell)
            if pairs and shape == FLAGS and count == 2:
                shape, total, count = PAIR, number_of(cell[0]) or 0.0, number_of(cell[1]) or 0.0
            self.shapes.append(shape)
            self.totals.append(total)
            self.counts.append(count)


@dataclass
class Table:
    """Every array has one entry for each row of the file, in the file's order."""

    lines: array[int] = field(default_factory=lambda: array("q"))
    doc_ids: array[int] = field(default_factory=lambda: array("q"))
    filters: array[int] = field(default_factory=lambda: array("i"))
    filter_names: dict[str | None, int] = field(default_factory=dict)
    doc_hashes: bytearray = field(default_factory=bytearray)
    prompt_hashes: bytearray = field(default_factory=bytearray)
    scores: dict[str, Column] = field(default_factory=dict)
    listed: dict[str, None] = field(default_factory=dict)
    """The fields that the rows themselves call metrics. Old rows do not say."""
    options: array[int] = field(default_factory=lambda: array("i"))
    """How many of `likelihoods` belong to each row. Shorter than the others if a row had none."""
    likelihoods: array[float] = field(default_factory=lambda: array("d"))
    targets: array[int] = field(default_factory=lambda: array("i"))
    generation: dict[str, Any] | None = None
    task_hash: str | None = None
    shuffled: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> Column:
        """Call before adding a batch's lines: a metric that starts late was absent until then."""
        if name not in self.scores:
            self.scores[name] = Column()
            self.scores[name].extend([UNSET] * len(self))
        return self.scores[name]

    def hashes(self, packed: bytearray, rows: Integers) -> Strings | None:
        """None unless every row has a hash."""
        if len(packed) != HASH_DIGITS * len(self):
            return None
        digits = np.frombuffer(packed, np.uint8).reshape(-1, HASH_DIGITS)[rows]
        return digits.astype(np.uint32).view(f"U{HASH_DIGITS}")[:, 0]
