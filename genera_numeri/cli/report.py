"""`report`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from genera_numeri.cli import output
from genera_numeri.cli.output import Folder, Json, NoHash
from genera_numeri.cli.verify import Fingerprint

if TYPE_CHECKING:
    from genera_numeri.workflows.report import Report


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The HTML file to write.")],
    folder: Folder = Path(),
    fingerprint: Fingerprint = None,
    no_hash: NoHash = False,
    json: Json = False,
) -> None:
    """Verify a bundle, and write the verdict and every number as one offline page."""
    output.report(lambda: _run(folder, out, fingerprint, no_hash), json)


def _run(folder: Path, out: Path, fingerprint: str | None, no_hash: bool) -> Report:
    from genera_numeri.workflows.report import report

    with output.progress("Verifying") as advance:
        return report(
            folder, out, fingerprint=fingerprint, hash_models=not no_hash, progress=advance
        )
