"""The commands that a LaTeX file defines, and the packages that it loads."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from genera_numeri.audit.tex.lexer import TexFile

_NAME = r"[A-Za-z@]{1,400}"
_DEFINITION = re.compile(
    r"\\(?P<how>(?:new|renew|provide)(?:command|robustcmd)|DeclareRobustCommand|[egx]?def|let"
    r"|(?:New|Renew|Provide|Declare)(?:(?:Expandable)?DocumentCommand|CommandCopy)"
    r"|pgfmath(?:set|truncate)macro|cs[egx]?def|@namedef)(?![A-Za-z@])\*?\s*"
    rf"(?:\\csname\s*(?P<built>{_NAME})\s*\\endcsname|\\(?P<bare>{_NAME})"
    rf"|\{{\s*\\?(?P<braced>{_NAME})\s*\}})"
)
_DECLARATIONS = tuple(
    re.compile(pattern)
    for pattern in (
        # \newlength, \DeclareMathOperator, \algnewcommand, \urldef, \chardef and their kind
        r"\\(?!newline|newpage|newblock|newterm)(?:alg)?(?:[Nn]ew|Declare|[Dd]efine|Let)[A-Za-z]*"
        rf"\*?\s*(?:\[[^\]]{{0,200}}\]\s*)?(?:\{{\s*)?\\({_NAME})",
        rf"\\(?:[A-Za-z]{{1,20}}def|font|futurelet|FP[a-z]+|pgfmathset[a-z]+)\s*\{{?\\({_NAME})",
        r"\\(?:(?:new|renew|provide)(?:environment|theorem)|NewDocumentEnvironment|SetKw[A-Za-z]*"
        rf"|algblock(?:defx?)?|algdef)\*?\s*(?:\[[^\]]{{0,200}}\]\s*)?\{{({_NAME})\}}",
        rf"(?:store in|count|\bas|\bto)\s*=\s*\\({_NAME})",
        rf"\\(?:read|readline)\s*\\?\w{{1,40}}\s*to\s*\\({_NAME})",
    )
)
_BLOCK = re.compile(r"\\alg(?:def|block)[a-z]*((?:\[\w*\]|\{\w*\}){1,6})")
_LOOP = re.compile(r"\\(?:foreach|pgfplotsforeachungrouped|@for)\b(.{1,300}?)(?:\bin\b|:=)", re.S)
_TABLE = re.compile(r"\\pgfplotstable(?:read|new)\s*(?:\[[^\]]{0,500}\])?")
_TARGET = re.compile(rf"\s*(?:\{{\s*)?\\({_NAME})")
_SWITCH = re.compile(rf"\\newif\s*\{{?\\if({_NAME})|\\newbool(?:ean)?\s*\{{({_NAME})\}}")
_COUNTER = re.compile(rf"\\new(?:counter|theorem|float|aliascnt)\*?\s*\{{({_NAME})\}}")
_LOAD = re.compile(
    r"\\(?P<how>usepackage|RequirePackage|documentclass|LoadClass)(?:WithOptions)?"
    r"\s*(?:\[[^\]]{0,2000}\]\s*)?\{(?P<names>[^{}]{1,2000})\}"
)


@dataclass(frozen=True)
class Definition:
    name: str
    how: str
    """The command that defines it, such as `newcommand`."""
    body: str | None
    """None where no group follows the name, as after `\\let` or with parameters."""
    start: int
    name_end: int
    end: int


def definitions(file: TexFile) -> Iterator[Definition]:
    """The definitions that certainly give a command its meaning."""
    for found in _DEFINITION.finditer(file.code):
        name = found["built"] or found["bare"] or found["braced"]
        group = file.group(found.end())
        body = file.code[group[0] + 1 : group[1] - 1] if group else None
        end = group[1] if group else found.end()
        yield Definition(name, found["how"], body, found.start(), found.end(), end)


def defined_names(file: TexFile) -> set[str]:
    """Every name that the file may define, loop variables and registers included."""
    code = file.code
    names = {definition.name for definition in definitions(file)}
    for pattern in _DECLARATIONS:
        names.update(pattern.findall(code))
    for variables in (*_LOOP.findall(code), *_BLOCK.findall(code)):
        names.update(re.findall(_NAME, variables))
    for found in _TABLE.finditer(code):
        group = file.group(found.end())
        if group and (target := _TARGET.match(code, group[1])):
            names.add(target[1])
    for name in map("".join, _SWITCH.findall(code)):
        names.update((f"if{name}", f"{name}true", f"{name}false"))
    return names | {f"the{name}" for name in _COUNTER.findall(code)}


def packages(file: TexFile) -> Iterator[tuple[str, int]]:
    """The file name of each class and package that is loaded, with its offset."""
    for found in _LOAD.finditer(file.code):
        suffix = ".cls" if found["how"].lower().endswith("class") else ".sty"
        for name in found["names"].split(","):
            if name.strip():
                yield name.strip() + suffix, found.start()
