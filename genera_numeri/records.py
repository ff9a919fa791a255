"""Records: what a file says, whatever its format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genera_numeri.findings import Finding

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Strings = NDArray[np.str_]

ALL = "all"
"""The selection of a run that takes the questions as they are stored."""


@dataclass(frozen=True)
class Source:
    """A file as it was read: the hash is of the very bytes that were parsed."""

    path: Path
    sha256: str
    lines: tuple[int, int] | None = None
    """The first and the last line that matter, counted from 1."""


@dataclass(frozen=True, eq=False)
class Metric:
    """A score that is a function of column sums, so that one bootstrap serves every kind."""

    columns: NDArray[Any]
    """One row per question. Right-or-wrong outcomes are a single column of dtype bool."""
    aggregation: str = "mean"
    """A key of `stats.aggregations.AGGREGATIONS`."""
    unit: str = "%"
    """A metric in "%" is a share, reported times 100; its differences are in points."""
    higher_is_better: bool = True
    method: str = ""
    """How the score is computed, where its name and aggregation do not say."""
    rare_event: bool = False
    """True marks an event to count, such as a loop, and not a right answer."""
    as_logged: bool = False
    """True when a harness scored each response, and the reader could not score it again."""
    samples: int = 0
    """For a mean of right-or-wrong samples: their number, if every question has as many."""
    reduced: bool = False
    """True for another function of several samples than their mean, such as their best."""

    @classmethod
    def of_outcomes(cls, right: NDArray[Any]) -> Metric:
        return cls(np.asarray(right, dtype=bool).reshape(-1, 1))

    @property
    def binary(self) -> bool:
        return self.columns.dtype == bool and self.aggregation == "mean"


@dataclass(frozen=True)
class MissingBlocks:
    bench: str
    read: int
    total: int

    def __str__(self) -> str:
        return f"only {self.read} of the {self.total} blocks of {self.bench} were read"


@dataclass(frozen=True, eq=False)
class Run:
    """One model on one set of questions. Every array has one row per question, in stored order."""

    metrics: Mapping[str, Metric]
    """By name; the first is the default."""
    sources: tuple[Source, ...]
    source_of_row: Integers
    """For each question, an index into `sources`."""
    lines: Integers
    task: str | None = None
    filter: str | None = None
    part_of: str | None = None
    """The task of another run of the same record that holds these questions too: a group."""
    unproved: tuple[Finding, ...] = ()
    """Why the files do not show that these are all the questions. A job record, an answer key or
    a declared count can still show it, so these warnings are reported only when none does."""
    missing_blocks: MissingBlocks | None = None
    """Set when the job records count more blocks than were read."""
    unindexed: bool = False
    """True when the answers are those of a shuffled raw run, but no index showed their order."""
    ids: Strings | None = None
    content_hashes: Strings | None = None
    by_content: bool = False
    """True where an id may be a mere position, so that runs pair by `content_hashes` alone."""
    logged_hashes: Integers | None = None
    """Of each question as the log shows it, where `content_hashes` are only the harness's word."""
    prompt_hashes: Strings | None = None
    gold: Integers | None = None
    chosen: Integers | None = None
    logprobs: Floats | None = None
    """Questions × options, with −inf for an option that is absent or whose score is undefined."""
    subjects: Strings | None = None
    identity: Mapping[str, str] = field(default_factory=dict)
    """What fixes the questions and their order. Runs that differ in one of these do not pair."""
    protocol: Mapping[str, str] = field(default_factory=dict)
    """Settings that move scores. Runs that differ in one of these pair, with a warning."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def complete(self) -> bool:
        """Whether the files show that no question is missing."""
        return not self.unproved

    @property
    def selection(self) -> str:
        """Which of the stored questions it holds, and in what order."""
        return self.identity.get("selection", ALL)

    @property
    def in_stored_order(self) -> bool:
        return self.selection == ALL

    @property
    def sources_with_rows(self) -> list[int]:
        """Their indices in `sources`, which also has such files as a stderr."""
        return list(np.flatnonzero(np.bincount(self.source_of_row)).tolist())

    def place(self, row: int) -> tuple[Path, int]:
        """The file and the line of a question."""
        return self.sources[self.source_of_row[row]].path, int(self.lines[row])


@dataclass(frozen=True, eq=False)
class Chunks:
    """The mean over the tokens of each chunk of a text."""

    means: Floats
    logarithmic: bool = False
    """True for a perplexity, which is the exponential of their mean."""

    @classmethod
    def of_running(cls, running: Floats, logarithmic: bool = False) -> Chunks:
        """From the mean so far after each chunk, which is what the engine prints."""
        return cls(np.diff(running * np.arange(1, len(running) + 1), prepend=0.0), logarithmic)


@dataclass(frozen=True, eq=False)
class Value:
    """A number with no per-question rows behind it: a speed, a perplexity, a count of tokens."""

    name: str
    value: float
    unit: str
    method: str
    sources: tuple[Source, ...]
    spread: float | None = None
    """The standard deviation of `samples` where there are some, else the logged ± value."""
    samples: Floats | None = None
    """The repetitions of a rate."""
    settings: Mapping[str, str] = field(default_factory=dict)
    transcribed: bool = False
    """True when the number is copied from a summary whose raw output is not there."""
    chunks: Chunks | None = None
    """Of a perplexity or a KL divergence."""
    questions: int | None = None
    """How many questions a transcribed score is over, where the summary says."""
    part_of: str | None = None
    """The group of the same summary that holds these questions too."""
    higher_is_better: bool = True


@dataclass(frozen=True)
class Traits:
    """What a comparison must know of a format, so that it never asks for its name."""

    mode_of: str | None = None
    """What the modes of one program all report. Their values compare, with the mode a setting."""
    same_text_by: str | None = None
    """What shows that two such logs are of one text."""
    long_names: bool = False
    """True when its settings have llama-bench's long names."""
    by_author: bool = False
    """True for an author's own table, which states neither a count nor a scale."""


@dataclass(frozen=True, eq=False)
class Record:
    """What one file says, or several that belong together. Its findings hold no error."""

    format: str
    sources: tuple[Source, ...]
    """Every file that was read for it, companions such as a separate stderr included."""
    runs: tuple[Run, ...] = ()
    values: tuple[Value, ...] = ()
    model: str | None = None
    build: str | None = None
    """The engine's commit, where the log names one."""
    findings: tuple[Finding, ...] = ()
    traits: Traits = Traits()

    @property
    def unproved(self) -> tuple[Finding, ...]:
        """The warnings of the runs that may lack questions."""
        return tuple(dict.fromkeys(finding for run in self.runs for finding in run.unproved))
