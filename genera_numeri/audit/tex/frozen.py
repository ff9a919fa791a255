"""The generated files as the paper holds them, against the same files made afresh."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterator, Mapping
from itertools import zip_longest
from pathlib import Path

from genera_numeri.audit.tex.definitions import definitions
from genera_numeri.audit.tex.lexer import TexFile, blanked, lex
from genera_numeri.findings import Finding, counted, error, listing, warning
from genera_numeri.ledger import Ledger

SHOWN = 20
"""One changed log can move thousands of macros. Those that the paper uses are always shown."""

REFRESH = "If the logs are right, run `genera-numeri numbers` and seal again."


def frozen_macros(text: str) -> dict[str, tuple[str, int]]:
    """The body and the line of each macro in a macro file. The last definition counts."""
    file = lex(Path(), text)
    return {
        found.name: (found.body.strip(), file.line_at(found.start))
        for found in definitions(file)
        if found.body is not None
    }


def behind(ledger: Ledger, name: str, folder: Path) -> str:
    """The key of a macro and the files that its number is read from."""
    if name not in ledger.macros:
        return ""
    number = ledger.macros[name].number
    paths = dict.fromkeys(source.path for source in number.provenance.sources)
    root = Path(os.path.abspath(folder)).parent
    names = [(p.relative_to(root) if p.is_relative_to(root) else p).as_posix() for p in paths]
    return f"{number.key}, from {listing(names, 24)}" if names else number.key


def compare_macros(
    file: TexFile,
    fresh_text: str,
    fresh: Mapping[str, str],
    ledger: Ledger,
    used: Container[str],
    folder: Path,
) -> tuple[list[Finding], set[str]]:
    """The findings, and the names of the frozen macros."""
    found = [
        each
        for each in definitions(file)
        if each.body is not None and (each.how == "newcommand" or each.name in fresh)
    ]
    lines = {each.name: file.line_at(each.start) for each in found}
    findings: list[Finding] = []
    unshown = []
    for each in found:
        body = (each.body or "").strip()
        if each.name not in fresh or body == fresh[each.name]:
            continue
        line = file.line_at(each.start)
        if len(findings) < SHOWN or each.name in used:
            message = f"the frozen \\{each.name} is not what the logs give"
            if origin := behind(ledger, each.name, folder):
                message += f" for {origin}"
            sides = {"expected": fresh[each.name], "found": _short(body)}
            findings.append(
                error("frozen-differs", message, file.path, line, **sides, remedy=REFRESH)
            )
        else:
            unshown.append((each.name, line))
    if unshown:
        names = listing(f"\\{name}" for name, _ in unshown)
        message = f"the logs give other values for {counted(len(unshown), 'more macro')}: {names}"
        findings.append(error("frozen-differs", message, file.path, unshown[0][1], remedy=REFRESH))
    if dropped := [name for name in lines if name not in fresh and name not in used]:
        names = listing(f"\\{name}" for name in dropped)
        message = f"no longer emitted, so not checked, and not used by the paper: {names}"
        remedy = "Run `genera-numeri numbers` to drop what is left over."
        findings.append(
            warning("frozen-not-emitted", message, file.path, lines[dropped[0]], remedy=remedy)
        )
    rest = blanked(file.code, ((each.start, each.end) for each in found))
    findings += _foreign(file, rest, fresh_text)
    return findings, set(lines)


def _foreign(file: TexFile, rest: str, fresh_text: str) -> Iterator[Finding]:
    """Any other code in the macro file could change what a macro prints."""
    for number, line in enumerate(rest.split("\n"), 1):
        if (code := line.strip()) and not re.search(f"^{re.escape(code)}", fresh_text, re.M):
            yield error(
                "frozen-differs",
                "the macro file holds something other than generated macros",
                file.path,
                number,
                found=_short(code),
                remedy="Move it into the paper, and run `genera-numeri numbers`.",
            )
            return


def compare_table(file: TexFile, fresh_text: str) -> Iterator[Finding]:
    """The first line that differs. Comments and the amount of white space do not count."""
    pairs = zip_longest(_lines(file), _lines(lex(file.path, fresh_text)), fillvalue=(None, ""))
    for (line, frozen), (_, fresh) in pairs:
        if frozen != fresh:
            # A long row is shown from the cell where the two part.
            same = next(n for n, (a, b) in enumerate(zip_longest(frozen, fresh)) if a != b)
            start = 0 if same < 100 else max(frozen.rfind(" ", 0, same - 20), 0)
            yield error(
                "table-stale",
                "the frozen table is not what the logs give",
                file.path,
                line,
                expected=_short(fresh[start:].strip()) or "the end of the file",
                found=_short(frozen[start:].strip()) or "the end of the file",
                remedy=REFRESH,
            )
            return


def _lines(file: TexFile) -> list[tuple[int | None, str]]:
    lines = enumerate(blanked(file.text, file.comments).split("\n"), 1)
    return [(number, " ".join(line.split())) for number, line in lines if line.strip()]


def _short(text: str) -> str:
    return text if len(text) <= 160 else text[:157] + "..."
