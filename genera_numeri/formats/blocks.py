"""A run saved as numbered blocks: their names and order, and the proof that each is there once.

Blocks are numbered by their first question (`_00000`, `_02000`), or counted from 0 or from 1.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from string import digits

import numpy as np

from genera_numeri.findings import (
    Finding,
    InputError,
    error,
    gathering,
    listing,
    raise_errors,
    warning,
)
from genera_numeri.formats.companions import JOB_RECORD
from genera_numeri.formats.rows import concatenate
from genera_numeri.records import Record, Run

_NAME = re.compile(
    r"(?P<stem>.*?)(?P<lead>(?:^|[._-])(?:(?:block|part|shard|chunk)[._-]?)?)(?P<number>\d{1,12})"
    r"(?P<rest>(?:[._-]?of[._-]?(?P<total>\d{1,12}))?(?:\.[A-Za-z_]+)*)",
    re.IGNORECASE,
)
_QUANTIZATION = re.compile(r"(?<![A-Za-z])[IT]?Q\d(?:_\d)*$", re.IGNORECASE)

UNPROVED = "count-unproved"
"""The code of the warnings in `Run.unproved`."""

BENCH_FILE = "bench_file"
"""The one entry of `Run.protocol` in which blocks must differ."""

_DISTINCTIVE_ROWS = 24
"""With this many rows off the commonest value, two equal columns are no coincidence."""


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
        """Whether the name shows a block. A bare number may be a context size, a seed or a date."""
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
    names = [name_of(run.sources[index].path) for index in run.sources_with_rows]
    known = [name for name in names if name]
    if not known or len(known) < len(names):
        return None
    last = known[-1]
    size = int((run.source_of_row == run.source_of_row[-1]).sum())
    step = 1 if counts_blocks(known) else size
    return last.numbered(last.number + step, min(len(name.digits) for name in known))


def lost_block_name(record: Record) -> str | None:
    """The name of the next block of a run that lacks questions, if one can have existed.

    None can follow a short block or the last of a total, and a bare number may be no block's.
    """
    if not (following := next_block_name(record)):
        return None
    run = record.runs[0]
    files, sizes = np.unique(run.source_of_row, return_counts=True)
    names = [name for index in files if (name := name_of(run.sources[index].path))]
    if len(names) == 1:
        first = names[0].plainly_a_block and names[0].number <= 1 and names[0].total != 1
        return following if first else None
    return following if sizes[-1] >= sizes[-2] and not names[-1].total else None


def counts_blocks(names: Sequence[BlockName], sizes: Sequence[int] = ()) -> bool:
    """Whether the numbers count blocks, not questions."""
    if names[0].total or names[0].number == 1:
        return True
    if len(names) == 1:
        return len(names[0].digits) < 4
    gap = min(b.number - a.number for a, b in pairwise(names))
    return gap == 1 or gap < min([*sizes[:-1], 10])


def read_blocks(paths: Sequence[Path], read: Callable[[Path], Record]) -> Record:
    """Read each block and join them. Every fault of every block is raised at once."""
    if len(paths) == 1:
        return read(paths[0])
    named = _in_order(paths)
    findings: list[Finding] = []
    records: list[Record] = []
    for _, path in named:
        with gathering(findings):
            records.append(read(path))
    raise_errors(findings)
    runs = [record.runs[0] for record in records]
    findings += [
        *_gaps(named, list(map(len, runs))),
        *_copies(runs),
        *_mixed_settings(records),
        *_misnamed(runs),
    ]
    raise_errors(findings)
    findings = [finding for record in records for finding in record.findings] + findings
    run = concatenate(runs)
    if not named[-1][0].total and len(runs[-1]) >= len(runs[-2]):
        message = "the last block is a full one, so nothing shows that no further block existed"
        remedy = "Declare the answer key or the bench files to prove the count."
        unproved = warning(UNPROVED, message, named[-1][1], remedy=remedy)
        run = replace(run, unproved=(*run.unproved, unproved))
    return Record(
        records[0].format,
        tuple(dict.fromkeys(source for record in records for source in record.sources)),
        (run,),
        model=next((record.model for record in records if record.model), None),
        build=next((record.build for record in records if record.build), None),
        findings=tuple(findings),
    )


def as_all_blocks(record: Record) -> Record:
    """For files that a pattern or a folder gave: one block alone is not the complete run.

    A block that is named by itself is taken as it is, and does not come through here.
    """
    if missing := next((run.missing_blocks for run in record.runs if run.missing_blocks), None):
        first = record.sources[0].path
        # Gaps between blocks are found by their names, so what is missing comes after them.
        absent = first.with_name(lost_block_name(record) or first.name)
        message = f"a block is missing: {missing}"
        raise InputError(error("block-missing", message, absent, remedy=_RESTORE))
    run = record.runs[0] if len(record.runs) == 1 else None
    if run is None or run.ids is not None or "input" in run.identity or run.source_of_row.any():
        return record
    path = run.sources[0].path
    if not (name := name_of(path)) or not name.plainly_a_block or name.total == 1:
        return record
    if name.total or (len(name.digits) > 4 and name.number > 1):
        raise_errors(_gaps([(name, path)], [len(run)]))
    message = "this is one block, and nothing shows that the run had no others"
    remedy = "Restore the other blocks, name this file alone, or declare the bench's key or `n`."
    unproved = warning(UNPROVED, message, path, remedy=remedy)
    return replace(record, runs=(replace(run, unproved=(*run.unproved, unproved)),))


def _misnamed(runs: Sequence[Run]) -> Iterator[Finding]:
    """Find blocks that changed places, by the bench file that each of them names."""
    files = [run.protocol.get(BENCH_FILE, "").rpartition(" (")[0] for run in runs]
    names = [name_of(Path(file)) for file in files]
    for (before, _, _), (name, file, run) in pairwise(zip(names, files, runs, strict=True)):
        if before and name and before.stem == name.stem and name.number < before.number:
            message = f"this block is out of order: it was measured on {file}"
            remedy = "Number each log as its bench file is numbered."
            yield error("block-order", message, run.sources[0].path, remedy=remedy)


def _in_order(paths: Sequence[Path]) -> list[tuple[BlockName, Path]]:
    named = [(name, path) for path in paths if (name := name_of(path))]
    if len(named) < len(paths) or len({name.stem for name, _ in named}) > 1:
        stem = named[0][0].stem if named else None
        odd = [path for path in paths if not (name := name_of(path)) or name.stem != stem]
        raise InputError(
            error(
                "not-blocks",
                f"these files are not numbered blocks of one run: {listing(p.name for p in paths)}",
                odd[0],
                remedy="Name one log, or a quoted pattern that matches only its blocks, "
                "such as 'mmlu_*.log'.",
            )
        )
    named.sort(key=lambda block: block[0].number)
    raise_errors(
        error("block-repeated", f"this is the same block as {earlier}", path, remedy=_KEEP_ONE)
        for (before, earlier), (name, path) in pairwise(named)
        if before.number == name.number
    )
    return named


_RESTORE = "Restore the block, or run it again."
_KEEP_ONE = "Keep one copy of each block."


def _gaps(named: Sequence[tuple[BlockName, Path]], sizes: Sequence[int]) -> Iterator[Finding]:
    names = [name for name, _ in named]
    counted = counts_blocks(names, sizes)
    width = min(len(name.digits) for name in names)
    expected = min(names[0].number, 1) if counted else 0

    def missing(path: Path, name: BlockName, number: int, place: str) -> Finding:
        absent = path.with_name(name.numbered(number, width))
        return error("block-missing", f"this block is missing {place}", absent, remedy=_RESTORE)

    for (name, path), size in zip(named, sizes, strict=True):
        if (
            name.number > expected
            and not counted
            and expected
            and (name.number - expected) % max(sizes)
        ):
            # No whole number of blocks fits the gap, so no name can be given to what is lost.
            yield error(
                "block-missing",
                "the blocks before this one do not reach its first question",
                path,
                expected=f"{name.number:,} questions before it",
                found=f"{expected:,}",
                remedy="Add the missing questions. If these are no blocks, name one file.",
            )
        elif name.number > expected:
            yield missing(path, name, expected, f"before {path.name}")
        elif name.number < expected:
            yield error(
                "block-overlap",
                "this block starts inside the one before it",
                path,
                expected=f"first question {expected}",
                found=name.number,
                remedy="Use the blocks of one split only.",
            )
        expected = name.number + (1 if counted else size)
    name, path = named[-1]
    if name.total and expected - min(names[0].number, 1) < name.total:
        yield missing(path, name, expected, f"after {path.name}")


def _copies(runs: Sequence[Run]) -> Iterator[Finding]:
    seen: dict[str, Path] = {}
    for run in runs:
        path = run.sources[0].path
        # Two short stock blocks can print the same rows; a job record names their bench files.
        recorded = path.with_name(path.name + JOB_RECORD).exists()
        marks = [] if recorded else ["".join(source.sha256 for source in run.sources)]
        if BENCH_FILE in run.protocol:
            marks.append(run.protocol[BENCH_FILE])
        if run.logprobs is not None:
            marks.append(hashlib.sha256(run.logprobs.tobytes()).hexdigest())
        column = next(iter(run.metrics.values())).columns if run.gold is None else run.gold
        if len(run) - np.unique(column, return_counts=True)[1].max() >= _DISTINCTIVE_ROWS:
            marks.append(hashlib.sha256(column.tobytes()).hexdigest())
        if original := next((seen[mark] for mark in marks if mark in seen), None):
            message = f"this block repeats the questions of {original.name}"
            remedy = "Restore the right block, or run it again."
            yield error("block-repeated", message, path, remedy=remedy)
        seen.update(dict.fromkeys(marks, original or path))


def _shared_settings(record: Record) -> dict[str, str | None]:
    run = record.runs[0]
    return {
        "kind of log": "right or wrong only" if run.gold is None else "per-question scores",
        "selection": run.selection.lstrip(digits).partition(" of ")[0].strip(),
        "model": record.model,
        "build": record.build,
    }


def _mixed_settings(records: Sequence[Record]) -> Iterator[Finding]:
    first: dict[str, tuple[str, Path]] = {}
    for record in records:
        path, protocol = record.sources[0].path, record.runs[0].protocol
        for setting, value in {**protocol, **_shared_settings(record)}.items():
            if value is None or setting == BENCH_FILE:
                continue
            usual, origin = first.setdefault(setting, (value, path))
            if value != usual:
                yield (warning if setting in protocol else error)(
                    "block-mixed",
                    f"this block differs from {origin.name} in its {setting}",
                    path,
                    expected=usual,
                    found=value,
                    remedy="Measure all the blocks of a run in the same way.",
                )
