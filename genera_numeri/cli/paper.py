"""`paper check` and `paper build`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from genera_numeri.cli.output import Folder, Json, Strict, report


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Check or compile a study's LaTeX paper.", rich_markup_mode=None)
    group.command()(check)
    group.command()(build)
    app.add_typer(group, name="paper")


def check(folder: Folder = Path(), strict: Strict = False, json: Json = False) -> None:
    """Find undefined macros and stale, pending or typed numbers. Needs no TeX."""
    from genera_numeri.workflows.paper import check_paper

    report(lambda: check_paper(folder), json, strict=strict)


def build(
    folder: Folder = Path(),
    out: Annotated[
        Path | None,
        Option(metavar="PATH", help="A .pdf file, or a folder for it (default: DIR/out)."),
    ] = None,
    program: Annotated[
        str | None,
        Option("--with", metavar="NAME", help="latexmk or tectonic (default: the first found)."),
    ] = None,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="When to stop TeX (default: 300).")
    ] = None,
    json: Json = False,
) -> None:
    """Compile a copy of the paper with the numbers that the logs give now."""
    from genera_numeri.workflows.paper import build_paper

    report(lambda: build_paper(folder, out, program=program, timeout=timeout), json)
