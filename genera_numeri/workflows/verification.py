"""The result of `verify`, and its checks of what follows from the numbers."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from genera_numeri.audit.checks import TypedCheck, of_bundle
from genera_numeri.audit.paper import PaperAudit
from genera_numeri.audit.study import StudyEvidence
from genera_numeri.bundle.integrity import Integrity
from genera_numeri.bundle.paths import (
    REPLICATION,
    THIRD_PARTY,
    bundle_files,
    link_fault,
    settings_without_study,
)
from genera_numeri.bundle.signature import Signature
from genera_numeri.config.core import HubKey
from genera_numeri.findings import (
    Finding,
    InputError,
    counted,
    error,
    gathering,
    has_errors,
    note,
    warning,
    warnings_counted,
)
from genera_numeri.formats import registry
from genera_numeri.formats.blocks import as_all_blocks
from genera_numeri.formats.registry import find_logs
from genera_numeri.ledger import Ledger
from genera_numeri.records import Source
from genera_numeri.render.latex import generated_files
from genera_numeri.render.records import record_json
from genera_numeri.render.result import Block, Result
from genera_numeri.study.compute import Computation
from genera_numeri.study.study import Study
from genera_numeri.workflows.arguments import empty_logs
from genera_numeri.workflows.coverage import Coverage, SealedFiles, paper_audit
from genera_numeri.workflows.outputs import (
    DEFAULT_OUT,
    LOGS_JSON,
    LOGS_TABLE,
    out_files,
    write_inside,
)
from genera_numeri.workflows.read import Reading
from genera_numeri.workflows.signatures import signature_json

if TYPE_CHECKING:
    from genera_numeri.workflows.replications import CheckedRun


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Verification(Result):
    checked: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    sealed_files: SealedFiles = field(default_factory=SealedFiles)
    fingerprint: str | None = None
    ledger: Ledger = field(default_factory=lambda: Ledger({}))
    written: tuple[Path, ...] = ()
    study: Study | None = None
    computation: Computation | None = None
    integrity: Integrity | None = None
    audit: PaperAudit | None = None
    signature: Signature | None = None
    replicated: tuple[CheckedRun, ...] = ()

    def details(self) -> dict[str, Any]:
        return {
            "fingerprint": self.fingerprint,
            "checked": self.checked,
            "unchecked": self.unchecked,
            "sealed_files": asdict(self.sealed_files),
            "signature": signature_json(self.signature),
            "replications": [run.to_json() for run in self.replicated],
            "numbers": len(self.ledger),
            "written": [str(path) for path in self.written],
        }

    def blocks(self) -> list[Block]:
        lines: list[Block] = []
        for title, items in (("Checked:", self.checked), ("Not checked:", self.unchecked)):
            lines += [title, *(f"  {item}" for item in items), ""] if items else []
        if self.written:
            folder = Path(os.path.commonpath([path.parent for path in self.written]))
            place = os.path.relpath(folder) if folder.is_relative_to(Path.cwd()) else folder
            lines.append(f"Wrote {counted(len(self.written), 'file')} to {place}")
        elif self.status == "failed":
            lines.append("Wrote nothing: any file in the output folder is from another run")
        if self.fingerprint:
            lines.append(f"Fingerprint {self.fingerprint}")
        return [*lines, self.verdict]

    @property
    def verdict(self) -> str:
        severities = [finding.severity for finding in self.findings]
        warnings = warnings_counted(self.findings)
        also = ""
        if runs := [own.run for own in self.replicated if own.confirms_score]:
            from genera_numeri.measure.comparison import within

            scores = counted(len({(run.bench, run.model) for run in runs}), "score")
            # The replicator chooses the margin, and any score is within a wide one.
            also = f" Replicated: {scores}, {within(max(run.margin for run in runs))}."
        if self.signature and self.signature.name:
            also += f" Signed by {self.signature.name}."
        return {
            "ok": f"VERIFIED: everything checked holds, with {warnings}.{also}",
            "failed": f"FAILED: {counted(severities.count('error'), 'error')} and {warnings}.",
            "unestablished": "NOT ESTABLISHED: nothing failed, but no number was regenerated.",
        }[self.status]


def check_study(
    study: Study,
    computation: Computation,
    coverage: Coverage,
    findings: list[Finding],
) -> tuple[dict[str, str], PaperAudit | None]:
    """Return the files to write (none if the ledger is incomplete) and the paper's audit."""
    if not computation.complete:
        coverage.unchecked.append("the numbers and the paper: the study has errors")
        return {}, None
    coverage.add_ledger(study, computation)
    evidence = StudyEvidence(study, computation)
    coverage.add_cards(evidence, findings)
    audit: PaperAudit | None = None
    with gathering(findings):
        latex = generated_files(study, computation)
        audit = paper_audit(evidence, latex)
        findings += audit.findings if audit else ()
        if not study.card_only:
            coverage.add_paper(audit)
        files = out_files(study, computation, latex)
        findings += coverage.add_figures(study, files)
        return files, audit
    coverage.unchecked.append("the paper: it is missing, or its tables cannot be made")
    return {}, None


def has_results(ledger: Ledger) -> bool:
    """The counts of a bench's questions and subjects are no result."""
    behind = (number.provenance for number in ledger.numbers.values() if not number.pending)
    return any(p.origin != "literal" and (p.models or not p.benches) for p in behind)


def _pinned(study: Study, computation: Computation) -> set[Source]:
    """Keys in a hub cache whose hash is in numbers.toml, which is itself sealed."""
    return {
        source
        for name, bench in computation.benches.items()
        if isinstance(key := study.config.benches[name].key, HubKey) and key.sha256
        for source in bench.aligned.expected.sources
    }


def uncovered(
    study: Study, computation: Computation, integrity: Integrity, sources: Sequence[Source]
) -> Iterator[Finding]:
    if not integrity.covered:
        return
    pinned = _pinned(study, computation)
    for source in sources:
        if source not in pinned and not integrity.covers(source.path):
            remedy = "Run `genera-numeri seal` if the bundle is yours."
            if not source.path.is_relative_to(integrity.folder):
                remedy = "Point the roots inside the bundle, or pin a key by its `sha256`."
            message = "numbers are read from this file, and no checksum covers it"
            yield error("not-covered", message, source.path, remedy=remedy)


def write_outputs(
    bundle: Path,
    target: Path,
    files: Mapping[str, str],
    integrity: Integrity,
    findings: list[Finding],
) -> tuple[Path, ...]:
    """Nothing is written from bytes that are not the sealed ones, or over a sealed file."""
    if integrity.covered and has_errors(integrity.findings):
        return ()
    contents = {target / name: text for name, text in files.items()}
    if sealed := next(filter(integrity.covers, contents), None):
        message = "nothing was written, since this sealed file would be replaced"
        findings.append(warning("write-refused", message, sealed, remedy="Choose another --out."))
        return ()
    try:
        write_inside(bundle, contents)
    except InputError as failure:
        # A read-only bundle is still complete, so only an output that was asked for can fail.
        if target == bundle / DEFAULT_OUT:
            remedy = "Pass --out to keep the generated files."
            findings += (replace(f, severity="warning", remedy=remedy) for f in failure.findings)
        else:
            findings += failure.findings
        return ()
    return tuple(contents)


def check_loose_logs(
    bundle: Path, out: Path, coverage: Coverage, findings: list[Finding]
) -> dict[str, str]:
    """Check the logs of a bundle with no numbers.toml. Return the results as files to write."""
    names: list[str] = []
    with gathering(findings):
        names = bundle_files(bundle, settings_without_study(bundle), [out])
    found = find_logs(bundle / name for name in names if not link_fault(bundle.resolve(), name))
    # The checksums tell whether a pointer or a page has replaced a sealed file.
    findings += (replace(fault, severity="warning") for fault in found.faults)
    findings += empty_logs(found.others)
    records = {}
    for log in found.logs:
        with gathering(findings):
            record = as_all_blocks(registry.read(log.paths))
            findings += (*record.findings, *record.unproved)
            coverage.account(source.path for source in record.sources)
            sources = tuple(replace(s, path=s.path.relative_to(bundle)) for s in record.sources)
            name = (log.paths[0].parent.relative_to(bundle) / log.name).as_posix()
            records[name] = replace(record, sources=sources)
    remedy = (
        "It is a replication: check it with `genera-numeri verify STUDY --replication DIR`."
        if REPLICATION in names
        else "`genera-numeri init` drafts one."
    )
    findings.append(note("no-study", "the bundle has no numbers.toml", remedy=remedy))
    coverage.checked.append(f"{counted(len(found.logs), 'log')}, each against itself")
    typed = TypedCheck()
    with gathering(findings):
        typed = of_bundle(bundle, {bundle / name for name in names if name != THIRD_PARTY})
    findings += typed.findings
    coverage.add_typed(typed, "the documents")
    which = "any other number" if typed.compared else "any number"
    coverage.unchecked.append(
        f"{which} of a paper: no numbers.toml says how they follow from the logs"
    )
    if found.others and not coverage.integrity.covered:
        coverage.unchecked.append(
            f"the content of {counted(len(found.others), 'file')} in no known log format"
        )
    if not records:
        return {}
    document = {"format": 1, "records": [{"name": n, **record_json(r)} for n, r in records.items()]}
    return {
        LOGS_TABLE: Reading(records=records).markdown() + "\n",
        LOGS_JSON: json.dumps(document) + "\n",
    }
