"""The comments that mark a value or a table of a card: `<!--gn KEY-->…<!--/gn-->`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from genera_numeri import limits
from genera_numeri.audit.card.document import LINE_END, Card
from genera_numeri.findings import Finding, InputError, error, gathering, warning

CLOSE = "<!--/gn-->"

_MARKER = re.compile(r"<!--\s*(/|(?!\s))\s*gn(?=[\s:]|-->):?", re.IGNORECASE)
_OPTION = re.compile(r"digits=(\d{1,3})|sign|thousands")
_BLOCK_START = re.compile(r"(?:[\s>]|[-*+] |\d{1,9}[.)] )*")


@dataclass(frozen=True)
class Marker:
    line: int
    start: int
    end: int
    """`start` and `end` enclose what stands between the two comments."""
    name: str
    """A key, a macro or an expression; or the name of a table."""
    table: bool = False
    indent: str = ""
    """Of a table inside a list or a quotation: what each of its lines starts with."""
    digits: int | None = None
    sign: bool = False
    thousands: bool = False


def find_markers(card: Card, findings: list[Finding]) -> list[Marker]:
    """Those outside code. A faulty one is reported and left out."""
    text = card.blanked([*card.code_blocks, *card.code_spans])
    markers: list[Marker] = []
    comments = list(_MARKER.finditer(text))
    for index, comment in enumerate(comments):
        with gathering(findings):
            following = comments[index + 1] if index + 1 < len(comments) else None
            if not comment[1]:
                markers.append(_marker(card, comment, following, findings))
            elif index == 0 or comments[index - 1][1]:
                remedy = "Put <!--gn KEY--> before the value, or remove this comment."
                raise _fault(card, comment, f"{CLOSE} closes no marker", remedy)
    return markers


def _marker(
    card: Card, opening: re.Match[str], closing: re.Match[str] | None, findings: list[Finding]
) -> Marker:
    stop = card.content.find("-->", opening.end(), closing.start()) if closing else -1
    if closing is None or not closing[1] or stop < 0:
        raise _fault(card, opening, "the marker is not closed", f"Put {CLOSE} after its value.")
    request, start, end = card.content[opening.end() : stop].strip(), stop + 3, closing.start()
    line, before = card.line_at(opening.start()), card.line_before(opening.start())
    lines = LINE_END.split(card.content[start:end])
    # What stands between the comments is overwritten, so it must not be the author's prose.
    if request.startswith("table="):
        if before.strip(" \t>") or not _is_table(lines):
            remedy = f"Start a line with the marker, and put only the table before {CLOSE}."
            raise _fault(card, opening, "the marker of a table has other text with it", remedy)
        return Marker(line, start, end, request.removeprefix("table="), True, before)
    if len(lines) > 1 or re.search(r"(?<!\\)\|", lines[0]):
        message = "the marked value runs past the end of its line or its cell"
        raise _fault(card, opening, message, f"Put {CLOSE} right after the value.")
    if _BLOCK_START.fullmatch(before):
        message = "Markdown takes a line that starts with a comment for HTML, and sets it apart"
        remedy = "Put a word, or &#8203;, before the marker."
        findings.append(warning("marker-starts-line", message, card.path, line, remedy=remedy))
    options: dict[str, str | None] = {}
    while len(words := request.rsplit(None, 1)) == 2 and (option := _OPTION.fullmatch(words[1])):
        request, options[option[0].partition("=")[0]] = words[0], option[1]
    digits = int(written) if (written := options.get("digits")) else None
    if digits is not None and digits > limits.DIGITS:
        remedy = f"Ask for at most {limits.DIGITS}."
        raise _fault(card, opening, f"the marker asks for {digits} digits", remedy)
    sign, thousands = "sign" in options, "thousands" in options
    return Marker(line, start, end, request, digits=digits, sign=sign, thousands=thousands)


def _is_table(lines: list[str]) -> bool:
    """Nothing yet, or rows with at most a title above them and a line of notes below."""
    texts = (line.strip(" \t>") for line in lines)
    shape = "".join("|" if "|" in text else "t" for text in texts if text)
    return re.fullmatch(r"(?:t?\|+t?)?", shape) is not None


def _fault(card: Card, comment: re.Match[str], message: str, remedy: str) -> InputError:
    line = card.line_at(comment.start())
    return InputError(error("marker-invalid", message, card.path, line, remedy=remedy))
