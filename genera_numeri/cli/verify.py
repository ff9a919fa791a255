"""`verify` and `report`; and `--bundle`, which is `verify` with folders from the environment."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from genera_numeri.cli.output import Folder, Json, NoHash, Out, Strict, progress, report, wrapped
from genera_numeri.version import __version__

if TYPE_CHECKING:
    from genera_numeri.render.result import Result
    from genera_numeri.workflows.verification import Verification


Fingerprint = Annotated[
    str | None, typer.Option(metavar="SHA256", help="Fail unless the bundle has this fingerprint.")
]
Signers = Annotated[
    list[Path] | None,
    typer.Option("--signer", metavar="FILE", help="Fail unless this SSH public key has signed."),
]
Replications = Annotated[
    list[Path] | None,
    typer.Option("--replication", metavar="DIR", help="Check this output of `measure` too."),
]


def register(app: typer.Typer) -> None:
    app.callback(invoke_without_command=True)(root)
    app.command()(verify)
    app.command("report")(write_report)


def root(
    context: typer.Context,
    bundle: Annotated[
        bool, typer.Option("--bundle", help="Verify THOR_BUNDLE_DIR, or else this folder.")
    ] = False,
    no_hash: NoHash = False,
    fingerprint: Fingerprint = None,
    strict: Strict = False,
    json: Json = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Regenerate every number of a paper from its raw logs, and prove the bundle complete.

    audit, compare and rank need no configuration. init starts a study, and verify checks one.
    """
    if version:
        print(f"genera-numeri {__version__}")
        raise typer.Exit()
    if command := context.invoked_subcommand:
        if bundle or no_hash or fingerprint or strict or json:
            context.fail(f"Options before {command!r} go with --bundle; put its own after it")
        return
    if not bundle:
        context.fail("Give a command, such as `verify`, or --bundle")
    report(
        lambda: _run(None, None, fingerprint, no_hash, False),
        json,
        strict=strict,
        text=_with_warnings,
    )


def verify(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="The bundle.")] = None,
    out: Out = None,
    fingerprint: Fingerprint = None,
    no_hash: NoHash = False,
    models: Annotated[bool, typer.Option("--models", help="Check SHA256SUMS.models too.")] = False,
    signers: Signers = None,
    replications: Replications = None,
    strict: Strict = False,
    json: Json = False,
) -> None:
    """Check a bundle: its bytes, every number, and its paper."""
    report(
        lambda: _run(folder, out, fingerprint, no_hash, models, signers, replications),
        json,
        strict=strict,
        text=_text,
    )


def _run(
    folder: Path | None,
    out: Path | None,
    fingerprint: str | None,
    no_hash: bool,
    models: bool,
    signers: list[Path] | None = None,
    replications: list[Path] | None = None,
) -> Verification:
    from genera_numeri.workflows.verify import verify

    with progress("Verifying") as advance:
        return verify(
            folder or os.environ.get("THOR_BUNDLE_DIR") or ".",
            out=out,
            fingerprint=fingerprint,
            hash_models=not no_hash,
            large_files=models,
            signers=signers or (),
            replications=replications or (),
            progress=advance,
        )


def _text(result: Verification) -> str:
    return wrapped(str(result), sys.stdout)


def _with_warnings(result: Verification) -> str:
    from genera_numeri.render.latex import warning_lines

    return "\n".join([*warning_lines(result.ledger), _text(result)])


def write_report(
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The HTML file to write.")],
    folder: Folder = Path(),
    fingerprint: Fingerprint = None,
    no_hash: NoHash = False,
    signers: Signers = None,
    replications: Replications = None,
    json: Json = False,
) -> None:
    """Verify a bundle, and write the verdict and every number as one offline page."""

    def work() -> Result:
        from genera_numeri.workflows.report import report

        with progress("Verifying") as advance:
            return report(
                folder,
                out,
                fingerprint=fingerprint,
                hash_models=not no_hash,
                signers=signers or (),
                replications=replications or (),
                progress=advance,
            )

    report(work, json)
