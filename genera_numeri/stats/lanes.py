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
FLOATS_A_TABLE = 4
"""32 bytes is the widest row that `numpy.take` copies by a fast path."""

_WIDENINGS = ((2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F))
"""The bits of a lane, and a mask of every other lane."""


@dataclass(frozen=True, eq=False)
class OutcomeTable:
    """Up to 32 columns of 0 and 1 in the lanes of one 64-bit word a row.

    Lanes start as narrow as they must, which keeps the table in cache. Words are added only
    until a lane could be full, and are then split into lanes twice as wide, so no n overflows.
    """

    rows: NDArray[np.uint64]
    bits: int
    places: list[int]

    @classmethod
    def of(cls, columns: Sequence[NDArray[Any]], places: list[int]) -> OutcomeTable:
        bits = next(bits for bits in (8, 4, 2) if bits * len(places) <= 64)
        rows = np.zeros(len(columns[0]), dtype=np.uint64)
        for position, place in enumerate(places):
            # Widening splits each word into parts; this column ends in that byte of that part.
            part, byte = divmod(position, 8)
            rows |= columns[place].astype(np.uint64) << np.uint64(8 * byte + bits * part)
        return cls(rows, bits, places)

    def sums(self, drawn: Integers, scratch: NDArray[np.uint8]) -> NDArray[Any]:
        words = _gather(self.rows, drawn, scratch)[np.newaxis]
        largest = 1
        for bits, mask in _WIDENINGS:
            if bits >= self.bits:
                full = (1 << bits) - 1
                words, largest = _fold(words, full // largest), full
                halves = np.empty((2, *words.shape), dtype=np.uint64)
                np.bitwise_and(words, np.uint64(mask), out=halves[0])
                np.right_shift(words, np.uint64(bits), out=words)
                np.bitwise_and(words, np.uint64(mask), out=halves[1])
                words = halves.reshape(-1, *words.shape[1:])
        words = _fold(words, 255 // largest).astype("<u8", copy=False)
        lanes = words.view(np.uint8).reshape(*words.shape, 8)
        # The copy makes the axis that is added up contiguous, for speed.
        totals = lanes.transpose(1, 0, 3, 2).copy().sum(axis=-1, dtype=np.uint32)
        return np.asarray(totals.reshape(len(drawn), -1)[:, : len(self.places)])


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
        whole = n - n % group
        with np.errstate(all="ignore"):
            groups = gathered[:, :whole].reshape(count, group, -1).sum(axis=1)
            rest = np.concatenate([groups.reshape(count, -1, width), gathered[:, whole:]], axis=1)
            return np.asarray(rest.transpose(0, 2, 1).copy().sum(axis=-1)[:, : len(self.places)])


def pack(columns: Sequence[NDArray[Any]]) -> list[OutcomeTable | FloatTable]:
    """Tables that hold every column once; `places` says which."""
    binary = np.array([((column == 0) | (column == 1)).all() for column in columns])
    outcomes, floats = np.flatnonzero(binary).tolist(), np.flatnonzero(~binary).tolist()
    return [
        *(OutcomeTable.of(columns, places) for places in _batches(outcomes, OUTCOMES_A_TABLE)),
        *(FloatTable.of(columns, places) for places in _batches(floats, FLOATS_A_TABLE)),
    ]


def _batches(places: list[int], size: int) -> list[list[int]]:
    return [places[first : first + size] for first in range(0, len(places), size)]


def _gather(rows: NDArray[Any], drawn: Integers, scratch: NDArray[np.uint8]) -> NDArray[Any]:
    out = scratch[: len(drawn) * rows.nbytes].view(rows.dtype).reshape(len(drawn), *rows.shape)
    # The indices are in range; any mode but "raise" spares a copy of the output.
    rows.take(drawn, axis=0, out=out, mode="clip")
    return out


def _fold(words: NDArray[np.uint64], group: int) -> NDArray[np.uint64]:
    """Shorten the last axis by adding at most `group` words into each."""
    *outer, n = words.shape
    length = -(-n // group)
    whole = n - n % length
    folded: NDArray[np.uint64] = words[..., :whole].reshape(*outer, -1, length).sum(axis=-2)
    folded[..., : n - whole] += words[..., whole:]
    return folded
