"""What a verification checked and what it did not, in a line each.

Each check reports the files that it read with `Coverage.account`. `Coverage.close` then names every
other sealed file that may show a number, so that none can be left out of both lists.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

from genera_numeri.analysis.align import Aligned
from genera_numeri.analysis.measurement import Expected, Measurement
from genera_numeri.audit.card.document import read_card
from genera_numeri.audit.card.markers import PENDING_CODE, find_markers, may_have_markers, stale
from genera_numeri.audit.checks import (
    TypedCheck,
    against_study,
    has_numbers,
    read_marked,
)
from genera_numeri.audit.paper import PaperAudit, check_paper
from genera_numeri.audit.study import StudyEvidence
from genera_numeri.bundle.figures import CARD_BYTES, MARKDOWN, linked_figures
from genera_numeri.bundle.integrity import Integrity
from genera_numeri.bundle.inventory import GENERATED_MARK
from genera_numeri.bundle.paths import INVENTORY, MODEL_CHECKSUMS, THIRD_PARTY, link_fault
from genera_numeri.files import Progress, output_kind, read_bytes
from genera_numeri.findings import (
    Finding,
    InputError,
    counted,
    error,
    gathering,
    has_errors,
    listing,
)
from genera_numeri.formats.text import decode_exactly
from genera_numeri.keys import SUITES, Scope
from genera_numeri.study.compute import Computation
from genera_numeri.study.sources.weights import check_models
from genera_numeri.study.study import Study, study_above
from genera_numeri.workflows.card import resolve_markers
from genera_numeri.workflows.outputs import DEFAULT_OUT

WITHIN = "is shown to be within"
"""The words of a verdict of `rank`, by which it is found in any card that it was pasted into."""


def paper_audit(evidence: StudyEvidence, latex: Mapping[str, str]) -> PaperAudit | None:
    """Audit the study's paper. None if it has none; a declared paper must be there."""
    study, ledger = evidence.study, evidence.computation.ledger
    folder, audit = study.paper_folder, None
    if os.path.isdir(folder):
        audit = check_paper(folder, study.paper.main, ledger, latex, evidence)
    empty = audit is None or not (audit.sources or has_errors(audit.findings))
    if empty and (study.config.paper or study.roots.paper):
        remedy = "Restore it, or correct [paper] or THOR_PAPER_DIR."
        raise InputError(error("paper-missing", "there is no paper here", folder, remedy=remedy))
    return audit


_GAPS = {
    "pairing-assumed": "that the questions are the same in {pair} of runs",
    "claim-pending": "{claim} with a pending number",
    "pending-in-use": "{place} where the paper prints a pending number",
    PENDING_CODE: "{marker} with a pending number",
    "frozen-missing": "{file} that the paper inputs and has no frozen copy of",
    "macro-unknown": "{command} of the paper that may come from a package",
    "waived": "the lines that comments waive in {file} of the paper",
}
"""Findings that are no error, yet leave something unchecked. A noun in braces gets their count."""


_DOCUMENTS = MARKDOWN | {".tex", ".pdf", ".html", ".htm", ".rst", ".docx", ".ipynb", ".typ"}
_NAMED_SINGLY = 5
"""More files than this of one folder and extension are named by a pattern, unless documents."""
_NAMESAKES = 3
"""So are more files than this of one name in sibling folders, as when each model has one."""


@dataclass(frozen=True)
class SealedFiles:
    """Every file that SHA256SUMS lists, each in exactly one of three groups."""

    checked: tuple[str, ...] = ()
    no_numbers: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()


@dataclass(frozen=True)
class Coverage:
    integrity: Integrity
    checked: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    accounted: set[str] = field(default_factory=set)
    """The sealed files that a check has read. What it passed over in them has a line of its own."""
    partly_checked: set[str] = field(default_factory=set)
    """The cards that have numbers outside their markers."""
    audited: set[str] = field(default_factory=set)
    """The documents of which the logs give some typed numbers."""
    replicated: set[tuple[str, str]] = field(default_factory=set)
    """The benches and models whose scores a replication has reproduced."""

    def account(self, paths: Iterable[Path]) -> None:
        self.accounted.update(filter(None, map(self.integrity.name_of, paths)))

    def account_hashes(self, hashes: Iterable[str]) -> None:
        known = set(hashes)
        self.accounted.update(name for name, own in self.integrity.hashes.items() if own in known)

    def account_copies(self, texts: Iterable[str]) -> None:
        """Account for the sealed files that are byte for byte one of these generated texts."""
        self.account_hashes(map(_sha256, texts))

    def is_sealed_as(self, path: Path, text: str) -> bool:
        return self.integrity.hashes.get(self.integrity.name_of(path) or "") == _sha256(text)

    @classmethod
    def of_integrity(
        cls, integrity: Integrity, by_fingerprint: bool, signed: bool = False
    ) -> Coverage:
        if not integrity.covered:
            return cls(integrity, [], ["the bytes of any file: there is no usable SHA256SUMS"])
        coverage = cls(
            integrity,
            [f"{counted(integrity.files, 'file')} against their checksums"],
            [*integrity.unchecked],
            {INVENTORY, MODEL_CHECKSUMS},
        )
        if by_fingerprint:
            coverage.checked.append("SHA256SUMS against the fingerprint")
        elif not signed:
            coverage.unchecked.append(
                "that this is the bundle that was published: pass --fingerprint"
            )
        return coverage

    def add_ledger(self, study: Study, computation: Computation) -> None:
        ledger, benches = computation.ledger, [own.aligned for own in computation.benches.values()]
        classes = Counter(
            "pending" if n.pending else n.provenance.origin for n in ledger.numbers.values()
        )
        logs = {own.record.sources for bench in benches for own in _each_run(bench) if own.record}
        if logs:
            self.checked.append(f"{counted(len(logs), 'run')}, each log against itself")
        self.account(source.path for source in (study.text.source, *computation.sources))
        self.account_hashes(file.sha256 for bench in benches for file in bench.expected.inputs)
        self._add_questions(study, benches)
        self._add_scoring(benches)
        self._add_filing(
            [
                own.aligned
                for scope, own in computation.analyses.items()
                if not scope.slices and scope.section != SUITES
            ]
        )
        self.checked.append(
            f"{counted(classes['recomputed'], 'number')} recomputed from raw output"
        )
        if decided := sum(claim.holds is not None for claim in ledger.claims):
            self.checked.append(counted(decided, "claim"))
        weaker = ("transcribed", "literal", "pending")
        if rest := [f"{classes[name]:,} {name}" for name in weaker if classes[name]]:
            self.unchecked.append(f"numbers with no raw output behind them: {listing(rest)}")
        self._add_gaps(ledger.findings)
        if logs:
            which = "the logs, beyond the replicated scores" if self.replicated else "these logs"
            self.unchecked.append(
                f"that the models give {which}: `genera-numeri measure` runs them again"
            )

    def add_paper(self, audit: PaperAudit | None) -> None:
        if audit is None or not audit.sources:
            self.unchecked.append("a paper: the bundle holds none")
            return
        values, tables = (
            counted(audit.frozen_macros, "value"),
            counted(audit.frozen_tables, "table"),
        )
        used = counted(len(audit.uses), "macro")
        self.checked.append(f"the paper: {used} in use; {values} and {tables} frozen with it")
        self._add_gaps(audit.findings)
        self.account(source.path for source in audit.sources)
        self.add_typed(audit.typed, "the paper")
        if files := ", ".join(map(self._name, audit.with_digits)):
            typed = audit.unsupported
            self.unchecked.append(
                f"{counted(typed, 'number')} typed into the paper without a macro, "
                f"and any in the figures and definitions of {files}"
                if typed
                else f"any number typed into the figures and definitions of {files}"
            )
        if loose := sum(not self.integrity.covers(source.path) for source in audit.sources):
            self.unchecked.append(f"the bytes of {counted(loose, 'unsealed file')} of the paper")

    def add_typed(self, check: TypedCheck, where: str) -> None:
        """Report an audit. It accounts for no file, since it reads only tables and quantities."""
        if check.compared:
            numbers = counted(check.compared, "typed number")
            self.checked.append(f"{numbers} of {where} against the logs")
            self.audited.update(self._name(each.typed.path) for each in check.supported)
        if check.open:
            self.unchecked.append(
                f"{counted(len(check.open), 'figure')} of {where} that no log gives: "
                + check.open_listing(self._name)
            )

    def _name(self, path: Path) -> str:
        return self.integrity.name_of(path) or path.name

    def add_cards(self, evidence: StudyEvidence, findings: list[Finding]) -> None:
        """Compare the markers and typed numbers of every sealed Markdown file with the ledger."""
        study, computation = evidence.study, evidence.computation
        own: list[Finding] = []
        for name in self._unaccounted():
            path = self.integrity.folder / name
            # A card inside another study takes its numbers from that one.
            if path.suffix.lower() not in MARKDOWN or not self._is_readable(name):
                continue
            if study_above(path) != study.folder:
                continue
            try:
                card = read_card(path)
            except InputError:
                continue
            markers = find_markers(card, own, advise=False) if may_have_markers(card) else []
            if marked := resolve_markers(card, markers, study, computation, own, advise=False):
                own += stale(card, marked)
                self.checked.append(f"{counted(len(marked), 'marker')} of {name}")
                spans = [(item.marker.start, item.marker.end) for item in marked]
                if re.search(r"\d", re.sub(r"<!--[^<>]*-->", "", card.blanked(spans))):
                    self.partly_checked.add(name)
                else:
                    self.account([path])
            if WITHIN in card.content:
                self.unchecked.append(
                    f"the choice that {name} states, and any loss limit in it: "
                    "`genera-numeri rank` judges them again"
                )
            document, is_marked = read_marked(card, markers)
            if has_numbers([document]):
                # A bundle's notes are full of tables that are no results. They stay unchecked.
                check = against_study([document], evidence, is_marked, are_results=False)
                self.add_typed(check, name)
                findings += check.findings
        findings += own
        self._add_gaps(own)

    def add_figures(self, study: Study, generated: Mapping[str, str]) -> Iterator[Finding]:
        """Compare each generated figure that a sealed card links with the one the ledger gives."""
        folder, sealed = self.integrity.folder, self.integrity.hashes
        linked = {
            name: card
            for card in sealed
            for name in linked_figures(folder.resolve(), card)
            if study_above(folder / name) == study.folder
        }
        for name, card in linked.items():
            path, own = folder / name, f"figures/{PurePosixPath(name).name}"
            # Any two of these show that it is a generated figure, and no picture of the author's.
            signs = [own in generated, name == f"{DEFAULT_OUT}/{own}"]
            signs.append(self._is_readable(name) and output_kind(path) == "figure")
            if name not in sealed:
                self.unchecked.append(f"the figure {name}, which {card} links: it is not sealed")
            elif own in generated and self.is_sealed_as(path, generated[own]):
                self.checked.append(f"the figure {name} against the ledger")
            elif sum(signs) >= 2:
                message = f"this figure, which {card} links, is not the one that the logs give"
                remedy = "Run `genera-numeri numbers`, replace any copy of it, and seal again."
                yield error("figure-stale", message, path, remedy=remedy)

    def close(self) -> SealedFiles:
        """Name each sealed file that no check accounted for, unless it shows no number."""
        rest = {name: self._may_show_numbers(name) for name in self._unaccounted()}
        named = [name for name, shows in rest.items() if shows]
        cards = [name for name in named if name in self.partly_checked]
        documents = [name for name in named if name not in cards and _is_document(name)]
        if cards:
            which = "other numbers" if self.audited.intersection(cards) else "numbers"
            self.unchecked.append(f"the {which} outside the markers of {', '.join(cards)}")
        if audited := [name for name in documents if name in self.audited]:
            self.unchecked.append(f"any other number in {', '.join(audited)}")
        if unread := [name for name in documents if name not in self.audited]:
            self.unchecked.append(f"the numbers in {', '.join(unread)}")
        if others := sorted({*named}.difference(cards, documents)):
            self.unchecked.append(
                f"the content of {counted(len(others), 'other sealed file')}: {_by_folder(others)}"
            )
        return SealedFiles(
            tuple(sorted(self.integrity.hashes.keys() - rest.keys())),
            tuple(name for name, shows in rest.items() if not shows),
            tuple(named),
        )

    def add_models(
        self, study: Study, hashed: bool, findings: list[Finding], progress: Progress | None
    ) -> None:
        names = [name for name, model in study.config.models.items() if model.file]
        if not hashed:
            self.unchecked.extend(["the model files (--no-hash)"] if names else [])
            return
        with gathering(findings):
            check = check_models(study, progress)
            findings += check.findings
            if check.hashed:
                self.checked.append(f"the model files of {listing(check.hashed)}")
            if rest := [name for name in names if name not in check.hashed]:
                self.unchecked.append(f"the model files of {listing(rest)}")

    def _add_scoring(self, benches: Collection[Aligned]) -> None:
        logged = {
            f"{name} of {bench.scope}": None
            for bench in benches
            for own in _each_run(bench)
            if own.run
            for name, metric in own.run.metrics.items()
            if metric.as_logged
        }
        if logged:
            self.unchecked.append(
                f"that the responses give these scores, taken as logged: {', '.join(logged)}"
            )

    def _add_questions(self, study: Study, benches: Collection[Aligned]) -> None:
        keyed = [run for bench in benches if bench.expected.key for run in bench.runs.values()]
        if with_gold := sum(run.gold is not None for run in keyed):
            self.checked.append(f"the gold answers of {counted(with_gold, 'run')} against a key")
        if rest := len(keyed) - with_gold:
            self.unchecked.append(
                f"that the rows of {counted(rest, 'stock run')} are in the key's order"
            )
        every = [own for bench in benches for own in bench.measurements.values()]
        if declared := listing({m.bench: 0 for m in every if m.completeness == "declared"}):
            self.unchecked.append(f"that {declared} had no more questions than declared")
        unmatched = {
            own.bench: 0
            for bench in benches
            for own in bench.measurements.values()
            if study.config.benches[str(bench.scope)].inputs and not own.pending
            if not (own.jobs and bench.expected.inputs) and not (own.run and bench.expected.gold)
        }
        if unmatched:
            self.unchecked.append(f"the logs of {listing(unmatched)} against their bench files")

    def _add_filing(self, benches: Collection[Aligned]) -> None:
        """Name the logs that could be swapped, misfiled or cut without any check noticing."""
        every = [(own, bench) for bench in benches for own in _each_run(bench) if not own.pending]
        users = Counter(sha256 for bench in benches for sha256 in _fixed_inputs(bench.expected))
        for is_shown, clause in (
            (_model_is_shown, "that the logs of {} are filed under the right model"),
            (
                partial(_bench_is_shown, users=users),
                "that the logs of {} are filed under the right bench, in order",
            ),
            (_end_is_shown, "that no row is missing from the logs of {}"),
        ):
            models: dict[Scope, dict[str, None]] = defaultdict(dict)
            for own, bench in every:
                if not is_shown(own, bench):
                    models[own.bench][own.model] = None
            if names := [f"{bench} ({listing(own)})" for bench, own in models.items()]:
                self.unchecked.append(clause.format(", ".join(names)) + ": no job record proves it")

    def _unaccounted(self) -> list[str]:
        return sorted(self.integrity.hashes.keys() - self.accounted)

    def _is_readable(self, name: str) -> bool:
        return not link_fault(self.integrity.folder.resolve(), name)

    def _may_show_numbers(self, name: str) -> bool:
        """False only for a short text with no digit, and for the generated list of licences."""
        with suppress(InputError, UnicodeDecodeError):
            if self._is_readable(name):
                text = decode_exactly(read_bytes(self.integrity.folder / name, CARD_BYTES))
                is_notice = name == THIRD_PARTY and text.startswith(GENERATED_MARK)
                return not is_notice and re.search(r"[\d\0]", text) is not None
        return True

    def _add_gaps(self, findings: Iterable[Finding]) -> None:
        counts = Counter(finding.code for finding in findings)
        for code, clause in _GAPS.items():
            if counts[code]:
                before, noun, after = re.split("[{}]", clause)
                self.unchecked.append(before + counted(counts[code], noun) + after)


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).hexdigest()


def _each_run(bench: Aligned) -> list[Measurement]:
    """A bench's measurements, with its repeats in place of each mean."""
    return [own for mean in bench.measurements.values() for own in mean.repeats or [mean]]


def _model_is_shown(own: Measurement, bench: Aligned) -> bool:
    """A job record shows it by the model's name, or by a hash that no other model has."""
    weights = bench.expected.weights
    hashes = {file.sha256 for file in weights.get(own.model, ())}
    others = {file.sha256 for name in weights.keys() - {own.model} for file in weights[name]}
    return bool(own.jobs) and all(hashes - others or job.model == own.model for job in own.jobs)


def _bench_is_shown(own: Measurement, bench: Aligned, users: Counter[str]) -> bool:
    """A job record shows it by the bench's name, and so do inputs or a key of this bench alone.

    `users` counts the benches that have each input or key.
    """
    if own.jobs and all(job.bench == str(own.bench) for job in own.jobs):
        return True
    expected = bench.expected
    if any(users[sha256] > 1 for sha256 in _fixed_inputs(expected)):
        return False
    if own.run and own.run.gold is not None and (expected.key or expected.gold):
        return True
    return bool(own.jobs and expected.inputs) and all(job.inputs for job in own.jobs)


def _fixed_inputs(expected: Expected) -> set[str]:
    return {file.sha256 for file in expected.inputs} | {key.sha256 for key in expected.sources}


def _end_is_shown(own: Measurement, _bench: Aligned) -> bool:
    """A study refuses a run that may lack questions, but plain values have no count."""
    return bool(own.jobs or own.run)


def _is_document(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in _DOCUMENTS


def _by_folder(names: Sequence[str]) -> str:
    """Name files by patterns: many of one folder and extension, or namesakes in sibling folders."""
    paths = list(map(PurePosixPath, names))
    kinds = Counter(path.with_name(f"*{path.suffix}") for path in paths)
    groups = defaultdict(list)
    for path in paths:
        if kinds[pattern := path.with_name(f"*{path.suffix}")] <= _NAMED_SINGLY:
            pattern = path.parent.with_name("*") / path.name if path.parent.name else path
        groups[pattern].append(str(path))
    return ", ".join(
        f"{pattern} ({len(own):,} files)" if len(own) > _NAMESAKES else ", ".join(own)
        for pattern, own in groups.items()
    )
