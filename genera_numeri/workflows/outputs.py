"""Writing what a study generates, without touching anything else."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from genera_numeri.files import write_files
from genera_numeri.findings import InputError, error
from genera_numeri.render import ledger_json
from genera_numeri.study.compute import Computation
from genera_numeri.study.roots import absolute
from genera_numeri.study.study import Study

DEFAULT_OUT = "out"


def out_folder(bundle: Path, out: str | Path | None, environ: Mapping[str, str]) -> Path:
    given = out or environ.get("THOR_LATEX_DIR")
    return absolute(given, bundle) if given else bundle / DEFAULT_OUT


def out_files(study: Study, computation: Computation, latex: Mapping[str, str]) -> dict[str, str]:
    return {**latex, ledger_json.FILE_NAME: ledger_json.ledger_json(study, computation.ledger)}


def write_inside(bundle: Path, contents: Mapping[Path, str]) -> None:
    """A bundle is a stranger's, so a link in it must not steer a write to somewhere else."""
    for path in contents:
        inside = (parent for parent in path.parents if bundle in parent.parents)
        if link := next(filter(os.path.islink, inside), None):
            message = "this is a symbolic link, and nothing is written through one"
            raise InputError(error("write-refused", message, link, remedy="Choose another --out."))
    write_files(contents)
