"""Tasks that a harness reports one by one, such as MMLU's subjects, gathered into one."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from genera_numeri.findings import listing
from genera_numeri.formats.rows import concatenate
from genera_numeri.formats.samples import incomplete
from genera_numeri.records import Record, Run, Value


def with_subjects(record: Record, task: str | None) -> Record:
    """For a `task` such as "mmlu_*", replace the tasks that start so with one of that name."""
    if not (task and task.endswith("*")):
        return record
    prefix = task.removesuffix("*")
    runs: dict[str | None, list[Run]] = {}
    values: dict[tuple[str | None, str], list[Value]] = {}
    other_runs, other_values = [], []
    for run in sorted(record.runs, key=lambda run: run.task or ""):
        # A group has the questions of its tasks again.
        if (run.task or "").startswith(prefix) and "weighting" not in run.protocol:
            runs.setdefault(run.filter, []).append(run)
        else:
            other_runs.append(run)
    for value in record.values:
        if value.settings.get("task", "").startswith(prefix) and "weighting" not in value.settings:
            values.setdefault((value.settings.get("filter"), value.name), []).append(value)
        else:
            other_values.append(value)
    stated = {value.settings["task"] for own in values.values() for value in own}
    sampled = {run.task for own in runs.values() for run in own}
    findings = list(record.findings)
    if runs and (lacking := listing(sorted(stated - sampled))):
        remedy = "Restore them, or move all the samples away to use the stated scores."
        cause = f"other subjects of {task} have samples, and {lacking} none"
        findings += incomplete(cause, record.sources[0].path, remedy).findings
    # A metric that only some subjects have would be a mean over other questions.
    complete = [own for own in values.values() if len(own) == len(stated) and not runs]
    return replace(
        record,
        runs=(*other_runs, *(_run(own, task) for own in runs.values())),
        values=(*other_values, *(mean for own in complete for mean in _mean(own, task))),
        findings=tuple(findings),
    )


def _run(runs: Sequence[Run], task: str) -> Run:
    names = [(run.task or "").removeprefix(task[:-1]) for run in runs]
    ids = [np.char.add(f"{run.task}/", run.ids) for run in runs if run.ids is not None]
    joined = concatenate(runs)
    return replace(
        joined,
        task=task,
        part_of=None,
        ids=np.concatenate(ids) if len(ids) == len(runs) else None,
        subjects=np.repeat(names, [len(run) for run in runs]),
        protocol={**joined.protocol, "weighting": "by size"},
    )


def _mean(values: Sequence[Value], task: str) -> Iterator[Value]:
    """Average shares, by size where the summary gives every count. Others get no mean."""
    first, sizes = values[0], [value.questions or 0 for value in values]
    if any(value.unit != "%" for value in values):
        return
    way, counts = ("by size", sizes) if all(sizes) else ("unweighted", [1] * len(values))
    weights = [count / sum(counts) for count in counts]
    errors = [w * v.spread for w, v in zip(weights, values, strict=True) if v.spread is not None]
    shared = {
        name: text
        for name, text in first.settings.items()
        if all(value.settings.get(name) == text for value in values)
    }
    names = sorted(value.settings["task"].removeprefix(task[:-1]) for value in values)
    yield replace(
        first,
        value=math.fsum(w * value.value for w, value in zip(weights, values, strict=True)),
        method=f"mean of {len(values)} subjects, {way}, each {first.method}",
        sources=tuple(dict.fromkeys(replace(s, lines=None) for v in values for s in v.sources)),
        spread=math.hypot(*errors) if len(errors) == len(values) else None,
        settings=shared | {"task": task, "weighting": way, "subjects": " ".join(names)},
        questions=sum(sizes) if all(sizes) else None,
        part_of=None,
    )
