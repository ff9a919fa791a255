"""The few lines that matter in what TeX, latexmk and tectonic print."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from genera_numeri.findings import Finding, error, listing, warning

_PLACED = re.compile(r"^(?:error: )?([^\n:]{1,500}\.[A-Za-z]{1,8}):(\d{1,9}): (.+)", re.M)
_PLAIN = re.compile(r"^(?:! ?|error: )(.+)", re.M)
_CONTEXT = re.compile(r"^(?:l\.\d+ |<argument> |\\[A-Za-z@]+ [^\n]{0,20}->)(.*)", re.M)
_ABSENT = re.compile(r"(?:File|can't find file) `([^'\n]{1,500})'")
_BIBTEX = re.compile(r"^(.{0,200})\n?---line (\d{1,9}) of file (\S+)", re.M)
_DANGLING = re.compile(
    r"Warning: (?:Citation|Reference) [`']([^'\n]{1,200})' on page \S+ undefined"
)


def log_errors(
    log: str, output: str, original: Callable[[str], Path | None], main: Path
) -> list[Finding]:
    """The first error, since the rest follow from it. `original` maps a name in the log."""
    for text in (log, output):
        placed, plain = _PLACED.search(text), _PLAIN.search(text)
        # A missing file is reported with no place, which the "Emergency stop" after it has.
        if plain and not (placed and placed.start() <= plain.start()):
            cause, rest = plain[1], text[plain.end() :]
        elif placed:
            cause, rest = placed[3], text[placed.end() :]
        else:
            continue
        placed = placed or _PLACED.search(output)
        path = placed and original(placed[1])
        if not (placed and path):
            return [_error(cause, rest, main, None)]
        return [_error(cause, rest, path, int(placed[2]))]
    if found := _BIBTEX.search(output):
        path = original(found[3])
        message = f"BibTeX stopped: {found[1]}"
        line = int(found[2]) if path else None
        return [error("tex-error", message, path or main, line, remedy="Correct the bibliography.")]
    if "No pages of output" in log:
        return [error("tex-error", "the document has no pages", main, remedy="Add some text.")]
    last = output.strip().rpartition("\n")[2].strip()[:200]
    return [error("tex-error", "no PDF was made", main, found=last or None)]


def _error(cause: str, rest: str, path: Path, line: int | None) -> Finding:
    cause = cause.strip().rstrip(".")[:200]
    context = _CONTEXT.search(rest[:2000])
    near = context[1].strip()[-80:] if context else ""
    remedy = None
    if absent := _ABSENT.search(cause):
        remedy = "Put the file in the paper folder: the build reads nothing outside it."
        if absent[1].endswith((".sty", ".cls")):
            # TeX has looked ahead for options, so its place is the command after the culprit.
            remedy, line = "Install that package, or put its file in the paper folder.", None
        near = ""
    elif "shell" in cause.lower():
        remedy = "The build allows no shell escape. Ship what the command would make."
    elif "XeTeX" in cause:
        remedy = "Build it with `--with tectonic`."
    return error(
        "tex-error", f"TeX stopped: {cause}", path, line, found=near or None, remedy=remedy
    )


def log_warnings(log: str, main: Path) -> Iterator[Finding]:
    if labels := dict.fromkeys(_DANGLING.findall(log)):
        message = f"the PDF has undefined references or citations: {listing(labels)}"
        yield warning("tex-reference", message, main, remedy="Add the labels or the entries.")
