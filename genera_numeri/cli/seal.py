"""genera-numeri seal"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from genera_numeri.cli.output import Folder, Json, progress, report

if TYPE_CHECKING:
    from genera_numeri.workflows.seal import Sealed


def register(app: typer.Typer) -> None:
    app.command()(seal)


def seal(folder: Folder = Path(), json: Json = False) -> None:
    """Write SHA256SUMS and its companions."""

    def work() -> Sealed:
        from genera_numeri.workflows import seal

        with progress("Hashing") as advance:
            return seal.seal(folder, progress=advance)

    report(work, json)
