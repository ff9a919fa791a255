"""A results file, from version 0.3 on: its figures, and what it says of each task."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from genera_numeri import limits
from genera_numeri.findings import InputError, error
from genera_numeri.formats.lmeval.kinds import data_start
from genera_numeri.formats.lmeval.stream import RESTORE, parse
from genera_numeri.formats.lmeval.table import number_of
from genera_numeri.formats.text import Text, read_text
from genera_numeri.records import Source

_NO_METRICS = ("alias", "name", "sample_len", "sample_count", "samples", " ")
_KEY = re.compile(r'("(?:[^"\\\n]|\\.){0,300}")\s*:\s*(\{)?')


@dataclass(frozen=True)
class Figure:
    value: float
    stderr: float | None
    line: int | None


Figures = Mapping[str, Mapping[str, Figure]]
"""By filter and then by metric."""


@dataclass(frozen=True)
class Results:
    source: Source
    document: Mapping[str, Any] = field(repr=False)
    figures: Mapping[str, Figures]
    """By task or group."""

    @property
    def path(self) -> Path:
        return self.source.path

    def get(self, *keys: str) -> Any:
        """What lies under these keys, or None. No version has them all."""
        found: Any = self.document
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def table(self, *keys: str) -> dict[str, Any]:
        return found if isinstance(found := self.get(*keys), dict) else {}

    def entries(self, *keys: str) -> list[Any]:
        found = self.get(*keys)
        return found if isinstance(found, list) else [found] if isinstance(found, str) else []

    def size(self, task: str) -> int | None:
        """How many questions of the task were asked."""
        sizes = self.get("n-samples", task, "effective"), self.get("results", task, "sample_len")
        return next((size for size in sizes if type(size) is int and size >= 0), None)

    def filters(self, task: str) -> list[str]:
        """In the order in which the harness applied them."""
        declared = self.entries("configs", task, "filter_list")
        names = [entry.get("name") for entry in declared if isinstance(entry, dict)]
        known = self.figures.get(task, {})
        return list(
            dict.fromkeys([*(n for n in names if isinstance(n, str) and n in known), *known])
        )

    def metric_entry(self, task: str, metric: str) -> Mapping[str, Any]:
        entries = (e for e in self.entries("configs", task, "metric_list") if isinstance(e, dict))
        return next((entry for entry in entries if entry.get("metric") == metric), {})

    @property
    def model_arguments(self) -> dict[str, Any]:
        if isinstance(arguments := self.get("config", "model_args"), str):
            pairs = (argument.partition("=") for argument in arguments.split(","))
            return {key.strip(): value for key, equals, value in pairs if key and equals}
        return self.table("config", "model_args")

    @property
    def model(self) -> str | None:
        arguments = self.model_arguments
        names = self.get("model_name"), arguments.get("pretrained"), arguments.get("model")
        name = next((name for name in names if name and isinstance(name, str)), None)
        return PurePosixPath(name).name if name and name.startswith(("/", "./")) else name


def read_results(path: Path) -> Results:
    text = read_text(path)
    start = data_start(text.content) or 0
    document = parse(text.content[start:], path, text.line_at(start))
    tasks = document.get("results") if isinstance(document, dict) else None
    if not isinstance(tasks, dict) or not all(isinstance(own, dict) for own in tasks.values()):
        message = "the file has no table `results` of figures by task"
        raise InputError(error("results-invalid", message, path, remedy=RESTORE))
    lines = _lines(text, tasks)
    figures = {task: _figures(task, own, lines) for task, own in tasks.items()}
    if not any(figures.values()):
        raise InputError(
            error("results-invalid", "the results hold no figure", path, remedy=RESTORE)
        )
    return Results(text.source, document, {task: own for task, own in figures.items() if own})


def _lines(text: Text, tasks: Mapping[str, Any]) -> dict[tuple[str, str], int]:
    """The line of each (task, key)."""
    opening = re.search(r'"results"\s*:\s*\{', text.content)
    at = opening.end() if opening else 0
    lines: dict[tuple[str, str], int] = {}
    line, task, waiting = text.line_at(at), "", sum(map(len, tasks.values()))
    for found in _KEY.finditer(text.content, at, at + limits.LINE_BYTES):
        line, at = line + text.content.count("\n", at, found.start()), found.start()
        name = found[1][1:-1]
        if found[2] and name in tasks:
            task = name
        if name in tasks.get(task, ()):
            lines.setdefault((task, name), line)
        if len(lines) == waiting:
            break
    return lines


def _figures(task: str, own: Mapping[str, Any], lines: Mapping[tuple[str, str], int]) -> Figures:
    figures: dict[str, dict[str, Figure]] = {}
    for key, cell in own.items():
        metric, comma, filter_ = key.partition(",")
        if key in _NO_METRICS or metric.endswith("_stderr"):
            continue
        value = number_of(cell)
        stderr = number_of(own.get(f"{metric}_stderr{comma}{filter_}"))
        figures.setdefault(filter_ or "none", {})[metric] = Figure(
            float("nan") if value is None else value,
            stderr if stderr is not None and 0 <= stderr < float("inf") else None,
            lines.get((task, key)),
        )
    return figures
