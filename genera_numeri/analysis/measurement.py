"""The input of the comparison engine: measurements, and what a study expects of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from genera_numeri.config.grid import RepeatKind
from genera_numeri.formats.answer_key import AnswerKey
from genera_numeri.formats.job_record import DRAWN, JobRecord, jobs_among, settings_of
from genera_numeri.keys import Scope
from genera_numeri.ledger import Provenance
from genera_numeri.records import Record, Run, Source, Value

Completeness = Literal["log", "job", "key", "declared"]
"""What shows that a run lacks no question: the log itself, its job records, an answer key or the
bench files, or only the count that the author declares."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """One model on one bench. With no record it is pending."""

    bench: Scope
    model: str
    record: Record | None = None
    """Everything that its files say, of which the bench selects `run` and `values`."""
    run: Run | None = None
    values: tuple[Value, ...] = ()
    jobs: tuple[JobRecord, ...] = ()
    provenance: Provenance = field(default_factory=Provenance)
    value_builds: Mapping[Value, tuple[str, ...]] = field(default_factory=dict)
    """For the rows of a table that come from builds of their own."""
    completeness: Completeness | None = None
    """Set by `align`. None when nothing shows it, and for plain values."""
    reference: str | None = None
    """The model that it is compared with, if not the one of the whole bench."""
    repeat: str | None = None
    """Which of the model's seeds or samples this is."""
    repeats: tuple[Measurement, ...] = ()
    """Set by `align`, which gives a model with several repeats one measurement: their mean."""
    named_values: Mapping[str, Value] = field(default_factory=dict)
    """Set by `align` for each of those, as in `Aligned.values`."""

    @classmethod
    def of(
        cls,
        bench: Scope,
        model: str,
        record: Record,
        run: Run | None,
        values: tuple[Value, ...] = (),
    ) -> Measurement:
        """For logs that no study describes, so that only the files say where they come from."""
        sources = run.sources if run else record.sources
        provenance = Provenance(sources=sources, benches=(str(bench),), models=(model,))
        return cls(bench, model, record, run, values, tuple(jobs_among(record.sources)), provenance)

    @property
    def name(self) -> str:
        """For a message."""
        return self.model if self.repeat is None else f"{self.model} (repeat {self.repeat})"

    @property
    def pending(self) -> bool:
        return self.record is None

    @property
    def settings(self) -> dict[str, str]:
        """The flags and variables of its job records, which list all that were set."""
        every = (pair for job in self.jobs for pair in settings_of(job).items())
        return {name: value for name, value in every if name != DRAWN}

    @property
    def variant(self) -> Mapping[str, str]:
        """The settings in which it is meant to differ from the plain model of the same file."""
        return self.jobs[0].variant if self.jobs else {}

    @property
    def sources(self) -> tuple[Source, ...]:
        return self.record.sources if self.record else ()


@dataclass(frozen=True)
class KnownHash:
    """The sha256 of a model file or a bench file, and who says so."""

    sha256: str
    name: str
    origin: str
    """In words, such as "the manifest"."""
    original: str = ""
    """The hash before the file was redacted for publication."""


@dataclass(frozen=True, eq=False)
class Expected:
    """What is known of a bench apart from its logs. `align` checks the logs against all of it."""

    n: int | None = None
    """The declared number of questions."""
    key: AnswerKey | None = None
    gold: AnswerKey | None = None
    """The gold answers of the bench files, where those are present."""
    inputs: tuple[KnownHash, ...] = ()
    """The bench files in order, shipped or only listed."""
    weights: Mapping[str, tuple[KnownHash, ...]] = field(default_factory=dict)
    """By model."""
    flags: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The engine flags that each model is declared with."""
    protocol: Mapping[str, object] = field(default_factory=dict)
    of_study: bool = False
    """A study refuses a run that may lack questions, where a command on loose logs only warns."""
    same_model: bool = False
    """True for a replication, where an identical log is the best outcome and not a copy."""
    pairs: tuple[tuple[str, str], ...] = ()
    """Those that are compared besides each model and its reference."""
    repeats: RepeatKind | None = None
    pass_at: tuple[int, ...] = ()
    metrics: tuple[str, ...] = ()
    """The declared ones. Without a pass@1, pass@k goes by the first that the runs have."""

    @property
    def count(self) -> int | None:
        return self.n or next((len(key.gold) for key in (self.key, self.gold) if key), None)

    @property
    def sources(self) -> tuple[Source, ...]:
        return (self.key.source,) if self.key else ()
