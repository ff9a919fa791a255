"""The `-c` and `-np` that a bench needs. With less the engine aborts part way and exits 0."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from genera_numeri.benches.layout import CHUNK, Layout, Tokenize, layouts
from genera_numeri.formats.bench_file import BenchFile, Task

LEAST_SEQUENCES = 4
"""The engine raises a smaller `-np` to this."""
PADDING = 256
"""The engine rounds its context up to a multiple of this."""
DEFAULT_CONTEXT = 512
SPARE_TOKENS = 3
"""What a tokenizer may add to a text: BOS, EOS and a leading space."""


def shared_context(context: int, sequences: int) -> int:
    """The tokens that the engine really has for `-c context -np sequences`."""
    return -(-context * max(LEAST_SEQUENCES, sequences) // PADDING) * PADDING


@dataclass(frozen=True)
class Needs:
    tokens: int
    """What the largest task takes: its shared prefix and all its endings."""
    sequences: int
    """The least `-np`."""
    row: int
    """The largest task, counted from 0."""
    exact: bool
    """False when there was no tokenizer, so that `tokens` is only an upper bound."""

    @classmethod
    def of(cls, laid: Sequence[Layout]) -> Needs:
        row = max(range(len(laid)), key=lambda row: laid[row].tokens)
        sequences = max(LEAST_SEQUENCES, *(len(layout.endings) for layout in laid))
        return cls(laid[row].tokens, sequences, row, exact=True)

    @property
    def context(self) -> int:
        """The `-c` to use with `sequences`."""
        return self.context_for(self.sequences)

    def context_for(self, sequences: int) -> int:
        """The engine's default `-c`, doubled until it is enough at this `-np`."""
        context = DEFAULT_CONTEXT
        while shared_context(context, sequences) < self.tokens:
            context *= 2
        return context

    def least_context(self, sequences: int) -> int:
        """The smallest `-c` that is enough at this `-np`."""
        return (self.tokens - 1) // PADDING * PADDING // max(LEAST_SEQUENCES, sequences) + 1

    def fits(self, context: int, sequences: int) -> bool:
        """True is always safe. False may be too cautious about `-c` unless `exact`."""
        enough_sequences = max(LEAST_SEQUENCES, sequences) >= self.sequences
        return enough_sequences and shared_context(context, sequences) >= self.tokens


def needs(bench: BenchFile, tokenize: Tokenize | None = None) -> Needs:
    sequences = max(LEAST_SEQUENCES, *(len(task.answers) for task in bench.tasks))
    bounds = [_most_tokens(bench, task) for task in bench.tasks]
    rows = sorted(range(len(bounds)), key=lambda row: -bounds[row])
    if tokenize is None:
        return Needs(bounds[rows[0]], sequences, rows[0], exact=False)
    tokens, largest = 0, 0
    # Longest first, so that most tasks are never tokenized: their bytes rule them out.
    for start in range(0, len(rows), CHUNK):
        if bounds[rows[start]] < tokens:
            break
        chunk = rows[start : start + CHUNK]
        found = layouts(bench, tokenize, [bench.tasks[row] for row in chunk])
        for row, layout in zip(chunk, found, strict=True):
            if (layout.tokens, -row) > (tokens, -largest):
                tokens, largest = layout.tokens, row
    return Needs(tokens, sequences, largest, exact=True)


def _most_tokens(bench: BenchFile, task: Task) -> int:
    """One token a byte. The last shared word may merge with an answer, so it counts each time."""
    shared = task.question.partition("_")[0] if bench.kind == "winogrande" else task.question
    settled = len(shared.rstrip().rpartition(" ")[0].rstrip().encode())
    endings = (len(text.encode()) - settled + SPARE_TOKENS for text in bench.texts(task))
    return settled + sum(endings)
