"""A llama-perplexity log, split into its rows and its messages."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, compress
from pathlib import Path

import numpy as np

from genera_numeri.formats.companions import stderr_beside
from genera_numeri.formats.text import Text, read_text
from genera_numeri.records import Source

BANNER = re.compile(
    r"_score ?: (?:there are|loaded|calculating) "
    r"|(?:perplexity(?:_v2)?|kl_divergence): (?:calculating perplexity|computing) over \d"
)
"""What only stderr holds: a file with it needs no second file."""

_MCLP = re.compile(r"MCLP[ \t]+-?\d")
_MID_LINE = 2_000
"""How far from the end of a message a row may start."""


@dataclass
class Lines:
    """Some lines of one file, each with its number."""

    path: Path
    texts: list[str] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.texts)

    def add(self, text: str, number: int) -> None:
        self.texts.append(text)
        self.numbers.append(number)

    @cached_property
    def _joined(self) -> tuple[str, list[int]]:
        return "\n".join(self.texts), list(accumulate(len(text) + 1 for text in self.texts))

    def find_all(self, pattern: re.Pattern[str]) -> Iterator[Hit]:
        content, ends = self._joined
        for match in pattern.finditer(content):
            index = bisect_right(ends, match.start())
            yield Hit(match, self.path, self.numbers[index], self.texts[index])


@dataclass(frozen=True)
class Hit:
    match: re.Match[str]
    path: Path
    line: int
    text: str
    """The whole line."""

    def __getitem__(self, group: int | str) -> str:
        return self.match[group]


@dataclass(frozen=True)
class Log:
    sources: tuple[Source, ...]
    rows: Lines
    """The running lines."""
    mclp: Lines
    messages: tuple[Lines, ...]
    open_line: int | None
    """The number of the last line, if no line ending closes it."""

    @property
    def path(self) -> Path:
        return self.sources[0].path

    def find_all(self, pattern: re.Pattern[str]) -> list[Hit]:
        return [hit for lines in self.messages for hit in lines.find_all(pattern)]

    def find(self, pattern: re.Pattern[str]) -> Hit | None:
        return next((hit for lines in self.messages for hit in lines.find_all(pattern)), None)


def open_log(path: Path, row: re.Pattern[str] | None = None) -> Log:
    """Read a log, with the stderr beside it if it lacks its messages. `row` is a running line."""
    log = _split(read_text(path), row)
    if log.find(BANNER) or not (stderr := stderr_beside(path)):
        return log
    other = _split(read_text(stderr), None)
    return replace(
        log,
        sources=log.sources + other.sources,
        mclp=log.mclp or other.mclp,
        messages=log.messages + other.messages,
    )


def _split(text: Text, row: re.Pattern[str] | None) -> Log:
    lines = text.content.split("\n")
    messages = Lines(text.path)
    for number in _untidy(text.content, row):
        line, lines[number - 1] = lines[number - 1].rstrip(), ""
        if not line or line[0] == "#":
            continue
        # With merged streams a row can follow a message that did not end its line.
        if found := _MCLP.search(line):
            lines[number - 1] = "\t".join(line[found.start() :].split())
        elif row and (found := row.search(line, max(len(line) - _MID_LINE, 0))):
            lines[number - 1] = found[0]
            messages.add(line[found.end() :], number)
        messages.add(line[: found.start()] if found else line, number)
    # What is left are rows, which one character tells apart.
    initials = np.array(lines, dtype="U1")
    is_mclp = initials == "M"
    rows, mclp = (
        Lines(text.path, list(compress(lines, mask.tolist())), (mask.nonzero()[0] + 1).tolist())
        for mask in (~is_mclp & (initials != ""), is_mclp)
    )
    open_line = None if text.content.endswith("\n") else len(lines)
    return Log((text.source,), rows, mclp, (messages,), open_line)


def _untidy(content: str, row: re.Pattern[str] | None) -> Iterator[int]:
    """The numbers of the lines that are not just one row, so that no Python runs for those."""
    tidy = r"MCLP\t|\n" + (rf"|(?:{row.pattern})\n" if row else "")
    yield 1
    number, offset, last = 1, 0, content.rfind("\n") + 1
    for found in re.finditer(rf"\n(?!{tidy})", content):
        number += content.count("\n", offset, found.end())
        offset = found.end()
        yield number
    # No line ending closes the last line, so it is untidy however it starts.
    if offset < last:
        yield number + content.count("\n", offset)
