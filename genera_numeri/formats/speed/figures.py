"""From a row to its speed, held against everything else that the row says."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np

from genera_numeri.findings import InputError, counted, error
from genera_numeri.formats.speed.rows import RESTORE, Row, faulty
from genera_numeri.formats.text import Text
from genera_numeri.records import Floats, Value

UNIT = "t/s"

_RESULTS = ("test_time", "avg_ns", "stddev_ns", "avg_ts", "stddev_ts", "samples_ns", "samples_ts")
_NUMBER = re.compile(r"\d{1,20}(?:\.\d{1,30})?(?:[eE][-+]?\d{1,2})?")
_STEADY = 0.05
"""Below this relative deviation, the mean time bounds the mean rate from above too."""


@dataclass(frozen=True)
class _Printed:
    text: str

    @property
    def value(self) -> float:
        return float(self.text)

    @property
    def slack(self) -> float:
        """A little over half a unit of the last digit."""
        return 0.51 * 10.0 ** int(Decimal(self.text).as_tuple().exponent)


@dataclass(frozen=True)
class _Checked:
    text: Text
    row: Row

    def number(self, name: str, given: Any = None) -> _Printed:
        given = self.row.fields.get(name) if given is None else given
        if given is None:
            raise self.fault(f"the row has no {name}")
        if not isinstance(given, str) or not _NUMBER.fullmatch(given):
            raise self.fault(f"{name} is {str(given)[:40]!r}, not a number from 0 up")
        return _Printed(given)

    def numbers(self, name: str) -> list[_Printed]:
        given = self.row.fields[name]
        if not isinstance(given, list) or not given:
            raise self.fault(f"{name} is no list of repetitions")
        return [self.number(name, item or "") for item in given]

    def count(self, name: str) -> int:
        if not (value := self.number(name).value).is_integer():
            raise self.fault(f"{name} is not a whole number")
        return int(value)

    def fault(self, message: str) -> InputError:
        return faulty(self.text, self.row.lines[0], message)

    def mismatch(self, name: str, against: str, expected: str, found: str) -> InputError:
        message, place = f"{name} does not agree with {against}", self.row.lines[0]
        sides = {"expected": expected, "found": found}
        return InputError(
            error("speed-mismatch", message, self.text.path, place, **sides, remedy=RESTORE)
        )

    def hold(self, name: str, logged: _Printed, computed: float, slack: float = 0.0) -> None:
        if abs(logged.value - computed) > logged.slack + slack + 1e-12 * computed:
            raise self.mismatch(name, "samples_ns", f"{computed:.6f}", logged.text)


def value_of(text: Text, row: Row) -> Value:
    checked = _Checked(text, row)
    prompt, generated = checked.count("n_prompt"), checked.count("n_gen")
    depth = checked.count("n_depth") if "n_depth" in row.fields else 0
    mean = checked.number("avg_ts")
    # The engine's formula takes the root of a number just below 0 when the repetitions are equal.
    undefined = row.fields.get("stddev_ts") in ("nan", "-nan")
    deviation = None if undefined else checked.number("stddev_ts")
    if not (prompt or generated):
        raise checked.fault("the row measures no token")
    parts = (("pp", prompt), ("tg", generated), ("d", depth))
    value = Value(
        "_".join(f"{kind}{tokens}" for kind, tokens in parts if tokens),
        mean.value,
        UNIT,
        "llama-bench's mean rate, as printed",
        (replace(text.source, lines=row.lines),),
        spread=deviation.value if deviation else None,
        settings={name: str(own) for name, own in row.fields.items() if name not in _RESULTS},
        transcribed=True,
    )
    if "samples_ns" not in row.fields:
        if "avg_ns" in row.fields:
            _check_summary(checked, prompt + generated, mean, value.spread or 0.0)
        return value
    rates = _rates(checked, prompt + generated)
    average, spread = float(rates.mean()), float(rates.std(ddof=1)) if len(rates) > 1 else None
    checked.hold("avg_ts", mean, average)
    if deviation:
        # The engine subtracts two sums of squares, which costs it half the digits.
        checked.hold("stddev_ts", deviation, spread or 0.0, 1e-7 * average)
    method = f"mean of the rates of {counted(len(rates), 'repetition')} of llama-bench"
    return replace(
        value, value=average, method=method, spread=spread, samples=rates, transcribed=False
    )


def _rates(checked: _Checked, tokens: int) -> Floats:
    """stddev_ns is not checked: it overflows in the engine from about two seconds a repetition."""
    times = np.array([time.value for time in checked.numbers("samples_ns")])
    if times.min() < 1:
        raise checked.fault("a repetition took no time")
    rates: Floats = 1e9 * tokens / times
    checked.hold("avg_ns", checked.number("avg_ns"), float(times.mean()), 1.0)
    if "samples_ts" in checked.row.fields:
        logged = checked.numbers("samples_ts")
        if len(logged) != len(rates):
            sizes = (counted(len(side), "repetition") for side in (times, logged))
            raise checked.mismatch("samples_ts", "samples_ns", *sizes)
        for printed, rate in zip(logged, rates.tolist(), strict=True):
            checked.hold("samples_ts", printed, rate)
    return rates


def _check_summary(checked: _Checked, tokens: int, mean: _Printed, deviation: float) -> None:
    """A mean of rates is at least the rate of the mean time, and above it only by their spread."""
    time = checked.number("avg_ns")
    if time.value <= time.slack:
        raise checked.fault("the repetitions took no time")
    least, most = (
        1e9 * tokens / end for end in (time.value + time.slack + 1, time.value - time.slack)
    )
    spread = deviation / least
    most = most * (1 + 4 * spread**2) if spread < _STEADY else math.inf
    if not least - mean.slack <= mean.value <= most + mean.slack:
        raise checked.mismatch("avg_ts", "avg_ns", f"about {least:.6f}", mean.text)
