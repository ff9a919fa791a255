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


def each_alone(paths: Sequence[Path]) -> dict[str, list[Path]]:
    stems = [path.stem for path in paths]
    return {path.stem if stems.count(path.stem) == 1 else path.name: [path] for path in paths}


@dataclass(frozen=True)
class Format:
    name: str
    detect: Callable[[Peek], bool]
    read: Callable[[Sequence[Path]], Record]
    """Read one file, or several that make one run, such as blocks. Raises InputError."""
    group: Callable[[Sequence[Path]], dict[str, list[Path]]] = each_alone
    """Sort the files of one folder into the sets that `read` takes, each under a short name."""
