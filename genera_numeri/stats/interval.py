"""Confidence intervals. All of them are two-sided, at 95 %."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

Z = 1.959963984540054
"""The 97.5th percentile of the standard normal distribution."""


@dataclass(frozen=True)
class Interval:
    low: float
    high: float


def boundary(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """Bisect for where `holds` stops being true. It is never asked about either end."""
    for _ in range(200):
        middle = (inside + outside) / 2
        if middle in (inside, outside):
            break
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return outside
