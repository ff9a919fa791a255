"""How the engine packs tasks into batches and cuts those into micro-batches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from genera_numeri.benches.layout import Layout
from genera_numeri.benches.needs import LEAST_SEQUENCES, shared_context
from genera_numeri.formats.bench_file import Kind

Split = Literal["attention", "hybrid"]
SPLITS: tuple[Split, ...] = ("attention", "hybrid")

SMALL = 8
"""Up to this many tokens, GPU backends multiply with their matrix-vector kernels."""

_Run = tuple[frozenset[int], int]
"""Consecutive tokens that belong to the same sequences, and how many there are."""


@dataclass(frozen=True)
class Settings:
    context: int
    sequences: int
    batch: int
    micro_batch: int

    @property
    def largest_batch(self) -> int:
        return min(self.batch, self.context * max(LEAST_SEQUENCES, self.sequences))

    @property
    def largest_micro_batch(self) -> int:
        return min(self.micro_batch, self.largest_batch)


def micro_batches(
    layouts: Sequence[Layout], kind: Kind, settings: Settings, split: Split
) -> Iterator[int]:
    """The size of each micro-batch, in the engine's order. Every task must fit the settings."""
    if kind == "hellaswag":
        layouts = [layouts[row] for row in hellaswag_order(len(layouts))]
    sequences = max(LEAST_SEQUENCES, settings.sequences)
    divide = _consecutive if split == "attention" else _equal
    context = shared_context(settings.context, sequences)
    most = min(256 if kind == "winogrande" else 128, sequences)
    for packed in _pack(layouts, context, most):
        for piece in _cut(packed, settings.largest_batch):
            yield from divide(piece, settings.largest_micro_batch)


def _pack(layouts: Iterable[Layout], context: int, sequences: int) -> Iterator[list[_Run]]:
    runs: list[_Run] = []
    tokens = used = 0
    for layout in layouts:
        if tokens + layout.tokens > context or used + len(layout.endings) > sequences:
            yield runs
            runs, tokens, used = [], 0, 0
        ids = range(used, used + len(layout.endings))
        runs.append((frozenset(ids), layout.prefix))
        runs += [(frozenset([i]), size) for i, size in zip(ids, layout.endings, strict=True)]
        tokens, used = tokens + layout.tokens, ids.stop
    yield runs


def _cut(runs: Iterable[_Run], batch: int) -> Iterator[list[_Run]]:
    piece: list[_Run] = []
    room = batch
    for ids, size in runs:
        while size:
            if not room:
                yield piece
                piece, room = [], batch
            taken = min(size, room)
            piece.append((ids, taken))
            size, room = size - taken, room - taken
    yield piece


def _consecutive(runs: Iterable[_Run], most: int) -> list[int]:
    full, rest = divmod(sum(size for _, size in runs), most)
    return [most] * full + [rest] * bool(rest)


def _equal(runs: Iterable[_Run], most: int) -> Iterator[int]:
    """Recurrent layers take the same number of tokens from runs that share no sequence."""
    left = dict(runs)
    while left:
        chosen: list[frozenset[int]] = []
        busy: set[int] = set()
        for ids in left:
            if busy.isdisjoint(ids) and len(chosen) < most:
                chosen.append(ids)
                busy |= ids
        each = min(most // len(chosen), *(left[ids] for ids in chosen))
        yield each * len(chosen)
        for ids in chosen:
            left[ids] -= each
            if not left[ids]:
                del left[ids]


def hellaswag_order(count: int) -> list[int]:
    """The engine's shuffle, with the integer draws of GCC's C++ library, version 11 and later."""
    twister = np.random.RandomState(1)
    rows, order = list(range(count)), []
    while rows:
        # Lemire's method: the high half of a product, redrawn where the low half shows bias.
        index, low = divmod(int(twister.randint(1 << 32, dtype=np.uint32)) * len(rows), 1 << 32)
        if low >= (1 << 32) % len(rows):
            order.append(rows.pop(index))
    return order


def shares(sizes: Counter[int], micro_batch: int) -> dict[str, float]:
    """The share of all tokens that is scored in micro-batches of each class of size."""
    tokens = dict.fromkeys(("single", "small", "partial", "full"), 0)
    for size, count in sizes.items():
        large = "full" if size == micro_batch else "partial"
        tokens["single" if size == 1 else "small" if size <= SMALL else large] += size * count
    return {name: part / sum(tokens.values()) for name, part in tokens.items()}
