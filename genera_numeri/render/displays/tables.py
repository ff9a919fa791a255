"""Each kind of table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from genera_numeri.config.displays import TableSettings
from genera_numeri.findings import InputError, did_you_mean
from genera_numeri.render.displays.cells import Cells
from genera_numeri.render.displays.pairs import pair_table
from genera_numeri.render.displays.selection import EMPTY, Scope, Selection
from genera_numeri.render.rounding import MISSING
from genera_numeri.render.subjects import subject_table
from genera_numeri.render.table import CROSS_BUILD, Table
from genera_numeri.study.compute import Computation
from genera_numeri.study.study import Study


def display_table(study: Study, computation: Computation, name: str) -> Table:
    """The table declared as `[tables.NAME]`. Raises InputError."""
    if name not in study.config.tables:
        remedy = did_you_mean(name, study.config.tables)
        message = f"no table is named {name!r}"
        raise InputError(study.error("table-unknown", message, "tables", remedy=remedy))
    return table_of(study, computation, study.config.tables[name], name)


def table_of(study: Study, computation: Computation, settings: TableSettings, name: str) -> Table:
    selection = Selection(study, computation, settings, ("tables", name))
    table = _KINDS[settings.kind](selection, settings)
    if not table.rows or len(table.header) < 2:
        message = f"the study has no {settings.kind} to show"
        raise selection.refusal(EMPTY, message, "Check its `kind`, `benches` and `models`.")
    return replace(table, title=settings.title)


def _scores(selection: Selection, settings: TableSettings) -> Table:
    cells, scopes = Cells(selection.ledger), selection.scopes()
    if settings.benches is None:
        scopes = [s for s in scopes if s.bench.runs or not selection.rates(s)]
    models = selection.models(scopes)
    columns = [["Model", *map(selection.study.label, models)]]
    for scope in scopes:
        if name := selection.headline(scope):
            label = scope.label if name == "acc" else f"{scope.label} ({name})"
            scores = (cells.of_run(scope.bench, scope.prefix, m, name) for m in models)
            columns.append([label, *scores])
    for declared in settings.columns or ():
        column = selection.column(declared, "columns")
        columns.append([column.label or "", *(selection.cell(cells, column, m) for m in models)])
    header, *rows = zip(*columns, strict=True)
    return cells.table(header, rows)


def _subjects(selection: Selection, settings: TableSettings) -> Table:
    (scope,) = selection.scopes()
    if scope.bench.subjects is None or scope.prefix != scope.bench.name:
        remedy = "Name a whole bench whose `key` or samples give the subjects."
        raise selection.refusal(EMPTY, f"{scope.prefix} has no subjects", remedy, "bench")
    selection.check("model of this bench", settings.models or (), scope.bench.provenance, "models")
    return subject_table(selection.study, selection.computation, scope.prefix, settings.models)


def _speeds(selection: Selection, settings: TableSettings) -> Table:
    study, cells = selection.study, Cells(selection.ledger)
    rates = [(scope, selection.rates(scope)) for scope in selection.scopes()]
    scopes = [scope for scope, names in rates if names or settings.benches]
    known = list(dict.fromkeys(name for _, names in rates for name in names))
    # While every run is pending, no log says yet which speeds there will be.
    if any(scope.bench.records for scope in scopes):
        selection.check("speed", settings.values or (), known, "values")
    else:
        known = ["Speed"]
    names, models = settings.values or known, selection.models(scopes)
    header = ["Bench", "Model", *(label for name in names for label in (name, "Ratio"))]
    rows = [
        [
            scope.label,
            study.label(model),
            *(c for n in names for c in _rate(cells, scope, model, n)),
        ]
        for scope in scopes
        for model in models
        if model in scope.bench.provenance
    ]
    keys = (f"{s.prefix}.{m}.{n}" for s in scopes for m in s.bench.records for n in names)
    units = {cells.ledger[key].unit for key in keys if key in cells.ledger}
    spread = " ± standard deviation" if any("±" in c for row in rows for c in row[2:]) else ""
    notes = [f"In {', '.join(sorted(units))}{spread}."] if units else []
    if any(cell != MISSING for row in rows for cell in row[3::2]):
        references = dict.fromkeys(s.bench.reference for s in scopes if s.bench.reference)
        notes.append(f"Ratios are to {', '.join(map(study.label, references))}.")
    start = int(len(scopes) == 1)
    table = cells.table(header[start:], [row[start:] for row in rows], *notes)
    return table.without_empty_columns()


def _rate(cells: Cells, scope: Scope, model: str, name: str) -> tuple[str, str]:
    key, bench = f"{scope.prefix}.{model}.{name}", scope.bench
    rate = cells.of_run(bench, scope.prefix, model, name)
    if cells.value(f"{key}.sd") is not None:
        mark = CROSS_BUILD if rate.endswith(CROSS_BUILD) else ""
        spread = cells.text(f"{key}.sd").removesuffix(CROSS_BUILD)
        rate = f"{rate.removesuffix(mark)} ± {spread}{mark}"
    return rate, cells.text(f"{scope.prefix}.{model}.vs.{bench.reference}.{name}.ratio")


def _builds(selection: Selection, settings: TableSettings) -> Table:
    """The declared builds, then those that only a log names, then the runs that name none."""
    declared = selection.study.config.builds
    used = _builds_by_run(selection.computation).values()
    runs = Counter(build for builds in used for build in builds or [""])
    rows = [
        [
            name,
            build.commit or MISSING,
            ", ".join(build.aliases) or MISSING,
            build.backend or MISSING,
            "yes" if build.public else "no",
            str(runs[name]),
            build.note or MISSING,
        ]
        for name, build in declared.items()
    ]
    for name in sorted(runs.keys() - declared.keys(), key=lambda name: (not name, name)):
        label = "(undeclared)" if name else "(unknown)"
        rows.append([label, name or MISSING, MISSING, MISSING, MISSING, str(runs[name]), MISSING])
    header = ["Build", "Commit", "Logged as", "Backend", "Public", "Runs", "Note"]
    return Table(header, rows).without_empty_columns()


def _readings(selection: Selection, settings: TableSettings) -> Table:
    cells, builds = Cells(selection.ledger), _builds_by_run(selection.computation)
    scopes = [s for s in selection.scopes() if s.bench.name in selection.computation.benches]
    rows = []
    for scope in scopes:
        for model in (m for m in selection.models(scopes) if m in scope.bench.provenance):
            name, label = scope.bench.name, selection.study.label(model)
            date = cells.of_run(scope.bench, name, model, "date")
            planned = scope.bench.provenance[model].builds
            build = ", ".join(builds.get((name, model), planned)) or MISSING
            rows.append(
                [scope.label, label, build, date, cells.text(f"{name}.{model}.date_source")]
            )
    return cells.table(["Bench", "Model", "Build", "Date", "Source of the date"], rows)


def _builds_by_run(computation: Computation) -> dict[tuple[str, str], list[str]]:
    """From the numbers, since the rows of one speed table may come from several builds."""
    builds: dict[tuple[str, ...], set[str]] = {}
    for number in computation.ledger.numbers.values():
        behind = number.provenance
        builds.setdefault((*behind.benches, *behind.models), set()).update(behind.builds)
    return {
        (name, model): sorted(builds.get((name, model), ()))
        for name, bench in computation.benches.items()
        for model in bench.records
    }


_KINDS: dict[str, Callable[[Selection, TableSettings], Table]] = {
    "scores": _scores,
    "pairs": pair_table,
    "subjects": _subjects,
    "speeds": _speeds,
    "builds": _builds,
    "readings": _readings,
}
