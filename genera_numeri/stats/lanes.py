"""Columns packed side by side, so that one gather of drawn rows adds up many of them.

No matrix product is used: the order in which BLAS adds depends on its threads and the processor.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genera_numeri.records import Floats, Integers

OUTCOMES_A_TABLE = 32
COUNTS_A_TABLE, LARGEST_COUNT = 8, 63
"""Eight columns get a byte each, which holds the sum of four such counts."""
FLOATS_A_TABLE = 4
"""32 bytes is the widest row that `numpy.take` copies by a fast path."""

_LANE_BITS = (8, 6, 4, 3, 2)
_WIDE = 12
"""Lanes of this many bits leave so few words that it is quickest to take them apart."""


@dataclass(frozen=True, eq=False)
class OutcomeTable:
    """Columns of 0 and 1, or of small counts, in the lanes of one 64-bit word a row.

    Lanes start as narrow as they must, which keeps the table in cache. Words are added only
    until a lane could be full, and are then split into lanes twice as wide, so no n overflows.
    """

    rows: NDArray[np.uint64]
    bits: int
    largest: int
    places: list[int]

    @classmethod
    def of(cls, columns: Sequence[NDArray[Any]], places: list[int]) -> OutcomeTable:
        bits = next(bits for bits in _LANE_BITS if len(places) <= len(_lanes(bits)))
        rows = np.zeros(len(columns[0]), dtype=np.uint64)
        for shift, place in zip(_lanes(bits), places, strict=False):
            rows |= columns[place].astype(np.uint64) << np.uint64(shift)
        return cls(rows, bits, max(1, *(int(columns[place].max()) for place in places)), places)

    def sums(self, drawn: Integers, scratch: NDArray[np.uint8]) -> NDArray[Any]:
        bits, full = self.bits, (1 << self.bits) - 1
        words = _fold(_gather(self.rows, drawn, scratch), full // self.largest)[np.newaxis]
        while bits < _WIDE:
            mask = np.uint64(sum(full << shift for shift in _lanes(2 * bits)))
            halves = np.concatenate([words, words >> np.uint64(bits)])
            halves &= mask
            # A lane twice as wide holds full + 2 of the largest values of a narrow one.
            words, bits, full = _fold(halves, full + 2), 2 * bits, full * (full + 2)
        shifts = np.array(_lanes(bits), dtype=np.uint64).reshape(-1, 1, 1, 1)
        totals = ((words >> shifts) & np.uint64(full)).sum(axis=-1)
        return np.asarray(totals.reshape(-1, len(drawn))[: len(self.places)].T)


def _lanes(bits: int) -> range:
    """Where each lane starts. Lanes of 3, 6 and 12 bits share the word's lower 60."""
    return range(0, 64 if 64 % bits == 0 else 60, bits)


@dataclass(frozen=True, eq=False)
class FloatTable:
    """Up to four columns of any numbers. Each is added in an order that depends on n alone."""

    rows: Floats
    places: list[int]

    @classmethod
    def of(cls, columns: Sequence[NDArray[Any]], places: list[int]) -> FloatTable:
        # Two lanes at least, since NumPy would add a lone column in another order.
        rows = np.zeros((len(columns[0]), 2 if len(places) <= 2 else FLOATS_A_TABLE))
        for position, place in enumerate(places):
            rows[:, position] = columns[place]
        return cls(rows, places)

    def sums(self, drawn: Integers, scratch: NDArray[np.uint8]) -> NDArray[Any]:
        gathered = _gather(self.rows, drawn, scratch)
        count, n, width = gathered.shape
        # Long rows first: NumPy is slow at adding many rows of two or four numbers.
        group = max(1, int(n**0.5) // 2)
        grouped = n - n % group
        with np.errstate(all="ignore"):
            groups = gathered[:, :grouped].reshape(count, group, -1).sum(axis=1)
            rest = np.concatenate([groups.reshape(count, -1, width), gathered[:, grouped:]], axis=1)
            return np.asarray(rest.transpose(0, 2, 1).copy().sum(axis=-1)[:, : len(self.places)])


def pack(columns: Sequence[NDArray[Any]]) -> list[OutcomeTable | FloatTable]:
    """Tables that hold every column once, those of outcomes last; `places` says which."""
    floats, counts, outcomes = [], [], []
    for place, column in enumerate(columns):
        if not ((column >= 0) & (column <= LARGEST_COUNT) & (column == np.floor(column))).all():
            floats.append(place)
        elif column.max() > 1:
            counts.append(place)
        else:
            outcomes.append(place)
    packed = _batches(counts, COUNTS_A_TABLE) + _batches(outcomes, OUTCOMES_A_TABLE)
    return [
        *(FloatTable.of(columns, places) for places in _batches(floats, FLOATS_A_TABLE)),
        *(OutcomeTable.of(columns, places) for places in packed),
    ]


def _batches(places: list[int], size: int) -> list[list[int]]:
    return [places[first : first + size] for first in range(0, len(places), size)]


def _gather(rows: NDArray[Any], drawn: Integers, scratch: NDArray[np.uint8]) -> NDArray[Any]:
    out = scratch[: len(drawn) * rows.nbytes].view(rows.dtype).reshape(len(drawn), *rows.shape)
    # The indices are in range. "raise" would copy the output, and "clip" checks more slowly.
    rows.take(drawn, axis=0, out=out, mode="wrap")
    return out


def _fold(words: NDArray[np.uint64], group: int) -> NDArray[np.uint64]:
    """Shorten the last axis by adding at most `group` words into each."""
    *outer, n = words.shape
    length = -(-n // group)
    # NumPy pays for each row that it starts, so it adds along whichever way is the longer.
    if length < 4 * group:
        return np.add.reduceat(words, np.arange(0, n, group), axis=-1)
    grouped = n - n % length
    groups = words[..., :grouped].reshape(*outer, -1, length)
    folded: NDArray[np.uint64] = np.einsum("...gl->...l", groups)
    folded[..., : n - grouped] += words[..., grouped:]
    return folded
