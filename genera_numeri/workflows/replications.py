"""The replications of a study in its verification, each recomputed from its logs."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from genera_numeri.bundle.integrity import Integrity, check_integrity
from genera_numeri.bundle.paths import REPLICATION, settings_without_study
from genera_numeri.bundle.signature import Signature
from genera_numeri.findings import Finding, InputError, error, gathering, raise_errors, warning
from genera_numeri.keys import Key, Scope
from genera_numeri.measure.comparison import difference, not_reproduced, within
from genera_numeri.measure.replication_bundle import (
    Replicated,
    read_document,
    recompute,
)
from genera_numeri.measure.replication_checks import (
    copied,
    has_the_questions,
    is_same_file,
    misstated,
)
from genera_numeri.study.compute import Computation
from genera_numeri.study.study import Study
from genera_numeri.workflows.coverage import Coverage
from genera_numeri.workflows.signatures import add_signature, signature_json


@dataclass(frozen=True)
class CheckedRun:
    """One run of a replication, whose verdict follows from the logs."""

    folder: Path
    run: Replicated
    difference: str
    same_file: bool | None
    """Whether it ran the study's model file. None if the study gives no hash for that."""
    signature: Signature | None

    @property
    def counts(self) -> bool:
        return self.run.verdict == "reproduced" and self.same_file is not False

    @property
    def confirms_score(self) -> bool:
        """Whether it stands for the published score, which one block of a bench does not."""
        return self.counts and self.run.label == self.run.bench

    @property
    def key(self) -> Key:
        return Key(Scope.bench(self.run.bench), self.run.model, None, self.run.metric)

    def to_json(self) -> dict[str, Any]:
        return {
            "folder": str(self.folder),
            "key": str(self.key),
            **msgspec.to_builtins(self.run),
            "same_model_file": self.same_file,
            "signature": signature_json(self.signature),
        }

    def __str__(self) -> str:
        run = self.run
        what = f"{self.key}" + (f", on {run.label} only" if run.label != run.bench else "")
        seen = f"all {run.n:,}" if run.seen == run.n else f"{run.seen:,} of {run.n:,}"
        file = {True: "the study's", False: "another", None: "an unknown"}[self.same_file]
        signed = "not signed"
        if self.signature:
            signed = f"signed by {self.signature if self.signature.name else 'an unchecked key'}"
        counts = f"{self.difference} points; {run.lost + run.gained:,} flipped in {seen} questions"
        engine = f"llama.cpp {run.engine or 'of unknown commit'}"
        return (
            f"{what}: {run.verdict} {within(run.margin)} ({counts}), with {file} model file and "
            f"{engine} on {run.device.name} ({run.device.description}), in {self.folder.name}, "
            f"{signed}"
        )


def check_replications(
    study: Study | None,
    computation: Computation | None,
    folders: Sequence[Path],
    signatures: Mapping[Path, Signature | None],
    coverage: Coverage,
    findings: list[Finding],
) -> list[CheckedRun]:
    """Recompute each replication, and say in `coverage` what it shows."""
    runs: list[CheckedRun] = []
    for folder in folders:
        what, own = f"the replication in {folder.name}", []
        if study and computation and computation.complete:
            with gathering(findings):
                own = _check_one(study, computation, folder, signatures[folder], coverage, findings)
        else:
            message = "a replication can be checked only with a study that has no errors"
            findings.append(error("replication-unchecked", message, folder))
        for run in own:
            if run.counts:
                coverage.checked.append(f"a replication of {run}")
            else:
                coverage.unchecked.append(f"that the study's model gives {run}")
        coverage.replicated.update(
            (one.run.bench, one.run.model) for one in own if one.confirms_score
        )
        if own:
            add_signature(coverage, what, signatures[folder], asked=True)
        else:
            coverage.unchecked.append(what)
        runs += own
    return runs


def _check_one(
    study: Study,
    computation: Computation,
    folder: Path,
    signature: Signature | None,
    coverage: Coverage,
    findings: list[Finding],
) -> list[CheckedRun]:
    """Recompute a replication's verdicts from its logs and the study's. Raises if it cannot be."""
    if not os.path.isdir(folder):
        remedy = "Name the --out of `genera-numeri measure`."
        raise InputError(error("folder-missing", "there is no such folder", folder, remedy=remedy))
    document = read_document(folder)
    signed = signature.trusted_sha256 if signature else None
    integrity = check_integrity(folder, settings_without_study(folder), fingerprint=signed)
    raise_errors(integrity.findings)
    findings += integrity.findings
    _check_covered(integrity, [folder / REPLICATION])
    if document.study != coverage.integrity.fingerprint:
        raise InputError(
            error(
                "replication-of-another-study",
                "this is a replication of another study, or of another seal of this one",
                folder / REPLICATION,
                expected=f"fingerprint {coverage.integrity.fingerprint}",
                found=document.study or "a study that was not sealed",
                remedy="Verify the bundle that it names, or have the same `measure` run on this "
                "one: finished jobs are kept.",
            )
        )
    checked = []
    for stated in document.runs:
        with gathering(findings):
            found = recompute(study, folder, stated, findings)
            sources = [source for record in found.records for source in record.sources]
            _check_covered(integrity, [source.path for source in sources])
            raise_errors([*misstated(folder, stated, found), *copied(found)])
            expected = computation.benches[stated.bench].aligned.expected
            if not has_the_questions(study, found, expected):
                coverage.unchecked.append(
                    f"that {folder.name} asked {stated.model} the study's questions of "
                    f"{stated.label}: the bench files are not here"
                )
            same = is_same_file(found, expected)
            checked.append(CheckedRun(folder, found.run, difference(found.draws), same, signature))
            what, log = f"{stated.model} on {stated.label}", sources[0].path
            if same is False:
                message = f"{what} was replicated with another model file than the study's"
                findings.append(warning("model-differs", message, log))
            if stated.verdict == "not reproduced":
                limits = stated.margin, stated.max_changed
                findings.append(not_reproduced(what, found.draws, *limits, log))
    return checked


def _check_covered(integrity: Integrity, paths: Sequence[Path]) -> None:
    message = "a verdict is read from this file, and no checksum covers it"
    remedy = "Run `genera-numeri seal` on the replication if it is yours."
    loose = (path for path in paths if not integrity.covers(path))
    raise_errors(error("not-covered", message, path, remedy=remedy) for path in loose)
