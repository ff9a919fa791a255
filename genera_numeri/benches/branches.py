"""Which of its two rules the engine scores a Winogrande sentence by."""

from __future__ import annotations

from typing import Literal

from genera_numeri.benches.layout import Tokenize, layouts
from genera_numeri.formats.bench_file import BenchFile

Branch = Literal["after", "choice"]
BRANCHES: tuple[Branch, ...] = ("after", "choice")

TRAILING = 3
"""With more tokens than this after the shared prefix, in both sentences, the choice is skipped."""


def branches(bench: BenchFile, tokenize: Tokenize) -> list[Branch]:
    """For each row: "after" if only the text after the choice is scored, else "choice"."""
    return ["after" if min(x.endings) > TRAILING else "choice" for x in layouts(bench, tokenize)]
