"""The names of numbered blocks.

Blocks are numbered by their first question (`_00000`, `_02000`), or counted from 0 or from 1.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from genera_numeri.records import Record

_NAME = re.compile(
    r"(?P<stem>.*?)(?P<lead>(?:^|[._-])(?:(?:block|part|shard|chunk)[._-]?)?)(?P<number>\d{1,12})"
    r"(?P<rest>(?:[._-]?of[._-]?(?P<total>\d{1,12}))?(?:\.[A-Za-z_]+)*)",
    re.IGNORECASE,
)
_QUANTIZATION = re.compile(r"(?<![A-Za-z])[IT]?Q\d(?:_\d)*$", re.IGNORECASE)


@dataclass(frozen=True)
class BlockName:
    stem: str
    lead: str
    digits: str
    rest: str
    total: int | None

    @property
    def number(self) -> int:
        return int(self.digits)

    @property
    def plainly_a_block(self) -> bool:
        """A bare number may as well be a context size, a seed or a date."""
        return self.digits[0] == "0" or bool(self.total) or len(self.lead) > 1

    def numbered(self, number: int, width: int) -> str:
        return f"{self.stem}{self.lead}{number:0{width}}{self.rest}"


def name_of(path: Path) -> BlockName | None:
    found = _NAME.fullmatch(path.name)
    # Q4_0 and Q4_1 are two models, not two blocks.
    if not found or (len(found["number"]) == 1 and _QUANTIZATION.search(found["stem"])):
        return None
    total = int(found["total"]) if found["total"] else None
    return BlockName(found["stem"], found["lead"], found["number"], found["rest"], total)


def is_numbered(path: Path) -> bool:
    return name_of(path) is not None


def block_groups(paths: Iterable[Path]) -> dict[str, list[Path]]:
    """The files of one folder by run: blocks in order under their stem, others under their own."""
    groups: dict[str, list[Path]] = {}
    numbered: dict[str, list[tuple[BlockName, Path]]] = {}
    for path in paths:
        if name := name_of(path):
            numbered.setdefault(name.stem, []).append((name, path))
        else:
            groups.setdefault(_free(path, groups), []).append(path)
    for stem, members in numbered.items():
        members.sort(key=lambda member: member[0].number)
        if any(name.plainly_a_block for name, _ in members):
            key = stem or members[0][1].parent.name
            groups[f"{key}_blocks" if key in groups else key] = [path for _, path in members]
        else:
            for _, path in members:
                groups.setdefault(_free(path, groups), []).append(path)
    return groups


def _free(path: Path, groups: dict[str, list[Path]]) -> str:
    return path.name if path.stem in groups else path.stem


def next_block_name(record: Record) -> str | None:
    """The name that one more block would have, or None when the run is not in blocks."""
    if len(record.runs) != 1:
        return None
    run = record.runs[0]
    names = [name_of(run.sources[index].path) for index in np.unique(run.source_of_row)]
    known = [name for name in names if name]
    if not known or len(known) < len(names):
        return None
    last = known[-1]
    size = int((run.source_of_row == run.source_of_row[-1]).sum())
    step = 1 if counts_blocks(known) else size
    return last.numbered(last.number + step, min(len(name.digits) for name in known))


def counts_blocks(names: Sequence[BlockName], sizes: Sequence[int] = ()) -> bool:
    """Whether the numbers count blocks, not questions."""
    if names[0].total or names[0].number == 1:
        return True
    if len(names) == 1:
        return len(names[0].digits) < 4
    gap = min(b.number - a.number for a, b in pairwise(names))
    return gap == 1 or gap < min([*sizes[:-1], 10])
