"""Who has signed the bundles of a verification, by the keys that the reader trusts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from genera_numeri.bundle.paths import SIGNATURE
from genera_numeri.bundle.signature import Signature, Signer, check_signature, read_signer
from genera_numeri.findings import Finding, error, warning

if TYPE_CHECKING:
    from genera_numeri.workflows.coverage import Coverage


def signature_json(signature: Signature | None) -> dict[str, str | None] | None:
    return {"key": signature.key, "signer": signature.name} if signature else None


def check_signatures(
    bundles: Sequence[Path], files: Sequence[Path], findings: list[Finding]
) -> dict[Path, Signature | None]:
    """Check each bundle's signature against the `files` of trusted keys."""
    signers = [read_signer(file, bundles) for file in files]
    signatures = {bundle: check_signature(bundle, signers, findings) for bundle in bundles}
    findings += _unmatched(signers, signatures)
    return signatures


def _unmatched(
    signers: Sequence[Signer], signatures: Mapping[Path, Signature | None]
) -> Iterator[Finding]:
    """Each file of keys must have signed the study or a replication."""
    present = {folder: own for folder, own in signatures.items() if own}
    matched = {path for own in present.values() for path in own.signers}
    unmatched = [signer for signer in signers if signer.path not in matched]
    for signer in unmatched:
        if not present:
            message = f"there is no {SIGNATURE}, so nothing shows that this signer sealed anything"
            remedy = "Get the signed bundle, or ask its author to run `seal --sign KEY`."
            yield error("signature-missing", message, signer.path, remedy=remedy)
            continue
        yield error(
            "signer-differs",
            "no key that this file allows has signed what is being verified",
            signer.path,
            found=", ".join(own.key or "no valid signature" for own in present.values()),
            remedy="Check that the key and the bundle are both from the person you mean.",
        )
    for folder, own in present.items() if signers and not unmatched else ():
        if own.key and not own.name:
            message = f"this is signed with {own.key}, which no --signer lists"
            remedy = "Pass that key too."
            yield warning("signer-unknown", message, folder / SIGNATURE, remedy=remedy)


def add_signature(coverage: Coverage, what: str, signature: Signature | None, asked: bool) -> None:
    if signature and signature.name:
        coverage.checked.append(f"the signature of {what}, by {signature}")
    elif signature:
        key = f", made with {signature.key}" if signature.key else ""
        coverage.unchecked.append(
            f"the signature of {what}{key}: pass --signer with a key from outside the bundle"
        )
    elif asked:
        coverage.unchecked.append(f"who sealed {what}: it is not signed")
