"""Columns of a CSV, TSV, JSON or JSONL file, by name."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from genera_numeri.findings import InputError, did_you_mean, error
from genera_numeri.formats.numerals import decimal_mark, parse_numeral
from genera_numeri.formats.text import Text

_SUMMARIES = frozenset({"total", "totals", "grand total", "sum", "mean", "average", "avg"})
_TITLE_ROWS = 50
"""The header is looked for in this many rows."""


@dataclass(frozen=True)
class Row:
    line: int | None
    """None inside a JSON document."""
    cells: tuple[str, ...]
    """In the order of the columns that were asked for."""
    summary: bool = False
    """Whether some cell of the row, asked for or not, reads "Total" or the like."""


@dataclass(frozen=True)
class Columns:
    text: Text
    rows: tuple[Row, ...]
    decimal: str | None
    """What the file itself shows its decimal mark to be."""

    def number(self, row: Row, column: int, decimal: str | None = None) -> float | int:
        try:
            return parse_numeral(row.cells[column], decimal or self.decimal)
        except ValueError as failure:
            remedy = "Correct the cell."
            if "mark" in str(failure):
                remedy = 'Correct the cell, or declare `decimal = "."` or `decimal = ","`.'
            raise _fault(str(failure), self.text, row.line, remedy) from None


def read_columns(text: Text, names: Sequence[str], pointer: str | None = None) -> Columns:
    """`pointer` (RFC 6901) picks a part of a JSON document. With no `names`, that part is a
    number or a list of them."""
    if pointer is not None or (text.content.lstrip()[:1] in ("{", "[") and _is_json(text)):
        return Columns(text, tuple(_json_rows(text, names, pointer or "")), ".")
    return _delimited(text, names)


def _is_json(text: Text) -> bool:
    return text.path.suffix.lower() not in (".csv", ".tsv")


def _fault(message: str, text: Text, line: int | None, remedy: str) -> InputError:
    return InputError(error("table-invalid", message, text.path, line, remedy=remedy))


def _folded(name: str) -> str:
    return " ".join(name.split()).casefold()


def _delimited(text: Text, names: Sequence[str]) -> Columns:
    wanted, seen = [_folded(name) for name in names], []
    # A table of one column fits any delimiter, so the one that splits the header most is taken.
    best: tuple[list[str], str, Any] | None = None
    for delimiter in "\t;,":
        rows = _csv_rows(text, delimiter)
        for _, (_, cells) in zip(range(_TITLE_ROWS), rows, strict=False):
            header = [_folded(cell) for cell in cells]
            seen += cells
            if set(wanted) <= set(header):
                if best is None or len(header) > len(best[0]):
                    best = header, delimiter, rows
                break
    if best is None:
        lacking = next((n for n in names if _folded(n) not in map(_folded, seen)), names[0])
        message = f"no header row has the column {lacking!r}"
        raise _fault(message, text, None, did_you_mean(lacking, dict.fromkeys(seen)))
    header, delimiter, rest = best
    if twice := next((name for name in wanted if header.count(name) > 1), None):
        raise _fault(f"two columns are named {twice!r}", text, None, "Rename one of them.")
    body = [(line, cells) for line, cells in rest if [_folded(cell) for cell in cells] != header]
    places = [header.index(name) for name in wanted]
    for line, cells in body:
        if len(cells) <= max(places) or any(cells[len(header) :]):
            message = f"the row has {len(cells)} cells under a header of {len(header)}"
            raise _fault(message, text, line, "Give it one cell for each column, or remove it.")
    mark = decimal_mark(cell for _, cells in body for cell in cells)
    rows_ = tuple(
        Row(
            line,
            tuple(cells[place] for place in places),
            not _SUMMARIES.isdisjoint(map(_folded, cells)),
        )
        for line, cells in body
    )
    return Columns(text, rows_, mark or ("." if delimiter == "," else None))


def _csv_rows(text: Text, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text.content), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error as failure:
        remedy = "Check its quotation marks."
        raise _fault(f"this is not CSV: {failure}", text, reader.line_num, remedy) from None


def _json_rows(text: Text, names: Sequence[str], pointer: str) -> Iterator[Row]:
    documents = _documents(text)
    lines: Sequence[int | None] = list(documents)
    whole = list(documents.values())
    node = _follow(whole if len(whole) > 1 else whole[0], pointer, text)
    if isinstance(node, dict) and names and all(isinstance(node.get(n), list) for n in names):
        if len({len(node[name]) for name in names}) > 1:
            raise _fault("the columns differ in length", text, None, "Give each the same rows.")
        node = [
            dict(zip(names, cells, strict=True))
            for cells in zip(*map(node.get, names), strict=True)
        ]
    items = node if isinstance(node, list) else [node]
    for line, item in zip(lines if node is whole else [None] * len(items), items, strict=True):
        known = item if isinstance(item, dict) else {}
        if lacking := next((name for name in names if name not in known), None):
            raise _fault(f"a row has no {lacking!r}", text, line, did_you_mean(lacking, known))
        cells = [known[name] for name in names] or [item]
        yield Row(
            line, tuple(cell if isinstance(cell, str) else json.dumps(cell) for cell in cells)
        )


def _documents(text: Text) -> dict[int, Any]:
    """One JSON document, or one on each line."""
    documents, number = {}, 0
    try:
        try:
            return {1: json.loads(text.content)}
        except json.JSONDecodeError as failure:
            if not failure.msg.startswith("Extra data"):
                raise
        for number, line in text.lines():
            documents[number] = json.loads(line)
    except (ValueError, RecursionError) as failure:
        message = f"this is not JSON: {getattr(failure, 'msg', 'it is too deep or too long')}"
        place = number or getattr(failure, "lineno", None)
        raise _fault(message, text, place, "Restore the file.") from None
    return documents


def _follow(node: Any, pointer: str, text: Text) -> Any:
    for step in pointer.removeprefix("/").split("/") if pointer else ():
        name = step.replace("~1", "/").replace("~0", "~")
        children = node if isinstance(node, dict) else {}
        if isinstance(node, list):
            children = {str(index): child for index, child in enumerate(node)}
        if name not in children:
            message = f"{pointer} leads nowhere: there is no {name!r}"
            raise _fault(message, text, None, did_you_mean(name, children))
        node = children[name]
    return node
