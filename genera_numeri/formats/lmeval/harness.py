"""Reading what the harness wrote: results, samples, or both."""

from __future__ import annotations

import filecmp
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from genera_numeri.findings import (
    Finding,
    InputError,
    error,
    gathering,
    listing,
    raise_errors,
    warning,
)
from genera_numeri.formats.lmeval.groups import groups_of, with_groups
from genera_numeri.formats.lmeval.kinds import kind_at
from genera_numeri.formats.lmeval.partners import Evaluation, Shelf, stamp_of
from genera_numeri.formats.lmeval.protocol import partial
from genera_numeri.formats.lmeval.results import Results
from genera_numeri.formats.lmeval.samples import read_samples
from genera_numeri.formats.lmeval.tasks import Samples, task_runs
from genera_numeri.formats.lmeval.values import transcribed
from genera_numeri.formats.lmeval.write_out import read_write_out
from genera_numeri.records import Record, Run

NAME = "lm-eval"


def read(paths: Sequence[Path]) -> Record:
    """The files of one model. A task may be in them once, or again with the very same rows."""
    shelf = Shelf(paths)
    evaluations = shelf.evaluations()
    findings = list(shelf.findings)
    records = []
    for evaluation in evaluations:
        with gathering(findings):
            records.append(_read(evaluation, shelf))
    raise_errors(findings)
    kept = _without_repeats(records, findings)
    if len(models := dict.fromkeys(record.model for record in records if record.model)) > 1:
        message = f"these files are of several models: {listing(models)}"
        remedy = "Name the files of one model."
        findings.append(warning("models-mixed", message, paths[0], remedy=remedy))
    raise_errors(findings)
    return Record(
        NAME,
        tuple(dict.fromkeys(source for record in records for source in record.sources)),
        tuple(run for record in kept for run in record.runs),
        tuple(value for record in kept for value in record.values),
        model=next(iter(models)) if len(models) == 1 else None,
        findings=tuple(dict.fromkeys([*findings, *(f for r in kept for f in r.findings)])),
    )


def _read(evaluation: Evaluation, shelf: Shelf) -> Record:
    results = shelf.results(evaluation.results) if evaluation.results else None
    sources = [results.source] if results else []
    findings: list[Finding] = []
    runs: list[Run] = []
    sampled: dict[str, Path] = {}
    for task, path in evaluation.samples:
        with gathering(findings):
            if sampled.setdefault(task, path) != path:
                raise InputError(_twice(task, path, sampled[task]))
            reader = read_write_out if kind_at(path) == "write-out" else read_samples
            source, table = reader(path)
            sources.append(source)
            runs += task_runs(Samples(task, source, table, results), findings)
    raise_errors(findings)
    if not results:
        return Record(NAME, tuple(sources), tuple(runs), findings=tuple(findings))
    runs = with_groups(runs, results, findings)
    raise_errors(findings)
    tasks = results.figures if evaluation.entire else sampled
    values = transcribed(results, tasks, sampled, runs, findings)
    if not runs and not values:
        raise InputError(*(replace(finding, severity="error") for finding in findings))
    groups = groups_of(results)
    if parts := [
        f"{t} ({part})" for t in tasks if t not in groups and (part := partial(results, t))
    ]:
        message = f"the run is partial: {listing(parts, 3)}"
        remedy = "Its figures are not those of the whole task. Run it without --limit for those."
        findings.append(warning("run-partial", message, results.path, remedy=remedy))
    return Record(
        NAME, tuple(sources), tuple(runs), tuple(values), results.model, findings=tuple(findings)
    )


def _twice(task: str, path: Path, other: Path) -> Finding:
    name = other.name if other.parent == path.parent else other
    message = f"there are two runs of {task}: this one and {name}"
    remedy = "Name the results file of the run that you mean, or move the other away."
    return error("run-ambiguous", message, path, remedy=remedy)


def _without_repeats(records: Sequence[Record], findings: list[Finding]) -> list[Record]:
    kept = []
    owners: dict[str, Record] = {}
    for record in records:
        tasks = [run.task or "" for run in record.runs] + [
            v.settings["task"] for v in record.values
        ]
        path = record.sources[0].path
        if (task := next((task for task in tasks if task in owners), None)) is None:
            owners |= dict.fromkeys(tasks, record)
            kept.append(record)
        elif record.runs and _substance(record) == _substance(owners[task]):
            message = (
                f"this is a second run of {task}, with byte for byte the samples of "
                f"{owners[task].sources[0].path.name}, so the two count once"
            )
            remedy = "Name one results file to leave the other out."
            findings.append(warning("run-repeated", message, path, remedy=remedy))
        else:
            findings.append(_twice(task, path, owners[task].sources[0].path))
    return kept


def _substance(record: Record) -> object:
    runs = [(run.task, run.filter, run.sources[0].sha256, run.protocol) for run in record.runs]
    return record.model, runs, [(v.name, v.value, v.settings) for v in record.values]


def group(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """One set for each call of the harness, named by its tasks. Exact repeats share a set."""
    shelf = Shelf(paths)
    sets: list[tuple[str, Evaluation, list[Path]]] = []
    for evaluation in shelf.evaluations():
        files = [evaluation.results] if evaluation.results else []
        files += [path for _, path in evaluation.samples]
        twin = next(
            (own for _, other, own in sets if _same_samples(evaluation, other, shelf)), None
        )
        if twin is None:
            sets.append((_name(evaluation, shelf), evaluation, files))
        else:
            twin += files
    uses = Counter(name for name, _, _ in sets)
    named: dict[str, list[Path]] = {}
    for name, _, files in sets:
        unique = name if uses[name] == 1 else f"{name}_{stamp_of(files[0]) or files[0].stem}"
        named[files[0].name if unique in named else unique] = files
    return named


def _results(evaluation: Evaluation, shelf: Shelf) -> Results | None:
    """Sorting never fails: a faulty file is refused when it is read."""
    with gathering([]):
        return shelf.results(evaluation.results) if evaluation.results else None
    return None


def _same_samples(one: Evaluation, other: Evaluation, shelf: Shelf) -> bool:
    ours, theirs = dict(one.samples), dict(other.samples)
    if not ours or ours.keys() != theirs.keys():
        return False
    try:
        same = all(filecmp.cmp(ours[task], theirs[task], shallow=False) for task in ours)
    except OSError:
        return False
    a, b = (_results(evaluation, shelf) for evaluation in (one, other))
    return same and (a and (a.model, a.get("config"))) == (b and (b.model, b.get("config")))


def _name(evaluation: Evaluation, shelf: Shelf) -> str:
    tasks = [task for task, _ in evaluation.samples]
    if results := _results(evaluation, shelf):
        groups = groups_of(results)
        inner = {task for own in groups.values() for task in own}
        inner |= {g for g in groups if any(set(groups[g]) < set(own) for own in groups.values())}
        tasks = [task for task in results.figures if task not in inner]
    if not tasks and evaluation.results:
        return evaluation.results.stem
    tasks = sorted(tasks)
    return "+".join(tasks) if len(tasks) <= 3 else f"{tasks[0]}+{len(tasks) - 1}"
