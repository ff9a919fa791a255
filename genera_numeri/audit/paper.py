"""Check a paper against the ledger: is every number in it the one that the logs give?"""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from genera_numeri.audit.checks import UNSUPPORTED_CODE, TypedCheck, against_study
from genera_numeri.audit.repository import without_files
from genera_numeri.audit.study import StudyEvidence
from genera_numeri.audit.tex import macros, prose
from genera_numeri.audit.tex.document import Document, PaperFolder, read_documents
from genera_numeri.audit.tex.lexer import TexFile, lex
from genera_numeri.audit.tex.macros import GeneratedMacros, MacroUse
from genera_numeri.audit.tex.prose import MacrosByDigits
from genera_numeri.audit.tex.tables import TexMacro, own_macros, read_latex
from genera_numeri.audit.typed import TypedDocument
from genera_numeri.findings import (
    Finding,
    InputError,
    counted,
    error,
    gathering,
    has_errors,
    listing,
    note,
    warning,
)
from genera_numeri.ledger import ORIGINS, Ledger
from genera_numeri.records import Source
from genera_numeri.render import escape
from genera_numeri.render.latex import macro_body
from genera_numeri.render.rounding import PENDING

_GENERATED = re.compile(r"\s*%+ *(?:generated|written) by genera.numeri", re.IGNORECASE)
_CLASSES = (*ORIGINS, "typed")
_RUN_NUMBERS = "Run `genera-numeri numbers`."


@dataclass(frozen=True)
class PaperAudit:
    findings: tuple[Finding, ...]
    sources: tuple[Source, ...]
    """The paper's files that were checked, the frozen ones included."""
    uses: Mapping[str, tuple[tuple[Path, int], ...]]
    """The file and line of each use of a generated macro, by the macro's name."""
    frozen_macros: int
    frozen_tables: int
    """How many frozen macros and tables were compared with fresh ones."""
    by_class: Mapping[str, int]
    """The numbers in the paper's text: recomputed, transcribed, literal or typed."""
    with_digits: tuple[Path, ...] = ()
    """The files that the author wrote in which there is any digit."""
    typed: TypedCheck = field(default_factory=TypedCheck)
    """The audit of the typed numbers in its tables, and of the quantities in its prose."""
    unsupported: int = 0
    """How many numbers of the class "typed" no log gives."""

    @classmethod
    def empty(cls, *findings: Finding) -> PaperAudit:
        return cls(findings, (), {}, 0, 0, dict.fromkeys(_CLASSES, 0))


def check_paper(
    folder: Path,
    main: str | None,
    ledger: Ledger,
    generated: Mapping[str, str],
    evidence: StudyEvidence | None = None,
) -> PaperAudit:
    """Check the paper in `folder`, starting from `main` or else from each `\\documentclass`.

    `generated` holds the fresh text of each generated file by its path in the folder, the macro
    file first. Typed numbers are audited if there is `evidence`.
    """
    paper = PaperFolder(folder, generated)
    try:
        documents = read_documents(paper, main)
        present = paper.tex_files()
    except InputError as failure:
        return PaperAudit.empty(*failure.findings)
    macro_file, *tables = generated
    fresh = generated[macro_file]
    bodies = {name: macro_body(macro).strip() for name, macro in ledger.macros.items()}
    emitted = GeneratedMacros(bodies)
    files = {name: entry for document in documents for name, entry in document.files.items()}
    uses = {name: list(macros.uses_in(file)) for name, (file, _) in files.items()}
    used = {use.name for each in uses.values() for use in each}

    findings: list[Finding] = []
    unwaivable: set[Finding] = set()
    frozen_names: Set[str] | None = None
    if paper.has_file(macro_file) and paper.text(macro_file) == fresh:
        frozen_names = bodies.keys()
    elif frozen_file := _frozen(paper, macro_file):
        findings, frozen_names = macros.compare_macros(
            frozen_file, fresh, bodies, ledger, used, folder
        )
    frozen_tables = {name: file for name in tables if (file := _frozen(paper, name))}
    for name, file in frozen_tables.items():
        findings += macros.compare_table(file, generated[name])
    for document in documents:
        own = [use for name in document.files for use in uses[name]]
        findings += _check_document(document, own, emitted, frozen_names, unwaivable)

    numbers = [use for each in uses.values() for use in each if use.name in ledger.macros]
    findings += _pending(numbers, ledger)
    by_class: dict[str, int] = dict.fromkeys(_CLASSES, 0)
    places: dict[str, list[tuple[Path, int]]] = {}
    for use in numbers:
        number = ledger.macros[use.name].number
        by_class[number.provenance.origin] += not number.pending
        places.setdefault(use.name, []).append(use.place)
    for name, (file, role) in files.items():
        if role != "generated":
            findings += prose.swallowed_spaces(file, (u for u in uses[name] if u.name in bodies))
    written = [(f, *n) for f, role in files.values() for n in prose.typed_numbers(f, role)]
    by_class["typed"], typed = len(written), TypedCheck()
    if written and evidence:
        texts = list(_typed_documents(documents, bodies, findings))
        typed = against_study(texts, evidence, lambda number: number.macro in bodies)
        findings += typed.findings
    # The audit's columns take in a sign, so a number is known by where it ends.
    audited = {(e.typed.path, e.typed.line, e.typed.end_column): e for e in typed.numbers}
    computed, unsupported = MacrosByDigits(ledger.macros.values() if written else ()), 0
    for file, digits, offset in written:
        end = offset - file.line_start(offset) + len(digits)
        judged = audited.get((file.path, file.line_at(offset), end))
        unsupported += not (judged and judged.is_logged)
        if not (judged and judged.status == "contradicted"):
            source = judged.sources[0].number if judged and judged.is_logged else None
            findings += filter(None, [computed.finding(digits, file, offset, source)])

    findings += _coverage(folder, present, files)
    every = dict.fromkeys([*paper.findings, *findings])
    return PaperAudit(
        tuple(_apply_waivers(every, (file for file, _ in files.values()), unwaivable)),
        tuple(s for name, s in paper.sources.items() if name in files or name in generated),
        {name: tuple(dict.fromkeys(found)) for name, found in places.items()},
        len(bodies.keys() & (frozen_names or ())),
        len(frozen_tables),
        by_class,
        tuple(
            file.path
            for file, role in files.values()
            if role != "generated" and re.search(r"\d", file.code)
        ),
        typed,
        unsupported,
    )


def check_for_build(paper: PaperFolder, main: str, ledger: Ledger) -> list[Finding]:
    """Find what fresh numbers do not fix, and what TeX would miss or crash on."""
    (document,) = read_documents(paper, main)
    files = [file for file, _ in document.files.values()]
    bodies = {name: macro_body(macro).strip() for name, macro in ledger.macros.items()}
    findings = [
        *paper.findings,
        *document.findings,
        *macros.redefined(document, GeneratedMacros(bodies)),
        *_generated_inputs(document),
        *_pending([u for file in files for u in macros.uses_in(file) if u.name in bodies], ledger),
    ]
    return _apply_waivers(dict.fromkeys(findings), files, ())


def _typed_documents(
    documents: Iterable[Document], bodies: Mapping[str, str], findings: list[Finding]
) -> Iterator[TypedDocument]:
    """Read what the author wrote, each file once, with the fresh text of the generated macros."""
    fresh = {name: TexMacro(body) for name, body in bodies.items()}
    read: set[Path] = set()
    for document in documents:
        own = [(file, role) for file, role in document.files.values() if role != "generated"]
        files = {file.path: file for file, _ in own}
        known = {n: m for f, _ in own for n, m, _ in own_macros(f) if "@" not in m.body} | fresh
        find = partial(_input, files, document.folder.path / document.base)
        # The reader follows the usual inputs. The other files are read on their own.
        for file in (file for file, role in own if role in ("main", "body")):
            if file.path not in read:
                with gathering(findings):
                    typed = read_latex(file, known, find)
                    yield without_files(typed, read)
                    read.update(typed.files)


def _input(files: Mapping[Path, TexFile], base: Path, name: str, here: Path) -> TexFile | None:
    paths = (folder / (name + end) for folder in (base, here.parent) for end in (".tex", ""))
    return next(filter(None, (files.get(Path(os.path.normpath(path))) for path in paths)), None)


def _frozen(paper: PaperFolder, name: str) -> TexFile | None:
    text = paper.text(name) if paper.has_file(name) else None
    return None if text is None else lex(paper.path / name, text)


def _check_document(
    document: Document,
    uses: list[MacroUse],
    emitted: GeneratedMacros,
    frozen_names: Set[str] | None,
    unwaivable: set[Finding],
) -> Iterator[Finding]:
    macro_file = next(iter(document.folder.generated))
    loaded = macro_file in document.generated
    yield from (*document.findings, *document.unfollowed)
    yield from macros.undefined(document, uses, emitted, frozen_names or (), unwaivable)
    yield from macros.redefined(document, emitted)
    yield from _unfrozen(document)
    yield from _generated_inputs(document)
    first = {use.name: use for use in reversed(uses) if use.name in emitted.bodies}
    if first and not loaded and document.complete:
        use = next(use for use in uses if use.name in first)
        message = f"the paper uses \\{use.name} but never inputs {macro_file}"
        remedy = f"Add \\input{{{macro_file}}} to the preamble."
        yield warning("macros-not-loaded", message, *use.place, remedy=remedy)
    for name, use in reversed(first.items()):
        if frozen_names is not None and name not in frozen_names:
            message = f"the paper uses \\{name}, which the frozen {macro_file} lacks"
            yield error("frozen-incomplete", message, *use.place, remedy=_RUN_NUMBERS)


def _unfrozen(document: Document) -> Iterator[Finding]:
    for name, place in document.generated.items():
        if not document.folder.has_file(name):
            message = f"the paper has no {name}, so there is no frozen copy to compare"
            yield warning("frozen-missing", message, *place, remedy=_RUN_NUMBERS)


def _generated_inputs(document: Document) -> Iterator[Finding]:
    for name, (file, role) in document.files.items():
        if role == "generated" and (PENDING in file.code or escape.latex(PENDING) in file.code):
            message = f"the paper inputs {name}, which has pending numbers"
            remedy = "Finish the runs, then run `genera-numeri numbers`."
            yield warning("pending-in-use", message, *document.generated[name], remedy=remedy)
        elif role != "generated" and _GENERATED.match(file.text):
            message = "the paper inputs this generated file, which the study no longer writes"
            remedy = "Declare it in numbers.toml again, or take it out of the paper."
            yield error("table-not-emitted", message, file.path, 1, remedy=remedy)


def _pending(uses: list[MacroUse], ledger: Ledger) -> Iterator[Finding]:
    for use in uses:
        if (number := ledger.macros[use.name].number).pending:
            message = f"the paper uses \\{use.name}, and {number.key} is still pending"
            remedy = "Finish the run, then run `genera-numeri numbers`."
            yield warning("pending-in-use", message, *use.place, remedy=remedy)


def _coverage(folder: Path, present: list[str], read: Mapping[str, object]) -> Iterator[Finding]:
    """Report the .tex files that were not checked."""
    if not present:
        remedy = "Put the paper's sources here, or name their folder in numbers.toml."
        yield note("paper-empty", "there is no LaTeX source to check", folder, remedy=remedy)
    elif unread := [name for name in present if name not in read]:
        message = f"not checked, since the paper does not input them: {listing(unread)}"
        yield note("tex-not-read", message, folder)


WAIVABLE = (
    "audit-doubtful",
    "input-computed",
    "input-missing",
    "macro-undefined",
    "macro-unknown",
    "pending-in-use",
    "space-swallowed",
    "typed-number",
    UNSUPPORTED_CODE,
)
"""No comment waives a wrong value: the reader of a bundle did not write its comments."""

_WAIVER = re.compile(r"genera[-_]numeri:\s*ignore\b(.*)")


def _apply_waivers(
    findings: Iterable[Finding], files: Iterable[TexFile], unwaivable: Container[Finding]
) -> list[Finding]:
    """Apply each `% genera-numeri: ignore` comment, and report which findings it waived."""
    waivers: dict[tuple[str | None, int | None], list[str]] = {}
    for file in files:
        for start, end in file.comments:
            if found := _WAIVER.search(file.text, start, end):
                alone = not file.text[file.line_start(start) : start].strip()
                codes = [code for code in WAIVABLE if code in found[1]] or list(WAIVABLE)
                place = (str(file.path), file.line_at(start) + alone)
                waivers.setdefault(place, []).extend(codes)
    standing: list[Finding] = []
    waived: dict[str | None, list[Finding]] = {}
    for finding in findings:
        if (
            finding.code in waivers.get((finding.file, finding.line), ())
            and finding not in unwaivable
        ):
            waived.setdefault(finding.file, []).append(finding)
        else:
            standing.append(finding)
    for path, group in waived.items():
        what = listing(f"{finding.code} on line {finding.line}" for finding in group)
        message = f"comments waive {counted(len(group), 'finding')}: {what}"
        has_error = has_errors(group)
        standing.append((warning if has_error else note)("waived", message, path))
    return standing
