"""The rows of a dataset file: parquet, Arrow, JSON, JSONL, CSV or TSV."""

from __future__ import annotations

import bz2
import csv
import io
import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from genera_numeri import limits
from genera_numeri.files import read_bytes
from genera_numeri.findings import Finding, InputError, error
from genera_numeri.formats.text import decode, encoding_of, stand_in

MOST_ROWS = 1_000_000
"""Rows are held in memory. This many would keep a large model busy for a week."""

_PARQUET, _ARROW_STREAM = b"PAR1", b"\xff\xff\xff\xff"
_HEADINGS = {"question", "question_stem", "sentence", "goal", "ctx"}


@dataclass(frozen=True)
class Place:
    path: Path
    line: int | None = None
    row: int | None = None
    """Counted from 0, in a file that has no lines."""

    def error(self, message: str, remedy: str = "Correct the row or remove it.") -> Finding:
        start = "" if self.row is None else f"in row {self.row}, counted from 0, "
        return error("source-row", start + message, self.path, self.line, remedy=remedy)


@dataclass(frozen=True)
class Row:
    fields: Mapping[str, Any]
    """Names are in lower case, with underscores for spaces."""
    place: Place


def read_source(path: Path) -> bytes:
    data = read_bytes(path, limits.TEXT_BYTES)
    if finding := stand_in(path, data[:512]):
        raise InputError(finding)
    if path.suffix != ".bz2":
        return data
    stream = bz2.BZ2Decompressor()
    try:
        data = stream.decompress(data, limits.TEXT_BYTES)
    except OSError as failure:
        raise _unreadable(path, str(failure)) from None
    if not stream.eof:
        raise _unreadable(path, f"it is cut off, or unpacks to over {limits.TEXT_BYTES:,} bytes")
    return data


def is_binary(data: bytes) -> bool:
    return data.startswith((_PARQUET, _ARROW_STREAM))


def text_of(data: bytes, path: Path) -> str:
    """Strict, unlike the reading of a log: a guessed character would change a question."""
    try:
        data.decode(encoding_of(data))
    except UnicodeDecodeError as failure:
        line = data.count(b"\n", 0, failure.start) + 1
        raise _unreadable(path, "it is not UTF-8", line, "Save it as UTF-8.") from None
    return decode(data)


def read_rows(path: Path) -> list[Row]:
    data = read_source(path)
    if is_binary(data):
        records = _arrow(data, path)
    else:
        content = text_of(data, path)
        is_json = content.lstrip()[:1] in ("[", "{")
        records = json_values(content, path) if is_json else _table(content, path)
    rows: list[Row] = []
    for record, place in records:
        if not isinstance(record, dict):
            raise InputError(place.error("this is not an object with named fields"))
        if len(rows) == MOST_ROWS:
            raise _too_many(path)
        rows.append(Row({_name(key): value for key, value in record.items()}, place))
    return rows


def csv_lines(content: str, path: Path, delimiter: str) -> Iterator[tuple[list[str], Place]]:
    """The rows that are not blank, each with the line on which it starts."""
    csv.field_size_limit(limits.LINE_BYTES)
    reader = csv.reader(io.StringIO(content, newline=""), delimiter=delimiter, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield cells, Place(path, line)
            line = reader.line_num + 1
    except csv.Error as failure:
        remedy = "Check the quotation marks of this row."
        raise _unreadable(path, str(failure), line, remedy) from None


def _table(content: str, path: Path) -> Iterator[tuple[Any, Place]]:
    delimiter = _delimiter(content, path)
    names: list[str] = []
    for cells, place in csv_lines(content, path, delimiter):
        if not names:  # Rows above the header are a title.
            if _is_header(cells):
                names = [_name(cell) for cell in cells]
                _refuse_repeats(names, place)
        elif len(cells) < len(names) or any(cell.strip() for cell in cells[len(names) :]):
            message = f"this row has {len(cells)} cells under {len(names)} headings"
            remedy = f"Give every column a cell, and quote those that hold {delimiter!r}."
            raise InputError(place.error(message, remedy))
        elif [_name(cell) for cell in cells] != names:
            yield dict(zip(names, cells, strict=False)), place


def _refuse_repeats(names: list[str], place: Place) -> None:
    if len(named := [name for name in names if name]) != len(set(named)):
        raise InputError(place.error("two columns have the same heading", "Rename one of them."))


def _is_header(cells: Collection[str]) -> bool:
    return len(cells) > 2 and not _HEADINGS.isdisjoint(map(_name, cells))


def _delimiter(content: str, path: Path) -> str:
    for line in content.split("\n", 50)[:50]:
        for delimiter in ",\t;|":
            if _is_header(line.replace('"', "").split(delimiter)):
                return delimiter
    remedy = (
        "Head a table `question,A,B,C,D,answer`, "
        "or for Winogrande `sentence,option1,option2,answer`."
    )
    raise _unreadable(path, "it is no JSON, parquet or table with a header", remedy=remedy)


def json_values(content: str, path: Path, first_line: int = 1) -> Iterator[tuple[Any, Place]]:
    """One array, or objects one after another, on a line each or not."""
    decoder, gap = json.JSONDecoder(), re.compile(r"[\s\ufeff]*")
    at = counted = rows = 0
    line = first_line
    while (match := gap.match(content, at)) and (at := match.end()) < len(content):
        line, counted = line + content.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(content, at)
        except json.JSONDecodeError as failure:
            line = first_line - 1 + min(failure.lineno, content.rstrip().count("\n") + 1)
            raise _unreadable(path, f"it is not JSON: {failure.msg}", line) from None
        except (RecursionError, ValueError):
            raise _unreadable(path, "a value is too long or nested too deeply", line) from None
        if isinstance(value, list):
            yield from ((item, Place(path, row=row)) for row, item in enumerate(value, rows))
            rows += len(value)
        else:
            yield value, Place(path, line)


def _arrow(data: bytes, path: Path) -> Iterator[tuple[Any, Place]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        if data.startswith(_PARQUET):
            file = pq.ParquetFile(pa.BufferReader(data))
            if file.metadata.num_rows > MOST_ROWS:
                raise _too_many(path)
            table = file.read(use_threads=False)
        else:
            table = pa.ipc.open_stream(data).read_all()
        records = table.to_pylist()
    except (pa.ArrowException, OSError, ValueError) as failure:
        raise _unreadable(path, str(failure).strip().rstrip(".")) from None
    return ((record, Place(path, row=row)) for row, record in enumerate(records))


def _name(heading: str) -> str:
    return "_".join(heading.replace("\ufeff", "").lower().split())


def _too_many(path: Path) -> InputError:
    return _unreadable(path, f"it has more than {MOST_ROWS:,} rows", remedy="Split it.")


def _unreadable(
    path: Path, cause: str, line: int | None = None, remedy: str = "Correct or restore the file."
) -> InputError:
    message = f"the source cannot be read, since {cause}"
    return InputError(error("source-unreadable", message, path, line, remedy=remedy))
