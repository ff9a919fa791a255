"""`report`: a verification, and everything that it computed, as one HTML file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from genera_numeri.files import Progress, from_here, output_kind
from genera_numeri.findings import UsageError, error, has_errors
from genera_numeri.render.report.page import VerdictSection, page
from genera_numeri.render.report.results import Results, results_of
from genera_numeri.render.result import Block, Result
from genera_numeri.study.study import absolute
from genera_numeri.workflows.outputs import write_inside
from genera_numeri.workflows.verification import Verification
from genera_numeri.workflows.verify import verify


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Report(Result):
    verification: Verification
    path: Path

    def details(self) -> dict[str, Any]:
        return {**self.verification.details(), "written": [str(self.path)]}

    def blocks(self) -> list[Block]:
        return [f"Wrote {from_here(self.path)}", self.verification.verdict]


def report(
    folder: str | Path,
    out: str | Path,
    *,
    fingerprint: str | None = None,
    hash_models: bool = True,
    signers: Sequence[str | Path] = (),
    replications: Sequence[str | Path] = (),
    environ: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> Report:
    """Verify a bundle and write `out`, and nothing else. A bundle that fails gets a report too."""
    bundle = absolute(folder)
    path = absolute(out, bundle)
    _check_target(path)
    verification = verify(
        bundle,
        out=path,
        fingerprint=fingerprint,
        hash_models=hash_models,
        signers=signers,
        replications=replications,
        write=False,
        environ=environ,
        progress=progress,
    )
    if verification.integrity and verification.integrity.covers(path):
        raise _refusal("the report would replace a sealed file", path)
    verdict = VerdictSection(
        verification.status,
        verification.verdict,
        verification.checked,
        verification.unchecked,
        verification.findings,
        verification.fingerprint,
    )
    title = (verification.study and verification.study.config.title) or bundle.name
    write_inside(bundle, {path: page(title, verdict, _results(verification))})
    return Report(
        findings=verification.findings,
        established=verification.established,
        verification=verification,
        path=path,
    )


def _results(verification: Verification) -> Results | None:
    """The results to show. None if a sealed file has changed or the ledger is incomplete."""
    study, computation = verification.study, verification.computation
    integrity, audit = verification.integrity, verification.audit
    if not (study and computation and computation.complete and integrity):
        return None
    if integrity.covered and has_errors(integrity.findings):
        return None
    return results_of(study, computation, audit.uses if audit else {})


def _check_target(path: Path) -> None:
    """Refuse an output such as `--out numbers.toml` before the work is done."""
    if os.path.isdir(path):
        raise _refusal("this is a folder, and the report is one file", path)
    if os.path.isfile(path) and path.stat().st_size and output_kind(path) != "page":
        raise _refusal("the report would replace a file that is no earlier report", path)


def _refusal(message: str, path: Path) -> UsageError:
    remedy = "Give --out another name, such as report.html."
    return UsageError(error("write-refused", message, path, remedy=remedy))
