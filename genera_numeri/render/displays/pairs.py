"""The table of pairs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from genera_numeri.config.displays import TableSettings
from genera_numeri.render.displays.cells import Cells
from genera_numeri.render.displays.selection import Selection
from genera_numeri.render.rounding import MISSING
from genera_numeri.render.table import Table

_LABELS = {
    "changed_percent": "Changed %",
    "changed": "Changed",
    "flips": "Flips %",
    "lost": "Lost",
    "gained": "Gained",
    "kl": "KL",
    "diff": "Diff",
    "diff_interval": "95 % interval",
    "cluster_diff_interval": "By subject",
    "tango_interval": "Tango",
    "ratio": "Ratio",
    "ratio_interval": "Ratio interval",
    "percent": "% of reference",
    "p": "p",
    "holm": "Holm p",
    "verdict": "Margin",
    "gate": "Gate",
}
_DEFAULT = ("changed_percent", "flips", "kl", "diff", "diff_interval", "p", "holm")
_SIGNED = ("diff", "diff_interval", "cluster_diff_interval", "tango_interval")


def pair_table(selection: Selection, settings: TableSettings) -> Table:
    """A bench or a reference that all rows share goes in a note."""
    selection.check("figure of a pair", settings.values or (), _LABELS, "values")
    cells, pairs, label = Cells(selection.ledger), selection.pairs(), selection.study.label
    columns, notes = [], []
    if len({scope.prefix for scope, _ in pairs}) > 1:
        columns.append(["Bench", *(scope.label for scope, _ in pairs)])
    else:
        notes.append(f"On {pairs[0][0].label}.")
    columns.append(["Model", *(label(pair[0]) for _, pair in pairs)])
    if len({pair[1] for _, pair in pairs}) > 1:
        columns.append(["Against", *(label(pair[1]) for _, pair in pairs)])
    else:
        notes.append(f"Against {label(pairs[0][1][1])}.")
    prefixes = [scope.pair_prefix(pair) for scope, pair in pairs]
    for name in settings.values or (*_DEFAULT, "verdict", "gate"):
        if name == "holm":
            made = list(_holm(selection, cells, prefixes))
        else:
            made = [[_LABELS[name], *(_cell(cells, prefix, name) for prefix in prefixes)]]
        made = [column for column in made if set(column[1:]) != {MISSING}]
        if settings.values and not made:
            remedy = "Declare a family for it." if name == "holm" else "Leave it out."
            message = f"none of these pairs has {name!r}"
            raise selection.refusal("key-unknown", message, remedy, "values")
        columns += made
    header, *rows = zip(*columns, strict=True)
    unadjusted = ["Intervals are unadjusted."] if _LABELS["diff_interval"] in header else []
    return cells.table(header, rows, *filter(None, [" ".join(notes)]), *unadjusted)


def _cell(cells: Cells, prefix: str, name: str) -> str:
    if name.endswith("_interval"):
        return cells.interval(f"{prefix}.{name.removesuffix('interval')}", sign=name in _SIGNED)
    return cells.text(f"{prefix}.{name}", sign=name in _SIGNED)


def _holm(selection: Selection, cells: Cells, prefixes: Sequence[str]) -> Iterator[list[str]]:
    """One column for each family that holds one of the pairs."""
    chosen = selection.settings.family
    families = [
        family
        for family in (selection.study.config.families if chosen is None else [chosen])
        if any(f"{prefix}.holm.{family}" in cells.ledger for prefix in prefixes)
    ]
    for family in families:
        label = _LABELS["holm"] + (f" ({family})" if len(families) > 1 else "")
        yield [label, *(cells.text(f"{prefix}.holm.{family}") for prefix in prefixes)]
