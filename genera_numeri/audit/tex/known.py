"""The commands of LaTeX and of common packages, so that a check needs no TeX.

scripts/list_tex_commands.py writes the list. Each line of it is a file name, a tab, the files
that it loads, a tab, and its commands, where `name*` stands for every command with that start.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

KERNEL = "latex.ltx"


@dataclass(frozen=True)
class Vocabulary:
    names: frozenset[str]
    prefixes: tuple[str, ...]
    unlisted: tuple[str, ...]
    """The classes and packages whose commands are not known."""

    def __contains__(self, name: str) -> bool:
        return name in self.names or name.startswith(self.prefixes)


@cache
def _listed() -> dict[str, tuple[list[str], list[str]]]:
    text = files("genera_numeri.audit.tex").joinpath("commands.tsv").read_text("utf-8")
    rows = (line.split("\t") for line in text.splitlines() if not line.startswith("#"))
    return {name: (loads.split(), commands.split()) for name, loads, commands in rows}


def is_listed(file_name: str) -> bool:
    return file_name in _listed()


def vocabulary(packages: Iterable[str]) -> Vocabulary:
    """What LaTeX and these classes and packages provide, with all that they load."""
    listed = _listed()
    waiting, seen = [KERNEL, *packages], set()
    names: set[str] = set()
    while waiting:
        if (package := waiting.pop()) not in seen:
            seen.add(package)
            loads, commands = listed.get(package, ([], []))
            waiting += loads
            names.update(commands)
    prefixes = tuple(name[:-1] for name in names if name.endswith("*"))
    return Vocabulary(frozenset(names), prefixes, tuple(sorted(seen - listed.keys())))


@cache
def _everything() -> frozenset[str]:
    return frozenset(name for _, commands in _listed().values() for name in commands)


def in_some_package(name: str) -> bool:
    return name in _everything()
