"""A question as its dataset has it, before any prompt is put around it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

from genera_numeri.benches.rows import Place, Row
from genera_numeri.findings import Finding, listing, raise_errors
from genera_numeri.formats.bench_file import MOST_ANSWERS, MOST_FAULTS


class RowError(Exception):
    """What is wrong with a row. `questions_of` adds the place."""


@dataclass(frozen=True)
class Question:
    text: str
    choices: tuple[str, ...]
    gold: int
    place: Place
    subject: str | None = None
    passage: str = ""

    def __post_init__(self) -> None:
        count = len(self.choices)
        if not self.text.strip():
            raise RowError("the question is empty")
        if not 2 <= count <= MOST_ANSWERS:
            raise RowError(f"a question needs from 2 to {MOST_ANSWERS} choices, not {count}")
        if not all(choice.strip() for choice in self.choices):
            raise RowError("a choice is empty, and the engine aborts on that")
        if not 0 <= self.gold < count:
            raise RowError(f"the answer is none of the {count} choices")
        try:
            "".join((self.text, self.passage, self.subject or "", *self.choices)).encode()
        except UnicodeEncodeError:
            raise RowError("the text holds half of a Unicode surrogate pair") from None


def questions_of(rows: Iterable[Row], convert: Callable[[Row], Question]) -> list[Question]:
    """Every row as a question, or an error that lists the faulty ones. None is skipped."""
    questions: list[Question] = []
    faults: list[Finding] = []
    for row in rows:
        try:
            questions.append(convert(row))
        except RowError as fault:
            faults.append(row.place.error(str(fault)))
            if len(faults) == MOST_FAULTS:
                break
    raise_errors(faults)
    return questions


def field(fields: Any, *names: str) -> Any:
    """The first of these fields that is present."""
    for name in names:
        if isinstance(fields, dict) and fields.get(name) is not None:
            return fields[name]
    known = listing(fields) if isinstance(fields, dict) else "none"
    raise RowError(f"`{names[0]}` is missing or null; the fields are: {known}")


def text(value: Any) -> str:
    """A whole number passes as text. A float does not, since 0.10 would come out as 0.1."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise RowError(f"{value!r:.60} stands where a string belongs")
    return str(value)


def items(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise RowError(f"{value!r:.60} stands where a list belongs")
    return value


def texts(value: Any) -> tuple[str, ...]:
    return tuple(map(text, items(value)))


def position(value: Any, names: Sequence[str]) -> int:
    """Where an answer stands among the names that the choices go by."""
    if (name := text(value).strip()) not in names:
        raise RowError(f"the answer {name!r:.60} is not one of {listing(names)}")
    return names.index(name)


def letters(count: int) -> list[str]:
    return list(ascii_uppercase[:count])


def digits(count: int, first: int = 0) -> list[str]:
    return [str(number) for number in range(first, first + count)]
