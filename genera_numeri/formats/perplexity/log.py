"""A llama-perplexity log, split into its rows and its messages."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path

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
    """With single tabs between the fields."""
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
    rows, mclp, messages = Lines(text.path), Lines(text.path), Lines(text.path)
    lines = text.content.split("\n")
    is_row = row.fullmatch if row else lambda _: None
    # Nearly every line takes one of the first two branches, so they call as little as they can.
    for number, line in enumerate(lines, 1):
        if line[:5] == "MCLP\t" and " " not in line:
            mclp.texts.append(line)
            mclp.numbers.append(number)
        elif is_row(line):
            rows.texts.append(line)
            rows.numbers.append(number)
        elif (line := line.rstrip()) and line[0] != "#":
            # With merged streams a row can follow a message that did not end its line.
            if found := _MCLP.search(line):
                mclp.add("\t".join(line[found.start() :].split()), number)
            elif row and (found := row.search(line, max(len(line) - _MID_LINE, 0))):
                rows.add(found[0], number)
                messages.add(line[found.end() :], number)
            messages.add(line[: found.start()] if found else line, number)
    return Log((text.source,), rows, mclp, (messages,), len(lines) if lines[-1] else None)
