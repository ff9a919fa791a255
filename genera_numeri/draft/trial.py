"""Compute a draft before it is written, and take out of it what fails."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import convert, structs

from genera_numeri.config.core import FILE_NAME
from genera_numeri.config.displays import TableSettings
from genera_numeri.draft.average import average
from genera_numeri.draft.document import SUITE, document
from genera_numeri.draft.entries import SkippedFiles
from genera_numeri.draft.grid import found_runs, grid_plans, strays
from genera_numeri.draft.grouping import are_distinct
from genera_numeri.draft.plan import (
    BenchPlan,
    Logs,
    Plan,
    listed_plan,
    named_reference,
    require_logs,
)
from genera_numeri.findings import (
    Finding,
    InputError,
    errors_in,
    gathering,
    has_errors,
    raise_errors,
)
from genera_numeri.render.displays.display import rates
from genera_numeri.render.displays.tables import table_of
from genera_numeri.study.benches import LogCache
from genera_numeri.study.compute import Computation, compute
from genera_numeri.study.study import Study, study_of, unwritten_text

_QUICK = 100
"""Enough resamples to show that every interval can be drawn."""

TRIAL_RUNS = 500
"""Of a grid with more runs over all its benches, only a part is computed."""
_TRIAL_MODELS = 4

_STRAYS = 3
"""The most paths to leave out by name, before `levels` is tried."""

_COLLISIONS = ("macro-collision", "key-collision")


def _study(plan: Plan, *, quick: bool = True) -> Study:
    """The exact text that would be written. Raises InputError."""
    study = study_of(plan.folder, unwritten_text(plan.folder / FILE_NAME, document(plan)), {})
    return study.with_resamples(_QUICK) if quick else study


def _computed(plan: Plan, study: Study, cache: LogCache | None = None) -> tuple[Study, Computation]:
    """Compute a study, without its average if only that fails. Raises InputError."""
    cache = cache or LogCache()
    computation = compute(study, cache=cache)
    if plan.suite and has_errors(computation.ledger.findings):
        study = replace(study, config=structs.replace(study.config, suites={}))
        computation = compute(study, cache=cache)
        plan.suite = plan.suite if has_errors(computation.ledger.findings) else {}
    raise_errors(computation.ledger.findings)
    return study, computation


def _compute(plan: Plan, *, quick: bool = True) -> tuple[Study, Computation]:
    plan.suite = average(plan)
    return _computed(plan, _study(plan, quick=quick))


def _with_few_models(plan: Plan, study: Study) -> Study:
    """A large grid with only its first models and their references."""
    if sum(len(bench.every) for bench in plan.active) <= TRIAL_RUNS:
        return study
    config, covered = study.config, {b.name: study.bench_models(b.name) for b in plan.active}
    tried = {model for own in covered.values() for model in own[:_TRIAL_MODELS]}
    tried.update(m for suite in config.suites.values() for m in (suite.models or ())[:2])
    tried |= {
        study.reference_of(name, m) or m for name, own in covered.items() for m in tried & set(own)
    }
    plan.tried = len(tried)
    benches = {
        name: structs.replace(config.benches[name], models=tuple(m for m in own if m in tried))
        for name, own in covered.items()
    }
    suites = {
        name: structs.replace(own, models=own.models and tuple(m for m in own.models if m in tried))
        for name, own in config.suites.items()
    }
    return replace(study, config=structs.replace(config, benches=benches, suites=suites))


def working_plan(logs: Logs, reference: str | None, quick: bool) -> tuple[Plan, Study, Computation]:
    """Plan a grid if the logs make one that computes, and else list the models."""
    cause = None
    for plan in grid_plans(logs, reference):
        if not are_distinct(plan.models):
            cause = "the names of two would give the same macro"
            break
        cause = "no pattern fits just these logs"
        if not (found := _as_grid(logs, plan, quick)):
            continue
        plan, study, cache = found
        if reference is not None and (chosen := named_reference(plan, reference)):
            plan.chosen, plan.references = chosen, {}
            study = _study(plan, quick=quick)
        try:
            return plan, *_computed(plan, _with_few_models(plan, study) if quick else study, cache)
        except InputError as failure:
            cause = errors_in(failure.findings)[0].message
            break
    plan = listed_plan(logs, reference)
    require_logs(plan)
    if reference is not None and (chosen := named_reference(plan, reference)):
        plan.chosen, plan.references = chosen, {}
    study, computation = compute_and_repair(plan, quick=quick)
    if cause and plan.active:
        guess = f"the paths seem to form a grid, but each run is listed as a model: {cause}"
        plan.active[0].guesses.append(guess)
    return plan, study, computation


def _as_grid(logs: Logs, plan: Plan, quick: bool) -> tuple[Plan, Study, LogCache] | None:
    """The plan without what else its patterns fit, if it then finds the logs that were meant."""
    try:
        study = _study(plan, quick=quick)
        if plan.grid and (others := strays(logs, plan, study)):
            if len(others) > _STRAYS and not plan.grid.levels:
                return None
            plan = replace(plan, grid=replace(plan.grid, without=others))
            study = _study(plan, quick=quick)
    except InputError:
        return None
    if has_errors(study.grid.findings) or (runs := found_runs(logs, plan, study)) is None:
        return None
    cache = LogCache()
    for entry, paths in runs.items():
        if set(paths) <= set(entry.log.paths):
            cache.add(paths, entry.record)
    models = study.config.models.items()
    plan.references = {name: own.reference for name, own in models if own.reference}
    return plan, study, cache


def compute_and_repair(plan: Plan, *, quick: bool = True) -> tuple[Study, Computation]:
    """Compute the plan, dropping logs and renaming models until that succeeds."""
    try:
        return _compute(plan, quick=quick)
    except InputError:
        for bench in plan.active:
            _drop_failing(plan, bench)
        plan.benches = [bench for bench in plan.benches if bench.entries]
    if plan.chosen not in plan.models:
        plan.chosen = None
    try:
        return _compute(plan, quick=quick)
    except InputError as failure:
        if not any(finding.code in _COLLISIONS for finding in failure.findings):
            raise
    _number_names(plan)
    return _compute(plan, quick=quick)


def _first_error(plan: Plan, bench: BenchPlan, models: Sequence[str]) -> Finding | None:
    """Return the first error of this bench when it is computed alone with these models."""
    alone = replace(bench, entries={model: bench.entries[model] for model in models})
    chosen = plan.reference if plan.reference in models else None
    findings: list[Finding] = []
    with gathering(findings):
        _compute(replace(plan, benches=[alone], chosen=chosen, skipped=[], others=[]))
    return next((f for f in findings if f.severity == "error" and f.code not in _COLLISIONS), None)


def _drop_failing(plan: Plan, bench: BenchPlan) -> None:
    if not _first_error(plan, bench, list(bench.entries)):
        return
    for model, entry in list(bench.entries.items()):
        if fault := _first_error(plan, bench, [model]):
            plan.skipped.append(SkippedFiles(entry.log.paths, _without_draft_line(plan, fault)))
            del bench.entries[model]
    if bench.entries and (fault := _first_error(plan, bench, list(bench.entries))):
        bench.disabled = _without_draft_line(plan, fault)


def _without_draft_line(plan: Plan, fault: Finding) -> Finding:
    """Remove a place in the trial draft, whose lines differ from the written file's."""
    return (
        replace(fault, file=None, line=None)
        if fault.file == str(plan.folder / FILE_NAME)
        else fault
    )


def _number_names(plan: Plan) -> None:
    """Number all benches and models, for names that collide once joined: a + b_c and a_b + c."""
    names = {model: f"model{number}" for number, model in enumerate(plan.models, 1)}
    plan.labels = {new: plan.labels.get(old, old) for old, new in names.items()}
    plan.references = {
        names[m]: names[r] for m, r in plan.references.items() if {m, r} <= names.keys()
    }
    plan.chosen = names.get(plan.chosen or "")
    for number, bench in enumerate(plan.benches, 1):
        bench.label, bench.name = bench.name, f"bench{number}"
        bench.entries = {names[model]: entry for model, entry in bench.entries.items()}


def add_tables(plan: Plan, study: Study, computation: Computation) -> None:
    """Add each kind of table that these numbers can fill."""
    # The table of speeds has their ratios already.
    paired = any(not rates(bench) or bench.aligned.runs for bench in computation.benches.values())
    for kind in ("scores", *["pairs"] * paired, "speeds", *["builds"] * bool(study.config.builds)):
        layouts = [*_layouts(plan, study)] if kind == "scores" else []
        layouts.append({})
        for layout in layouts:
            fields = {"kind": kind, **layout}
            with gathering([]):
                table_of(study, computation, convert(fields, TableSettings), kind)
                plan.tables[kind] = fields
                break


def _layouts(plan: Plan, study: Study) -> Iterator[dict[str, object]]:
    """Layouts of a grid's scores, the fullest first: row groups, and the differences."""
    if not plan.grid:
        return
    models = study.config.models.values()
    factors = dict.fromkeys(factor for model in models for factor in model.factors)
    # What a model shares with its reference groups the rows.
    within = study.config.grid.reference if study.config.grid else ()
    shared = {f for m in models if m.reference for f in study.config.models[m.reference].factors}
    rows = sorted(factors, key=lambda factor: factor in within or factor not in shared)
    layout: dict[str, object] = {"rows": rows} if len(rows) > 1 else {}
    if plan.suite:
        yield layout | {"columns": [{"value": f"{SUITE}.diff", "label": "Difference"}]}
    seeds = ["sd"] * bool(plan.grid.repeats)
    yield layout | {"cell": ["score", *seeds, "diff"]}
    yield layout
