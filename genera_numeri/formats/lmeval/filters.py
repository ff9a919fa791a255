"""Which rows of a samples file belong to each filter. A row's key is its filter and doc_id."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from genera_numeri.findings import Finding, InputError, error, warning
from genera_numeri.formats.lmeval.stream import RESTORE, bad_row
from genera_numeri.formats.lmeval.table import Table
from genera_numeri.records import Integers

MOST_FILTERS = 100


def rows_by_filter(
    path: Path, table: Table, declared: Sequence[str], findings: list[Finding]
) -> dict[str | None, Integers]:
    """In doc_id order. `declared` are the filters that the results name, if there are results."""
    ids, codes = np.asarray(table.doc_ids), np.asarray(table.filters, dtype=np.int64)
    names = list(table.filter_names)
    if None in names and len(names) > 1:
        line = table.lines[int(np.argmax(codes == names.index(None)))]
        raise bad_row("this row names no filter, though others do", path, line)
    if names == [None]:
        # An old log repeats each question once for each filter, in the filters' order.
        turns = _turns(ids)
        names = [*declared] or _unnamed(path, table, turns, findings)
        codes = np.minimum(turns, len(names) - 1)
    if len(names) > MOST_FILTERS:
        raise bad_row(f"the rows have more than {MOST_FILTERS} filters", path, None)
    order = np.argsort(ids, kind="stable")
    split = {name: order[codes[order] == code] for code, name in enumerate(names)}
    for name, rows in split.items():
        if len(again := np.flatnonzero(np.diff(ids[rows]) == 0)):
            first = again[np.argmin(rows[again + 1])]
            under = "" if name in (None, "none") else f" under the filter {name}"
            message = (
                f"doc_id {ids[rows[first]]} is here again{under}, "
                f"after line {table.lines[rows[first]]}"
            )
            remedy = "Two runs may have been written to one file: keep the rows of one."
            line = table.lines[rows[first + 1]]
            raise InputError(error("row-repeated", message, path, line, remedy=remedy))
    return split


def check_same_questions(path: Path, table: Table, split: dict[str | None, Integers]) -> None:
    ids = np.asarray(table.doc_ids)
    fullest = max(split, key=lambda name: len(split[name]))
    for name, rows in split.items():
        if not np.array_equal(ids[rows], ids[split[fullest]]):
            lacking = np.setdiff1d(ids[split[fullest]], ids[rows])
            message = (
                f"doc_id {lacking[0]} has a row under the filter {fullest} and none under {name}, "
                "so rows are missing"
            )
            raise InputError(error("samples-count", message, path, remedy=RESTORE))


def _turns(ids: Integers) -> Integers:
    """For each row, how many earlier rows have its id."""
    order = np.argsort(ids, kind="stable")
    turns = np.empty_like(ids)
    turns[order] = np.arange(len(ids)) - np.searchsorted(ids[order], ids[order])
    return turns


def _unnamed(
    path: Path, table: Table, turns: Integers, findings: list[Finding]
) -> list[str | None]:
    sizes = np.bincount(turns)
    if len(sizes) == 1 or sizes[-1] != sizes[0] or len(table.options) == len(table):
        return [None]
    message = (
        f"every question is here {len(sizes)} times and no row names a filter: "
        "the repeats are read as filters, numbered in the file's order"
    )
    remedy = "Put the run's results file beside it, which names the filters."
    findings.append(warning("filters-unnamed", message, path, remedy=remedy))
    return [f"filter{number}" for number in range(1, len(sizes) + 1)]
