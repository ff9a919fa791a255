"""The folders that a path in numbers.toml may start from, and the variables that move them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

ROOTS = {
    "bench_root": ("THOR_BENCH_ROOT", ("logs/bench", "logs")),
    "gguf_root": ("THOR_GGUF_ROOT", ("logs/gguf", "models")),
    "forge_root": ("THOR_FORGE_ROOT", ("logs/forge",)),
    "release_root": ("THOR_RELEASE_ROOT", ("release",)),
    "hf_cache": ("HF_HOME_CACHE", ("hf",)),
}
"""Name -> its variable and its defaults, of which the first that exists is taken, else the last."""


def absolute(path: str | Path, bundle: Path | None = None) -> Path:
    """Symbolic links are kept, since checksums go by name; a second name for `bundle` is not."""
    whole = Path(os.path.abspath(os.path.expanduser(path)))
    if bundle is not None and not whole.is_relative_to(bundle):
        real = os.path.realpath(bundle)
        for parent in (whole, *whole.parents):
            if os.path.realpath(parent) == real:
                return bundle / whole.relative_to(parent)
    return whole


@dataclass(frozen=True)
class Roots:
    folders: Mapping[str, Path]
    manifest: Path | None
    extract: Path | None
    paper: Path | None

    @classmethod
    def of(cls, bundle: Path, declared: Mapping[str, str], environ: Mapping[str, str]) -> Roots:
        def given(variable: str) -> Path | None:
            return absolute(environ[variable], bundle) if environ.get(variable) else None

        folders = {name: bundle / place for name, place in declared.items()}
        for name, (variable, defaults) in ROOTS.items():
            usual = next((d for d in defaults if os.path.isdir(bundle / d)), defaults[-1])
            folders[name] = given(variable) or folders.get(name) or bundle / usual
        return cls(
            folders,
            given("THOR_FILE_MANIFEST"),
            given("THOR_CICLI_EXTRACT"),
            given("THOR_PAPER_DIR"),
        )
