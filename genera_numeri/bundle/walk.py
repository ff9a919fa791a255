"""Which files make a bundle."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from genera_numeri.bundle.paths import (
    COMPANIONS,
    CONFIG,
    HOUSEKEEPING,
    REDACTION,
    UNSEALED_FOLDERS,
    matches,
)
from genera_numeri.config.bundle import Bundle
from genera_numeri.findings import Finding, InputError, error

_ALWAYS = COMPANIONS | {CONFIG, REDACTION}
"""Sealed whatever the settings say, or a changed setting could hide itself."""


def bundle_files(folder: Path, settings: Bundle, skip: Sequence[Path] = ()) -> list[str]:
    """The paths from `folder`, sorted, of all that `[bundle]` takes in. No link is followed.

    `skip` are output folders or files. Raises InputError if a folder cannot be listed.
    """
    root = Path(os.path.realpath(folder))
    skipped = {os.path.realpath(path) for path in skip}
    names: list[str] = []
    faults: list[Finding] = []
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            with os.scandir(root / prefix) as listing:
                entries = [(x.name, x.path, x.is_dir(follow_symlinks=False)) for x in listing]
        except OSError as failure:
            message = f"the folder cannot be listed: {failure.strerror}"
            remedy = "Check the path and its permissions."
            faults.append(error("folder-unreadable", message, folder / prefix, remedy=remedy))
            continue
        for leaf, path, is_folder in entries:
            name = prefix + leaf
            if name in _ALWAYS and not is_folder:
                names.append(name)
            elif path not in skipped and _wanted(name, leaf, settings, os.path.isdir(path)):
                (pending if is_folder else names).append(name + "/" * is_folder)
    if faults:
        raise InputError(*faults)
    return sorted(names)


def _wanted(name: str, leaf: str, settings: Bundle, is_folder: bool) -> bool:
    if leaf in HOUSEKEEPING or (is_folder and name in UNSEALED_FOLDERS):
        return False
    if matches(name, settings.exclude):
        return False
    patterns = (*settings.include, *settings.models)
    return not settings.include or matches(name, patterns, or_below=is_folder)


def is_sealed_folder(folder: Path, settings: Bundle) -> bool:
    """Whether a seal would look inside this folder, given by its path from the bundle's."""
    steps = [folder, *folder.parents][:-1]
    return all(_wanted(step.as_posix(), step.name, settings, is_folder=True) for step in steps)
