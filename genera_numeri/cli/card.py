"""`card check` and `card update`."""

from pathlib import Path
from typing import Annotated

import typer

from genera_numeri.cli.output import Json, Strict, report

File = Annotated[Path, typer.Argument(metavar="FILE", help="A Markdown card.")]
StudyFolder = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The study (default: the nearest at or above the card)."),
]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Check or update a Markdown model card.", rich_markup_mode=None)
    group.command()(check)
    group.command()(update)
    app.add_typer(group, name="card")


def check(
    file: File, study: StudyFolder = None, strict: Strict = False, json: Json = False
) -> None:
    """Hold marked values against the study, and the card's numbers against each other."""
    from genera_numeri.workflows.card import check_card

    report(lambda: check_card(file, study), json, strict=strict)


def update(file: File, study: StudyFolder = None, json: Json = False) -> None:
    """Rewrite the marked values and tables with the study's numbers."""
    from genera_numeri.workflows.card import update_card

    report(lambda: update_card(file, study), json)
