"""A bench of numbers.toml as measurements: its logs found, read and aligned."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from genera_numeri.analysis.align import Aligned, align
from genera_numeri.analysis.measurement import Measurement
from genera_numeri.analysis.repeats import pass_name
from genera_numeri.findings import (
    Finding,
    InputError,
    did_you_mean,
    gathering,
    listing,
    raise_errors,
    warning,
)
from genera_numeri.formats import own_table, registry
from genera_numeri.formats.blocks import as_all_blocks
from genera_numeri.formats.job_record import jobs_among
from genera_numeri.keys import Scope
from genera_numeri.ledger import Provenance
from genera_numeri.records import Record, Run, Value
from genera_numeri.study.expected import KnownHashes, expected_of
from genera_numeri.study.logs import check_repeats, patterns_of, run_paths
from genera_numeri.study.own_tables import Loader, of_model, read_columns
from genera_numeri.study.select import check_model_tables, choose_run, choose_values
from genera_numeri.study.sources.builds import build_of, declared_build
from genera_numeri.study.study import Study
from genera_numeri.study.subjects import with_subjects


@dataclass
class LogCache:
    """Reads a set of files once, however many benches ask for it."""

    _records: dict[tuple[Path | None, ...], Record] = field(default_factory=dict)
    table: Loader = field(default_factory=lambda: lru_cache(maxsize=256)(own_table.load))

    def add(self, paths: Sequence[Path], record: Record) -> None:
        """Keep what the caller has read already."""
        self._records[(None, *paths)] = record

    def read(self, paths: Sequence[Path], index: Path | None) -> Record:
        key = (index, *paths)
        if key not in self._records:
            self._records[key] = registry.read(paths, index=index)
        return self._records[key]


def load_bench(study: Study, name: str, known: KnownHashes, cache: LogCache) -> Aligned:
    """Raises InputError with every fault of every model."""
    settings = study.config.benches[name]
    findings: list[Finding] = []
    measurements = _measurements(study, name, cache, findings)
    aligned = None
    with gathering(findings):
        expected = expected_of(study, name, known)
        if measurements:
            aligned = align(measurements, expected, settings.reference or study.config.reference)
            findings += aligned.findings
    findings += _unknown_builds(study, name, measurements)
    if aligned is None:
        raise InputError(*findings)
    raise_errors(findings)
    return replace(aligned, findings=tuple(findings))


def _measurements(
    study: Study, name: str, cache: LogCache, findings: list[Finding]
) -> list[Measurement]:
    settings, models = study.config.benches[name], study.bench_models(name)
    findings += check_model_tables(study, name, models)
    runs = {m: patterns_of(study, name, m) for m in models if m not in settings.pending}
    findings += check_repeats(study, name, runs)
    read: dict[str, dict[str | None, tuple[Record, Run | None]]] = {}
    for model, repeats in runs.items():
        for repeat, patterns in repeats.items():
            with gathering(findings):
                record = with_subjects(_read(study, name, model, patterns, cache), settings.task)
                read.setdefault(model, {})[repeat] = record, choose_run(study, name, record)
                findings += record.findings
    example = next((run for own in read.values() for _, run in own.values() if run), None)
    measurements = []
    for model in models:
        reference = study.reference_of(name, model)
        if model in settings.pending:
            findings += _pending_logs(study, name, model)
            provenance = _provenance(study, name, model, None, None)
            own = Measurement(Scope.bench(name), model, provenance=provenance)
            measurements.append(replace(own, reference=reference))
        for repeat, (record, run) in read.get(model, {}).items():
            with gathering(findings):
                values = choose_values(study, name, model, record, run, example)
                own = _measurement(study, name, model, record, run, values)
                measurements.append(replace(own, repeat=repeat, reference=reference))
    return _of_metrics(study, name, measurements, findings)


def _measurement(
    study: Study, bench: str, model: str, record: Record, run: Run | None, values: Sequence[Value]
) -> Measurement:
    builds = {}
    for value in values if record.build is None else ():
        # The rows of one table may come from several builds.
        if (commit := value.settings.get("build_commit", "unknown")) != "unknown":
            name = build_of(study, bench, model, replace(record, build=commit))
            builds[value] = (name,) if name else ()
    jobs, provenance = jobs_among(record.sources), _provenance(study, bench, model, record, run)
    scope = Scope.bench(bench)
    return Measurement(scope, model, record, run, tuple(values), tuple(jobs), provenance, builds)


def _of_metrics(
    study: Study, bench: str, measurements: list[Measurement], findings: list[Finding]
) -> list[Measurement]:
    """Keep the values that `metrics` names, and report a model that is left with no number."""
    wanted, where = study.config.benches[bench].metrics, ("benches", bench)
    known = dict.fromkeys(value.name for own in measurements for value in own.values)
    known |= dict.fromkeys(name for own in measurements if own.run for name in own.run.metrics)
    pass_at = study.config.benches[bench].pass_at
    known |= dict.fromkeys(pass_name(name, k) for name in (*known, "") for k in pass_at)
    if unknown := [name for name in wanted or () if known and name not in known]:
        message, remedy = f"no log has the metric {unknown[0]!r}", did_you_mean(unknown[0], known)
        findings.append(study.error("metric-unknown", message, *where, "metrics", remedy=remedy))
        return measurements
    kept = [
        replace(own, values=tuple(v for v in own.values if wanted is None or v.name in wanted))
        for own in measurements
    ]
    for own in (own for own in kept if not own.pending and not own.run):
        names = {value.name for value in own.values}
        if not names:
            message = f"{bench} yields no number for {own.model}"
            remedy = "Check `logs` and `metrics`, or list the model under `pending`."
            findings.append(study.error("bench-empty", message, *where, remedy=remedy))
        elif missing := listing(name for name in wanted or () if name not in names):
            message = f"{own.model} has no {missing}"
            findings.append(warning("metric-missing", message, own.sources[0].path))
    return kept


def _pending_logs(study: Study, bench: str, model: str) -> Iterator[Finding]:
    patterns = (pattern for own in patterns_of(study, bench, model).values() for pattern in own)
    paths = (path for pattern in patterns for path in study.paths(pattern, model))
    if path := next(paths, None):
        message = f"{model} is pending on {bench}, so this log is not read"
        yield warning(
            "pending-has-log", message, path, remedy="Drop it from `pending` once it is complete."
        )


def _read(study: Study, bench: str, model: str, patterns: Sequence[str], cache: LogCache) -> Record:
    if study.config.benches[bench].columns:
        files = run_paths(study, bench, model, patterns)
        return read_columns(study, bench, model, files, cache.table)
    index = study.config.benches[bench].index
    task = study.config.benches[bench].task
    paths = registry.of_task(run_paths(study, bench, model, patterns), task)
    record = cache.read(paths, study.path(index) if index else None)
    if not all(os.path.isfile(study.path(pattern, model)) for pattern in patterns):
        record = as_all_blocks(record)
    return of_model(study, bench, model, record)


def _provenance(
    study: Study, bench: str, model: str, record: Record | None, run: Run | None
) -> Provenance:
    name = build_of(study, bench, model, record) if record else declared_build(study, bench, model)
    names = tuple(sorted({name, study.config.benches[bench].base_build or name})) if name else ()
    builds = [study.config.builds.get(each) for each in names] or [None]
    public = study.config.models[model].public and all(b and b.public for b in builds)
    sources = run.sources if run else record.sources if record else ()
    return Provenance("recomputed", sources, names, (bench,), (model,), public)


def _unknown_builds(
    study: Study, bench: str, measurements: Sequence[Measurement]
) -> Iterator[Finding]:
    measured = [own for own in measurements if not own.pending]
    unknown = [own.name for own in measured if not own.provenance.builds]
    if 0 < len(unknown) < len(measured):
        message = (
            f"on {bench} the build of {listing(unknown)} is not known, and may not be the others'"
        )
        yield study.warning(
            "build-unknown", message, "benches", bench, remedy="Declare its `build`."
        )
