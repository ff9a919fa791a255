"""A table of plain text, written out for each target with that target's escaping."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from genera_numeri.render import escape
from genera_numeri.render.rounding import MISSING

_NUMERIC = re.compile(r"[-+−]?\d[-+−\d.,e%×±/ ]*(?:to [-+−\d.e]+)?|\[?pending\]?|–|")


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str | None = None

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds figures and is aligned right."""
        return [
            index > 0 and all(_NUMERIC.fullmatch(row[index]) for row in self.rows)
            for index in range(len(self.header))
        ]

    def without_empty_columns(self) -> Table:
        kept = [i for i in range(len(self.header)) if any(row[i] != MISSING for row in self.rows)]
        header, *rows = ([row[i] for i in kept] for row in (self.header, *self.rows))
        return Table(header, rows, self.title) if self.rows else self

    def terminal(self) -> str:
        """Never wrapped or cut, since half a number is a wrong number."""
        header, *rows = ("  ".join(row).rstrip() for row in self._padded(escape.terminal))
        rule = "-" * max(map(len, (header, *rows)))
        title = [escape.terminal(self.title)] if self.title else []
        return "\n".join([*title, header, rule, *rows])

    def markdown(self) -> str:
        header, *rows = self._padded(escape.markdown)
        rule = [
            "-" * max(len(cell) - 1, 2) + (":" if right else "-")
            for cell, right in zip(header, self.numeric, strict=True)
        ]
        title = [f"**{escape.markdown(self.title)}**", ""] if self.title else []
        return "\n".join(title + [f"| {' | '.join(row)} |" for row in (header, rule, *rows)])

    def latex(self) -> str:
        """A booktabs `tabular`."""
        header, *rows = (" & ".join(row) + r" \\" for row in self._padded(_latex_cell))
        columns = "".join("r" if right else "l" for right in self.numeric)
        title = [f"% {escape.latex_comment(self.title)}"] if self.title else []
        start = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule"]
        return "\n".join([*title, *start, *rows, r"\bottomrule", r"\end{tabular}"])

    def tsv(self) -> str:
        return "\n".join("\t".join(map(escape.tsv, row)) for row in (self.header, *self.rows))

    def _padded(self, escaped: Callable[[str], str]) -> list[list[str]]:
        rows = [[escaped(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        layout = list(zip(widths, self.numeric, strict=True))
        return [
            [
                cell.rjust(width) if right else cell.ljust(width)
                for cell, (width, right) in zip(row, layout, strict=True)
            ]
            for row in rows
        ]


def _latex_cell(cell: str) -> str:
    """A hyphen that is a sign becomes a minus."""
    return escape.latex(re.sub(r"(?:^|(?<= ))-(?=\d)", "−", cell))
