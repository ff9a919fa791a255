"""What a log format provides to the registry."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from genera_numeri.records import Record


@dataclass(frozen=True)
class Peek:
    """The two ends of a file, decoded: enough to tell its format."""

    path: Path
    head: str
    tail: str
    """Empty when `head` is the whole file."""

    def __contains__(self, text: str) -> bool:
        return text in self.head or text in self.tail


@dataclass(frozen=True)
class Format:
    name: str
    detect: Callable[[Peek], bool]
    read: Callable[[Sequence[Path]], Record]
    """Read one file, or several that make one run, such as blocks. Raises InputError."""
