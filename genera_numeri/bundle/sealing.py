"""Writing SHA256SUMS and its companions."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Mapping, Sequence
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
    checksums: bytes
    companions: Mapping[str, bytes]
    files: int
    """The lines of SHA256SUMS."""
    size: int
    findings: tuple[Finding, ...] = ()

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.checksums).hexdigest()


def make_seal(root: Path, entries: Sequence[Entry], large: Collection[str], licence: str) -> Seal:
    """The lists for these entries, of which those in `large` go in SHA256SUMS.models."""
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
    message = "this file was not generated, so it is sealed as it is"
    remedy = "Delete it to get a generated one."
    return Seal(
        format_checksums(hashes).encode(),
        companions,
        len(hashes),
        sum(entry.bytes or 0 for entry in small) + sum(map(len, companions.values())),
        (note("third-party-kept", message, THIRD_PARTY, remedy=remedy),) if own_notices else (),
    )


def write_seal(root: Path, seal: Seal) -> None:
    # SHA256SUMS takes its place last, since `write_files` renames in the reverse of this order.
    contents = {CHECKSUMS: seal.checksums, **seal.companions}
    write_files({root / name: data for name, data in contents.items()})
    if MODEL_CHECKSUMS not in contents:
        (root / MODEL_CHECKSUMS).unlink(missing_ok=True)


def authors_third_party(root: Path) -> bytes | None:
    """A THIRD_PARTY.md that a person wrote, which may say more than the inventory does."""
    if not os.path.lexists(root / THIRD_PARTY):
        return None
    if fault := link_fault(root, THIRD_PARTY):
        raise InputError(fault)
    data = read_bytes(root / THIRD_PARTY, LIST_BYTES)
    return None if MARK.encode() in data else data
