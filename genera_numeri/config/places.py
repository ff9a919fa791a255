"""The line of a field in a TOML text, which the parser does not keep."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from genera_numeri import limits

_PART = r"""[A-Za-z0-9_-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
_DOTTED = rf"(?:{_PART})(?:\s*\.\s*(?:{_PART}))*"
_LINE = re.compile(rf"\s*(?:\[\[?\s*({_DOTTED})\s*\]\]?\s*(?:#|$)|({_DOTTED})\s*=)")
_OVERLONG = re.compile(rf"(?:\.[ \t]*(?:{_PART})[ \t]*){{{limits.NESTING}}}")


def _parts(dotted: str) -> tuple[str, ...]:
    return tuple(part.strip("\"'") for part in re.findall(_PART, dotted))


@lru_cache(maxsize=2)
def _lines(text: str) -> dict[tuple[str, ...], int]:
    lines: dict[tuple[str, ...], int] = {}
    table: tuple[str, ...] = ()
    for number, line in enumerate(text.split("\n"), 1):
        if match := _LINE.match(line):
            if match[1]:
                table = _parts(match[1])
            path = table + _parts(match[2] or "")
            for length in range(1, min(len(path), 8) + 1):
                lines.setdefault(path[:length], number)
    return lines


def overlong_key(text: str) -> int | None:
    """The line of a key with too many parts. The TOML parser is quadratic in their number."""
    match = _OVERLONG.search(text)
    return text.count("\n", 0, match.start()) + 1 if match else None


def line_of(text: str, path: Sequence[str]) -> int | None:
    """The line of the field, or of the nearest table around it."""
    lines = _lines(text)
    prefixes = (tuple(path[:length]) for length in range(len(path), 0, -1))
    return next((lines[prefix] for prefix in prefixes if prefix in lines), None)
