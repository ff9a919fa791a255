"""The resampling itself: the sums of many columns over the same random draws of rows."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genera_numeri import limits
from genera_numeri.files import worker_count
from genera_numeri.findings import Finding, UsageError, error, warning
from genera_numeri.records import Floats, Integers
from genera_numeri.stats.lanes import OutcomeTable, pack

CHUNK_INDICES = 1 << 17
"""Indices drawn at a time: 1 MiB, about what a core's own cache holds."""

_KNOWN_DRAWS = [10413, 9534, 3030, 6027]


@dataclass(frozen=True)
class Resampling:
    """The draws come from `seed + k`, so that a bench with a new k moves no other number."""

    resamples: int = 10_000
    seed: int = 20261102
    k: int = 0
    threads: int | None = None
    """The most threads to use; by default as many as help. Results do not depend on it."""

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


class IndexStream:
    """The indices of `default_rng(seed).integers(0, n)`, drawn faster.

    Both use Lemire's method: an index is the upper half of n times a random 32-bit word, and the
    rare word whose lower half would bias it is skipped. NumPy does that one word at a time.
    """

    def __init__(self, seed: int, n: int) -> None:
        self._bits, self._n = np.random.PCG64(seed), n
        self._words = np.empty(0, dtype=np.uint32)

    def fill(self, indices: Integers) -> None:
        rest, least = indices.view(np.uint64), (1 << 32) % self._n
        while len(rest):
            if not len(self._words):
                pairs = self._bits.random_raw((len(rest) + 1) // 2)
                self._words = pairs.astype("<u8", copy=False).view("<u4")
            words, self._words = self._words[: len(rest)], self._words[len(rest) :]
            lower = np.multiply(words, self._n, out=rest.view(np.uint32)[: len(words)])
            skipped = np.flatnonzero(lower < least).tolist() if lower.min() < least else []
            for before, end in pairwise([-1, *skipped, len(words)]):
                kept = words[before + 1 : end]
                products, rest = rest[: len(kept)], rest[len(kept) :]
                np.multiply(kept, self._n, out=products, dtype=np.uint64)
                products >>= np.uint64(32)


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
    distinct, places = _distinct(columns)
    tables = pack(distinct)
    sums = np.empty((resamples, len(distinct)))
    step = min(max(1, chunk_indices // n), resamples)
    starts = range(0, resamples, step)
    pending = iter(starts)
    draws = IndexStream(resampling.seed + resampling.k, n)
    turn, stop = threading.Lock(), threading.Event()

    def work() -> None:
        indices = np.empty((step, n), dtype=np.int64)
        scratch = [np.empty(step * max(t.rows.nbytes for t in tables), np.uint8)] * len(tables)
        if isinstance(tables[-1], OutcomeTable):
            # Each word can then replace its index, which halves what must stay in cache.
            scratch[-1] = indices.ravel().view(np.uint8)
        while not stop.is_set():
            # There is one stream, so threads take turns to draw, and add up side by side.
            with turn:
                if (start := next(pending, None)) is None:
                    return
                drawn = indices[: resamples - start]
                draws.fill(drawn.ravel())
            for table, space in zip(tables, scratch, strict=True):
                sums[start : start + step, table.places] = table.sums(drawn, space)

    # Adding up costs about as much as drawing, so further threads would only wait their turn.
    most = min(resampling.threads or worker_count(), len(tables) + 2)
    helpers = min(threads or most, len(starts)) - 1
    with ThreadPoolExecutor(max(1, helpers)) as pool:
        try:
            futures = [pool.submit(work) for _ in range(helpers)]
            work()
        finally:
            stop.set()
    for future in futures:
        future.result()
    return sums if len(distinct) == len(columns) else sums[:, places]


def _distinct(columns: Sequence[NDArray[Any]]) -> tuple[list[NDArray[Any]], list[int]]:
    """Each column once, and where each went. Answers of one token make two metrics equal."""
    seen: dict[tuple[str, bytes], int] = {}
    places = [seen.setdefault((c.dtype.str, c.tobytes()), len(seen)) for c in columns]
    return list(dict(zip(places, columns, strict=True)).values()), places
