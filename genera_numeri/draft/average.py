"""The suite that a draft declares: the average over the benches that the most models share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from genera_numeri.draft.entries import LogEntry
from genera_numeri.draft.plan import BenchPlan, Plan
from genera_numeri.records import Metric, Value


class _Member(NamedTuple):
    bench: BenchPlan
    metric: str
    models: frozenset[str]


def average(plan: Plan) -> dict[str, object]:
    """The fields of the suite, with one bench for each task. Empty if fewer than two qualify."""
    tasks: dict[str, _Member] = {}
    for bench in sorted(
        plan.active, key=lambda bench: (_filter_rank(bench.first), -len(bench.entries))
    ):
        if member := _member(bench):
            tasks.setdefault(bench.first.task or bench.name, member)
    every = list(tasks.values())
    choices = {own.models: [m for m in every if own.models <= m.models] for own in every}
    sizes = {models: len(models) * len(own) for models, own in choices.items() if len(own) > 1}
    if not sizes:
        return {}
    models = max(sizes, key=sizes.__getitem__)
    members = sorted(choices[models], key=lambda member: plan.benches.index(member.bench))
    fields: dict[str, object] = {"benches": [member.bench.name for member in members]}
    if any(member.bench.entries.keys() != models for member in members):
        fields["models"] = [model for model in plan.models if model in models]
    # A bench's main metric is the first of its log.
    others = (m for m in members if any(next(iter(_metrics(e))) != m.metric for e in m.bench.every))
    metrics = {member.bench.name: member.metric for member in others}
    return fields | ({"metrics": metrics} if metrics else {})


def _filter_rank(entry: LogEntry) -> int:
    """The place of its filter among those of its task in the log. `compare` takes the first too."""
    record = entry.record
    filters = [run.filter for run in record.runs if run.task == entry.task]
    filters += (
        v.settings.get("filter") for v in record.values if v.settings.get("task") == entry.task
    )
    return filters.index(entry.filter) if entry.task and entry.filter in filters else 0


def _metrics(entry: LogEntry) -> dict[str, bool]:
    """Whether each is a percentage that is better when higher."""
    found: Mapping[str, Metric | Value]
    found = entry.run.metrics if entry.run else {value.name: value for value in entry.values}
    return {name: own.unit == "%" and own.higher_is_better for name, own in found.items()}


def _member(bench: BenchPlan) -> _Member | None:
    """A bench of questions by its first such metric."""
    if not (bench.first.run or bench.first.task):
        return None
    shares = {
        m: [[n for n, ok in _metrics(e).items() if ok] for e in bench.runs(m)]
        for m in bench.entries
    }
    firsts = Counter(names[0] for runs in shares.values() for names in runs if names)
    for metric, _ in firsts.most_common(1):
        models = (m for m, runs in shares.items() if all(metric in names for names in runs))
        return _Member(bench, metric, frozenset(models))
    return None
