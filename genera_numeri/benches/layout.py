"""How the engine lays a task out: the tokens that all its answers share, then each ending."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from genera_numeri.formats.bench_file import BenchFile, Task

Tokenize = Callable[[Sequence[str]], list[list[int]]]
"""Texts to token ids, with the BOS token where the model has the engine add one."""

CHUNK = 64
"""Tasks tokenized at a time: enough to keep the tokenizer's threads busy in little memory."""


@dataclass(frozen=True)
class Layout:
    prefix: int
    endings: tuple[int, ...]
    """Each answer's tokens after the prefix: the token counts of an MCLP line."""

    @property
    def tokens(self) -> int:
        return self.prefix + sum(self.endings)

    @classmethod
    def of(cls, sequences: Sequence[list[int]]) -> Layout:
        # What the first and the last in sorted order share, all of them share.
        low, high = min(sequences), max(sequences)
        prefix = next((i for i, token in enumerate(low) if token != high[i]), len(low))
        return cls(prefix, tuple(len(sequence) - prefix for sequence in sequences))


def layouts(
    bench: BenchFile, tokenize: Tokenize, tasks: Sequence[Task] | None = None
) -> Iterator[Layout]:
    """The layout of each task of the bench, or of these ones."""
    tasks = bench.tasks if tasks is None else tasks
    for start in range(0, len(tasks), CHUNK):
        chunk = tasks[start : start + CHUNK]
        sequences = iter(tokenize([text for task in chunk for text in bench.texts(task)]))
        for task in chunk:
            yield Layout.of(list(islice(sequences, len(task.answers))))
