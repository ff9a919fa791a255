"""Check the running text of a paper for typed numbers, and for spaces that macros swallow."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from genera_numeri.audit.tex.commands import definitions
from genera_numeri.audit.tex.document import BEGIN_DOCUMENT, Role
from genera_numeri.audit.tex.lexer import Span, TexFile, blanked
from genera_numeri.audit.tex.macros import MacroUse
from genera_numeri.findings import Finding, warning
from genera_numeri.ledger import Macro, Number
from genera_numeri.render.rounding import shown

_PICTURES = ("tikzpicture", "pgfpicture", "picture", "pspicture", "tikzcd", "axis", "forest")
_MATH = ("math", "displaymath", "equation", "align", "alignat", "gather", "multline", "eqnarray")
_MATH_SIGN = re.compile(r"\\.|\$\$?|\n[ \t]*\n", re.DOTALL)
_NEXT_WORD = re.compile(r"(?:[ \t]+|[ \t]*\n[ \t]*)(?:[^\W_]|[($`]|\\(?:emph|text[a-z]{2}|cite)\b)")

# How many arguments of a command are settings or labels, and no text.
_SETTINGS = {
    name: count
    for count, names in {
        1: "label tag url href doi eprint date input include includegraphics vspace hspace color "
        "textcolor rowcolor cellcolor columncolor colorbox scalebox rotatebox raisebox parbox "
        "cline cmidrule linespread setstretch tikz tikzset pgfplotsset hypersetup captionsetup "
        "lstset sisetup geometry bibliography bibitem phantom hphantom vphantom email orcid "
        "addlinespace usepackage documentclass author affiliation address texttt ding",
        2: "setlength addtolength setcounter addtocounter multicolumn multirow resizebox rule "
        "fontsize renewcommand colorlet pgfmathsetmacro",
        3: "definecolor rowcolors specialrule",
    }.items()
    for name in names.split()
}
_LAYOUT = re.compile(
    r"\s*\{(?:tabular[x*y]?|longtable|array|minipage|wrap|subfig|subtab|multicols)"
)
_OPTION = re.compile(r"\*?(?:\[[^\]]{0,500}\]|\([lr]{1,2}\)){0,3}")
_INTERVAL = re.compile(r"\[[-+−$\d.,;\s]{3,80}\]")
_IDENTIFIER = re.compile(
    r"\b10\.\d{4,9}/\S+|\bhttps?://\S+|\b\d{4}\.\d{4,5}(?:v\d+)?\b|\b\d{4}-\d\d-\d\d\b"
    r"|\b(?i:sections?|sec\.|tables?|tab\.|figures?|fig\.|equations?|eq\.|appendix|chapter|theorem"
    r"|lemma|pages?|pp?\.|lines?|version|build|commit|python|cuda|ubuntu|llama|gpt|gemma|qwen"
    r"|rtx|isbn)[\s~]{1,9}\(?\d[\d.-]*|§[\s~]?[\d.]+"
)
_GROUPING = r"(?:,|\{,\}|\\,)"
_NUMBER = re.compile(
    rf"(?<![\w.#^\\])(?<![A-Za-z]-)(?<![\^_]\{{)(?<!\^\{{-)"
    rf"(?:\d{{1,3}}(?:{_GROUPING}\d{{3}}){{1,6}}|\d{{1,20}})(?:\.\d{{1,20}})?(?![\d_]|\.\d)"
    r"(?!(?!x\b)[A-Za-z]|\\_)"
    r"(?!\s?(?:(?:pt|em|ex|cm|mm|bp|pc|sp|mu)\b|\\[a-z]{0,20}(?:width|height|skip|sep|indent)\b))"
)
_YEAR = re.compile(r"(?:19|20)\d\d")
_BARE_NUMBER = re.compile(r"\s*[-+]?[\d.,{}]+(?:\\?%|\\xspace|\\,)*\s*")


def swallowed_spaces(file: TexFile, uses: Iterable[MacroUse]) -> Iterator[Finding]:
    """Report each macro in text that a word follows, since TeX drops the space between them."""
    followed = [
        use
        for use in uses
        if _NEXT_WORD.match(file.text, use.end) and file.code[use.start + 1 : use.end] == use.name
    ]
    if not followed:
        return
    text = blanked(file.code, [*_math(file), *file.environments((*_MATH, *_PICTURES))])
    for use in followed:
        if text[use.start] != " ":
            message = f"\\{use.name} swallows the space after it"
            yield warning("space-swallowed", message, *use.place, remedy=f"Write \\{use.name}{{}}.")


def _math(file: TexFile) -> Iterator[Span]:
    start = None
    for found in _MATH_SIGN.finditer(file.code):
        sign = found[0]
        if start is None:
            start = found.start() if sign in ("$", "$$", "\\(", "\\[") else None
        elif sign in ("$", "$$", "\\)", "\\]") or sign[0] == "\n":
            yield start, found.end()
            # `$a$$b$` closes one formula and opens the next.
            start = found.start() if sign == "$$" and file.code[start + 1] != "$" else None


def typed_numbers(file: TexFile, role: Role) -> Iterator[tuple[str, int]]:
    """Yield each number that the author typed as a quantity, as bare digits with its offset."""
    if role in ("package", "generated"):
        return
    text = blanked(file.code, _not_text(file, role))
    text = blanked(text, (found.span() for found in _IDENTIFIER.finditer(text)))
    for found in _NUMBER.finditer(text):
        if not _YEAR.fullmatch(found[0]):
            yield re.sub(_GROUPING, "", found[0]), found.start()


def _not_text(file: TexFile, role: Role) -> Iterator[Span]:
    yield from file.environments((*_PICTURES, "thebibliography"))
    begin = BEGIN_DOCUMENT.search(file.code)
    preamble_end = len(file.code) if role == "preamble" else begin.end() if begin else 0
    kept = [
        (each.name_end, each.end)
        for each in definitions(file)
        if each.how in ("newcommand", "def") and _BARE_NUMBER.fullmatch(each.body or "")
        if not each.name.endswith(("stretch", "fraction"))
    ]
    kept += file.environments(("abstract",))
    for name, start, end in file.commands():
        if name in ("title", "abstract") and (group := file.group(end)):
            kept.append(group)
        yield start, _settings_end(file, name, end)
    done = 0
    for start, end in sorted(span for span in kept if span[1] <= preamble_end):
        if start > done:
            yield done, start
        done = max(done, end)
    yield done, preamble_end


def _settings_end(file: TexFile, name: str, position: int) -> int:
    """Return the end of a command's options, and of those arguments that print no text."""
    count = _SETTINGS.get(name, 0)
    if "cite" in name.lower() or name.endswith("ref"):
        count = 1
    elif name == "begin":
        count = 3 if _LAYOUT.match(file.code, position) else 1
    while True:
        is_interval = not count and _INTERVAL.match(file.code, position)
        if not is_interval and (options := _OPTION.match(file.code, position)):
            position = options.end()
        group = file.group(position) if count else None
        if not group or "\n" in file.code[position : group[0]]:
            return position
        position, count = group[1], count - 1


LEAST_DIGITS = 3
CHANCE = 0.05
"""The share of all numbers of one shape that macros may cover before a match needs context."""
NEARBY = 300
"""Characters either side of a number that count as its context."""

_DIGITS = re.compile(r"\d{1,20}(?:\.\d{1,20})?")
_HEADLINE = ("acc", "n")


class MacrosByDigits:
    """Finds the macro that a typed number should have been.

    A large study has a macro for almost any four digits, so equal digits alone prove little. The
    author's own macros match from three digits on. Automatic ones match when they are few enough to
    make chance unlikely, or when the text nearby names what they measure.
    """

    def __init__(self, macros: Iterable[Macro]) -> None:
        self._macros: dict[str, list[Macro]] = defaultdict(list)
        for macro in macros:
            digits = shown(macro.number, macro.digits).removeprefix("-")
            if _DIGITS.fullmatch(digits):
                self._macros[digits].append(macro)
                value = macro.number.value
                if isinstance(value, float) and not macro.automatic and digits[-3:-2] == ".":
                    self._macros[f"{abs(value):.1f}"].append(macro)
        self._shapes = Counter(map(_shape, self._macros))

    def finding(
        self, digits: str, file: TexFile, offset: int, source: Number | None = None
    ) -> Finding | None:
        """`source` is the number that the audit has bound it to, which settles the choice."""
        if digits not in self._macros or _significant(digits) < LEAST_DIGITS:
            return None
        context = _words(file.code[max(offset - NEARBY, 0) : offset + NEARBY])
        shape = _shape(digits)
        rare = self._shapes[shape] <= CHANCE * 10 ** shape[0]
        likely = [m for m in self._macros[digits] if _is_likely(m, digits, context, rare)]
        if not likely:
            return None
        likely = [m for m in self._macros[digits] if m.number is source] or likely
        best = min(likely, key=lambda m: (m.automatic, -_named(m, context), len(m.number.key)))
        message = f"the typed {digits} equals {best.number.key}"
        remedy = f"Write \\{best.name}, or waive this with `% genera-numeri: ignore`."
        return warning("typed-number", message, file.path, file.line_at(offset), remedy=remedy)


def _is_likely(macro: Macro, digits: str, context: str, rare: bool) -> bool:
    if not macro.automatic:
        return True
    key = macro.number.address
    if subject := key.scope.slice("subject"):
        return _words(subject) in context
    quantity = key.stat or key.metric
    if "." not in digits and int(digits).bit_count() == 1 and quantity != "n":
        return False  # a context or batch size
    if quantity in _HEADLINE or (rare and ("." in digits or len(digits) > LEAST_DIGITS)):
        return True
    provenance = macro.number.provenance
    return any(_words(name) in context for name in provenance.models or provenance.benches)


def _named(macro: Macro, context: str) -> int:
    return sum(_words(part) in context for part in macro.number.address.parts)


def _words(text: str) -> str:
    return f" {' '.join(re.findall('[a-z0-9]+', text.lower()))} "


def _significant(digits: str) -> int:
    """Count significant digits, without an integer's closing zeros: 500 is rarely a result."""
    if "." not in digits or float(digits).is_integer():
        return len(digits.partition(".")[0].strip("0")) + ("." in digits)
    return len(digits.replace(".", "").lstrip("0"))


def _shape(digits: str) -> tuple[int, int]:
    return len(digits.replace(".", "").lstrip("0")), len(digits.partition(".")[2])
