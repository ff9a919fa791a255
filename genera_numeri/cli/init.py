"""`init`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from genera_numeri.cli.output import Json, progress, report

if TYPE_CHECKING:
    from genera_numeri.workflows.init import Draft


def register(app: typer.Typer) -> None:
    app.command()(init)


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="The folder of logs.")] = Path(),
    reference: Annotated[
        str | None,
        typer.Option("--reference", metavar="NAME", help="The model to compare the others with."),
    ] = None,
    macros: Annotated[
        Path | None,
        typer.Option("--macros", metavar="FILE", help="A frozen macro file to match by value."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="Default: DIR/numbers.toml.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    json: Json = False,
) -> None:
    """Draft numbers.toml from the logs in a folder."""
    from genera_numeri.workflows.init import init

    def work() -> Draft:
        with progress("Reading") as advance:
            return init(
                folder, reference=reference, macros=macros, out=out, force=force, progress=advance
            )

    report(work, json)
