"""`% genera-numeri: ignore`, which waives the findings on one line."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable

from genera_numeri.audit.tex.lexer import TexFile
from genera_numeri.findings import Finding, counted, has_errors, listing, note, warning

WAIVABLE = (
    "input-computed",
    "input-missing",
    "macro-undefined",
    "macro-unknown",
    "pending-in-use",
    "space-swallowed",
    "typed-number",
)
"""No comment waives a wrong value: the reader of a bundle did not write its comments."""

_WAIVER = re.compile(r"genera[-_]numeri:\s*ignore\b(.*)")


def waive(
    findings: Iterable[Finding], files: Iterable[TexFile], binding: Container[Finding]
) -> list[Finding]:
    """The findings that stand, and a note of those that do not. `binding` ones always stand."""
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
        if finding.code in waivers.get((finding.file, finding.line), ()) and finding not in binding:
            waived.setdefault(finding.file, []).append(finding)
        else:
            standing.append(finding)
    for path, group in waived.items():
        what = listing(f"{finding.code} on line {finding.line}" for finding in group)
        message = f"comments waive {counted(len(group), 'finding')}: {what}"
        grave = has_errors(group)
        standing.append((warning if grave else note)("waived", message, path))
    return standing
