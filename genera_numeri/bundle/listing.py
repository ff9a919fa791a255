"""A bundle's own checksum list, with every path made one inside the bundle."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from genera_numeri.bundle.checksums import LIST_BYTES, Checksum, parse_checksums
from genera_numeri.bundle.paths import bundle_path, link_fault, outside
from genera_numeri.files import read_bytes
from genera_numeri.findings import Finding, InputError, error, note, warning


@dataclass(frozen=True)
class Listing:
    hashes: Mapping[str, str]
    sha256: str | None
    """Of the list itself; None if it could not be opened."""
    findings: tuple[Finding, ...]


def read_listing(root: Path, name: str) -> Listing:
    """What the list `name` says of the bundle at `root`, as far as it can be read."""
    path = root / name
    if fault := link_fault(root, name):
        return Listing({}, None, (fault,))
    try:
        checksums = parse_checksums(path, read_bytes(path, LIST_BYTES))
    except InputError as failure:
        return Listing({}, None, failure.findings)
    findings = list(checksums.findings)
    first: dict[str, Checksum] = {}
    for entry in _rebased(root, path, checksums.entries, findings):
        inside = bundle_path(entry.path)
        if inside is None:
            findings.append(outside(entry.path, path, entry.line))
        elif inside == name:
            message = "the list names itself, and no file can hold its own hash"
            remedy = "Delete the line."
            findings.append(warning("checksum-of-itself", message, path, entry.line, remedy=remedy))
        elif first.setdefault(inside, entry).sha256 != entry.sha256:
            message = f"{inside!r} has another hash on line {first[inside].line}"
            remedy = "Delete the line that is out of date."
            findings.append(error("checksum-conflict", message, path, entry.line, remedy=remedy))
    if not first and checksums.entries:
        remedy = "Download the list again, or write it with `genera-numeri seal`."
        message = "the list names no other file of the bundle"
        findings.append(error("checksums-empty", message, path, remedy=remedy))
    hashes = {inside: entry.sha256 for inside, entry in first.items()}
    return Listing(hashes, checksums.source.sha256, tuple(findings))


def _rebased(
    root: Path, path: Path, entries: Sequence[Checksum], findings: list[Finding]
) -> Sequence[Checksum]:
    """Take the author's folder off the absolute paths that Get-FileHash writes."""

    def absolute(entry: Checksum) -> bool:
        return entry.powershell and bool(re.match(r"/|[A-Za-z]:/", entry.path))

    names = [entry.path for entry in entries if absolute(entry)]
    if not names:
        return entries
    folders = [names[0][: slash.end()] for slash in re.finditer("/", names[0])][:32]
    prefixes = [folder for folder in folders if all(name.startswith(folder) for name in names)]
    if not prefixes:
        return entries

    def present(prefix: str) -> int:
        insides = (bundle_path(name[len(prefix) :]) for name in names[:200])
        return sum(inside is not None and os.path.lexists(root / inside) for inside in insides)

    prefix = max(prefixes, key=present)
    if not present(prefix):
        return entries
    message = f"the paths are absolute, and {prefix!r} was taken for the bundle's folder"
    findings.append(note("checksums-rebased", message, path))
    return [replace(x, path=x.path[len(prefix) :]) if absolute(x) else x for x in entries]
