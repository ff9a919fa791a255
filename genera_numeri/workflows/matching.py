"""Which runs of several arguments go together."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from genera_numeri.findings import Finding, InputError, error, listing, warning
from genera_numeri.records import Record, Run
from genera_numeri.workflows.arguments import run_name


@dataclass(frozen=True)
class Selection:
    task: str | None
    filter: str | None
    metric: str | None

    def admits(self, name: str, run: Run) -> bool:
        task = self.task in (run.task, name) if self.task else run.part_of is None
        return task and self.filter in (None, run.filter)


def matched_runs(
    records: Mapping[str, Mapping[str, Record]], selection: Selection, findings: list[Finding]
) -> dict[str, dict[str, Run]]:
    """By bench and then by model. Lone runs go together whatever their names; others by name."""
    named = {model: _named(model, own, selection) for model, own in records.items()}
    first = next(iter(named.values()))
    if all(len(runs) == 1 for runs in named.values()):
        lone = {model: next(iter(runs.values())) for model, runs in named.items()}
        names = {name for runs in named.values() for name in runs}
        return {names.pop() if len(names) == 1 else next(iter(first.values())).task or "": lone}
    shared = [name for name in first if all(name in runs for runs in named.values())]
    if not shared:
        held = "; ".join(f"{model} has {listing(runs)}" for model, runs in named.items())
        remedy = "Name the files to compare, or choose with --task and --filter."
        raise InputError(
            error("nothing-shared", f"no bench is in every argument: {held}", remedy=remedy)
        )
    for model, runs in named.items():
        if alone := [name for name in runs if name not in shared]:
            message = (
                f"not compared, since another argument lacks them: {listing(alone)} of {model}"
            )
            findings.append(warning("unpaired", message))
    return {name: {model: runs[name] for model, runs in named.items()} for name in shared}


def _named(model: str, records: Mapping[str, Record], selection: Selection) -> dict[str, Run]:
    every = [(run_name(log, run), run) for log, record in records.items() for run in record.runs]
    chosen = [(name, run) for name, run in every if selection.admits(name, run)]
    runs: dict[str, Run] = {}
    for name, run in [item for item in chosen if selection.metric in item[1].metrics] or chosen:
        if runs.setdefault(name, run) is not run:
            message = f"{model} holds two runs of {name}: this one and {runs[name].sources[0].path}"
            remedy = "Name the file of the run that you mean."
            raise InputError(error("run-ambiguous", message, run.sources[0].path, remedy=remedy))
    if not runs:
        path = next(iter(records.values())).sources[0].path
        remedy = (
            f"It has: {listing(name for name, _ in every)}."
            if every
            else "Name a log with a row for each question."
        )
        raise InputError(
            error("no-run", f"{model} has no such per-question run", path, remedy=remedy)
        )
    return runs
