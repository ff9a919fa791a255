"""llama-bench in its five formats: one value for each row, and no row merged with another."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from genera_numeri.findings import Finding, InputError, counted, error, gathering, raise_errors
from genera_numeri.formats.companions import stderr_beside
from genera_numeri.formats.format import Format, Peek
from genera_numeri.formats.speed import markdown, structured
from genera_numeri.formats.speed.figures import UNIT, value_of
from genera_numeri.formats.speed.rows import AGAIN, LONG_NAMES, Row, abort_in
from genera_numeri.formats.text import Text, read_text
from genera_numeri.records import Record, Source, Value

__all__ = ["FORMATS", "LONG_NAMES", "NAME", "UNIT", "abort_in"]

NAME = "llama-bench"

_USAGE = re.compile(r"usage: \S*llama-bench")
_FIRST_ROW = re.compile(r"\{\s*\"build_commit\"\s*:[^{}]{0,200}\"build_number\"")
_NO_MODEL = re.compile(r"(?:main|llama_bench): error: failed to load model '")


def _detect(peek: Peek) -> bool:
    if peek.head.strip() == "[":
        return stderr_beside(peek.path) is not None
    if _USAGE.match(peek.head) or all(f'"{name}"' in peek for name in ("avg_ns", "avg_ts")):
        return True
    marks = (markdown.HEADER, structured.CSV_HEADER, structured.SQL, _FIRST_ROW, _NO_MODEL)
    return any(mark.search(end) for end in (peek.head, peek.tail) for mark in marks)


def _read(paths: Sequence[Path]) -> Record:
    sources: list[Source] = []
    values: list[Value] = []
    findings: list[Finding] = []
    for path in paths:
        with gathering(findings):
            texts = [read_text(file) for file in (path, stderr_beside(path)) if file]
            sources += (text.source for text in texts)
            values += _values(texts, findings)
    raise_errors(findings)
    models = {PureWindowsPath(value.settings.get("model_filename", "")).name for value in values}
    builds = {value.settings.get("build_commit", "unknown") for value in values}
    return Record(
        NAME,
        tuple(sources),
        values=tuple(values),
        model=(models.pop() or None) if len(models) == 1 else None,
        build=builds.pop() if len(builds) == 1 and "unknown" not in builds else None,
        findings=tuple(findings),
    )


def _values(texts: Sequence[Text], findings: list[Finding]) -> list[Value]:
    """Of a log, which comes before its stderr."""
    log, values = texts[0], []
    own: list[Finding] = []
    with gathering(own):
        for row in _rows(log, own):
            with gathering(own):
                values.append(value_of(log, row))
    progress = f"after {counted(len(values), 'row')}" if values else "before its first row"
    # The cause says more than the half-written table that it left.
    if abort := next(filter(None, (abort_in(text, progress) for text in texts)), None):
        raise InputError(abort)
    raise_errors(own)
    if not values:
        message = f"the log is cut off {progress}, and names no cause"
        raise InputError(error("run-cut", message, log.path, remedy=AGAIN))
    findings += own
    return values


def _rows(text: Text, findings: list[Finding]) -> Iterator[Row]:
    """Runs in several formats may have been appended to one file."""
    if markdown.HEADER.search(text.content):
        yield from markdown.rows_of(text, findings)
    for mark, rows in (
        (structured.CSV_HEADER, structured.csv_rows),
        (structured.SQL, structured.sql_rows),
        (structured.JSON, structured.json_rows),
    ):
        if mark.search(text.content):
            yield from rows(text)


FORMATS = (Format(NAME, _detect, _read),)
