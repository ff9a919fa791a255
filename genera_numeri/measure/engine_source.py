"""A llama.cpp source tree: which commit it is, and a copy of it that prints MCLP."""

from __future__ import annotations

import os
import re
import shutil
import stat
import subprocess
from dataclasses import dataclass
from pathlib import Path

from genera_numeri.files import read_bytes
from genera_numeri.findings import InputError, UsageError, error
from genera_numeri.limits import MIB
from genera_numeri.measure.mclp_patch import Patch, insert_mclp

MAX_SOURCE_FILE = 4 * MIB
"""Of perplexity.cpp and ggml's CMakeLists.txt, which hold under 100 kB upstream."""

_PERPLEXITY = ("tools/perplexity/perplexity.cpp", "examples/perplexity/perplexity.cpp")


@dataclass(frozen=True)
class Revision:
    """`modified` is None where there is no Git metadata to compare the files with."""

    commit: str
    number: int = 0
    modified: bool | None = None


@dataclass(frozen=True)
class Source:
    folder: Path
    perplexity: str
    patch: Patch
    options: frozenset[str]


def read_source(folder: Path) -> Source:
    """Check that the folder is llama.cpp and that the MCLP lines fit it. Nothing is written."""
    found = next((name for name in _PERPLEXITY if (folder / name).is_file()), None)
    if not found or not (folder / "CMakeLists.txt").is_file():
        inner = folder / "vendor" / "llama.cpp"
        remedy = "Name the top folder of a clone or of an unpacked archive."
        raise InputError(
            error(
                "not-llama-source",
                "this is not a llama.cpp source tree",
                folder,
                expected=f"CMakeLists.txt and {_PERPLEXITY[0]}",
                remedy=f"Did you mean {inner}?" if inner.is_dir() else remedy,
            )
        )
    ggml = folder / "ggml" / "CMakeLists.txt"
    # Before ggml had a folder of its own, the programs and options had other names too.
    options = re.findall(r"option\s*\(\s*(GGML_\w+)", _text(ggml)) if ggml.is_file() else []
    if not options:
        message = "this llama.cpp is too old: it has no ggml/CMakeLists.txt with options"
        remedy = "Check out a commit from July 2024 or later."
        raise InputError(error("source-too-old", message, folder, remedy=remedy))
    patch = insert_mclp(_text(folder / found), folder / found)
    return Source(folder, found, patch, frozenset(options))


def parse_commit(declared: str | None) -> str | None:
    if declared is not None and not re.fullmatch(r"[0-9a-fA-F]{7,40}", declared):
        message, wanted = "--commit is not a commit", "7 to 40 hexadecimal digits"
        remedy = "Give the commit's hash, not a tag or a build number."
        raise UsageError(
            error("bad-commit", message, expected=wanted, found=declared, remedy=remedy)
        )
    return declared and declared.lower()


def revision_of(folder: Path, declared: str | None = None) -> Revision:
    """The tree's own commit, never that of a repository around it."""
    commit = _git(folder, "rev-parse", "--verify", "HEAD") if (folder / ".git").exists() else None
    if not commit:
        if declared:
            return Revision(declared)
        message = "the commit is unknown, since Git finds no metadata of this tree's own"
        remedy = "Name the commit that the tree came from with --commit."
        raise InputError(error("commit-unknown", message, folder, remedy=remedy))
    if declared and not commit.startswith(declared):
        message, remedy = "the tree is at another commit", "Check it out, or leave out --commit."
        raise InputError(
            error("commit-differs", message, folder, expected=declared, found=commit, remedy=remedy)
        )
    changes = _git(folder, "status", "--porcelain", "--untracked-files=no")
    number = int(_git(folder, "rev-list", "--count", "HEAD") or 0)
    return Revision(commit, number, None if changes is None else bool(changes))


def copy_source(source: Source, revision: Revision, target: Path) -> None:
    """Copy the tree without its history and its builds, and edit the copy."""

    def left_out(parent: str, names: list[str]) -> list[str]:
        return [
            name
            for name in names
            if name in (".git", "node_modules")
            or name.endswith((".gguf", ".safetensors"))
            or Path(parent, name, "CMakeCache.txt").is_file()
            or Path(parent, name, "pyvenv.cfg").is_file()
        ]

    # Links are followed, or an edit of the copy could reach the original through one. And
    # unlike shutil.copytree, this gives a copy that can be edited from a tree that is read-only.
    for parent, folders, files in os.walk(source.folder, followlinks=True):
        skipped = left_out(parent, folders + files)
        here = Path(parent).resolve()
        folders[:] = [
            name
            for name in folders
            if name not in skipped and not here.is_relative_to((here / name).resolve())
        ]
        copy = target / Path(parent).relative_to(source.folder)
        copy.mkdir(parents=True, exist_ok=True)
        for name in files:
            if name not in skipped and (here / name).is_file():
                shutil.copyfile(here / name, copy / name)
                (copy / name).chmod((here / name).stat().st_mode | stat.S_IWUSR)
    (target / source.perplexity).write_bytes(source.patch.text.encode("utf-8", "surrogateescape"))
    # Every version takes its commit from this file; only later ones take it from an option.
    if (info := target / "cmake" / "build-info.cmake").is_file():
        with info.open("a", encoding="utf-8") as stream:
            stream.write(f'\nset(BUILD_COMMIT "{revision.commit[:9]}")\n')
            stream.write(f"set(BUILD_NUMBER {revision.number})\n")


def environment_without_git() -> dict[str, str]:
    """Variables such as GIT_DIR, which a hook sets, would point Git at another repository."""
    located = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
    return {name: value for name, value in os.environ.items() if name not in located}


def _git(folder: Path, *arguments: str) -> str | None:
    # Without the optional lock, `git status` leaves the index as it is.
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    environment = environment_without_git()
    environment["GIT_CEILING_DIRECTORIES"] = str(folder.resolve().parent)
    try:
        run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)
    except OSError:
        return None
    return None if run.returncode else run.stdout.decode(errors="replace").strip()


def _text(path: Path) -> str:
    return read_bytes(path, MAX_SOURCE_FILE).decode("utf-8", "surrogateescape")
