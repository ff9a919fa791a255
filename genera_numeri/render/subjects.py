"""A bench's scores by subject."""

from __future__ import annotations

import numpy as np

from genera_numeri.render.rounding import MISSING, shown
from genera_numeri.render.table import Table
from genera_numeri.study.compute import Computation
from genera_numeri.study.scores import metrics_of
from genera_numeri.study.study import Study


def subject_table(study: Study, computation: Computation, name: str) -> Table:
    """One row a subject and a last one for the whole bench, which must have subjects."""
    bench, ledger = computation.benches[name], computation.ledger
    metric = metrics_of(study, bench)[0]

    def row(label: str, prefix: str) -> list[str]:
        keys = [f"{prefix}.n", *(f"{prefix}.{model}.{metric}" for model in bench.provenance)]
        return [label, *(shown(ledger[key]) if key in ledger else MISSING for key in keys)]

    subjects = [] if bench.subjects is None else np.unique(bench.subjects).tolist()
    rows = [row(subject.replace("_", " "), f"{name}.subject.{subject}") for subject in subjects]
    return Table(["Subject", "n", *map(study.label, bench.provenance)], [*rows, row("All", name)])
