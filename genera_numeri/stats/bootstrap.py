"""The resampling itself: the sums of many columns over the same random draws of rows.

Each resample is drawn once and gathers up to 32 columns at a time. No matrix product is used,
because the order in which BLAS adds depends on its threads and on the processor.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genera_numeri import limits
from genera_numeri.files import worker_count
from genera_numeri.findings import Finding, UsageError, error, warning
from genera_numeri.records import Floats, Integers

CHUNK_INDICES = 1 << 17
"""Indices drawn at a time: enough to hide Python's overhead, few enough to stay in cache."""

_ROW_BYTES = 32
"""The widest row that `numpy.take` copies by a fast path."""

_GROUP = 255
"""How many 0/1 outcomes can be added in a lane of one byte before it overflows."""

_KNOWN_DRAWS = [10413, 9534, 3030, 6027]


@dataclass(frozen=True)
class Resampling:
    """Draws come from `seed + k`, so that a bench with a new k moves no other number."""

    resamples: int = 10_000
    seed: int = 20261102
    k: int = 0

    def __post_init__(self) -> None:
        findings = []
        if not 1 <= self.resamples <= limits.RESAMPLES:
            message = f"cannot draw {self.resamples:,} resamples"
            remedy = f"Ask for 1 to {limits.RESAMPLES:,}."
            findings.append(error("bad-resamples", message, remedy=remedy))
        if self.seed + self.k < 0:
            message = f"the seed {self.seed + self.k} is negative"
            findings.append(error("bad-seed", message, remedy="Use a seed of 0 or more."))
        if findings:
            raise UsageError(*findings)

    def signature(self, clustered: bool = False) -> str:
        """One line that a paper can quote, and from which a reader can repeat the draws."""
        method = "paired-cluster" if clustered else "paired"
        return (
            f"bootstrap:{method}|interval:percentile-95|resamples:{self.resamples}"
            f"|seed:{self.seed + self.k}|generator:numpy-PCG64"
        )


def stream_drift() -> Finding | None:
    """A warning if this NumPy draws other numbers from a seed than NumPy 1.17 to 2.4 do."""
    drawn = np.random.default_rng(20261102).integers(0, 14042, 4).tolist()
    if drawn == _KNOWN_DRAWS:
        return None
    return warning(
        "random-stream-drift",
        f"NumPy {np.__version__} draws other numbers from the same seed, so bootstrap intervals "
        "are valid but will differ slightly from those made with an earlier NumPy",
        expected=_KNOWN_DRAWS,
        found=drawn,
        remedy="Install 'numpy<2.5' to reproduce them digit for digit.",
    )


def resampled_sums(
    columns: Sequence[NDArray[Any]],
    resampling: Resampling,
    *,
    threads: int | None = None,
    chunk_indices: int = CHUNK_INDICES,
) -> Floats:
    """The sum of each column in each resample, as resamples × columns.

    `threads` and `chunk_indices` change no bit of the result, and neither do the other columns.
    """
    n, resamples = len(columns[0]), resampling.resamples
    tables = _pack(columns)
    sums = np.empty((resamples, len(columns)))
    step = min(max(1, chunk_indices // n), resamples)
    starts = range(0, resamples, step)
    pending = iter(starts)
    generator = np.random.default_rng(resampling.seed + resampling.k)
    turn, stop = threading.Lock(), threading.Event()

    def work() -> None:
        scratch = np.empty(step * n * _ROW_BYTES, dtype=np.uint8)
        while not stop.is_set():
            # There is one stream, so threads take turns to draw, and add up side by side.
            with turn:
                if (start := next(pending, None)) is None:
                    return
                drawn = generator.integers(0, n, (min(step, resamples - start), n))
            for table in tables:
                sums[start : start + step, table.places] = table.sums(drawn, scratch)

    # Adding up costs about as much as drawing, so further threads would only wait their turn.
    helpers = min(threads or min(worker_count(), len(tables) + 2), len(starts)) - 1
    with ThreadPoolExecutor(max(1, helpers)) as pool:
        try:
            futures = [pool.submit(work) for _ in range(helpers)]
            work()
        finally:
            stop.set()
    for future in futures:
        future.result()
    return sums


@dataclass(frozen=True, eq=False)
class _Table:
    """Some columns side by side, in rows of 8, 16 or 32 bytes: bytes for 0/1, else floats."""

    rows: NDArray[Any]
    places: list[int]

    def sums(self, drawn: Integers, scratch: NDArray[np.uint8]) -> NDArray[Any]:
        count, n = drawn.shape
        lane, width = self.rows.dtype, self.rows.shape[1]
        gathered = scratch[: count * self.rows.nbytes].view(lane).reshape(count, n, width)
        # The indices are in range; any mode but "raise" spares a copy of the output.
        self.rows.take(drawn, axis=0, out=gathered, mode="clip")
        # Eight byte lanes are added as one integer, and widened before one of them can overflow.
        words = gathered.view(np.uint64) if lane == np.uint8 else gathered
        group = min(_GROUP, n)
        whole = n - n % group
        groups = words[:, :whole].reshape(count, group, -1).sum(axis=1).view(lane)
        parts = np.concatenate([groups.reshape(count, -1, width), gathered[:, whole:]], axis=1)
        total: NDArray[Any] = parts.sum(axis=1, dtype=np.uint32 if lane == np.uint8 else lane)
        return total[:, : len(self.places)]


def _pack(columns: Sequence[NDArray[Any]]) -> list[_Table]:
    binary = [bool(((column == 0) | (column == 1)).all()) for column in columns]
    tables = []
    # Floats take two lanes at least: NumPy would add a lone column in another order.
    for lane, narrowest in ((np.dtype(np.uint8), 8), (np.dtype(np.float64), 2)):
        chosen = [place for place, small in enumerate(binary) if small == (lane == np.uint8)]
        most = _ROW_BYTES // lane.itemsize
        for first in range(0, len(chosen), most):
            places = chosen[first : first + most]
            width = max(narrowest, 1 << (len(places) - 1).bit_length())
            rows = np.zeros((len(columns[0]), width), dtype=lane)
            for position, place in enumerate(places):
                rows[:, position] = columns[place]
            tables.append(_Table(rows, places))
    return tables
