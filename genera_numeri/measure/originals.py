"""The study's own logs, which a new run is held against."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from genera_numeri.bundle.paths import CHECKSUMS
from genera_numeri.findings import InputError, error, warning
from genera_numeri.formats import registry
from genera_numeri.formats.job_record import jobs_among, load, record_of
from genera_numeri.measure.job import Job
from genera_numeri.measure.request import Selection
from genera_numeri.records import Record
from genera_numeri.study.benches import log_paths
from genera_numeri.study.study import Study

Key = tuple[str, str]
Originals = dict[Key, Record]
"""The study's own logs, by a job's label and its model."""


def read_originals(study: Study, jobs: Sequence[Job], selection: Selection) -> Originals:
    """Read before anything runs, so that a faulty one costs no engine time."""
    originals, lacking = {}, []
    for key, (job, *_) in by_run(jobs).items():
        bench, model = job.workload.name, job.subject.name
        if model in study.config.benches[bench].pending:
            continue
        try:
            paths = log_paths(study, bench, model)
        except InputError as failure:
            lack = failure.findings[0]
            if lack.code not in ("log-missing", "no-files"):
                raise
            if not _written_by(job, Path(lack.file or "")):
                remedy = "Restore it; without it there is nothing to compare with."
                lacking.append(warning("no-verdict", lack.message, lack.file, remedy=remedy))
            continue
        if not any(_written_by(job, path) for path in paths):
            originals[key] = registry.read(_same_blocks(job, paths))
            _learn_hashes(originals[key], job, selection)
    # A study with no seal and no log yet is one that its author measures for the first time.
    if originals or (study.folder / CHECKSUMS).exists():
        selection.findings += lacking
    return originals


def _logs_at_hand(study: Study, bench: str, model: str) -> list[Path]:
    # What is wrong with them is reported when they are read as originals.
    with suppress(InputError):
        return log_paths(study, bench, model) if model in study.bench_models(bench) else []
    return []


def log_stems(study: Study, bench: str) -> set[str]:
    """The names of a bench's logs without their suffix, as the first model with logs has them."""
    logs = (_logs_at_hand(study, bench, model) for model in study.bench_models(bench))
    return {log.stem for log in next(filter(None, logs), ())}


def recorded_file(study: Study, model: str) -> str | None:
    """The name of the one model file that the job records of the study's logs give."""
    logs = (log for bench in study.config.benches for log in _logs_at_hand(study, bench, model))
    names = set()
    for record in filter(None, map(record_of, logs)):
        with suppress(InputError):
            names.add(load(record)[0].weights[0].name)
    return Path(names.pop()).name if len(names) == 1 else None


def _written_by(job: Job, log: Path) -> bool:
    """An author measures into the study's own folder, and a log proves nothing about itself."""
    return log.resolve().is_relative_to(job.folder.resolve())


def _learn_hashes(record: Record, job: Job, selection: Selection) -> None:
    """Job records give the hashes of a model and of inputs that the study does not list."""
    for source in record.sources:
        if (sealed := selection.listed.get(source.path, source.sha256)) != source.sha256:
            selection.findings.append(
                error(
                    "original-changed",
                    "this is not the log that the study was sealed with",
                    source.path,
                    expected=f"sha256 {sealed}",
                    found=source.sha256,
                    remedy="Restore it, or run `genera-numeri seal` if the change is yours.",
                )
            )
    inputs = {path.name: path for path in job.workload.inputs}
    for kept in jobs_among(record.sources):
        model = job.subject.name, job.subject.file
        selection.model_hashes.setdefault(model, kept.weights[0].sha256)
        for file in kept.inputs:
            if file.name in inputs:
                selection.input_hashes.setdefault(inputs[file.name], file.sha256)


def by_run(jobs: Sequence[Job]) -> dict[Key, list[Job]]:
    runs: dict[Key, list[Job]] = {}
    for job in jobs:
        if job.suite != "kl-base":
            runs.setdefault((job.label, job.subject.name), []).append(job)
    return runs


def _same_blocks(job: Job, logs: list[Path]) -> list[Path]:
    """A block that is measured alone is held against the log of that block."""
    if job.label == job.workload.name:
        return logs
    named = re.compile(rf"{re.escape(job.inputs[0].stem)}(?!\d)")
    if not (matches := [log for log in logs if named.search(log.name)]):
        message = "no log of the study is named after this block, so it cannot be compared alone"
        remedy = f"Measure all of {job.workload.name}."
        raise InputError(error("block-unmatched", message, job.inputs[0], remedy=remedy))
    return matches
