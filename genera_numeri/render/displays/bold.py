"""Which cells of a table of scores are bold: the best, or all not shown to be worse."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from genera_numeri import limits
from genera_numeri.analysis.ranks import ranks_by
from genera_numeri.config.displays import BoldSettings
from genera_numeri.findings import listing
from genera_numeri.render.displays.display import Display, numeric
from genera_numeri.render.displays.layout import (
    INVALID,
    OF_BENCHES,
    Heading,
    PlacedCell,
    TableLayout,
    factors_of,
    names_in,
)

_BOLD_NOTES = {
    "best": "Bold: the best{}.",
    "not-worse": "Bold: the best{}, and all not shown to be worse (Holm, 5 %).",
}


def embolden(layout: TableLayout, given: bool | str | BoldSettings) -> None:
    display = layout.display
    bold = given if isinstance(given, BoldSettings) else BoldSettings()
    rule = given if isinstance(given, str) else bold.rule
    display.check("rule", [rule], _BOLD_NOTES, "bold")
    display.check("factor", bold.within or (), factors_of(display), "bold")
    contests = [rivals for rivals in _contests(layout, bold) if len(rivals) > 1]
    if not contests and not layout.cells.pending:
        message = "no two numbers in this table compete"
        remedy = "Set `within`, start `cell` with a score, or give a column `better`."
        raise display.refusal(INVALID, message, remedy, "bold")
    # Until every rival is measured, none is known to be the best.
    decided = [
        own
        for own in contests
        if not any(e.cell.number is None or e.cell.number.pending for e in own)
    ]
    for rivals in decided:
        pick = max if rivals[0].higher_is_better else min
        best = pick(rivals, key=lambda entry: numeric(entry.cell.number) or 0)
        close = _not_worse(display, rivals) if rule == "not-worse" else []
        for entry in rivals:
            if entry.cell.text == best.cell.text or entry.model in close:
                entry.cell = replace(entry.cell, bold=True)
    among = " of its group" * (len(contests) > len(_kinds(layout)))
    layout.notes.append(_BOLD_NOTES[rule].format(among))
    if not bold.reference:
        layout.notes.append("References do not compete.")
    if len(decided) < len(contests):
        layout.notes.append("Nothing is bold beside a pending rival.")


def _kind(layout: TableLayout, column: Heading, entry: PlacedCell) -> object:
    """Only numbers of one kind compete: those of one bench, or of one further column."""
    return column if column in layout.further or not entry.result else entry.result.bench.scope


def _kinds(layout: TableLayout) -> set[object]:
    entries = layout.entries.items()
    return {_kind(layout, c, own) for (_, c), own in entries if own.higher_is_better is not None}


def _contests(layout: TableLayout, bold: BoldSettings) -> list[list[PlacedCell]]:
    """Group the cells that compete with each other."""
    config = layout.display.study.config
    references = {config.reference, *(own.reference for own in config.models.values())}
    references = (references | {own.reference for own in config.benches.values()}) - {None}
    group_of = {name: own.reference or name for name, own in config.models.items()}
    by_reference = len({own.reference for own in config.models.values()} - {None}) > 1
    models_down = any(n not in OF_BENCHES for own in layout.down for n in names_in(own))
    contests: dict[object, list[PlacedCell]] = {}
    for (row, column), entry in layout.entries.items():
        measured = numeric(entry.cell.number) is not None
        if not (entry.higher_is_better is not None and measured) and not entry.cell.pending:
            continue
        if not bold.reference and entry.model in references:
            continue
        group: object
        if bold.within is not None:
            factors = config.models[entry.model].factors if entry.model else {}
            group = tuple(map(factors.get, bold.within))
        elif by_reference:
            group = layout.row_group(row), group_of.get(entry.model or "")
        else:
            group = layout.row_group(row), column if models_down else row
        # A further column beside benches in the rows holds a number of each bench.
        benches = [
            level for own, level in zip(layout.down, row, strict=True) if "bench" in names_in(own)
        ]
        apart = tuple(benches) if column in layout.further else ()
        contests.setdefault((_kind(layout, column, entry), group, apart), []).append(entry)
    return [own for own in contests.values() if any(e.higher_is_better is not None for e in own)]


def _not_worse(display: Display, rivals: Sequence[PlacedCell]) -> list[str]:
    """The rivals that could rank first among these. A computed number has no test."""
    if not (results := [entry.result for entry in rivals if entry.result]):
        return []
    cells = (entry.cell.number for entry in rivals)
    if len({number.address.versus for number in cells if number}) > 1:
        message = "these rivals are shown against other references, and no test compares that"
        remedy = 'Start `cell` with the score, set `within`, or use "best".'
        raise display.refusal(INVALID, message, remedy, "bold")
    bench, metric = results[0].bench, results[0].metric
    scores = {result.model: bench.scores[result.model] for result in results}
    if not (ranks := ranks_by(scores, metric, bench.test, fewest=2)):
        message = f"{bench.scope} has no test for every pair of {listing(scores)}"
        remedy = (
            f"It needs samples, counts or seeds, and at most {limits.RANKED_MODELS} rivals. "
            'Use "best" without them.'
        )
        raise display.refusal(INVALID, message, remedy, "bold")
    return [model for model, (best, _) in ranks.items() if best == 1]
