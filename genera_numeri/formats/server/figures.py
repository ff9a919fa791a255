"""What responses and logs both report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from genera_numeri.findings import Finding, error
from genera_numeri.records import Source, Value


def mean_of(
    name: str,
    samples: Sequence[float],
    unit: str,
    method: str,
    sources: tuple[Source, ...],
    settings: Mapping[str, str],
) -> Value:
    column = np.array(samples, dtype=np.float64)
    spread = float(column.std(ddof=1)) if len(column) > 1 else None
    return Value(name, sum(samples) / len(samples), unit, method, sources, spread, column, settings)


def acceptance(accepted: int, drafted: int, sources: tuple[Source, ...]) -> Iterator[Value]:
    if drafted:
        method = "100 × accepted / drafted tokens, summed over the requests"
        yield Value("acceptance", 100 * accepted / drafted, "%", method, sources)
        yield Value("accepted", accepted, "tokens", "sum of accepted draft tokens", sources)
        yield Value("drafted", drafted, "tokens", "sum of drafted tokens", sources)


def copies(sources: Sequence[Source]) -> Iterator[Finding]:
    """Two requests never take the same time to the microsecond."""
    first: dict[str, Source] = {}
    for source in sources:
        if (twin := first.setdefault(source.sha256, source)) is not source:
            message = f"this file is byte for byte {twin.path}, and would be counted twice"
            yield error("file-repeated", message, source.path, remedy="Leave the copy out.")
