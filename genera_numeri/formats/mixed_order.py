"""Runs whose questions were shuffled: back to stored order, and checked against the raw run.

`X.log` is the remapped run, `X.log.mesc` the raw one (or only its stderr), and `*.indice.tsv`
gives the stored index of the question at each position.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from genera_numeri.findings import (
    Finding,
    InputError,
    counted,
    error,
    gathering,
    raise_errors,
    warning,
)
from genera_numeri.formats.blocks import BENCH_FILE
from genera_numeri.formats.companions import MIXED_INDEX, MIXED_RUN
from genera_numeri.formats.patterns import matching
from genera_numeri.formats.perplexity import multiple_choice, running
from genera_numeri.formats.perplexity.log import Log, find_once, open_log, stopped
from genera_numeri.formats.rows import take
from genera_numeri.formats.text import read_text
from genera_numeri.records import ALL, Floats, Integers, Record, Run, Source, Strings

_ROW = re.compile(r"\s*(\d{1,10})[\s,;]+(\d{1,10})(?:[\s,;]+([^\t]*).*)?")
_NUMBER_CELL = re.compile(r"(?:^|[\t,;])\s*\d[\d.]*\s*(?:$|[\t,;])")
_REMAP = "Remap the raw run again, with the index that its bench file was made with."


@dataclass(frozen=True, eq=False)
class ShuffleIndex:
    source: Source
    stored: Integers
    """For each position in the mixed run, the question's row in stored order, from 0."""
    subjects: Strings | None
    """By position."""


def read_index(path: Path) -> ShuffleIndex:
    """Position, stored index and subject on each line. Either number may count from 0 or 1."""
    text = read_text(path)
    rows: list[tuple[int, int, int]] = []
    subjects: list[str] = []
    for number, line in text.lines():
        if found := _ROW.fullmatch(line.replace('"', "")):
            rows.append((int(found[1]), int(found[2]), number))
            subjects.append((found[3] or "").strip(" \t,;"))
        elif line.lstrip().startswith("#") or not line.strip(" \t,;"):
            continue
        # A header may come first, but a damaged first row is no header.
        elif rows or _NUMBER_CELL.search(line):
            raise _bad_index(
                "this line is not a position, a stored index and a subject", path, number
            )
    if not rows:
        raise _bad_index("the index has no rows", path, None)
    table = np.array(rows, dtype=np.int64)
    for column, name in enumerate(("position", "stored index")):
        first = min(int(table[:, column].min()), 1)
        seen: set[int] = set()
        for row in rows:
            if row[column] in seen or row[column] >= len(rows) + first:
                fault = "is repeated" if row[column] in seen else f"is past the {len(rows):,} rows"
                raise _bad_index(f"{name} {row[column]} {fault}", path, row[2])
            seen.add(row[column])
        table[:, column] -= first
    order = table[:, 0].argsort()
    return ShuffleIndex(
        text.source, table[order, 1], np.array(subjects)[order] if all(subjects) else None
    )


def _bad_index(message: str, path: Path, line: int | None) -> InputError:
    remedy = "Restore the index that was written with the mixed bench file."
    return InputError(error("index-invalid", message, path, line, remedy=remedy))


def remap(run: Run, index: ShuffleIndex) -> Run:
    """A run in mixed order, put into stored order. Each question keeps its own file and line."""
    if len(run) != len(index.stored):
        raise InputError(
            error(
                "index-length",
                f"the index is not that of {run.sources[0].path.name}",
                index.source.path,
                expected=counted(len(run), "row"),
                found=f"{len(index.stored):,}",
                remedy="Name the index that was written with this run's bench file.",
            )
        )
    if run.selection not in (ALL, multiple_choice.MIXED):
        message = f"a random selection ({run.selection}) cannot be put in stored order"
        remedy = "Run it again on every task of the bench file."
        raise InputError(error("index-selection", message, run.sources[0].path, remedy=remedy))
    labelled = replace(
        run,
        subjects=run.subjects if index.subjects is None else index.subjects,
        sources=(*run.sources, index.source),
        identity={**run.identity, "selection": ALL},
        protocol={name: value for name, value in run.protocol.items() if name != BENCH_FILE},
    )
    return take(labelled, index.stored.argsort())


def check(record: Record, index_path: Path | None = None) -> Record:
    """Check each file of a multiple-choice record against its `.mesc`, where it has one.

    The index is `index_path`, or else any beside the log. The record comes back with the files
    that were read; a disagreement is raised.
    """
    if not record.runs:
        return record
    run, sources = record.runs[0], list(record.sources)
    findings = list(record.findings)
    checked = False
    for number in run.sources_with_rows:
        path = run.sources[number].path
        raw_path = path.with_name(path.name + MIXED_RUN)
        if not raw_path.is_file():
            continue
        checked = True
        block = take(run, run.source_of_row == number)
        with gathering(findings):
            raw = open_log(raw_path, multiple_choice.ROW)
            sources += raw.sources
            if raw.rows or raw.mclp:
                mixed = multiple_choice.record_of(raw).runs[0]
                if len(mixed) != len(block):
                    findings.append(_other_length(block, raw_path, len(mixed)))
                elif indexes := _indexes(path, index_path, len(block)):
                    findings += _check_rows(block, mixed, indexes, sources)
                else:
                    findings.append(_check_in_any_order(block, mixed))
                    run = replace(run, unindexed=True)
                proved = mixed.complete
            else:
                findings += _check_stderr(block, raw)
                proved = True
            if proved and len(block) == len(run):
                run = replace(run, unproved=())
    if not checked:
        return record
    raise_errors(findings)
    unique = {source.path: source for source in reversed(sources)}
    read = tuple(unique[path] for path in dict.fromkeys(source.path for source in sources))
    return replace(record, runs=(run,), sources=read, findings=tuple(dict.fromkeys(findings)))


def _check_stderr(block: Run, raw: Log) -> Iterator[Finding]:
    expected = multiple_choice.announced(raw)
    final = find_once(raw, multiple_choice.FINAL)
    if not final:
        raise stopped(raw, "before its final result")
    if expected not in (None, len(block)):
        yield _other_length(block, raw.path, expected)
    else:
        yield from running.check_final(final, block.metrics["acc"].columns[:, 0])


def _other_length(block: Run, raw: Path, expected: int | None) -> Finding:
    message = f"the log has another number of questions than {raw.name}"
    path = block.place(0)[0]
    return error(
        "mixed-mismatch", message, path, expected=expected, found=len(block), remedy=_REMAP
    )


def _check_in_any_order(block: Run, mixed: Run) -> Finding:
    path, raw_name = block.place(0)[0], mixed.sources[0].path.name
    ours, theirs = _tables(block, mixed)
    if (ours[np.lexsort(ours.T)] != theirs[np.lexsort(theirs.T)]).any():
        message = f"the answers are not those of {raw_name} in any order"
        return error("mixed-mismatch", message, path, remedy=_REMAP)
    message = f"the answers are those of {raw_name}, but no index shows their order"
    remedy = f"Put the *{MIXED_INDEX} file beside the log, or declare it."
    return warning("order-unchecked", message, path, remedy=remedy)


def _check_rows(
    block: Run, mixed: Run, indexes: Sequence[ShuffleIndex], sources: list[Source]
) -> Iterator[Finding]:
    # Of several indexes with the right length, one that fits is the one that was used.
    attempts = [(index, list(_differences(block, remap(mixed, index)))) for index in indexes]
    index, faults = min(attempts, key=lambda attempt: len(attempt[1]))
    sources.append(index.source)
    yield from faults


def _indexes(path: Path, declared: Path | None, length: int) -> Sequence[ShuffleIndex]:
    """The declared index, or else those beside the log that have the right length."""
    if declared:
        return [read_index(declared)]
    indexes = map(read_index, matching(path.parent, f"*{MIXED_INDEX}"))
    return [index for index in indexes if len(index.stored) == length]


def _tables(first: Run, second: Run) -> tuple[Floats, Floats]:
    """What both runs know about each question, side by side."""

    def table(run: Run, other: Run) -> Floats:
        parts = [run.metrics[name].columns for name in run.metrics if name in other.metrics]
        if run.logprobs is not None and other.logprobs is not None:
            missing = max(other.logprobs.shape[1] - run.logprobs.shape[1], 0)
            padding = np.full((len(run), missing), -np.inf)
            parts += [np.asarray(run.gold), np.asarray(run.chosen), run.logprobs, padding]
        # A script that remaps may print the same float32 with other digits.
        with np.errstate(over="ignore"):
            return np.column_stack(parts).astype(np.float32).astype(np.float64)

    return table(first, second), table(second, first)


def _differences(block: Run, remapped: Run) -> Iterator[Finding]:
    ours, theirs = _tables(block, remapped)
    if len(rows := np.flatnonzero((ours != theirs).any(axis=1))):
        raw_path, raw_line = remapped.place(rows[0])
        message = (
            f"question {rows[0]} differs from line {raw_line} of {raw_path.name}, where "
            f"{remapped.sources[-1].path.name} puts it ({len(rows):,} of {len(block):,} differ)"
        )
        yield error("mixed-mismatch", message, *block.place(rows[0]), remedy=_REMAP)
