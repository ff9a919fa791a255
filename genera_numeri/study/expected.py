"""What a study knows of a bench apart from its logs: the count, the key and every hash."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path

import numpy as np

from genera_numeri.analysis.measurement import Expected, KnownHash
from genera_numeri.bundle.checksums import read_sealed_hashes
from genera_numeri.bundle.inventory import read_inventory
from genera_numeri.bundle.paths import INVENTORY, MODEL_CHECKSUMS
from genera_numeri.config.run import flag_pairs
from genera_numeri.files import sha256_of
from genera_numeri.findings import InputError, error
from genera_numeri.formats.answer_key import AnswerKey, hub_key_path, read_key
from genera_numeri.formats.bench_file import read_gold
from genera_numeri.formats.registry import natural_key
from genera_numeri.study.logs import repeat_kind
from genera_numeri.study.sources.weights.recorded import declared_hashes, read_recorded
from genera_numeri.study.study import Study


@dataclass(frozen=True)
class KnownHashes:
    """Every hash that a bundle has of files that it may not ship."""

    files: Mapping[Path, KnownHash]
    models: Mapping[str, tuple[KnownHash, ...]]


def known_hashes(study: Study) -> KnownHashes:
    """A list that cannot be read is passed over here; `verify` and the manifest report it."""
    files = {study.folder / file.name: file for file in _listed_files(study)}
    recorded = {}
    with suppress(InputError):
        recorded = {name: e.named_file.sha256 for name, e in read_recorded(study).entries.items()}
    models = {}
    for name, model in study.config.models.items():
        known = [
            KnownHash(sha256, name, f"`{field}` in numbers.toml")
            for field, sha256 in declared_hashes(study, name)
        ]
        if name in recorded:
            known.append(KnownHash(recorded[name], name, "the manifest"))
        elif model.file:
            with suppress(InputError):
                known += filter(None, [files.get(study.model_path(name) or Path())])
        models[name] = tuple(known)
    return KnownHashes(files, models)


def _listed_files(study: Study) -> Iterator[KnownHash]:
    """Of two hashes for one path, the later one counts."""
    if os.path.lexists(study.folder / MODEL_CHECKSUMS):
        with suppress(InputError):
            for name, sha256 in read_sealed_hashes(
                study.folder.resolve(), MODEL_CHECKSUMS
            ).hashes.items():
                yield KnownHash(sha256.lower(), name, MODEL_CHECKSUMS)
    if os.path.lexists(study.folder / INVENTORY):
        with suppress(InputError):
            for row in read_inventory(study.folder / INVENTORY).entries:
                yield KnownHash(
                    row.sha256.lower(), row.path, INVENTORY, row.original_sha256.lower()
                )
    for absent in study.config.bundle.not_shipped:
        yield KnownHash(absent.sha256.lower(), absent.path, "`not_shipped` in numbers.toml")


def expected_of(study: Study, bench: str, known: KnownHashes) -> Expected:
    settings = study.config.benches[bench]
    expected = Expected(
        n=settings.n,
        key=_key(study, bench),
        weights=known.models,
        flags={name: flag_pairs(model.flags) for name, model in study.config.models.items()},
        protocol=settings.protocol,
        of_study=True,
        pairs=(*settings.pairs, *chain(*study.families_on(bench).values())),
        repeats=repeat_kind(study, bench),
        pass_at=settings.pass_at,
        metrics=settings.metrics or (),
    )
    return _with_inputs(expected, study, settings.inputs, known) if settings.inputs else expected


def _with_inputs(expected: Expected, study: Study, pattern: str, known: KnownHashes) -> Expected:
    """Add what the bench files say. One that is present wins over a list, which may be older."""
    declared = study.path(pattern)
    files = {
        path: replace(file, name=path.name)
        for path, file in known.files.items()
        if fnmatchcase(path.name, declared.name) and path.parent == declared.parent
    }
    present = sorted((path for path in study.paths(pattern) if not path.is_dir()), key=natural_key)
    blocks = {path: read_gold(path) for path in present if path.suffix == ".bin"}
    for path in present:
        sha256 = blocks[path][0].sha256 if path in blocks else sha256_of(path)
        if path not in files or files[path].sha256 != sha256:
            files[path] = KnownHash(sha256, path.name, "the bundle")
    gold = None
    if blocks:
        sources, answers = zip(*blocks.values(), strict=True)
        gold = AnswerKey(sources[0], np.concatenate(answers), None)
    inputs = tuple(files[path] for path in sorted(files, key=natural_key))
    return replace(expected, gold=gold, inputs=inputs)


def rows_of(text: str, n: int) -> slice | None:
    """The rows that "start:stop" names among `n`, or None if it is malformed, empty or too long."""
    if not (match := re.fullmatch(r"\s*(?!\s)(\d{0,12})\s*:\s*(?!\s)(\d{0,12})\s*", text)):
        return None
    start, stop = int(match[1] or 0), int(match[2] or n)
    return slice(start, stop) if start < stop <= n else None


def _key(study: Study, bench: str) -> AnswerKey | None:
    settings = study.config.benches[bench]
    if (declared := settings.key) is None:
        return None
    if isinstance(declared, str):
        key = read_key(study.path(declared))
    else:
        cache = study.roots.folders["hf_cache"]
        key = read_key(hub_key_path(cache, declared.dataset, declared.revision, declared.file))
        if declared.sha256 and declared.sha256.lower() != key.source.sha256:
            raise InputError(
                error(
                    "key-changed",
                    "this is not the key that numbers.toml pins",
                    key.source.path,
                    expected=f"sha256 {declared.sha256}",
                    found=key.source.sha256,
                    remedy="Download that revision of the dataset again.",
                )
            )
    if settings.key_rows is None:
        return key
    if (rows := rows_of(settings.key_rows, len(key.gold))) is None:
        message = f"{settings.key_rows!r} names no rows of a key of {len(key.gold):,}"
        field = ("benches", bench, "key_rows")
        raise InputError(
            study.error("config-invalid", message, *field, remedy='Write "start:stop".')
        )
    return replace(
        key, gold=key.gold[rows], subjects=None if key.subjects is None else key.subjects[rows]
    )
