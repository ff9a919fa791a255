"""Finding the logs among files, by their content, and sorting them into runs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from genera_numeri.findings import Finding, gathering
from genera_numeri.formats import registry
from genera_numeri.formats.block_names import block_groups
from genera_numeri.formats.format import Format

_CODE = frozenset(
    {".bat", ".c", ".cpp", ".diff", ".ipynb", ".patch", ".ps1", ".py", ".sh", ".tex", ".toml"}
)
"""Scripts and papers quote logs, and would be taken for cut ones."""


@dataclass(frozen=True)
class LogSet:
    """Files of one folder that `registry.read` takes together."""

    name: str
    format: str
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
            if registry.is_companion(path):
                continue
            if path.suffix not in _CODE and (kind := registry.detect(path)):
                sorted_.setdefault((path.parent, kind), []).append(path)
            else:
                others.append(path)
    logs = [
        LogSet(name, kind.name, _with_lost_blocks(members, others))
        for (_, kind), files in sorted_.items()
        for name, members in kind.group(files).items()
    ]
    taken = {path for log in logs for path in log.paths}
    return Discovery(tuple(logs), tuple(p for p in others if p not in taken), tuple(faults))


def _with_lost_blocks(members: list[Path], others: list[Path]) -> tuple[Path, ...]:
    """An empty block has no format. Left out, it would pass for a shorter run, so it stays in."""
    first = members[0]
    near = [p for p in others if p.parent == first.parent and p.suffix == first.suffix]
    groups = block_groups([*members, *near]).values() if near else ()
    whole = next((group for group in groups if set(members) <= set(group)), members)
    return tuple(whole)
