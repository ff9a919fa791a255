"""Perplexity against loss."""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import partial

from genera_numeri.audit.card.grids import Column, Grid
from genera_numeri.audit.card.printed import NUMBER, Printed, Range, read_printed
from genera_numeri.audit.card.relation import (
    Comparison,
    Implication,
    Relation,
    Subject,
    down,
    numeric,
)

_PERPLEXITY = r"\b(?:perplexity|ppl)\b"
_LOSS = r"\b(?:loss|nll|cross entropy)\b"
_DERIVED = r"δ|%|\b(?:delta|diff\w*|change|ratio|increase|gap|vs|std|log|ln|aux\w*|weight)\b"
_SYNONYMS = dict.fromkeys(("val", "valid", "validation", "eval", "evaluation", "dev"), "val")
_SYNONYMS |= {"training": "train", "nats": "", "bits": "", "ce": ""}
_IS = r"(?: of| is|:| ?=)? "
_SENTENCE = re.compile(
    rf"(?i)\bloss{_IS}({NUMBER})(?: \(|, | and (?:a )?)(?:perplexity|ppl){_IS}({NUMBER})(?![\w%])"
)
_FLOAT32 = Decimal("1e-6")
"""Trainers take the exponential in single precision, and then print all the digits of a double."""


def in_grid(grid: Grid) -> Iterator[Subject]:
    losses = numeric(grid, _LOSS, f"{_DERIVED}|{_PERPLEXITY}")
    perplexities = numeric(grid, _PERPLEXITY, f"{_DERIVED}|{_LOSS}")
    for column in perplexities:
        own = _qualifiers(column)
        partners = [loss for loss in losses if _qualifiers(loss) == own]
        stated = bool(partners)
        if not partners:
            loose = (c for c in losses if not (own and _qualifiers(c)))
            partners = [loss for loss in loose if "train" not in _qualifiers(loss)]
            stated = len(partners) == len(perplexities) == len(column.cells) == 1
        readings = [
            Relation(
                "perplexity",
                f"{column.name!r} against {loss.name!r}",
                down(column, [loss], partial(_exponential, bits=loss.says(r"\bbits\b"))),
                stated,
            )
            for loss in partners
        ]
        yield Subject(column.line, column.name, readings, "no loss stands beside it")


def in_sentence(text: str, line: int) -> Iterator[Relation]:
    for match in _SENTENCE.finditer(text):
        loss, perplexity = map(read_printed, match.groups())
        if loss and perplexity and (implied := _exponential(perplexity, loss)):
            comparison = Comparison(line, "the perplexity", perplexity, *implied)
            yield Relation("perplexity", "a perplexity against its loss", [comparison])


def _qualifiers(column: Column) -> set[str]:
    words = re.findall(r"\w+", re.sub(f"{_PERPLEXITY}|{_LOSS}|lower is better", "", column.words))
    return {_SYNONYMS.get(word, word) for word in words} - {""}


def _exponential(perplexity: Printed, loss: Printed, bits: bool = False) -> Implication:
    if perplexity.unit or loss.unit not in ("", "nats") or not 0 <= loss.value < 100:
        return None
    nats = loss.range.times(Decimal(2).ln() if bits else 1)
    implied = Range(nats.low.exp() * (1 - _FLOAT32), nats.high.exp() * (1 + _FLOAT32))
    return implied, f"a loss of {loss.text}{' bits' if bits else ''}"
