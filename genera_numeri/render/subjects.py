"""A bench's scores by subject."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from genera_numeri.render.displays.cells import Cells
from genera_numeri.render.table import Table
from genera_numeri.study.compute import Computation
from genera_numeri.study.scores import metrics_of
from genera_numeri.study.study import Study


def subject_table(
    study: Study, computation: Computation, name: str, models: Sequence[str] | None = None
) -> Table:
    """One row a subject and a last one for the whole bench, which must have subjects."""
    bench, cells = computation.benches[name], Cells(computation.ledger)
    metric, models = metrics_of(study, bench)[0], models or list(bench.provenance)

    def row(label: str, prefix: str) -> list[str]:
        scores = (cells.of_run(bench, prefix, model, metric) for model in models)
        return [label, cells.text(f"{prefix}.n"), *scores]

    subjects = [] if bench.subjects is None else np.unique(bench.subjects).tolist()
    rows = [row(subject.replace("_", " "), f"{name}.subject.{subject}") for subject in subjects]
    return cells.table(["Subject", "n", *map(study.label, models)], [*rows, row("All", name)])
