"""Copying a bundle for publication: scanned for secrets, and redacted."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from genera_numeri.bundle.checksums import LIST_BYTES
from genera_numeri.bundle.contents import ARCHIVES, Content, content_of
from genera_numeri.bundle.hashing import Digest
from genera_numeri.bundle.inventory import Entry
from genera_numeri.bundle.paths import INVENTORY, REDACTION, THIRD_PARTY, matches
from genera_numeri.bundle.redaction import MOST_USERS, Redactor, format_redaction, home_owners
from genera_numeri.bundle.sealing import authors_third_party
from genera_numeri.bundle.secrets import find_secrets
from genera_numeri.bundle.survey import Survey
from genera_numeri.config.bundle import Bundle
from genera_numeri.files import Progress, read_bytes, reading, write_files, writing
from genera_numeri.findings import Finding, InputError, error, gathering, raise_errors, warning
from genera_numeri.formats.job_record import SUFFIX as JOB_RECORD
from genera_numeri.limits import MIB


@dataclass(frozen=True)
class Scan:
    contents: Mapping[str, Content]
    """The files to copy. What must stay as it is has the kind "binary" or "code"."""
    users: frozenset[str]
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class Copy:
    entries: tuple[Entry, ...]
    redacted: tuple[str, ...]
    replacements: Mapping[str, int]
    findings: tuple[Finding, ...]


def scan(root: Path, found: Survey, settings: Bundle) -> Scan:
    """Read all that would ship for user names. Raises InputError if it holds a secret."""
    names = [x.path for x in found.entries if x.shipped and os.path.lexists(root / x.path)]
    names += [THIRD_PARTY] if authors_third_party(root) else []
    names += [INVENTORY] if os.path.lexists(root / INVENTORY) else []
    contents: dict[str, Content] = {}
    users: set[str] = set()
    findings: list[Finding] = []
    for name in names:
        with gathering(findings):
            content = content_of(root / name)
            verbatim = name in found.large or matches(name, settings.verbatim)
            if content.kind != "binary":
                findings += _scan_text(name, content, verbatim, settings.not_secret, users)
            elif content.path.suffix.lower() in ARCHIVES and not verbatim:
                message = "this archive was neither scanned for secrets nor redacted"
                remedy = "Unpack it, or check it yourself and name it in `[bundle] verbatim`."
                findings.append(warning("not-scanned", message, content.path, remedy=remedy))
            contents[name] = replace(content, kind="binary") if verbatim else content
    if len(users) > MOST_USERS:
        message = f"the files name more than {MOST_USERS} home folders"
        remedy = "If some of them hold a dataset's text, name those in `[bundle] verbatim`."
        findings.append(error("too-many-users", message, root, remedy=remedy))
    raise_errors(findings)
    contents.pop(INVENTORY, None)
    return Scan(contents, frozenset(users), tuple(findings))


def _scan_text(
    name: str, content: Content, verbatim: bool, allowed: Collection[str], users: set[str]
) -> Iterator[Finding]:
    path, warned = content.path, False
    for first, piece in content.pieces():
        for line, kind in find_secrets(piece, is_code=content.kind == "code"):
            if (place := f"{name}:{first + line}") not in allowed:
                message = f"this line seems to hold {kind}, so nothing was sealed"
                remedy = (
                    "Remove it and revoke it. "
                    f'If it is no secret, add "{place}" to `[bundle] not_secret`.'
                )
                yield error("secret", message, path, first + line, remedy=remedy)
        owners = home_owners(piece)
        users.update(() if verbatim else owners)
        if owners and not warned and (verbatim or content.kind == "code"):
            warned, line = True, first + piece.count("\n", 0, min(owners.values()))
            message = "this file ships byte-identical, and names a home folder"
            remedy = "Edit the original if that path should stay private."
            yield warning("path-not-redacted", message, path, line, remedy=remedy)


def copy_redacted(
    found: Survey, scanned: Scan, redactor: Redactor, target: Path, progress: Progress | None = None
) -> Copy:
    """Write the files and REDACTION.md under `target`, and give the inventory of the copy."""
    entries = {entry.path: entry for entry in found.entries}
    counts: Counter[str] = Counter()
    rehashed: dict[str, str] = {}
    redacted, findings = [], list(scanned.findings)
    total, done = sum(entries[x].bytes or 0 for x in scanned.contents if x in entries), 0
    # A job record holds the hashes of its logs, so it is copied once those are known.
    for name in sorted(scanned.contents, key=lambda name: name.endswith(JOB_RECORD)):
        hashes = rehashed if name.endswith(JOB_RECORD) else {}
        digest, edited = _copy(scanned.contents[name], target / name, redactor, counts, hashes)
        if redactor.names_a_user(name):
            message = "this path holds a user name, and files are not renamed"
            remedy = "Rename the original if that name should stay private."
            findings.append(warning("path-not-redacted", message, name, remedy=remedy))
        redacted += [name] if edited else []
        if (entry := entries.get(name)) is None:
            continue
        if edited:
            rehashed[entry.sha256] = digest.sha256
            entries[name] = replace(
                entry,
                sha256=digest.sha256,
                bytes=digest.bytes,
                original_sha256=entry.original_sha256 or entry.sha256,
            )
        elif digest.sha256 != entry.sha256:
            message = "the file changed while it was copied"
            remedy = "Wait for the job that writes it, and seal again."
            raise InputError(error("file-changed", message, name, remedy=remedy))
        done += entry.bytes or 0
        if progress:
            progress(done, total)
    rows = {name: _redacted_row(entry, redactor, counts) for name, entry in entries.items()}
    rows[REDACTION] = _describe(target, rows.get(REDACTION), counts, sorted(redacted))
    ordered = tuple(rows[name] for name in sorted(rows))
    return Copy(ordered, tuple(sorted(redacted)), dict(counts), tuple(findings))


def _copy(
    content: Content, to: Path, redactor: Redactor, counts: Counter[str], hashes: Mapping[str, str]
) -> tuple[Digest, bool]:
    digest, size, edited = hashlib.sha256(), 0, False
    with writing(to) as stream:
        for data, differs in _pieces(content, redactor, counts, hashes):
            stream.write(data)
            digest.update(data)
            size, edited = size + len(data), edited or differs
    if os.stat(content.path).st_mode & 0o100:
        shutil.copymode(content.path, to)
    return Digest(digest.hexdigest(), size), edited


def _pieces(
    content: Content, redactor: Redactor, counts: Counter[str], hashes: Mapping[str, str]
) -> Iterator[tuple[bytes, bool]]:
    if content.kind in ("binary", "code"):
        with reading(content.path) as stream:
            while data := stream.read(MIB):
                yield data, False
        return
    for _, piece in content.pieces():
        # In a document a bare name is the author's signature.
        text = redactor.redact(piece, counts, names=content.kind == "output")
        if hashes:
            text = re.sub("[0-9a-f]{64}", lambda match: hashes.get(match[0], match[0]), text)
        yield content.encode(text), text != piece


def _redacted_row(entry: Entry, redactor: Redactor, counts: Counter[str]) -> Entry:
    return replace(
        entry,
        source=redactor.redact(entry.source, counts, names=False),
        notice=redactor.redact(entry.notice, counts, names=False),
        others={name: redactor.redact(cell, counts) for name, cell in entry.others.items()},
    )


def _describe(target: Path, earlier: Entry | None, counts: Counter[str], files: list[str]) -> Entry:
    """Write REDACTION.md. That of an earlier redaction still holds, and is kept above."""
    parts = [read_bytes(target / REDACTION, LIST_BYTES)] if earlier and earlier.shipped else []
    if counts or not parts:
        parts.append(format_redaction(counts, files).encode())
    data = b"\n".join(parts)
    write_files({target / REDACTION: data})
    sha256 = hashlib.sha256(data).hexdigest()
    entry = earlier or Entry(REDACTION, sha256)
    return replace(entry, sha256=sha256, bytes=len(data), shipped=True)
