"""The command that measures a number again, and what stands in its way."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from genera_numeri.ledger import Provenance
from genera_numeri.study.study import Study

_NO_BENCH = {
    "literal": "it is declared in numbers.toml, and was not measured",
    "transcribed": "it is copied from a summary, whose raw output is not in the bundle",
    "recomputed": "it is read from files, and comes from no bench that `measure` runs",
}


@dataclass(frozen=True)
class Remeasuring:
    command: str | None
    """BIN_DIR, OUT_DIR and FILE in it are for the reader to fill in."""
    obstacles: tuple[str, ...]


def remeasuring(study: Study, provenance: Provenance) -> Remeasuring:
    config = study.config
    if not (benches := [name for name in provenance.benches if name in config.benches]):
        return Remeasuring(None, (_NO_BENCH[provenance.origin],))
    models = [name for name in provenance.models if name in config.models]
    stopped = [
        f"numbers.toml gives {name} no `inputs` and no `run`"
        for name in benches
        if not (config.benches[name].inputs or config.benches[name].run)
    ]
    obstacles = (*stopped, *_obstacles(study, provenance, models))
    if stopped:
        return Remeasuring(None, obstacles)
    words = ["genera-numeri", "measure", _place(study.folder), "--engine", "BIN_DIR"]
    words += ["--out", "OUT_DIR", *(f"--bench={name}" for name in benches)]
    words += (f"--model={name}{'' if config.models[name].file else '=FILE'}" for name in models)
    return Remeasuring(shlex.join(words), obstacles)


def _obstacles(study: Study, provenance: Provenance, models: list[str]) -> Iterator[str]:
    for name in models:
        if not study.config.models[name].public:
            yield f"the file of {name} is not public: it has no `source` and no `recipe`"
    for name in provenance.builds:
        if name not in study.config.builds:
            yield f"the build {name} is not declared, so nothing says that it is public"
        elif not study.config.builds[name].public:
            yield f"the build {name} is not public"
    if models and not provenance.builds:
        yield "no build of the engine is known for it"


def _place(folder: Path) -> str:
    """As short as it can be from here, and never like an option."""
    if not folder.is_relative_to(Path.cwd()):
        return str(folder)
    return "." if folder == Path.cwd() else os.path.join(".", os.path.relpath(folder))
