"""llama-bench's default output: tables, each closed by a line that names the build."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from genera_numeri.findings import Finding, counted, note, warning
from genera_numeri.formats.speed.rows import LONG_NAMES, Row, faulty
from genera_numeri.formats.text import Text

HEADER = re.compile(r"\|[ \t\xa0]*test[ \t\xa0]*\|[ \t\xa0]*t/s[ \t\xa0]*\|")
BATCHED = re.compile(r"\| *PP *\| *TG *\|")

_RULE = re.compile(r"[|:\s-]+")
_BUILD = re.compile(r"build: (\w+) \((\d+)\)")
_TEST = re.compile(r"(?:pp ?(\d{1,10}))?\+?(?:tg ?(\d{1,10}))?(?: *@ *d(\d{1,10}))?")
# ± comes out as other characters when a Windows console recodes it.
_RATE = re.compile(r"(\d+(?:[.,]\d+)?) *(?:\+/?-|[^\s\d.,]{1,3}) *(\d+(?:[.,]\d+)?|-?nan)")
_HAS_RATE = re.compile(r"\| *(?:pp|tg) ?\d[^|]*\| *\d+[.,]\d\d \S{1,3} \d")


@dataclass
class _Table:
    line: int
    names: Sequence[str]
    rows: list[Row] = field(default_factory=list)
    build: dict[str, str] = field(default_factory=dict)


def rows_of(text: Text, findings: list[Finding]) -> Iterator[Row]:
    tables, batched = _tables(text)
    if batched:
        message = f"not read: {counted(len(batched), 'table')} of llama-batched-bench"
        findings.append(note("skipped", message, text.path, batched[0]))
    for table in tables:
        if not table.rows:
            message = "this table has a header and no rows: its run failed"
            findings.append(warning("table-empty", message, text.path, table.line))
        elif not table.build:
            message = "no `build:` line closes this table, so later rows may be missing"
            remedy = "Keep the whole output of llama-bench."
            last = table.rows[-1].lines[0]
            findings.append(warning("table-unclosed", message, text.path, last, remedy=remedy))
        yield from (Row({**table.build, **row.fields}, row.lines) for row in table.rows)


def _tables(text: Text) -> tuple[list[_Table], list[int]]:
    tables: list[_Table] = []
    batched: list[int] = []
    current = None
    for number, written in text.lines():
        # A table copied from a web page has no-break spaces.
        line = written.replace("\xa0", " ")
        if HEADER.search(line):
            current = _Table(number, [LONG_NAMES.get(name, name) for name in _cells(line)])
            if len(set(current.names)) < len(current.names):
                raise faulty(text, number, "the header names a column twice")
            if not {"test", "t/s"} <= set(current.names):
                raise faulty(text, number, "the bars of this header are not spaced alike")
            tables.append(current)
        elif BATCHED.search(line):
            batched.append(number)
            current = None
        elif current is None:
            if _HAS_RATE.search(line):
                raise faulty(text, number, "this row is under no header of llama-bench")
        elif hit := _BUILD.search(line):
            current.build = {"build_commit": hit[1], "build_number": hit[2]}
            current = None
        elif _RULE.fullmatch(line):
            continue
        elif line.lstrip().startswith("|") or _HAS_RATE.search(line):
            current.rows.append(_row(text, number, line, current.names))
    return tables, batched


def _cells(line: str) -> list[str]:
    """A message on stderr may precede the first bar, and a tensor pattern may hold bars."""
    inner = line[line.index("|") + 1 :].rstrip().removesuffix("|")
    spaced = inner.count(" | ") > inner.count("|") // 2
    return [cell.strip() for cell in re.split(r"(?<=\s)\||\|(?=\s)" if spaced else r"\|", inner)]


def _row(text: Text, number: int, line: str, names: Sequence[str]) -> Row:
    cells = _cells(line)
    if not line.rstrip().endswith("|"):
        raise faulty(text, number, "the row is cut off")
    if len(cells) != len(names):
        message = "the row does not have the columns of its header"
        raise faulty(text, number, message, expected=len(names), found=len(cells))
    fields = dict(zip(names, cells, strict=True))
    label, figure = fields.pop("test"), fields.pop("t/s")
    if not (test := _TEST.fullmatch(label)) or not (test[1] or test[2]):
        raise faulty(text, number, f"{label[:40]!r} is no test such as pp512 or tg128")
    if not (rate := _RATE.fullmatch(figure)):
        raise faulty(text, number, f"{figure[:40]!r} is no speed such as 51.21 ± 0.27")
    fields |= dict(zip(("n_prompt", "n_gen", "n_depth"), test.groups("0"), strict=True))
    fields |= {"avg_ts": rate[1].replace(",", "."), "stddev_ts": rate[2].replace(",", ".")}
    return Row(fields, (number, number))
