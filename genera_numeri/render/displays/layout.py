"""The table of scores: models and benches laid out in rows and columns, and sorted."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from genera_numeri import limits
from genera_numeri.analysis.analyse import Analysis
from genera_numeri.analysis.suites import MEAN, Suite
from genera_numeri.config.displays import MODEL, TableColumn, TableSettings
from genera_numeri.findings import did_you_mean, listing
from genera_numeri.keys import SUITES
from genera_numeri.render.displays.cells import STATISTICS, BenchResult, cell_notes, joined
from genera_numeri.render.displays.display import Cells, Display, numeric, rates, unpaired_notes
from genera_numeri.render.rounding import MISSING
from genera_numeri.render.table import Table, TableCell
from genera_numeri.study.grid import name_from
from genera_numeri.study.templates import PLACEHOLDER

_Item = TypeVar("_Item")

OF_BENCHES = ("bench", "suite")
"""The dimensions that tell benches apart. All others tell models apart."""
INVALID = "config-invalid"


@dataclass(frozen=True, order=True)
class Level:
    """One level of a dimension. Name and label are empty where a model lacks the factor."""

    place: tuple[int, ...]
    name: str
    label: str


Heading = tuple[Level, ...]
"""Of a row or a column: its level of each dimension, outermost first."""


@dataclass
class PlacedCell:
    """A cell, and what it is a cell of."""

    cell: TableCell
    model: str | None = None
    result: BenchResult | None = None
    higher_is_better: bool | None = None


@dataclass
class TableLayout:
    """A table of scores while it is being made."""

    display: Display
    settings: TableSettings
    cells: Cells
    down: Sequence[str]
    across: Sequence[str]
    """The dimensions of the rows, and of the columns."""
    rows: dict[Heading, dict[str, None]] = field(default_factory=dict)
    """With the models in each."""
    columns: list[Heading] = field(default_factory=list)
    further: list[Heading] = field(default_factory=list)
    """The columns that are declared one by one."""
    entries: dict[tuple[Heading, Heading], PlacedCell] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def entry(self, row: Heading, column: Heading) -> PlacedCell:
        return self.entries.get((row, column)) or PlacedCell(TableCell(MISSING))

    def row_group(self, row: Heading) -> Heading:
        return row[:1] if len(self.down) > 1 else ()


def lay_out(display: Display, settings: TableSettings) -> TableLayout:
    """Place the result of each model on each bench."""
    benches = display.benches()
    if settings.benches is None:
        benches = [bench for bench in benches if bench.aligned.runs or not rates(bench)]
    models = _selected(display, settings, display.models(benches))
    benches = [bench for bench in benches if display.headline(bench)]
    layout = TableLayout(
        display, settings, Cells(display.ledger), *_axes(display, settings, benches)
    )
    if benches and not any("bench" in names_in(own) for own in (*layout.down, *layout.across)):
        layout.notes.append(f"On {_bench_label(display, benches[0])}.")
    _fill(layout, _place(layout, models, benches))
    layout.notes += _other_metrics(display, benches)
    return layout


def _other_metrics(display: Display, benches: Sequence[Analysis]) -> Iterator[str]:
    """Say where an average is not that of the scores beside it."""
    shown = {bench.scope: display.headline(bench) for bench in benches}
    for suite in (bench for bench in benches if isinstance(bench, Suite)):
        others = [
            f"{display.label(own.bench)} by {own.metric}"
            for own in suite.members
            if shown.get(own.bench.scope, own.metric) != own.metric
        ]
        if others:
            yield f"{display.label(suite)} counts {', '.join(others)}, unlike this table."


def _listed(given: _Item | tuple[_Item, ...] | None) -> tuple[_Item, ...]:
    return given if isinstance(given, tuple) else () if given is None else (given,)


def declared_columns(settings: TableSettings) -> tuple[str | TableColumn, ...]:
    return (settings.columns,) if isinstance(settings.columns, str) else settings.columns or ()


def factors_of(display: Display) -> list[str]:
    return list({f: None for own in display.study.config.models.values() for f in own.factors})


def _selected(display: Display, settings: TableSettings, models: list[str]) -> list[str]:
    """Apply `where`. A model that lacks a factor stays, as a baseline without bits does."""
    display.check("factor", settings.where or (), factors_of(display), "where")
    declared = display.study.config.models
    for factor, given in (settings.where or {}).items():
        wanted = [str(level) for level in _listed(given)]
        display.check(f"level of {factor}", wanted, display.study.levels(factor), "where")
        models = [m for m in models if declared[m].factors.get(factor) in (None, *wanted)]
    return models


def is_dimension(entry: str | TableColumn) -> bool:
    """Whether an entry of `columns` is a dimension, and not a key."""
    if not isinstance(entry, str) or MODEL in entry:
        return False
    return "." not in entry or bool(PLACEHOLDER.search(entry))


def names_in(dimension: str) -> list[str]:
    return [found[1] for found in PLACEHOLDER.finditer(dimension)] or [dimension]


def _axes(
    display: Display, settings: TableSettings, benches: Sequence[Analysis]
) -> tuple[list[str], list[str]]:
    """The dimensions of the rows and the columns, with models and benches added if left out."""
    down: list[str] = list(_listed(settings.rows))
    across = [e for e in declared_columns(settings) if isinstance(e, str) and is_dimension(e)]
    known, used = ["model", *OF_BENCHES, *factors_of(display)], []
    for name, axis in (("rows", down), ("columns", across)):
        used += (own := [each for dimension in axis for each in names_in(dimension)])
        display.check("dimension", own, known, name)
        if twice := [each for each in own if used.count(each) > 1]:
            remedy = "Name it once, in `rows` or in `columns`."
            raise display.refusal(INVALID, f"{twice[0]!r} is used twice", remedy, name)
    if set(used) <= set(OF_BENCHES):
        (across if down else down).append("model")
    if "bench" not in used and (len(benches) > 1 or not (down and across)):
        (across if down else down).append("bench")
    if not down:
        raise display.refusal(INVALID, "nothing is left for the rows", "Set `rows`.", "columns")
    display.check("dimension of this table", settings.labels or (), [*down, *across], "labels")
    return down, across


def _model_levels(layout: TableLayout, models: Sequence[str]) -> dict[str, dict[str, Level]]:
    study = layout.display.study
    levels = {m: {"model": Level((i,), m, study.label(m))} for i, m in enumerate(models)}
    for factor in factors_of(layout.display):
        found = {m: study.config.models[m].factors.get(factor, "") for m in models}
        order = found.values() if layout.settings.models else ["", *study.levels(factor)]
        places = {name: place for place, name in enumerate(dict.fromkeys(order))}
        for model, name in found.items():
            levels[model][factor] = Level((places[name],), name, study.level_label(factor, name))
    return levels


def _bench_label(display: Display, bench: Analysis) -> str:
    metric = display.headline(bench)
    return display.label(bench) + ("" if metric in ("acc", MEAN) else f" ({metric})")


def _bench_levels(layout: TableLayout, benches: Sequence[Analysis]) -> Iterator[dict[str, Level]]:
    """A bench belongs to the first suite that has it, and a suite to itself.

    That level has no name, so grouping by suite renames no column.
    """
    display, places = layout.display, dict[str, int]()
    suites = display.study.config.suites
    grouped = any("suite" in names_in(own) for own in (*layout.down, *layout.across))
    for place, bench in enumerate(benches):
        name, label = str(bench.scope), _bench_label(display, bench)
        suite = next((s for s, own in suites.items() if name in (s, *own.benches)), "")
        label = "Average" if grouped and bench.scope.section == SUITES else label
        title = (suite and suites[suite].label) or suite
        yield {
            "bench": Level((place,), name, label),
            "suite": Level((places.setdefault(suite, place),), "", title),
        }


def _heading(dimensions: Sequence[str], levels: Mapping[str, Level]) -> Heading:
    def level(dimension: str) -> Level:
        if dimension in levels:
            return levels[dimension]
        own = {name: levels[name] for name in names_in(dimension) if name in levels}
        labels = {name: each.label for name, each in own.items() if each.label}
        place = tuple(index for each in own.values() for index in each.place)
        return Level(
            place, name_of(tuple(own.values())), name_from(dimension, labels) * bool(labels)
        )

    return tuple(map(level, dimensions)) or (Level((), "score", "Score"),)


def name_of(heading: Heading) -> str:
    """What `sort` and an expression call a column."""
    return ".".join(level.name for level in heading if level.name)


def _place(
    layout: TableLayout, models: Sequence[str], benches: Sequence[Analysis]
) -> dict[tuple[Heading, Heading], BenchResult]:
    """Set the rows and the columns, and return what stands where they cross."""
    display, levels = layout.display, _model_levels(layout, models)
    placed: dict[tuple[Heading, Heading], BenchResult] = {}
    rows: dict[Heading, dict[str, None]] = {}
    columns = set()
    for model in () if benches else models:
        rows.setdefault(_heading(layout.down, levels[model]), {})[model] = None
    for bench, of_bench in zip(benches, _bench_levels(layout, benches), strict=True):
        metric = display.headline(bench) or ""
        for model in models:
            own = of_bench | levels[model]
            row, column = _heading(layout.down, own), _heading(layout.across, own)
            rows.setdefault(row, {})[model] = None
            columns.add(column)
            if model not in bench.aligned.measurements:
                continue
            other = placed.setdefault((row, column), BenchResult(bench, model, metric)).model
            if other != model:
                apart = [f for f in factors_of(display) if levels[other][f] != levels[model][f]]
                message = f"{other} and {model} fall in the same cell"
                remedy = f"Add {listing(apart) or 'model'} to `rows` or `columns`, or use `where`."
                raise display.refusal(INVALID, message, remedy, "rows")
    if layout.across != ["bench"] and len(rows) * len(columns) > limits.TABLE_CELLS:
        message = f"{len(rows):,} rows × {len(columns):,} columns is over {limits.TABLE_CELLS:,}"
        raise display.refusal("study-too-large", message, "Show fewer with `where` or `benches`.")
    layout.rows, layout.columns = {row: rows[row] for row in sorted(rows)}, sorted(columns)
    return placed


def _fill(layout: TableLayout, placed: Mapping[tuple[Heading, Heading], BenchResult]) -> None:
    """Make the cell of each result, and the notes that say what is in it."""
    display, settings = layout.display, layout.settings
    asked: list[str] = list(dict.fromkeys(_listed(settings.cell)))
    display.check("statistic", asked, STATISTICS, "cell")
    if isinstance(settings.digits, int):
        digits = {n: settings.digits for n in STATISTICS if n not in ("p", "rank", "ratio")}
    else:
        digits = settings.digits or {}
        display.check("statistic of this table", digits, asked or ["score", "sd"], "digits")
    shown = set()
    for position, result in placed.items():
        repeated = numeric(result.number(display.ledger, "repeats")) is not None
        names = asked or ["score", *["sd"] * repeated]
        parts = result.parts(layout.cells, names, digits)
        shown |= {name for name, part in parts.items() if not part.missing}
        higher = result.higher_is_better if STATISTICS[names[0]].ordered else None
        layout.entries[position] = PlacedCell(joined(parts), result.model, result, higher)
    if (absent := [name for name in asked if name not in shown]) and not layout.cells.pending:
        remedy = "Leave it out" + ", or set a `reference`" * STATISTICS[absent[0]].paired + "."
        message = f"no result in this table has {absent[0]!r}"
        raise display.refusal("key-unknown", message, remedy, "cell")
    if asked:
        layout.notes += cell_notes(asked)
    elif "sd" in shown:
        layout.notes.append("Mean ± standard deviation over repeats.")
    if "diff_interval" in asked:
        layout.notes += unpaired_notes(
            (own.bench, (own.model, own.reference or "")) for own in placed.values()
        )


def _sorted_rows(layout: TableLayout) -> list[Heading]:
    """By unrounded value within each row group. Rows without a number come last."""
    if (wanted := layout.settings.sort) is None:
        return list(layout.rows)
    columns = [*layout.columns, *layout.further]
    named = {" ".join(filter(None, (level.label for level in own))): own for own in columns}
    named |= {name_of(own): own for own in columns}
    if wanted not in named:
        message, remedy = f"no column is named {wanted!r}", did_you_mean(wanted, named)
        raise layout.display.refusal(INVALID, message, remedy, "sort")
    entries = {row: layout.entry(row, named[wanted]) for row in layout.rows}
    shown = {entry.cell.number.address.stat for entry in entries.values() if entry.cell.number}
    smallest_first = shown and shown <= {"rank_lo", "rank_hi", "p"}
    order = layout.settings.order or ("ascending" if smallest_first else None)

    def rank(row: Heading) -> tuple[Heading, bool, float]:
        value = numeric(entries[row].cell.number)
        ascending = order == "ascending" if order else entries[row].higher_is_better is False
        return layout.row_group(row), value is None, (value or 0) * (1 if ascending else -1)

    return sorted(layout.rows, key=rank)


def sorted_table(layout: TableLayout) -> Table:
    rows: Sequence[Heading] = _sorted_rows(layout)
    columns: Sequence[Heading] = [*layout.columns, *layout.further]
    body = [[layout.entry(row, column).cell for column in columns] for row in rows]
    dimensions = layout.down
    if not (rows and columns):
        return Table([], [])
    if layout.settings.transpose:
        body = [list(own) for own in zip(*body, strict=True)]
        rows, columns, dimensions = columns, rows, layout.across or ["bench"]
    labels = layout.settings.labels or {}
    corner = [
        labels.get(own, names_in(own)[0].replace("_", " ").capitalize()) for own in dimensions
    ]
    # A heading with fewer levels than the others stands on the lowest line.
    stacks = [[label] for label in corner]
    stacks += ([level.label for level in column if level.label] or [MISSING] for column in columns)
    depth = max(map(len, stacks))
    *groups, header = zip(*([""] * (depth - len(own)) + own for own in stacks), strict=True)
    lines: list[list[str | TableCell]] = [
        [*(level.label or MISSING for level in row), *[""] * (len(corner) - len(row)), *cells]
        for row, cells in zip(rows, body, strict=True)
    ]
    notes = [] if layout.settings.notes is False else layout.notes
    table = layout.cells.table(header, lines, *notes)
    return replace(table, groups=groups, stub=len(corner))
