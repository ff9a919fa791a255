"""The ledger: every number of a study, with what stands behind it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from genera_numeri.findings import Finding
from genera_numeri.records import Source

Origin = Literal["recomputed", "transcribed", "literal"]
ORIGINS: tuple[Origin, ...] = ("recomputed", "transcribed", "literal")
"""The classes of number, from the best supported to the least."""

P_VALUE = "p"
"""The unit of a p-value, which is rounded to significant digits."""


@dataclass(frozen=True)
class Provenance:
    """Where a number comes from. Many numbers share one."""

    origin: Origin = "recomputed"
    sources: tuple[Source, ...] = ()
    builds: tuple[str, ...] = ()
    benches: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    remeasurable: bool = False
    """Whether its model files and its engine are public."""

    @property
    def cross_build(self) -> bool:
        return len(self.builds) > 1

    @classmethod
    def joined(cls, parts: Iterable[Provenance]) -> Provenance:
        """The provenance of a number made from others: no better than the weakest of them."""
        every = list(parts)
        if not every:
            return cls("literal")
        return cls(
            max((part.origin for part in every), key=ORIGINS.index),
            tuple(dict.fromkeys(source for part in every for source in part.sources)),
            tuple(sorted({build for part in every for build in part.builds})),
            tuple(dict.fromkeys(bench for part in every for bench in part.benches)),
            tuple(dict.fromkeys(model for part in every for model in part.models)),
            all(part.remeasurable for part in every),
        )


@dataclass(frozen=True)
class Number:
    """One figure of a study, unrounded."""

    key: str
    value: float | int | str | None
    """A count is an int, a verdict or a date is a str, and a pending number is None."""
    unit: str
    method: str
    provenance: Provenance = Provenance()
    digits: int = 2
    """Decimals to show, or significant digits for a p-value."""
    log10: float | None = None
    """Of a p-value: exact even where `value` has reached the smallest float."""

    @property
    def pending(self) -> bool:
        return self.value is None


@dataclass(frozen=True)
class Macro:
    """A name for a number in a paper, and how to write it."""

    name: str
    number: Number
    digits: int | None = None
    sign: bool = False
    thousands: bool = False
    automatic: bool = True


@dataclass(frozen=True)
class Claim:
    """Something that the prose asserts. `holds` is None while a number in it is pending."""

    name: str
    expression: str
    holds: bool | None


@dataclass(frozen=True, eq=False)
class Ledger(Mapping[str, Number]):
    """The numbers of a study by key, with its macros, its claims and what was found on the way."""

    numbers: Mapping[str, Number]
    macros: Mapping[str, Macro] = field(default_factory=dict)
    claims: tuple[Claim, ...] = ()
    findings: tuple[Finding, ...] = ()

    def __getitem__(self, key: str) -> Number:
        return self.numbers[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    def __repr__(self) -> str:
        return f"<Ledger of {len(self)} numbers>"
