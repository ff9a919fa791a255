"""What the logs of a folder hold: one entry for each model on each set of questions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from genera_numeri.analysis import values as value_names
from genera_numeri.analysis.align import align
from genera_numeri.analysis.measurement import Expected, Measurement
from genera_numeri.analysis.pairing import paired_by, settings_of
from genera_numeri.files import Progress
from genera_numeri.findings import Finding, InputError, errors_in, listing, warning
from genera_numeri.formats import registry
from genera_numeri.formats.answer_key import AnswerKey
from genera_numeri.formats.job_record import JobRecord, jobs_among, record_of
from genera_numeri.formats.registry import LogSet
from genera_numeri.keys import Scope
from genera_numeri.records import Record, Run, Value
from genera_numeri.study.subjects import with_subjects

_SUBJECTS = ("hendrycksTest-", "mmlu_", "mmlu_pro_", "cmmlu_", "ceval-valid_")

PARTIAL = "run-partial"


@dataclass(frozen=True)
class SkippedFiles:
    """Files that the draft leaves out."""

    paths: tuple[Path, ...]
    cause: Finding

    @classmethod
    def of(cls, paths: tuple[Path, ...], failure: InputError) -> SkippedFiles:
        return cls(paths, min(failure.findings, key=lambda finding: finding.severity != "error"))


@dataclass(frozen=True, eq=False)
class LogEntry:
    """What one log holds for one model on one set of questions."""

    log: LogSet
    record: Record
    folders: tuple[str, ...]
    stem: str
    """The name of its files without block numbers; empty where a tool chose that name."""
    job: JobRecord | None
    run: Run | None = None
    values: tuple[Value, ...] = ()
    task: str | None = None
    filter: str | None = None
    model: str | None = None
    """Where a job record or a row of a table says which it is."""
    select: Mapping[str, str] = field(default_factory=dict)
    columns: Mapping[str, object] = field(default_factory=dict)
    """How an author's own file is read."""

    def measurement(self, model: str) -> Measurement:
        return Measurement(Scope.bench(self.stem), model, self.record, self.run)

    @cached_property
    def complete(self) -> bool:
        """Whether its own files show that its run lacks no question."""
        return align([self.measurement("run")]).measurements["run"].completeness is not None

    @property
    def untimed_folders(self) -> tuple[str, ...]:
        """Folders named by their time hold the same model again; others may hold its variants."""
        return tuple(name for name in self.folders if not re.fullmatch(r"[\dT_.:-]{12,}", name))

    @property
    def bench_file(self) -> str | None:
        return self.run.protocol.get("bench_file") if self.run else None

    @cached_property
    def jobs(self) -> list[JobRecord]:
        return jobs_among(self.record.sources)

    def setting(self, name: str) -> str | None:
        own = settings_of(self.run) if self.run else self.values[0].settings if self.values else {}
        return own.get(name)


def read_entries(
    folder: Path,
    logs: Sequence[LogSet],
    skipped: list[SkippedFiles],
    progress: Progress | None = None,
) -> list[LogEntry]:
    entries: list[LogEntry] = []
    joined = _join_parts(logs)
    for done, log in enumerate(joined, 1):
        try:
            record = registry.read(log.paths)
            job = next(iter(jobs_among(record.sources)), None)
        except InputError as failure:
            skipped.append(SkippedFiles.of(log.paths, failure))
        else:
            entries += _split_record(_entry(folder, log, record, job))
        if progress:
            progress(done, len(joined))
    return _with_logged_models(_without_partial_reruns(entries, skipped))


def _without_partial_reruns(entries: list[LogEntry], skipped: list[SkippedFiles]) -> list[LogEntry]:
    """Skip each run with a limit that lies beside a whole run of its model and task."""

    def run(entry: LogEntry) -> object:
        place = entry.untimed_folders, entry.stem
        return place, entry.record.model, entry.task, entry.filter, entry.setting("num_fewshot")

    limited = {entry for entry in entries if entry.setting("limit") not in (None, "none")}
    whole = {run(entry) for entry in entries if limited and entry.setting("limit") == "none"}
    partial = {entry for entry in limited if run(entry) in whole}
    tasks: dict[LogSet, dict[str, None]] = {}
    for entry in filter(partial.__contains__, entries):
        tasks.setdefault(entry.log, {})[entry.task or entry.stem] = None
    for log, own in tasks.items():
        message = f"a run of {listing(own)} with a limit, beside a complete run of the same model"
        remedy = "Move it to another folder if it is meant to count."
        skipped.append(
            SkippedFiles(log.paths, warning(PARTIAL, message, log.paths[0], remedy=remedy))
        )
    return [entry for entry in entries if entry not in partial]


def _with_logged_models(entries: list[LogEntry]) -> list[LogEntry]:
    """Name the models as their logs do, where the harness chose the paths and the names differ."""
    logged = {
        entry: file_model(entry.record.model)
        for entry in entries
        if entry.log.format.label and entry.log.format.names_model
        if entry.record.model and not (entry.model or entry.stem)
    }
    places: dict[object, set[tuple[str, ...]]] = {}
    for entry, model in logged.items():
        places.setdefault((model, entry.task), set()).add(entry.untimed_folders)
    if len(set(logged.values())) < 2 or any(len(own) > 1 for own in places.values()):
        return entries
    return [replace(entry, model=logged.get(entry, entry.model)) for entry in entries]


def failed_logs(paths: Sequence[Path]) -> Iterator[SkippedFiles]:
    """Yield the files named like logs that cannot be read, such as an empty one."""
    for path in paths:
        # A job record covers its client's console too, and data sets come as JSON lines.
        named = path.suffix in (".log", ".out") and not record_of(path)
        if named or (path.suffix == ".jsonl" and not path.stat().st_size):
            try:
                registry.read([path])
            except InputError as failure:
                yield SkippedFiles.of((path,), failure)


def _join_parts(logs: Sequence[LogSet]) -> list[LogSet]:
    """Join the logs that are parts of one measurement, as a server's with and without a draft."""
    sets: dict[object, LogSet] = {}
    for log in logs:
        parent = log.paths[0].parent
        key = (parent.parent, log.name) if parent.name in log.format.part_folders else log
        sets[key] = replace(log, paths=sets[key].paths + log.paths) if key in sets else log
    return list(sets.values())


def _entry(folder: Path, log: LogSet, record: Record, job: JobRecord | None) -> LogEntry:
    folders, stem = log.paths[0].parent.relative_to(folder).parts, log.name
    if label := log.format.label:
        stem = label(log.paths[0])
    elif len({path.parent for path in log.paths}) > 1:
        folders, stem = folders[:-2], "".join(folders[-2:-1])
    return LogEntry(log, record, folders, stem, job, model=job.model if job else None)


def _split_record(entry: LogEntry) -> Iterator[LogEntry]:
    record = entry.record
    if not entry.log.format.label:
        # Only a table of several models' questions has a filter here, and that names the model.
        by_run = [replace(entry, run=run, model=run.filter or entry.model) for run in record.runs]
        yield from by_run or _split_by_model(entry)
        return
    for task in _subject_patterns(record):
        record = with_subjects(record, task)
    for run in record.runs:
        if run.part_of is None:
            yield replace(entry, run=run, task=run.task, filter=run.filter)
    sampled = {run.task for run in record.runs}
    groups = tuple({f"{v.settings['task']}_" for v in record.values if "weighting" in v.settings})
    tasks: dict[tuple[str, str | None], list[Value]] = {}
    for value in record.values:
        task = value.settings["task"]
        if task not in sampled and not task.startswith(groups) and not value.part_of:
            tasks.setdefault((task, value.settings.get("filter")), []).append(value)
    for (task, filter_), values in tasks.items():
        yield replace(entry, values=tuple(values), task=task, filter=filter_)


def _subject_patterns(record: Record) -> Iterator[str]:
    """The patterns of tasks that are subjects of one bench, which the log does not gather."""
    tasks = {run.task or "" for run in record.runs} | {v.settings["task"] for v in record.values}
    for prefix in _SUBJECTS:
        own = {task for task in tasks if task.startswith(prefix)}
        other = any(task.startswith("mmlu_pro_") or task == "mmlu_pro" for task in own)
        if len(own) > 1 and prefix[:-1] not in tasks and (prefix != "mmlu_" or not other):
            yield f"{prefix}*"


def _split_by_model(entry: LogEntry) -> list[LogEntry]:
    """Split a speed table that holds the rows of several models."""
    if not (settings := value_names.model_differences(entry.record.values)):
        return [replace(entry, values=entry.record.values)]
    settings.sort(key=lambda name: name != "model_filename")
    rows: dict[tuple[str | None, ...], list[Value]] = {}
    tables: dict[str | None, list[Value]] = {}
    for value in entry.record.values:
        if any(key := tuple(map(value.settings.get, settings))):
            rows.setdefault(key, []).append(value)
        else:
            tables.setdefault(value.settings.get("table"), []).append(value)
    # The first setting names the model, and a further one only where that is not enough.
    count = next(n for n in range(1, len(settings) + 1) if len({k[:n] for k in rows}) == len(rows))
    selects = [{s: v for s, v in zip(settings[:count], key, strict=False) if v} for key in rows]
    return [
        replace(
            entry,
            values=tuple(values),
            model=" ".join(map(file_model, select.values())) or entry.stem,
            select=select,
        )
        for select, values in zip(selects, rows.values(), strict=True)
    ] + [
        # A table of llama-batched-bench or llama-sweep-bench may name no model.
        replace(
            entry,
            values=tuple(values),
            model=f"{entry.stem} table {table or 1}",
            select={"table": table} if table else {"n_parallel": "*"},
        )
        for table, values in tables.items()
    ]


def file_model(name: str) -> str:
    """Return a model's name from its file or its repository."""
    return re.split(r"[/\\]", name.rstrip("/\\"))[-1].removesuffix(".gguf")


def compatible_sets(entries: Sequence[LogEntry]) -> list[list[LogEntry]]:
    """Group the entries that may hold the same questions, the largest set first."""
    kinds: dict[object, list[list[LogEntry]]] = {}
    for entry in entries:
        sets = kinds.setdefault(_kind(entry), [])
        if (own := next((s for s in sets if _may_join(s, entry)), None)) is None:
            sets.append(own := [])
        own.append(entry)
    return sorted((one for sets in kinds.values() for one in sets), key=len, reverse=True)


def _kind(entry: LogEntry) -> object:
    if entry.run is not None:
        return entry.record.format, entry.task, entry.filter, len(entry.run)
    settings = entry.values[0].settings if entry.values else {}
    text = [settings.get(name) for name in ("chunks", "context", "limit", "subjects")]
    base = [round(value.value, 4) for value in entry.values if value.name == "ppl_base"]
    return entry.record.format, entry.task, entry.filter, *text, *base, *entry.columns.items()


def _may_join(members: Sequence[LogEntry], entry: LogEntry) -> bool:
    """Whether an entry pairs with all members. One member of each kind of evidence is enough."""

    def shows(one: LogEntry) -> object:
        run = one.run
        columns = (run.gold, run.ids, run.content_hashes) if run else ()
        return *(c is None for c in columns), one.bench_file, run and tuple(run.identity)

    if entry.run is None:
        return _may_pair(members[0], entry)
    return all(_may_pair(one, entry) for one in {shows(m): m for m in reversed(members)}.values())


def _may_pair(a: LogEntry, b: LogEntry) -> bool:
    if a.run is None or b.run is None:
        return bool({value.name for value in a.values} & {value.name for value in b.values})
    # Equal gold answers would pair, but bench files of two sizes are worth two benches.
    sizes = [re.findall(r"\((\d+) bytes\)", entry.bench_file or "") for entry in (a, b)]
    if all(sizes) and len(sizes[0]) == len(sizes[1]) and sizes[0] != sizes[1]:
        return False
    return not alignment_errors([a, b])


def alignment_errors(entries: Sequence[LogEntry], key: AnswerKey | None = None) -> list[Finding]:
    """Return what keeps `align` from pairing these entries with each other and with the key."""
    measurements = [entry.measurement(f"run {n}") for n, entry in enumerate(entries, 1)]
    try:
        # Copies are found by the trial computation, once the entries have their models.
        align(measurements, Expected(key=key, same_model=True))
    except InputError as failure:
        return errors_in(failure.findings)
    return []


def shared_questions(a: LogEntry, b: LogEntry) -> str | None:
    """Return what shows that two entries which pair have the same questions, if anything does."""
    return paired_by(a.run, b.run) if a.run and b.run else None
