"""The known formats: finding the logs among files, telling their format, and reading them."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from genera_numeri.findings import Finding, InputError, error, gathering, raise_errors
from genera_numeri.formats import (
    companions,
    evalscope,
    humaneval,
    inspect_log,
    job_record,
    lighteval,
    lmeval,
    own_table,
    server,
    speed,
)
from genera_numeri.formats.blocks import block_groups, is_numbered
from genera_numeri.formats.companions import is_companion
from genera_numeri.formats.format import Format, Peek
from genera_numeri.formats.patterns import matching
from genera_numeri.formats.perplexity import detection
from genera_numeri.formats.text import decode
from genera_numeri.records import Record

__all__ = ["FORMATS", "detect", "expand", "find_logs", "is_companion", "natural_key", "read"]

FORMATS: tuple[Format, ...] = (
    *inspect_log.FORMATS,
    *lighteval.FORMATS,
    *evalscope.FORMATS,
    *humaneval.FORMATS,
    *detection.FORMATS,
    *lmeval.FORMATS,
    *speed.FORMATS,
    *server.FORMATS,
    *own_table.FORMATS,
)
"""The first that detects a file has it, so one with a binary signature goes before the others."""

_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9")

_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".parquet")
_NOTEBOOK = ".ipynb"
_CODE = frozenset({".bat", ".c", ".cpp", ".diff", ".patch", ".ps1", ".py", ".sh", ".tex", ".toml"})
"""Scripts and papers quote logs, and would be taken for cut ones."""


def detect(path: Path) -> Format | None:
    """The format of a file, from its content. None when it is no log that can be read."""
    peek = Peek.at(path)
    if path.name.endswith((companions.JOB_RECORD, _NOTEBOOK)):
        return None
    candidates = sorted(FORMATS, key=lambda known: known.failed)
    return next((known for known in candidates if known.detect(peek)), None)


def read(paths: Sequence[Path], *, index: Path | None = None, some_blocks: bool = False) -> Record:
    """Read one file, or several that make one run. Companions among them are not read twice.

    `index` gives the stored order of a shuffled run, in place of any index beside the log.
    `some_blocks` says that the caller chose only some blocks of a run, and needs no warning.
    """
    logs = _logs_among(paths)
    findings: list[Finding] = []
    formats: list[Format] = []
    for path in logs:
        with gathering(findings):
            formats.append(detect(path) or _unknown(path))
    raise_errors(findings)
    for path, found in zip(logs, formats, strict=True):
        if found.failed:
            with gathering(findings):
                found.read([path])
        elif found is not formats[0] and not formats[0].failed:
            findings.append(
                error(
                    "formats-mixed",
                    f"this file is in another format than {logs[0].name}",
                    path,
                    expected=formats[0].name,
                    found=found.name,
                    remedy="Name one log, or a quoted pattern that matches the files of one run.",
                )
            )
    raise_errors(findings)
    record = formats[0].read(logs)
    if check_order := formats[0].check_order:
        record = check_order(record, index)
    return job_record.attach(record, some_blocks=some_blocks)


def of_task(paths: Sequence[Path], task: str | None) -> list[Path]:
    """The files that a run of this task is read from. Faults are left for `read` to report."""
    with gathering([]):
        if task and len(paths) > 1 and (known := detect(paths[0])) and known.of_task:
            return list(known.of_task(paths, task) or paths)
    return list(paths)


def _logs_among(paths: Sequence[Path]) -> list[Path]:
    if not paths:
        raise InputError(error("no-files", "there is no file to read", remedy="Name a log."))
    stderrs = companions.stderrs_among(paths)
    if logs := [path for path in paths if not is_companion(path) and path not in stderrs]:
        return logs
    # Named alone, a stderr stands for its run, and a raw mixed run for itself.
    if logs := [companions.stdout_beside(path) or path for path in paths if _is_a_run(path)]:
        return list(dict.fromkeys(logs))
    message = "this file goes with a log, and is none itself"
    raise InputError(error("not-a-log", message, paths[0], remedy="Name the log."))


def _is_a_run(path: Path) -> bool:
    return not path.name.endswith((companions.MIXED_INDEX, companions.JOB_RECORD))


def _unknown(path: Path) -> Format:
    """Raise the error that best explains why no format detects this file."""
    peek = Peek.at(path)
    head = peek.first_bytes
    if not decode(head).strip():
        remedy = "The run wrote nothing here: run it again, or restore the log."
        raise InputError(error("file-empty", "the file is empty", path, remedy=remedy))
    if path.name.endswith(_NOTEBOOK):
        remedy = "Save the output of its cell as a text file, and name that."
        raise InputError(error("format-unknown", "this is a notebook", path, remedy=remedy))
    if head.startswith(_ARCHIVES):
        remedy = "Unpack it, and name the log inside."
        raise InputError(error("format-unknown", "the file is compressed", path, remedy=remedy))
    if head[1:64:2] and not head[1:64:2].strip(b"\0") and head[:64:2].isascii() and head[0]:
        message = "the file looks like UTF-16 without a byte-order mark"
        raise InputError(error("format-unknown", message, path, remedy="Save it as UTF-8."))
    for known in FORMATS:
        if known.diagnose and (finding := known.diagnose(peek)):
            raise InputError(finding)
    *tools, last = dict.fromkeys(known.tool for known in FORMATS)
    remedy = f"Name the raw output of {', '.join(tools)} or {last}."
    if path.suffix.lower() in _TABLES:
        remedy += " For a table with other columns, declare the bench's `columns` in numbers.toml."
    raise InputError(
        error("format-unknown", "this is no log of a known format", path, remedy=remedy)
    )


def expand(argument: str | Path) -> list[Path]:
    """The files that a file name, a folder or a pattern stands for, in natural order."""
    path = Path(os.path.expanduser(argument))
    if os.path.isdir(path):
        files = _logs_in(path)
        message, remedy = "the folder holds no log of a known format", "Name a folder of logs."
    elif os.path.lexists(path):
        return [path]
    elif glob.has_magic(str(path)):
        matches = matching(Path(), str(path))
        files = [match for match in matches if not match.is_dir()]
        files = files or [file for folder in matches for file in _logs_in(folder)]
        message, remedy = "no file matches this pattern", "Check the folder and the pattern."
    else:
        remedy = "Check the path, or restore the file."
        raise InputError(error("file-missing", "there is no such file", path, remedy=remedy))
    if not files:
        raise InputError(error("no-files", message, path, remedy=remedy))
    return sorted(files, key=natural_key)


def _logs_in(folder: Path) -> list[Path]:
    """The logs of the shallowest level that has any, since some tools add a folder of their own."""
    level = [folder]
    while level:
        entries = [entry for parent in level for entry in matching(parent, "*")]
        if logs := [entry for entry in entries if not entry.is_dir() and _may_be_log(entry)]:
            return logs
        level = [entry for entry in entries if entry.is_dir() and not entry.is_symlink()]
    return []


def _may_be_log(path: Path) -> bool:
    """Whether to read a file of a folder. A damaged log must reach `read`, which reports it."""
    try:
        if is_companion(path):
            return True
        if known := detect(path):
            # A copy of the scores gives way to the log that it repeats in another format.
            return not known.read_by or all(detect(p) is known for p in known.read_by(path))
        listed = any(path.suffix in known.suffixes for known in FORMATS)
        return listed or (is_numbered(path) and not path.stat().st_size)
    except InputError:
        return True


def natural_key(path: Path) -> list[tuple[str, int]]:
    """Sorts `block_2` before `block_10`."""
    parts = re.findall(r"(\D*)(\d{0,18})", path.as_posix())
    return [(text, int(digits or -1)) for text, digits in parts]


@dataclass(frozen=True)
class LogSet:
    """Files of one folder that `read` takes together."""

    name: str
    format: Format
    paths: tuple[Path, ...]


@dataclass(frozen=True)
class Discovery:
    logs: tuple[LogSet, ...]
    others: tuple[Path, ...]
    """Files in no known log format."""
    faults: tuple[Finding, ...]
    """Files that could not be looked into, and what a download left in place of a file."""


def find_logs(paths: Iterable[Path]) -> Discovery:
    sorted_: dict[tuple[Path, Format], list[Path]] = {}
    others: list[Path] = []
    faults: list[Finding] = []
    for path in paths:
        with gathering(faults):
            if is_companion(path):
                continue
            if path.suffix not in _CODE and (kind := detect(path)):
                sorted_.setdefault((path.parent, kind), []).append(path)
            else:
                others.append(path)
    found = {os.path.abspath(path) for files in sorted_.values() for path in files}
    logs = [
        LogSet(name, kind, _with_lost_blocks(members, others))
        for (_, kind), files in sorted_.items()
        for name, members in kind.group([p for p in files if not _covered(p, kind, found)]).items()
    ]
    taken = {path for log in logs for path in log.paths}
    return Discovery(tuple(logs), tuple(p for p in others if p not in taken), tuple(faults))


def _covered(path: Path, kind: Format, found: Collection[str]) -> bool:
    """Whether another of the files that were found reads this one."""
    return bool(kind.read_by and any(os.path.abspath(p) in found for p in kind.read_by(path)))


def _with_lost_blocks(members: list[Path], others: list[Path]) -> tuple[Path, ...]:
    """Add the empty blocks, which have no format. Without them the run would just seem shorter."""
    if not is_numbered(first := members[0]):
        return tuple(members)
    near = [p for p in others if p.parent == first.parent and p.suffix == first.suffix]
    groups = block_groups([*members, *near]).values() if near else ()
    blocks = next((group for group in groups if set(members) <= set(group)), members)
    return tuple(blocks)
