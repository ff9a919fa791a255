"""Seal a redacted copy of a bundle, once it has been shown to give the same numbers."""

from __future__ import annotations

import getpass
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from genera_numeri.bundle.paths import CHECKSUMS, REDACTION
from genera_numeri.bundle.publishing import Copy, copy_redacted, scan
from genera_numeri.bundle.redaction import Redactor, parse_rules
from genera_numeri.bundle.sealing import make_seal
from genera_numeri.bundle.survey import survey
from genera_numeri.bundle.walk import is_sealed_folder
from genera_numeri.config.bundle import Bundle
from genera_numeri.files import Progress, write_files
from genera_numeri.findings import (
    Finding,
    InputError,
    UsageError,
    counted,
    error,
    errors_in,
    gathering,
    has_errors,
    listing,
    warning,
)
from genera_numeri.render.latex import generated_files, macro_body
from genera_numeri.study.compute import Computation, compute
from genera_numeri.study.study import Study, has_study, open_study
from genera_numeri.workflows.scope import paper_audit
from genera_numeri.workflows.seal import Sealed, open_bundle


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Published(Sealed):
    copy: Copy
    macros: int | None
    """How many the self-test regenerated; None with no numbers.toml."""

    def details(self) -> dict[str, Any]:
        redaction = {"redacted": self.copy.redacted, "replacements": self.copy.replacements}
        return {**super().details(), **redaction, "self_test": self.macros}

    def remarks(self) -> list[str]:
        lines = [f"Redacted {counted(len(self.copy.redacted), 'file')}; see {REDACTION}."]
        if self.macros is not None:
            lines.append(f"Self-test: the copy gives the same {counted(self.macros, 'macro')}.")
        return lines


def publish(
    folder: str | Path,
    out: str | Path,
    *,
    redact: Sequence[str] = (),
    progress: Progress | None = None,
) -> Published:
    """Write a sealed copy to `out`, whole or not at all. `redact` holds rules `NAME=TEXT`."""
    rules = parse_rules(redact)
    root, settings = open_bundle(folder)
    destination = _destination(root, settings, out)
    study = open_study(root) if has_study(root) else None
    found = survey(root, settings, progress)
    scanned = scan(root, found, settings)
    original = _original(study) if study else None
    stale = _stale_paper(study, original) if study and original else []
    # A folder just under the top, such as /data, is too ordinary a text to stand for the bundle.
    places = {root, Path(os.path.abspath(folder))}
    rules = {str(place): "BUNDLE" for place in places if len(place.parts) > 2} | rules
    declared = {*study.config.models, *study.config.benches} if study else set()
    redactor = Redactor(rules, {*scanned.users, *_login()} - declared)

    with _staging(destination) as staging:
        copy = copy_redacted(found, scanned, redactor, staging, progress)
        entries = [
            replace(x, licence=x.licence or settings.licence) if x.path == REDACTION else x
            for x in copy.entries
        ]
        seal = make_seal(staging, entries, found.large, settings.licence)
        write_files({staging / name: data for name, data in seal.companions.items()})
        if study and original:
            _self_test(study, original, staging)
        # Last of all, so that a folder left by a killed run does not look sealed.
        write_files({staging / CHECKSUMS: seal.checksums})
    untested = warning("no-self-test", "there is no numbers.toml, so no number was regenerated")
    return Published(
        findings=(
            *found.findings,
            *copy.findings,
            *seal.findings,
            *stale,
            *[untested] * (not study),
        ),
        folder=root,
        destination=Path(out),
        seal=seal,
        entries=entries,
        large=found.large,
        changes=found.changes,
        copy=copy,
        macros=len(original.ledger.macros) if original else None,
    )


def _destination(root: Path, settings: Bundle, out: str | Path) -> Path:
    path = Path(os.path.realpath(os.path.expanduser(out)))
    if os.path.lexists(path) and (not os.path.isdir(path) or os.listdir(path)):
        remedy = "Name a new or empty folder, or delete this one first."
        raise UsageError(error("out-not-empty", "--out would overwrite this", out, remedy=remedy))
    if path.is_relative_to(root) and is_sealed_folder(path.relative_to(root), settings):
        message = "the copy would become part of the bundle that it copies"
        remedy = "Name a folder outside the bundle, or under its out/."
        raise UsageError(error("out-inside", message, out, remedy=remedy))
    return path


def _login() -> list[str]:
    # A container's user may have no name.
    with suppress(KeyError, OSError, ImportError):
        return [getpass.getuser()]
    return []


@contextmanager
def _staging(destination: Path) -> Iterator[Path]:
    staging = destination.with_name(f".{destination.name[:100]}.{os.getpid()}.partial")
    try:
        staging.mkdir(parents=True)
        try:
            yield staging
            # Windows renames no folder onto another.
            with suppress(FileNotFoundError):
                destination.rmdir()
            staging.rename(destination)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as failure:
        message = f"the copy cannot be written: {failure.strerror or failure}"
        remedy = "Free some space, or name a new folder inside one that you can write to."
        raise InputError(error("write-failed", message, destination, remedy=remedy)) from None


def _original(study: Study) -> Computation:
    computation = compute(study)
    if faults := _errors(computation):
        message = "the study has errors, so no copy of it can pass the self-test"
        raise InputError(*faults, error("self-test", message, remedy="Mend them and seal again."))
    return computation


def _stale_paper(study: Study, computation: Computation) -> list[Finding]:
    """The copy may be right in every byte, and still hold a paper that a reader cannot verify."""
    findings: list[Finding] = []
    with gathering(findings):
        audit = paper_audit(study, computation.ledger, generated_files(study, computation))
        findings += audit.findings if audit else ()
    if not has_errors(findings):
        return []
    message = "the paper does not agree with the logs, so `verify` will fail on the copy"
    remedy = "Run `genera-numeri paper check`, mend what it finds, and seal again."
    return [warning("paper-stale", message, study.paper_folder, remedy=remedy)]


def _self_test(study: Study, original: Computation, staging: Path) -> None:
    remedy = (
        "Check that [bundle] takes in every file that the study reads, "
        "and name in `[bundle] verbatim` a file that redaction spoils."
    )
    try:
        copy = open_study(staging, _moved(os.environ, study.folder, staging))
        again = compute(copy)
        faults = _errors(again)
    except InputError as failure:
        faults = list(failure.findings)
    if faults:
        message = "the copy cannot regenerate the numbers, so nothing was sealed"
        shown = (_as_in_original(fault, staging, study.folder) for fault in faults)
        raise InputError(*shown, error("self-test", message, remedy=remedy))
    before, after = _outputs(study, original), _outputs(copy, again)
    if differing := [x for x in {**before, **after} if before.get(x) != after.get(x)]:
        message = f"the copy gives another {listing(differing)}, so nothing was sealed"
        raise InputError(error("self-test", message, remedy=remedy))


def _errors(computation: Computation) -> list[Finding]:
    return errors_in(computation.ledger.findings)


def _outputs(study: Study, computation: Computation) -> dict[str, object]:
    macros = computation.ledger.macros.items()
    values = {f"\\{name}": (macro.number.value, macro_body(macro)) for name, macro in macros}
    return {**values, **generated_files(study, computation)}


def _moved(environ: Mapping[str, str], root: Path, staging: Path) -> dict[str, str]:
    """Roots inside the bundle move with it. A reader has none of the others."""
    places = {name: Path(os.path.realpath(value)) for name, value in environ.items() if value}
    return {
        name: str(staging / place.relative_to(root))
        for name, place in places.items()
        if place.is_relative_to(root)
    }


def _as_in_original(finding: Finding, staging: Path, root: Path) -> Finding:
    file = finding.file and finding.file.replace(str(staging), str(root))
    message = f"in the copy, {finding.message.replace(str(staging) + os.sep, '')}"
    return replace(finding, file=file, message=message)
