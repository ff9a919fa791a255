"""The columns of a table of scores that are declared one by one, by a key or an expression."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from genera_numeri.config.displays import MODEL, TableColumn
from genera_numeri.findings import listing
from genera_numeri.keys import Key, Scope
from genera_numeri.ledger import Number, Provenance
from genera_numeri.render.displays.cells import STATISTICS, BenchResult
from genera_numeri.render.displays.layout import (
    INVALID,
    Heading,
    Level,
    PlacedCell,
    TableLayout,
    declared_columns,
    is_dimension,
    name_of,
)
from genera_numeri.render.table import TableCell
from genera_numeri.study.expressions import ExpressionError, evaluate


def add_columns(layout: TableLayout) -> None:
    for declared in declared_columns(layout.settings):
        if not is_dimension(declared):
            _add_column(layout, TableColumn(declared) if isinstance(declared, str) else declared)


class _RowNumbers(Mapping[str, Number]):
    """What an expression can name: a row's cells and their statistics, and then the ledger."""

    def __init__(self, layout: TableLayout, row: Heading) -> None:
        self.ledger, self.own = layout.display.ledger, dict[str, Number]()
        self.config = layout.display.study.config
        self.model = next(iter(layout.rows[row])) if len(layout.rows[row]) == 1 else None
        references = {self.config.models[model].reference for model in layout.rows[row]} - {None}
        self.reference = self.config.reference
        if references:
            self.reference = references.pop() if len(references) == 1 else None
        for column in (*layout.columns, *layout.further):
            name, entry = name_of(column), layout.entry(row, column)
            found = {name: entry.cell.number}
            if (result := entry.result) and column not in layout.further:
                found = {name: result.number(self.ledger, "score")}
                for stat in (*STATISTICS, "lo", "hi", "diff_lo", "diff_hi", "rank_lo", "rank_hi"):
                    found[f"{name}.{stat}"] = result.number(self.ledger, stat)
                for metric in (result.metric, *result.bench.scores[result.model]):
                    other = replace(result, metric=metric)
                    found[f"{name}.{metric}"] = other.number(self.ledger, "score")
            self.own |= {key: number for key, number in found.items() if number}

    def __getitem__(self, key: str) -> Number:
        names = {"_model_": self.model, "_reference_": self._reference_in(key)}
        filled = re.sub("_model_|_reference_", lambda found: names[found[0]] or "", key)
        return self.own.get(key) or self.ledger[filled]

    def _reference_in(self, key: str) -> str | None:
        """A bench may have a reference of its own, which is then that of its suites too."""
        name = key.partition(".")[0]
        suite = self.config.suites.get(name)
        bench = self.config.benches.get(suite.benches[0] if suite else name)
        return (bench and bench.reference) or self.reference

    def __iter__(self) -> Iterator[str]:
        return iter(self.own)

    def __len__(self) -> int:
        return len(self.own)


def _add_column(layout: TableLayout, column: TableColumn) -> None:
    display, made = layout.display, dict[Heading, TableCell]()
    several = any(len(models) > 1 for models in layout.rows.values())
    if several and MODEL in column.key + column.value:
        message = f"a row has several models, so {MODEL} stands for none"
        remedy = "Give `value` an expression over the names of the columns."
        raise display.refusal(INVALID, message, remedy, "columns")
    if column.value or "{reference}" in column.key:
        label, made = column.label or column.value or column.key, _computed(layout, column)
    else:
        keyed = display.column(column, "columns")
        label = keyed.label or ""
        for row, models in layout.rows.items():
            made[row] = display.cell(layout.cells, keyed, next(iter(models)))
    layout.further.append(heading := (Level((-1, len(layout.further)), label, label),))
    for row, cell in made.items():
        model, *others = layout.rows[row]
        result, higher = None, None if column.better is None else column.better == "higher"
        # A score under another name keeps its direction and its tests.
        if (key := cell.number and cell.number.address) and not (key.stat or key.versus):
            bench = display.computation.analyses.get(key.scope)
            if bench and key.metric and key.model == model and higher is None:
                result = BenchResult(bench, model, key.metric)
                higher = result.higher_is_better
        layout.entries[row, heading] = PlacedCell(cell, None if others else model, result, higher)


def _computed(layout: TableLayout, column: TableColumn) -> dict[Heading, TableCell]:
    """Evaluate a column in each row that has its numbers. One row at least must have them."""
    written = column.value or column.key
    # Braces are no part of an expression, and a model's name need not be a valid one.
    expression = written.replace(MODEL, "_model_").replace("{reference}", "_reference_")
    made, unknown = {}, (-1, "")
    for row in layout.rows:
        numbers = _RowNumbers(layout, row)
        try:
            made[row] = _evaluated(expression, Key(Scope("tables", written), name_of(row)), numbers)
        except ExpressionError as failure:
            if failure.code != "key-unknown":
                message = f"{written!r} in the row {name_of(row)}: {failure}"
                refusal = layout.display.refusal(failure.code, message, failure.remedy, "columns")
                raise refusal from None
            # The fullest row lacks only what is really wrong.
            unknown = max(unknown, (len(numbers), str(failure)))
    if not made and layout.rows:
        cause = unknown[1].replace("_model_", MODEL).replace("_reference_", "{reference}")
        names = listing(name_of(own) for own in (*layout.columns, *layout.further))
        remedy = f'The columns are {names or "none"}. Write an odd name as key("a-b").'
        raise layout.display.refusal("key-unknown", f"{written!r}: {cause}", remedy, "columns")
    reference = layout.display.study.config.reference
    peers = [*(made[row] for row in made if reference in layout.rows[row]), *made.values()]
    signed = [name for name, own in STATISTICS.items() if own.sign]
    return {
        row: layout.cells.of(
            number, column.digits, sign=column.sign or number.address.stat in signed, peers=peers
        )
        for row, number in made.items()
    }


def _evaluated(expression: str, key: Key, numbers: _RowNumbers) -> Number:
    result = evaluate(expression, numbers)
    if result.is_key:
        return result.inputs[0]
    if isinstance(result.value, bool) or not result.inputs:
        message = "it is not a number that follows from the study"
        raise ExpressionError(message, "Calculate with the names of columns, or with keys.")
    if result.unlike:
        message = f"{' and '.join(own.key for own in result.unlike)} are on different scales"
        raise ExpressionError(message, "Convert one of them, as in `100 * KEY`.")
    provenance = Provenance.joined(number.provenance for number in result.inputs)
    return Number(key, result.value, "", expression, provenance)
