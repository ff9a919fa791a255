"""Numbers that come from no evaluation log."""

from __future__ import annotations

import datetime
import math
from typing import Literal

from genera_numeri.config.section import Digits, Positive, Scalar, Section

Mark = Literal[".", ","]


class Register(Section):
    extract: str = "manifests/register_extract.tsv"
    file: str | None = None
    """The whole register. Only `numbers` reads it, and only if it is there."""
    decimal: Mark | None = None


class ValueSource(Section):
    """A literal (`value`), a figure in the register (`line`), or one in a table (`file`)."""

    value: int | float | str | None = None
    source: str | None = None
    line: Positive | None = None
    pattern: str | None = None
    file: str | None = None
    pointer: str | None = None
    column: str | None = None
    where: dict[str, Scalar] = {}
    reduce: Literal["mean", "median", "sum", "min", "max", "last"] | None = None
    weights: str | None = None
    perplexity: bool = False
    """The value is a loss in nats, so its exponential is a perplexity."""
    decimal: Mark | None = None
    unit: str = ""
    digits: Digits | None = None
    build: str | None = None

    def __post_init__(self) -> None:
        if [self.value, self.line, self.file].count(None) != 2:
            raise ValueError("give exactly one of `value`, `line` and `file`")
        if isinstance(self.value, float) and not math.isfinite(self.value):
            raise ValueError("`value` must be finite")
        if (self.line is None) != (self.pattern is None):
            raise ValueError("`line` and `pattern` go together")
        if self.pattern is not None and self.pattern.count("{}") != 1:
            raise ValueError('`pattern` needs one {} where the number stands, as in "tg {} t/s"')
        if self.file is None and (self.pointer or self.column or self.where or self.reduce):
            raise ValueError("`pointer`, `column`, `where` and `reduce` go with `file`")
        if self.file and not self.column and (self.pointer is None or self.where or self.weights):
            raise ValueError("name a `column`, or for JSON a `pointer` to the numbers")
        if self.weights and self.reduce != "mean":
            raise ValueError('`weights` goes with `reduce = "mean"`')


class Reading(Section):
    """When a run was read: a line of the register, or a date and where it comes from."""

    line: Positive | None = None
    date: datetime.date | None = None
    source: str | None = None

    def __post_init__(self) -> None:
        if (self.line is None) == (self.date is None) or (self.date and not self.source):
            raise ValueError("give a `line` of the register, or a `date` and its `source`")


class Readings(Section):
    dates: dict[str, dict[str, Reading]] = {}
    """By bench and model."""
    file_times: str | None = None
    """Where `numbers` keeps the times of the logs that nothing else dates."""
