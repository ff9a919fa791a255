"""`verify`: the bundle is complete, its numbers follow from its logs, and its paper has them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from genera_numeri.bundle.integrity import check_integrity
from genera_numeri.bundle.paths import settings_without_study
from genera_numeri.files import Progress
from genera_numeri.findings import Finding, InputError, error, gathering
from genera_numeri.ledger import Ledger
from genera_numeri.study.acknowledge import acknowledged, unused_acknowledgements
from genera_numeri.study.compute import compute
from genera_numeri.study.study import absolute, has_study, open_study
from genera_numeri.workflows.signatures import add_signature, check_signatures

if TYPE_CHECKING:
    from genera_numeri.workflows.verification import Verification


def verify(
    folder: str | Path = ".",
    *,
    out: str | Path | None = None,
    fingerprint: str | None = None,
    hash_models: bool = True,
    large_files: bool = False,
    signers: Sequence[str | Path] = (),
    replications: Sequence[str | Path] = (),
    write: bool = True,
    environ: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> Verification:
    """Check a bundle. Its faults are the result's findings; only a wrong argument raises.

    `large_files` also checks SHA256SUMS.models. `environ` holds the THOR_* roots. `signers` are
    files of trusted SSH keys, and `replications` are folders that `measure` wrote.
    """
    environ = os.environ if environ is None else environ
    bundle = absolute(folder)
    if not os.path.isdir(bundle):
        remedy = "Name the folder that holds SHA256SUMS."
        raise InputError(error("folder-missing", "there is no such folder", folder, remedy=remedy))
    findings: list[Finding] = []
    folders = list(dict.fromkeys(map(absolute, replications)))
    signatures = check_signatures([bundle, *folders], list(map(absolute, signers)), findings)
    signature = signatures[bundle]
    trusted = signature.trusted_sha256 if signature else None
    study = computation = None
    if has_study(bundle):
        with gathering(findings):
            study = open_study(bundle, environ)
            # These modules take a tenth of a second to load, in which the workers can read.
            load = partial(import_module, "genera_numeri.workflows.verification")
            computation = compute(study, progress, meanwhile=load)
    from genera_numeri.workflows import verification
    from genera_numeri.workflows.coverage import Coverage
    from genera_numeri.workflows.outputs import DEFAULT_OUT, out_folder

    target = out_folder(bundle, out, environ)
    sources = [study.text.source, *computation.sources] if study and computation else []
    integrity = check_integrity(
        bundle,
        study.config.bundle if study else settings_without_study(bundle),
        known={source.path: source.sha256 for source in sources},
        fingerprint=trusted if fingerprint is None else fingerprint,
        models=large_files,
        skip=[*folders, *([] if fingerprint or trusted else [target])],
        progress=progress,
    )
    findings += integrity.findings
    coverage = Coverage.of_integrity(integrity, fingerprint is not None, signed=bool(trusted))
    add_signature(coverage, "the bundle", signature, bool(signers))
    replicated = []
    if folders:
        # This loads all of `measure`, which most readers have no use for.
        from genera_numeri.workflows.replications import check_replications

        replicated = check_replications(study, computation, folders, signatures, coverage, findings)
    files: dict[str, str] = {}
    audit = None
    if study and computation:
        findings += computation.ledger.findings
        findings += verification.uncovered(study, computation, integrity, sources)
        files, audit = verification.check_study(study, computation, coverage, findings)
        coverage.add_models(study, hash_models, findings, progress)
    elif has_study(bundle):
        coverage.unchecked.append("any number: numbers.toml cannot be read")
    else:
        files = verification.check_loose_logs(bundle, target, coverage, findings)
    coverage.account_copies(files.values())
    sealed_files = coverage.close()
    if target == bundle / DEFAULT_OUT:
        # A figure that a card links is sealed there, and needs no writing if it is unchanged.
        files = {n: t for n, t in files.items() if not coverage.is_sealed_as(target / n, t)}
    written = (
        verification.write_outputs(bundle, target, files, integrity, findings) if write else ()
    )
    if study and computation and computation.complete:
        findings += [*unused_acknowledgements(study, findings)]
    return verification.Verification(
        findings=acknowledged(study, findings),
        established=computation is not None and verification.has_results(computation.ledger),
        folder=bundle,
        checked=tuple(coverage.checked),
        unchecked=tuple(coverage.unchecked),
        sealed_files=sealed_files,
        fingerprint=integrity.fingerprint,
        ledger=computation.ledger if computation else Ledger({}),
        written=written,
        study=study,
        computation=computation,
        integrity=integrity,
        audit=audit,
        signature=signature,
        replicated=tuple(replicated),
    )
