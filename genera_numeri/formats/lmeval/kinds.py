"""Which of the harness's files this is, from how it begins."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Literal

from genera_numeri.files import reading
from genera_numeri.formats.format import Peek
from genera_numeri.formats.text import decode

Kind = Literal["results", "samples", "write-out"]

DATA_START = r'(?m)^[ \t]*(\[\s{0,200})?\{\s{0,200}"'
"""Where the JSON begins, under any banner. The group is the bracket of an array."""

BANNER_CHARACTERS = 8 << 10
"""JSON that begins later than this is a quotation in some other document."""

_HEAD_BYTES = 128 << 10
_PROSE = (".md", ".rst", ".html")


def data_start(text: str) -> int | None:
    found = re.search(DATA_START, text[:BANNER_CHARACTERS])
    return found.start() if found else None


def _has_key(text: str, *names: str) -> bool:
    return any(f'"{name}"' in text and re.search(rf'"{name}"\s*:', text) for name in names)


def kind_of(peek: Peek) -> Kind | None:
    if data_start(peek.head) is None or peek.path.suffix in _PROSE:
        return None
    text = peek.head + peek.tail
    if _has_key(text, "doc_id"):
        if _has_key(text, "doc", "resps", "filtered_resps", "doc_hash"):
            return "samples"
        if _has_key(text, "prompt_0"):
            return "write-out"
    harness_keys = "_stderr" in text or _has_key(text, "versions", "n-shot", "group_subtasks")
    return "results" if harness_keys and re.search(r'"results"\s*:\s*\{', text) else None


def kind_at(path: Path) -> Kind | None:
    with reading(path) as stream:
        return kind_of(Peek(path, decode(stream.read(_HEAD_BYTES)), ""))


def is_harness(peek: Peek) -> bool:
    return kind_of(peek) is not None


def is_ifeval(peek: Peek) -> bool:
    if data_start(peek.head) is None or peek.path.suffix in _PROSE:
        return False
    return _has_key(peek.head, "follow_instruction_list", "follow_all_instructions")
