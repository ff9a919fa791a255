"""Selecting and joining the questions of runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genera_numeri.records import Floats, Metric, Run

_COLUMNS = (
    "lines",
    "ids",
    "content_hashes",
    "logged_hashes",
    "prompt_hashes",
    "gold",
    "chosen",
    "subjects",
)


def take(run: Run, rows: NDArray[Any] | Sequence[int] | slice) -> Run:
    """The given questions in the given order. `rows` is a slice, row numbers or a mask."""
    picked = np.arange(len(run))[rows if isinstance(rows, slice | np.ndarray) else list(rows)]
    columns = {
        name: column[picked]
        for name in (*_COLUMNS, "source_of_row", "logprobs")
        if (column := getattr(run, name)) is not None
    }
    metrics = {name: replace(m, columns=m.columns[picked]) for name, m in run.metrics.items()}
    return replace(run, metrics=metrics, **columns)


def concatenate(runs: Sequence[Run]) -> Run:
    """One run after another, with every question, and the metrics and columns that all have."""
    first = runs[0]
    if len(runs) == 1:
        return first
    columns: dict[str, Any] = {}
    for name in (*_COLUMNS, "logprobs"):
        parts = [getattr(run, name) for run in runs]
        if any(part is None for part in parts):
            columns[name] = None
        else:
            columns[name] = stack_options(parts) if name == "logprobs" else np.concatenate(parts)
    metrics = {
        name: joined_metric([run.metrics[name] for run in runs])
        for name in first.metrics
        if all(name in run.metrics for run in runs)
    }
    sources = {s: None for run in runs for s in run.sources}
    position = {source: index for index, source in enumerate(sources)}
    return replace(
        first,
        metrics=metrics,
        sources=tuple(sources),
        source_of_row=np.concatenate(
            [np.array([position[s] for s in run.sources])[run.source_of_row] for run in runs]
        ),
        unproved=tuple(finding for run in runs for finding in run.unproved),
        identity=_merged([run.identity for run in runs]),
        protocol=_merged([run.protocol for run in runs]),
        **columns,
    )


def joined_metric(parts: Sequence[Metric]) -> Metric:
    columns = np.concatenate([part.columns for part in parts])
    is_even = len({part.samples for part in parts}) == 1
    return replace(parts[0], columns=columns, samples=parts[0].samples if is_even else 0)


def stack_options(parts: Sequence[Floats]) -> Floats:
    """Join tables of log-probabilities, with −inf for the options that the narrower ones lack."""
    table = np.full((sum(map(len, parts)), max(part.shape[1] for part in parts)), -np.inf)
    start = 0
    for part in parts:
        table[start : start + len(part), : part.shape[1]] = part
        start += len(part)
    return table


def _merged(settings: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Merge the settings of the parts. One on which they differ shows each of its values."""
    names = dict.fromkeys(name for part in settings for name in part)
    return {
        name: " / ".join(dict.fromkeys(part[name] for part in settings if name in part))
        for name in names
    }
