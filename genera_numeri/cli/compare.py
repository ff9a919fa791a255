"""`compare`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from genera_numeri.cli.output import Json, Strict, Style, Styled, report


def register(app: typer.Typer) -> None:
    app.command()(compare)


def compare(
    reference: Annotated[
        str, Argument(metavar="REFERENCE", help="A file, a folder or a quoted glob.")
    ],
    others: Annotated[list[str], Argument(metavar="OTHER...", help="What to hold against it.")],
    seed: Annotated[int, Option(metavar="N", help="Of the bootstrap.")] = 20261102,
    resamples: Annotated[int, Option(metavar="N", help="Of the bootstrap.")] = 10_000,
    metric: Annotated[str | None, Option(metavar="M", help="Default: the run's first.")] = None,
    task: Annotated[str | None, Option(metavar="T", help="Only this task or bench.")] = None,
    filter: Annotated[str | None, Option(metavar="F", help="Only this lm-eval filter.")] = None,
    margin: Annotated[
        float | None, Option(metavar="POINTS", help="Exit 0 only if equivalent within this.")
    ] = None,
    max_loss: Annotated[
        float | None, Option(metavar="POINTS", help="Exit 0 only if the loss is at most this.")
    ] = None,
    key: Annotated[
        Path | None, Option(metavar="FILE", help="An answer key, which also gives the subjects.")
    ] = None,
    style: Styled = Style.text,
    strict: Strict = False,
    json: Json = False,
) -> None:
    """Compare runs on the same questions, with paired statistics."""
    from genera_numeri.workflows.compare import compare

    work = partial(
        compare,
        reference,
        *others,
        seed=seed,
        resamples=resamples,
        metric=metric,
        task=task,
        filter=filter,
        margin=margin,
        max_loss=max_loss,
        key=key,
    )
    report(work, json, strict=strict, text=style.of)
