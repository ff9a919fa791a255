"""Opening and writing files, with failures as findings."""

from __future__ import annotations

import codecs
import hashlib
import os
import re
import stat
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from genera_numeri.findings import InputError, error, raise_errors
from genera_numeri.limits import MIB

Progress = Callable[[int, int], None]
"""Called with the work done so far and the total, in any one unit."""


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    """Open a regular file. A pipe or a device is refused, since reading it may never end."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            remedy = "Name a file that is saved on disk."
            raise InputError(error("not-a-file", "this is not a regular file", path, remedy=remedy))
        with path.open("rb") as stream:
            yield stream
    except FileNotFoundError:
        remedy = "Check the path, or restore the file."
        raise InputError(
            error("file-missing", "there is no such file", path, remedy=remedy)
        ) from None
    except OSError as failure:
        message = f"the file cannot be read: {failure.strerror or failure}"
        remedy = "Check the path and its permissions."
        raise InputError(error("file-unreadable", message, path, remedy=remedy)) from None


def read_bytes(path: Path, limit: int) -> bytes:
    """The whole file, or an error before any of it is read when it is over `limit` bytes."""
    with reading(path) as stream:
        size = os.fstat(stream.fileno()).st_size
        if size > limit:
            raise InputError(
                error(
                    "file-too-large",
                    "the file is larger than the limit for its kind",
                    path,
                    expected=f"at most {limit:,} bytes",
                    found=f"{size:,}",
                    remedy="Check that this is the file you meant, or split it.",
                )
            )
        return stream.read()


def sha256_of(path: Path, advance: Callable[[int], None] | None = None) -> str:
    """Hash a file in constant memory. `advance` is told the size of each piece."""
    digest = hashlib.sha256()
    with reading(path) as stream:
        while piece := stream.read(MIB):
            digest.update(piece)
            if advance:
                advance(len(piece))
    return digest.hexdigest()


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path` and rename at the end, so that a failure leaves the old file or none.

    It replaces any file, so it is for a folder of the tool's own and for an edit in place.
    """
    try:
        with _staging(path) as stream:
            yield stream
        with _write_errors(path):
            _partial(path).replace(path)
    finally:
        _discard_partial(path)


def write_files(contents: Mapping[Path, str | bytes], replace: Container[Path] = ()) -> None:
    """Write files that belong together: none is replaced until all have reached the disk.

    Nothing is written if one would replace a file that is not an earlier output of its kind.
    `replace` has the paths that the caller knows, by other means, to be safe. The first file takes
    its place last.
    """
    encoded = {
        path: content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
        for path, content in contents.items()
    }
    for path in encoded:
        if os.path.isdir(path) and not os.path.islink(path):
            message, remedy = "the file cannot be written: a folder has its name", "Move it away."
            raise InputError(error("write-failed", message, path, remedy=remedy))
    refuse_to_replace(
        path for path, data in encoded.items() if path not in replace and not _is_free(path, data)
    )
    try:
        for path, data in encoded.items():
            with _staging(path) as stream:
                stream.write(data)
        for path in reversed(encoded):
            with _write_errors(path):
                _partial(path).replace(path)
    finally:
        for path in encoded:
            _discard_partial(path)


def refuse_to_replace(paths: Iterable[Path]) -> None:
    """Raise an error for each of these files, which are not the tool's own."""
    message = "nothing was written, since this file would be replaced and is no earlier output"
    remedy = "Move it away, or give the output another name."
    raise_errors(error("write-refused", message, path, remedy=remedy) for path in paths)


_ENDS = 16_384
"""How many bytes of each end of a file are searched for a signature."""

_SIGNATURES = {
    "LaTeX": rb"\A\s*%+ *(?i:(?:generated|written) by genera.numeri)",
    "ledger": rb'\A\{"format": \d+,\s+"numbers": \{',
    "records": rb'\A\{"format": \d+, "records": \[',
    "analysis": rb'\A\{\s+"format": \d+,\s+"benches": \{',
    "extract": rb"\A# genera-numeri register extract",
    "file times": rb"\Asha256\tdate\s",
    "figure": rb'\A<svg xmlns="[^"]*" color="#1f2328" role="img"',
    "page": rb"<footer>Written by genera-numeri",
    "PDF": rb"%%EOF\s+% Written by genera-numeri\s*\Z",
    "TeX log": rb"\AThe log of genera-numeri paper build|(?m:^)\*\*genera-numeri-paper\b",
    "SSH signature": rb"\A-----BEGIN SSH SIGNATURE-----",
    "ranking": rb"\A(?:#|<!--) Written by genera-numeri rank\b",
    "build log": rb"\A\$ cmake ",
}
"""What shows that a file is an output of this or an earlier release, by its kind."""


def output_kind(path: Path) -> str | None:
    """Return which kind of output a file is, or None if it is none or cannot be read."""
    with suppress(InputError), reading(path) as stream:
        head = stream.read(_ENDS)
        stream.seek(max(path.stat().st_size - _ENDS, len(head)))
        return _kind(head + stream.read())
    return None


def _kind(data: bytes) -> str | None:
    ends = (data[:_ENDS] + data[_ENDS:][-_ENDS:]).removeprefix(codecs.BOM_UTF8)
    return next((kind for kind, mark in _SIGNATURES.items() if re.search(mark, ends)), None)


def _is_free(path: Path, data: bytes) -> bool:
    """Whether `data` can be written here without losing anything that a person made."""
    if not os.path.lexists(path):
        return True
    if not os.path.isfile(path):
        return False
    if (kind := _kind(data)) and kind == output_kind(path):
        return True
    size = path.stat().st_size
    return not size or (size == len(data) and read_bytes(path, size) == data)


def _partial(path: Path) -> Path:
    # The hash keeps two long names with one start apart.
    tag = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:8]
    return path.with_name(f".{path.name[:50]}.{tag}.{os.getpid()}.partial")


def _discard_partial(path: Path) -> None:
    with suppress(OSError):
        _partial(path).unlink()


@contextmanager
def _staging(path: Path) -> Iterator[BinaryIO]:
    with _write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with _partial(path).open("xb") as stream:
            yield stream


@contextmanager
def _write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        message = f"the file cannot be written: {failure.strerror or failure}"
        remedy = "Free some space, or choose a folder that you can write to."
        raise InputError(error("write-failed", message, path, remedy=remedy)) from None


def from_here(path: Path) -> Path:
    """A path to show: from the working folder if it lies under that, else as it is."""
    here = Path.cwd()
    return path.relative_to(here) if path.is_relative_to(here) else path


may_fork = ContextVar("may_fork", default=False)
"""Set by the command line. A program that calls the library may hold locks that a fork needs."""


def worker_count() -> int:
    """How many threads or processes to use for reading, hashing and resampling."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, 8)
