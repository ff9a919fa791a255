"""Hashing many files at once."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from genera_numeri.files import Progress, sha256_of, worker_count
from genera_numeri.findings import Finding, gathering


@dataclass(frozen=True)
class Digest:
    sha256: str
    bytes: int


def hash_files(
    root: Path,
    names: Iterable[str],
    known: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> tuple[dict[str, Digest], list[Finding]]:
    """Hash files on threads, but for those whose hash is `known`. A failure is a finding."""
    sizes = {name: _size(root / name) for name in names}
    hashes = {name: sha256 for name, sha256 in (known or {}).items() if name in sizes}
    # The largest first, so that no thread is left alone with one at the end.
    pending = sorted(sizes.keys() - hashes.keys(), key=sizes.__getitem__)
    total, done = sum(sizes[name] for name in pending), 0
    findings: list[Finding] = []
    lock, stopped = threading.Lock(), threading.Event()

    def advance(count: int) -> None:
        nonlocal done
        if stopped.is_set():
            raise CancelledError
        if progress:
            with lock:
                done += count
                progress(done, total)

    def work() -> None:
        while not stopped.is_set():
            with lock:
                if not pending:
                    return
                name = pending.pop()
            with gathering(findings):
                hashes[name] = sha256_of(root / name, advance)

    with ThreadPoolExecutor(worker_count()) as pool:
        try:
            for worker in [pool.submit(work) for _ in range(worker_count())]:
                worker.result()
        finally:
            # Or Ctrl-C would wait for the end of a file of many gigabytes.
            stopped.set()
    digests = {name: Digest(hashes[name], size) for name, size in sizes.items() if name in hashes}
    return digests, sorted(findings, key=lambda finding: finding.file or "")


def _size(path: Path) -> int:
    """Zero where there is no file: opening it will say why."""
    try:
        return os.stat(path).st_size
    except OSError:
        return 0
