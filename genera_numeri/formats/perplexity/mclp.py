"""MCLP lines: `MCLP index gold chosen n <n mean log-probabilities> <n token counts>`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genera_numeri.findings import (
    Finding,
    InputError,
    counted,
    error,
    listing,
    raise_errors,
    warning,
)
from genera_numeri.formats.perplexity.log import Lines
from genera_numeri.formats.perplexity.running import EDITED, check_order, first_of
from genera_numeri.records import Floats, Integers

MOST_OPTIONS = 100
"""The engine refuses a task with more."""

_HEAD = 4
_ROUNDING = 1e-3
"""How far above 0 float32 may put the logarithm of a certainty."""
_NAN_NOTE = re.compile(r"(?<=nan)\(\w+\)")


@dataclass(frozen=True, eq=False)
class Answers:
    lines: Lines
    gold: Integers
    chosen: Integers
    means: Floats
    """Questions × options as logged, with −inf where a question has fewer options."""
    tokens: Integers
    """Likewise, with −1."""

    @cached_property
    def defined(self) -> Floats:
        """The means, with −inf also where the engine scored no token."""
        return np.where(self.tokens > 0, self.means, -np.inf)

    @property
    def chosen_by_sum(self) -> Integers:
        """−1 where no option has a score."""
        best = (self.defined * np.maximum(self.tokens, 1)).argmax(axis=1)
        return np.where((self.tokens > 0).any(axis=1), best, -1)


def parse(lines: Lines) -> Answers:
    """Lines of equal length are converted together, so no Python code runs for each field."""
    tabs = np.array(list(map(str.count, lines.texts, repeat("\t"))))
    options, odd = np.divmod(tabs - _HEAD, 2)
    if (bad := (odd == 1) | (options < 1) | (options > MOST_OPTIONS)).any():
        return _parse_untidy(lines, int(bad.argmax()))
    head = np.empty((_HEAD, len(lines)), dtype=np.int64)
    # Stored by option, since NumPy reduces a few long columns much faster than many short rows.
    means = np.full((len(lines), options.max()), -np.inf, order="F")
    tokens = np.full_like(means, -1, dtype=np.int64)
    for n in np.flatnonzero(np.bincount(options)).tolist():
        rows = np.flatnonzero(options == n)
        texts = [lines.texts[row] for row in rows.tolist()]
        try:
            table = _convert(texts, n)
        except ValueError:
            return _parse_untidy(lines, int(rows[_first_unreadable(texts, n)]))
        for target, column in zip((*head, *means.T[:n], *tokens.T[:n]), table, strict=True):
            target[rows] = column
    index, gold, chosen, declared = head
    bad = (declared != options) | (gold < -1) | (gold >= options) | (chosen < 0)
    bad |= (chosen >= options) | ((tokens >= 0).sum(axis=1) != options)
    if bad.any():
        raise _malformed(lines, int(bad.argmax()))
    check_order(lines, index, 0, "MCLP line")
    return Answers(lines, gold.copy(), chosen.copy(), means, tokens)


def _convert(texts: list[str], n: int) -> list[NDArray[Any]]:
    """A column for each field. Arrow is faster than NumPy here, and lets other threads run."""
    import pyarrow
    from pyarrow import csv

    kinds = ["i8"] * _HEAD + ["f8"] * n + ["i8"] * n
    types = {str(i): pyarrow.type_for_alias(kind) for i, kind in enumerate(kinds)}
    # A copy that Arrow owns: its threads may drop it after Python has begun to exit.
    data = pyarrow.BufferOutputStream()
    size = data.write("\n".join(texts).encode())
    table = csv.read_csv(
        pyarrow.BufferReader(data.getvalue()),
        csv.ReadOptions(column_names=["MCLP", *types], use_threads=False, block_size=size + 1),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types=types, include_columns=[*types], null_values=[]),
    )
    if table.num_rows != len(texts):
        raise ValueError("a carriage return split a line")
    # `to_numpy` would import pandas where that is installed.
    return [
        np.frombuffer(column.chunk(0).buffers()[1], kind, len(texts))
        for column, kind in zip(table.combine_chunks().columns, kinds, strict=True)
    ]


def _first_unreadable(texts: list[str], n: int) -> int:
    """Found by halving, with the converter that failed, so that the two cannot disagree."""
    low, high = 0, len(texts)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _convert(texts[low:middle], n)
            low = middle
        except ValueError:
            high = middle
    return low


def _parse_untidy(lines: Lines, row: int) -> Answers:
    """Try once more with single tabs between the fields, and Windows' `-nan(ind)` as `-nan`."""
    tidy = ["\t".join(_NAN_NOTE.sub("", text).split()) for text in lines.texts]
    if tidy == lines.texts:
        raise _malformed(lines, row)
    return parse(Lines(lines.path, tidy, lines.numbers))


def _malformed(lines: Lines, row: int) -> InputError:
    return InputError(
        error(
            "row-malformed",
            "this MCLP line is cut or malformed",
            lines.path,
            lines.numbers[row],
            expected="index, gold, chosen, n, then n log-probabilities and n token counts",
            found=repr(" ".join(lines.texts[row][:120].split()[1:])),
            remedy=EDITED,
        )
    )


def check(answers: Answers) -> list[Finding]:
    """Each line against itself."""
    lines, means, scored = answers.lines, answers.means, answers.tokens > 0
    broken = (scored & np.isnan(means)).any(axis=1)
    broken |= scored.any(axis=1) & np.isneginf(answers.defined).all(axis=1)
    raise_errors(
        first_of(
            lines,
            broken,
            "run-nan",
            lambda row: f"the scores of question {row} are NaN or infinite, so it has no answer",
            "The model or the backend overflowed: check both, and run it again.",
        )
    )
    # The engine keeps the first maximum, and no comparison with a NaN displaces option 0.
    best = np.where(np.isnan(means), -np.inf, means).argmax(axis=1)
    best[np.isnan(means[:, 0])] = 0
    return [
        *first_of(
            lines,
            (answers.defined > _ROUNDING).any(axis=1),
            "score-impossible",
            lambda row: f"question {row} has a log-probability above 0",
        ),
        *first_of(
            lines,
            best != answers.chosen,
            "chosen-mismatch",
            lambda row: (
                f"question {row} is logged with answer {answers.chosen[row]}, "
                f"but its log-probabilities choose {best[row]}"
            ),
        ),
        *_oddities(answers),
    ]


def _oddities(answers: Answers) -> Iterator[Finding]:
    for code, rows, trait, remedy in (
        (
            "score-undefined",
            np.flatnonzero((answers.tokens == 0).any(axis=1)),
            "an option of 0 tokens, whose score is undefined",
            "The engine's outcome is kept; the summed score leaves that option out.",
        ),
        (
            "gold-absent",
            np.flatnonzero(answers.gold < 0),
            "no right answer in the bench file",
            "Such a question counts as wrong.",
        ),
    ):
        if len(rows):
            verb = "has" if len(rows) == 1 else "have"
            message = f"{counted(len(rows), 'question')} {verb} {trait} (index {listing(rows)})"
            lines = answers.lines
            yield warning(code, message, lines.path, lines.numbers[rows[0]], remedy=remedy)
