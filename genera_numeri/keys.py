"""The address of a number. `str(key)` is the dotted text that numbers.toml and numbers.json use.

Names may hold dots, so the text is never split: code compares the fields.
"""

from __future__ import annotations

import json
import keyword
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

BENCHES = "benches"
SUITES = "suites"
"""The text leaves out the names of these two sections."""

_UNLABELLED = ("subset", "group")


class Scope(NamedTuple):
    """What a number is about: an entry of numbers.toml, or a slice of one."""

    section: str
    """The table of numbers.toml, such as "benches", "translations" or "models"."""
    name: str | None = None
    slices: tuple[tuple[str, str], ...] = ()
    """Each a kind and a name, such as ("subset", "hard") or ("subject", "anatomy")."""

    @classmethod
    def bench(cls, name: str) -> Scope:
        return cls(BENCHES, name)

    def sliced(self, kind: str, name: str) -> Scope:
        return Scope(self.section, self.name, (*self.slices, (kind, name)))

    def slice(self, kind: str) -> str | None:
        return next((name for own, name in self.slices if own == kind), None)

    @property
    def entry(self) -> Scope:
        """The scope without its slices."""
        return Scope(self.section, self.name)

    @property
    def parts(self) -> list[str]:
        parts = [] if self.section in (BENCHES, SUITES) else [self.section]
        if self.name is not None:
            parts.append(self.name)
        for kind, name in self.slices:
            parts += (name,) if kind in _UNLABELLED else (kind, name)
        return parts

    def __str__(self) -> str:
        return ".".join(self.parts)


@dataclass(frozen=True, slots=True)
class Key:
    """`Key(Scope.bench("piqa"), "Q2_K", "Q8_0", "acc", "p")` is the p-value of that pair."""

    scope: Scope
    model: str | None = None
    versus: str | None = None
    """The model that `model` is compared with."""
    metric: str | None = None
    stat: str | None = None
    """A statistic of the metric, such as "se" or "diff_lo". None for the score itself."""
    family: str | None = None
    """Of a p-value that is adjusted within a family of pairs."""
    main_metric: bool = field(default=False, compare=False)
    """The text of a statistic leaves out the main metric of a bench, as in `piqa.Q2_K.se`."""

    @property
    def parts(self) -> list[str]:
        metric = None if self.main_metric and self.stat else self.metric
        versus = None if self.versus is None else "vs"
        rest = (self.model, versus, self.versus, metric, self.stat, self.family)
        return self.scope.parts + [part for part in rest if part is not None]

    def __reduce__(self) -> tuple[type[Key], tuple[object, ...]]:
        """Workers send thousands of keys, and a dataclass with slots is slow to pickle."""
        return Key, attrgetter(*self.__match_args__)(self)

    def with_stat(self, stat: str | None, family: str | None = None) -> Key:
        return Key(self.scope, self.model, self.versus, self.metric, stat, family, self.main_metric)

    def expression(self) -> str:
        """The key as an expression of numbers.toml writes it."""
        first, *rest = self.parts
        if not _is_name(first):
            return f"key({_quoted(str(self))})"
        return first + "".join(f".{p}" if _is_name(p) else f"[{_quoted(p)}]" for p in rest)

    def __str__(self) -> str:
        return ".".join(self.parts)


def _is_name(part: str) -> bool:
    return part.isascii() and part.isidentifier() and not keyword.iskeyword(part)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
