"""Files that belong to a log and are no log themselves, known by their names."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

MIXED_RUN = ".mesc"
MIXED_INDEX = ".indice.tsv"
JOB_RECORD = ".job.json"

_OUT = re.compile(r"(?<![A-Za-z])(std)?out(?![A-Za-z])")
_ERR = re.compile(r"(?<![A-Za-z])(std)?err(?![A-Za-z])")
_ERR_PART = re.compile(r"[._-](?:std)?err(?![A-Za-z])")


def _stderr_names(path: Path) -> list[str]:
    names = [_OUT.sub(r"\1err", path.name)]
    for word in (".err", ".stderr", "_err", "_stderr"):
        names += [path.stem + word, path.name + word, path.stem + word + path.suffix]
        names.append(f"{path.stem}{word}.log")
    return [name for name in names if name != path.name]


def stderr_beside(path: Path) -> Path | None:
    """The file that holds the stderr of the run whose stdout is `path`."""
    beside = (os.path.join(os.path.dirname(path), name) for name in _stderr_names(path))
    return next(map(Path, filter(os.path.isfile, beside)), None)


def stderrs_among(paths: Sequence[Path]) -> set[Path]:
    """Those of these files that hold the stderr of another of them."""
    # Looking for a stderr tries many names on disk, and each of them has these letters.
    if not (named := {path for path in paths if "err" in path.name}):
        return set()
    return named & {stderr_beside(path) for path in paths if not is_companion(path)}


def stdout_beside(path: Path) -> Path | None:
    """The file, if not empty, that holds the stdout of the run whose stderr is `path`."""
    if not _ERR.search(path.name):
        return None
    bare = _ERR_PART.sub("", path.name)
    endings = (".out", ".stdout", ".log", ".txt", "", ".md", ".csv", ".json", ".jsonl", ".sql")
    stems = (bare, bare.removesuffix(".log"))
    for name in (_ERR.sub(r"\1out", path.name), *(stem + end for stem in stems for end in endings)):
        other = path.parent / name
        if os.path.isfile(other) and other.stat().st_size and path.name in _stderr_names(other):
            return other
    return None


def is_companion(path: Path) -> bool:
    """Whether the file is read along with another, and so is not to be counted as a log."""
    return path.name.endswith((MIXED_RUN, MIXED_INDEX, JOB_RECORD)) or bool(stdout_beside(path))
