"""`read`."""

from __future__ import annotations

from typing import Annotated

import typer

from genera_numeri.cli.output import Json, Strict, Style, Styled, report


def register(app: typer.Typer) -> None:
    app.command()(read)


def read(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file, a folder or a quoted glob.")],
    style: Styled = Style.text,
    strict: Strict = False,
    json: Json = False,
) -> None:
    """Show what the tool sees in a file."""
    from genera_numeri.workflows.read import read

    report(lambda: read(file), json, strict=strict, text=style.of)
