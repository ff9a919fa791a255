"""Writing SHA256SUMS and its companions."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from genera_numeri.bundle.checksums import LIST_BYTES, format_checksums
from genera_numeri.bundle.inventory import Entry, format_inventory
from genera_numeri.bundle.paths import (
    CHECKSUMS,
    INVENTORY,
    MODEL_CHECKSUMS,
    THIRD_PARTY,
    link_fault,
)
from genera_numeri.bundle.third_party import MARK, format_third_party
from genera_numeri.files import read_bytes, write_files
from genera_numeri.findings import Finding, InputError, note


@dataclass(frozen=True)
class Seal:
    fingerprint: str
    files: int
    """The lines of SHA256SUMS."""
    bytes: int
    findings: tuple[Finding, ...] = ()


def write_seal(root: Path, entries: Sequence[Entry], large: Collection[str], licence: str) -> Seal:
    """Write the lists for these entries. SHA256SUMS takes its place last."""
    shipped = [entry for entry in entries if entry.shipped]
    small = [entry for entry in shipped if entry.path not in large]
    own_notices = authors_third_party(root)
    companions = {
        INVENTORY: format_inventory(entries).encode(),
        THIRD_PARTY: own_notices or format_third_party(entries, licence).encode(),
    }
    if large:
        hashes = {entry.path: entry.sha256 for entry in shipped if entry.path in large}
        companions[MODEL_CHECKSUMS] = format_checksums(hashes).encode()
    hashes = {entry.path: entry.sha256 for entry in small}
    hashes |= {name: hashlib.sha256(data).hexdigest() for name, data in companions.items()}
    checksums = format_checksums(hashes).encode()
    # `write_files` renames in the reverse of this order.
    write_files({root / name: data for name, data in {CHECKSUMS: checksums, **companions}.items()})
    if not large:
        (root / MODEL_CHECKSUMS).unlink(missing_ok=True)
    message = "this file was not generated, so it is sealed as it is"
    kept = note(
        "third-party-kept", message, root / THIRD_PARTY, remedy="Delete it to get a new one."
    )
    return Seal(
        hashlib.sha256(checksums).hexdigest(),
        len(hashes),
        sum(entry.bytes or 0 for entry in small) + sum(map(len, companions.values())),
        (kept,) if own_notices else (),
    )


def authors_third_party(root: Path) -> bytes | None:
    """A THIRD_PARTY.md that a person wrote, which may say more than the inventory does."""
    if not os.path.lexists(root / THIRD_PARTY):
        return None
    if fault := link_fault(root, THIRD_PARTY):
        raise InputError(fault)
    data = read_bytes(root / THIRD_PARTY, LIST_BYTES)
    return None if MARK.encode() in data else data
