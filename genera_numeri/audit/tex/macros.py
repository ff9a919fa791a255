"""The macros that a paper uses: is each one defined, and does it print the generated number?"""

from __future__ import annotations

import difflib
import re
from bisect import bisect_left
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from genera_numeri.audit.tex import known
from genera_numeri.audit.tex.definitions import defined_names, definitions
from genera_numeri.audit.tex.document import Document
from genera_numeri.audit.tex.lexer import TexFile
from genera_numeri.findings import Finding, error, listing, warning

SUGGESTIONS = 50
"""Unknown names that get a "did you mean", which costs a search each."""

_CAMEL_CASE = re.compile(r"[a-z]+[A-Z]")
_BY_NAME = re.compile(r"\\csname\s*([A-Za-z]+)\s*\\endcsname|\\(?:csuse|@nameuse)\{([A-Za-z]+)\}")
_INTERNAL = re.compile(r"@|[a-z_]{0,80}:[NnVvcoxefTFpw]|_[a-z_]{1,80}_(?:tl|int|seq|bool|dim|fp)\b")
_ARGUMENT = re.compile(r"\*?(?:\[|\{(?!\}))")
_FROM_OTHERS = re.compile(r"(?:the|end)[a-z]+|[a-z]+(?:autoref)?name|if[a-z]+|[a-z]+(?:true|false)")


@dataclass(frozen=True)
class Use:
    name: str
    file: TexFile
    start: int
    end: int

    @property
    def place(self) -> tuple[Path, int]:
        return self.file.path, self.file.line_at(self.start)


@dataclass(frozen=True, eq=False)
class Emitted:
    """The body of each generated macro, by name."""

    bodies: Mapping[str, str]

    @cached_property
    def _orders(self) -> tuple[list[str], list[str]]:
        return sorted(self.bodies), sorted(name[::-1] for name in self.bodies)

    def nearest(self, name: str) -> str | None:
        """A slip leaves the start or the end of a name whole, so only its neighbours are tried."""
        forward, backward = self._orders
        here, there = bisect_left(forward, name), bisect_left(backward, name[::-1])
        near = forward[max(here - 30, 0) : here + 30]
        near += [other[::-1] for other in backward[max(there - 30, 0) : there + 30]]
        lowered = {other.lower(): other for other in near}
        close = difflib.get_close_matches(name.lower()[:200], lowered, n=1, cutoff=0.75)
        return lowered[close[0]] if close else None


def uses_in(file: TexFile) -> Iterator[Use]:
    """Every control word, except where it is the name being defined."""
    heads = {each.start: each.name_end for each in definitions(file)}
    skip_to = 0
    for name, start, end in file.commands():
        skip_to = heads.get(start, skip_to)
        if start >= skip_to:
            yield Use(name, file, start, end)
    defined = set(heads.values())
    for found in _BY_NAME.finditer(file.code):
        if found.end() not in defined:
            yield Use(found[1] or found[2], file, *found.span())


def undefined(
    document: Document, uses: list[Use], emitted: Emitted, frozen: Container[str]
) -> Iterator[Finding]:
    """A finding at each line that uses a name which nothing defines."""
    vocabulary = known.vocabulary(document.packages)
    own: set[str] = set()
    mentioned: set[str] = set()
    for file, role in document.files.values():
        own |= defined_names(file)
        if role == "package":
            mentioned.update(name for name, _, _ in file.commands())
    styles = {file for file, role in document.files.values() if role == "package"}
    unknown: dict[str, list[Use]] = {}
    for use in uses:
        name = use.name
        if name in emitted.bodies or name in own:
            continue
        if name in frozen or not (
            name in vocabulary
            or name in mentioned
            or use.file in styles
            or _INTERNAL.match(use.file.code, use.end)
            or (len(name) == 1 and use.file.code[use.end : use.end + 1].isdigit())  # TikZ's \p1
        ):
            unknown.setdefault(name, []).append(use)
    has_class = any(name.endswith(".cls") for name in (*document.packages, *document.files))
    unlisted = vocabulary.unlisted if has_class else ("its document class", *vocabulary.unlisted)
    for index, (name, places) in enumerate(unknown.items()):
        near = emitted.nearest(name) if index < SUGGESTIONS else None
        doubt = None if name in frozen else _doubt(places, near, unlisted)
        if doubt:
            message = f"\\{name} was not checked: {doubt}"
            remedy = "If it stands for a number, add it to [macros] in numbers.toml."
            yield warning("macro-unknown", message, *places[0].place, remedy=remedy)
            continue
        message = f"the paper uses \\{name}, which nothing defines"
        if name in frozen:
            message = f"the paper uses \\{name}, which is frozen but no longer emitted"
        remedy = f"Did you mean \\{near}?" if near else "Add it to [macros] in numbers.toml."
        if unlisted and name not in frozen and not near:
            remedy += " If a package defines it, waive this with `% genera-numeri: ignore`."
        for place in dict.fromkeys(use.place for use in places):
            yield error("macro-undefined", message, *place, remedy=remedy)


def _doubt(uses: list[Use], near: str | None, unlisted: tuple[str, ...]) -> str | None:
    """Why an unknown name may yet be a command of LaTeX's, if it may."""
    name = uses[0].name
    takes_argument = all(_ARGUMENT.match(use.file.code, use.end) for use in uses)
    if known.in_some_package(name):
        return "a package defines it, but none that the paper is seen to load"
    for package in unlisted:
        if len(stem := package.partition(".")[0]) > 3 and name.startswith(stem):
            return f"it may come from {package}, whose commands are not known"
    if (near or _CAMEL_CASE.match(name)) and not takes_argument:
        return None
    if unlisted:
        return f"it may come from {listing(unlisted, 4)}, whose commands are not known"
    if takes_argument:
        return "it takes an argument, so it is no number, and may come from a newer package"
    return "a package may build it from another name" if _FROM_OTHERS.fullmatch(name) else None


def redefined(document: Document, emitted: Emitted, loaded: bool) -> Iterator[Finding]:
    """The paper's own definition of a generated name hides the generated value."""
    for file, role in document.files.values():
        for each in definitions(file) if role != "generated" else ():
            if each.name not in emitted.bodies or (loaded and "provide" in each.how.lower()):
                continue
            fresh, body = emitted.bodies[each.name], (each.body or "").strip()
            yield (warning if body == fresh else error)(
                "macro-redefined",
                f"the paper defines \\{each.name} itself, in place of the generated value",
                file.path,
                file.line_at(each.start),
                expected=None if body == fresh else fresh,
                found=None if body == fresh else body[:80] or None,
                remedy="Remove this definition, or give it another name.",
            )
