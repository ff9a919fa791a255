"""The tables of a card, whether in Markdown, in HTML or as a list of `name: value` lines."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from html.parser import HTMLParser
from itertools import groupby

from genera_numeri.audit.card.printed import Printed, read_printed
from genera_numeri.formats.numerals import decimal_mark

WIDEST = 64
"""Columns. Every pair of them may be tried, so a wider table is named as not checked."""

_RULE = re.compile(r"\|?(?:\s*:?-+:?\s*\|)*\s*:?-+:?\s*\|?")
_PAIR = re.compile(r"(?:[-+] |\d+\. )?([^:|]{1,60}): ([<≤]?\s?[-+−.]?\d.*)")
_MARKUP = re.compile(
    r"</?[A-Za-z][^<>]{0,300}>|\]\([^()]{0,500}\)|[*`$\\]|(?<!\w)_{1,3}|_{1,3}(?!\w)"
)


@dataclass(frozen=True)
class Cell:
    text: str
    line: int
    number: Printed | None = None


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    line: int
    cells: tuple[Cell, ...]
    labels: tuple[str, ...]
    """What each row is called: its first cell, and the second if that is a name too."""

    @cached_property
    def words(self) -> str:
        return folded(self.name)

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.words) is not None

    def place(self, row: int) -> str:
        label = self.labels[row]
        return f"column {self.name!r}" + (f" of row {label!r}" if label else "")


Grid = Sequence[Column]
_Rows = list[list[Cell]]


def folded(name: str) -> str:
    """In lower case, with spaces for underscores and hyphens."""
    return " ".join(re.sub(r"[_-]", " ", name.casefold()).split())


def plain(text: str) -> str:
    """What a reader sees of a piece of Markdown."""
    text = text.replace("<sup>", "^").replace("\\times", "×").replace("\\pm", "±")
    text = re.sub(r"\[(?=[^\[\]]{0,300}\]\()|<br ?/?>", " ", text)
    return " ".join(html.unescape(_MARKUP.sub("", text)).replace("\u200b", "").split())


def find_grids(lines: Sequence[str]) -> Iterator[Grid]:
    """Each table as it stands, and turned so that its rows are columns."""
    for rows in (*_piped(lines), *_Tables.of("\n".join(lines))):
        if len(rows) > 1 and rows[0]:
            rows = _read(rows)
            yield _columns(rows)
            if len(rows) <= WIDEST:
                yield _columns([list(column) for column in zip(*rows, strict=True)])[1:]
    for rows in _listed(lines):
        yield _columns(_read(rows))[1:]


def _read(rows: _Rows) -> _Rows:
    marks = {decimal_mark(cell.text.split()[:1]) for row in rows[1:] for cell in row}
    decimal, width = "," if "," in marks and "." not in marks else ".", len(rows[0])
    return [
        [Cell(cell.text, cell.line, read_printed(cell.text, decimal)) for cell in row[:width]]
        + [Cell("", row[-1].line)] * (width - len(row))
        for row in rows
    ]


def _columns(rows: _Rows) -> list[Column]:
    labels = tuple(map(_label, rows[1:]))
    return [
        Column(head.text, head.line, tuple(cells), labels)
        for head, *cells in zip(*rows, strict=True)
    ]


def _label(row: list[Cell]) -> str:
    first, second = row[0], row[1] if len(row) > 1 else row[0]
    named = second.text[:1].isalpha() and second.text != first.text and len(second.text) < 60
    return f"{first.text} {second.text}".strip() if named else first.text


def _piped(lines: Sequence[str]) -> Iterator[_Rows]:
    """A row that was broken after a `|`, as text copied from a web page has them, is joined."""
    texts = [line.lstrip(" \t>").rstrip() for line in lines]
    rows: _Rows = []
    for index, text in enumerate([*texts, ""]):
        if "|" not in text:
            yield rows
            rows = []
        elif "-" in text and not text.strip("|:- \t") and _RULE.fullmatch(text):
            yield rows[:-1]
            header = _cells(texts[index - 1], index)
            # As in Markdown itself. Under a header of another width, cells would get wrong names.
            rows = [header] if index and len(header) == len(_cells(text, index)) else []
        elif rows:
            cells = _cells(text, index + 1)
            broken = texts[index - 1].endswith("|") and not text.startswith("|")
            if broken and len(rows[-1]) + len(cells) <= len(rows[0]):
                rows[-1] += cells
            else:
                rows.append(cells)


def _cells(text: str, line: int) -> list[Cell]:
    inner = re.sub(r"^\||(?<!\\)\|$", "", text)
    return [Cell(plain(cell), line) for cell in re.split(r"(?<!\\)\|", inner)]


def _listed(lines: Sequence[str]) -> Iterator[_Rows]:
    pairs = [(line, _PAIR.fullmatch(plain(text))) for line, text in enumerate(lines, 1)]
    for _, run in groupby(pairs, key=lambda pair: pair[1] is not None):
        found = [(line, match) for line, match in run if match]
        names = [match[1] for _, match in found]
        if len(set(names)) == len(names) > 1:
            yield [[Cell("", 0), *(Cell(m[part], line) for line, m in found)] for part in (1, 2)]


class _Tables(HTMLParser):
    """A cell that spans rows or columns is repeated in each of them."""

    def __init__(self) -> None:
        super().__init__()
        self.tables: list[_Rows] = []
        self._row = -1
        self._cells: dict[tuple[int, int], tuple[int, list[str]]] = {}
        self._text: list[str] = []

    @classmethod
    def of(cls, text: str) -> list[_Rows]:
        parser = cls()
        for match in re.finditer(r"(?is)<table\b(?:(?!<table\b).)*?</table>", text):
            parser.reset()
            # Python before 3.13 raises on a marked section that it does not know.
            parser.feed("\n" * text.count("\n", 0, match.start()) + match[0].replace("<![", "< ["))
        return parser.tables

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "tr":
            self._row += 1
        elif tag in ("td", "th"):
            self._text = []
            spans = {k: min(int(v), WIDEST) for k, v in attrs if v and re.fullmatch(r"\d{1,4}", v)}
            first = next((i for i in range(WIDEST) if (self._row, i) not in self._cells), WIDEST)
            for row in range(self._row, self._row + spans.get("rowspan", 1)):
                for column in range(first, min(first + spans.get("colspan", 1), WIDEST + 1)):
                    self._cells[row, column] = self.getpos()[0], self._text
        elif tag in ("br", "sup"):
            self._text.append(" " if tag == "br" else "^")

    def handle_data(self, data: str) -> None:
        self._text.append(data)

    def handle_endtag(self, tag: str) -> None:
        if tag in ("td", "th"):
            self._text = []
        elif tag == "table":
            rows = groupby(sorted(self._cells.items()), key=lambda item: item[0][0])
            self.tables.append(
                [[Cell(plain("".join(text)), line) for _, (line, text) in row] for _, row in rows]
            )
            self._row, self._cells = -1, {}
