"""A card against itself: numbers that follow from others must do so within their rounding."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from genera_numeri.audit.card import p_values, percentages, perplexity, sizes
from genera_numeri.audit.card.document import LINE_END, Card, Span
from genera_numeri.audit.card.grids import WIDEST, Cell, Grid, find_grids, plain
from genera_numeri.audit.card.relation import Comparison, Relation, Rule, Subject
from genera_numeri.findings import Finding, error, warning

UNEXPLAINED_CODE = "card-unexplained"

_RULES = (perplexity, percentages, p_values, sizes)
_MEANT_AS_NUMBER = re.compile(r"[-+−]?(?:\d[\d.,]*|nan|inf) ?%?", re.IGNORECASE)


@dataclass(frozen=True)
class Checked:
    rule: Rule
    line: int
    what: str
    numbers: int
    failed: int


@dataclass(frozen=True)
class Consistency:
    checked: list[Checked] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def check_consistency(card: Card, skipped: Iterable[Span] = ()) -> Consistency:
    """Code blocks, comments and the `skipped` parts are not read."""
    result = Consistency()
    garbled: list[tuple[str, Cell]] = []
    subjects = _subjects(_lines(card, skipped), garbled)
    for subject in sorted(subjects, key=lambda subject: subject.line):
        best, place = subject.best, f"{subject.name!r} in line {subject.line}"
        if best is None:
            result.unchecked.extend([f"{place}: {subject.lacking}"] if subject.lacking else [])
        elif best.credible:
            failed = [_mismatch(card, best, c) for c in best.comparisons if not c.holds]
            result.findings.extend(failed)
            count = len(best.comparisons)
            result.checked.append(Checked(best.rule, subject.line, best.what, count, len(failed)))
        else:
            result.unchecked.append(f"{place}: it does not follow from the rest of its table")
            message = (
                f"{subject.name!r} is not checked: the closest reading, {best.what}, "
                f"fits {best.agreeing} of {len(best.comparisons)} rows"
            )
            remedy = "If that is what it means, correct the numbers."
            result.findings.append(
                warning(UNEXPLAINED_CODE, message, card.path, subject.line, remedy=remedy)
            )
    for place, cell in garbled:
        result.unchecked.append(f"{place}: {cell.text!r} cannot be read as a number")
        message = f"{place} is not checked: {cell.text!r} cannot be read as a number"
        remedy = "Write it like the other numbers of its table."
        result.findings.append(
            warning(UNEXPLAINED_CODE, message, card.path, cell.line, remedy=remedy)
        )
    return result


def _lines(card: Card, skipped: Iterable[Span]) -> list[str]:
    text = LINE_END.sub("\n", card.blanked([*card.code_blocks, *skipped]))
    first, *parts = text.split("<!--")
    shown = [first]
    for part in parts:
        comment, closed, rest = part.partition("-->")
        shown.append("\n" * comment.count("\n") + rest if closed else part)
    return "".join(shown).split("\n")


def _subjects(lines: list[str], garbled: list[tuple[str, Cell]]) -> Iterator[Subject]:
    for grid in find_grids(lines):
        if len(grid) > WIDEST:
            yield Subject(grid[0].line, grid[0].name, [], f"the table has over {WIDEST} columns")
        else:
            subjects = [subject for rule in _RULES for subject in rule.in_grid(grid)]
            garbled += _garbled(grid, subjects)
            yield from subjects
    for line, text in enumerate(lines, 1):
        if re.search(r"\d", text):
            sentence = plain(text)
            for rule in _RULES:
                yield from (
                    Subject(line, "", [found]) for found in rule.in_sentence(sentence, line)
                )


def _garbled(grid: Grid, subjects: Iterable[Subject]) -> Iterator[tuple[str, Cell]]:
    """The cells of checked columns that are meant as numbers, and so must not pass unseen."""
    readings = " ".join(best.what for subject in subjects if (best := subject.best))
    for column in grid:
        if repr(column.name) in readings:
            for row, cell in enumerate(column.cells):
                if cell.number is None and _MEANT_AS_NUMBER.fullmatch(cell.text):
                    yield column.place(row), cell


def _mismatch(card: Card, relation: Relation, comparison: Comparison) -> Finding:
    printed, implied = comparison.printed, comparison.implied
    bounded = relation.rule == "parameters"
    return error(
        f"card-{relation.rule}",
        f"{comparison.place} {'exceeds' if bounded else 'does not follow from'} {comparison.basis}",
        card.path,
        comparison.line,
        expected=None if bounded else printed.like(implied),
        found=printed.text,
        remedy="Correct whichever of these numbers is wrong.",
    )
