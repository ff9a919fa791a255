"""A printed number as the range of the values that round to it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal

from genera_numeri.formats.numerals import parse_numeral

NUMBER = r"(?<![\w.,])\d{1,24}(?:[.,]\d{1,24}|[ \u00a0\u202f]\d{3}(?!\d)){0,8}"
"""A pattern for one number in a sentence."""

_CELL = re.compile(
    rf"(?P<bound>[<≤]=?)?\s*(?P<sign>[-+−])?(?P<digits>{NUMBER}|\.\d{{1,24}})"
    r"(?:(?:[eE]|\s*[×x·]\s*10(?:\^|(?=[-−])))\{?(?P<power>[-+−]?\d{1,5})\}?)?"
    r"\s*(?P<unit>%|[^\W\d_]+)?(?P<rest>.*)",
    re.DOTALL,
)
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
# A cell is a number when nothing follows but an error bar, a remark in brackets or a symbol.
_REST = re.compile(r"\s*(?:(?:±|\+/-|[(\[]).*|[^\w]*|param\w*)", re.DOTALL)
_LARGEST_POWER = 24
"""No size or score comes near it, and arithmetic on larger figures would lose digits."""
_SLACK = Decimal("1e-12")
"""Relative. A figure printed with all the digits of a float carries the float's own error."""


@dataclass(frozen=True)
class Range:
    low: Decimal
    high: Decimal

    @classmethod
    def around(cls, value: Decimal, relative: Decimal = _SLACK) -> Range:
        return cls(value - abs(value) * relative, value + abs(value) * relative)

    def meets(self, other: Range) -> bool:
        return self.low <= other.high and other.low <= self.high

    def times(self, factor: Decimal | int) -> Range:
        return Range(self.low * factor, self.high * factor)

    def percent_of(self, whole: Range) -> Range | None:
        """None unless both are surely positive, or this one may be 0."""
        if whole.low <= 0 or self.high < 0:
            return None
        return Range(100 * self.low / whole.high, 100 * self.high / whole.low)


@dataclass(frozen=True)
class Printed:
    text: str
    value: Decimal
    range: Range
    unit: str = ""
    """The word or the % that follows it."""
    rest: str = ""

    @property
    def count(self) -> int | None:
        whole = self.value.as_tuple().exponent == 0 and self.value >= 0 and not self.unit
        return int(self.value) if whole and self.text[0].isdigit() else None

    def like(self, values: Range) -> str:
        """A range with as many digits as this number has."""
        if re.search(r"\d[eE]|×", self.text) or (
            values.high and not -5 < values.high.adjusted() < 18
        ):
            style = f".{max(len(self.value.as_tuple().digits) - 1, 1)}e"
        else:
            style = f".{max(-int(self.value.as_tuple().exponent), 0)}f"
            style = (
                ".2g" if 0 < values.high < 1 and not Decimal(f"{values.high:{style}}") else style
            )
        return " to ".join(dict.fromkeys(f"{end:{style}}" for end in (values.low, values.high)))


def read_printed(text: str, decimal: str = ".") -> Printed | None:
    """The number that a cell starts with. One marked as approximate has no range, and is None."""
    plain = text.strip().replace("×10⁻", "×10^-").translate(_SUPERSCRIPTS if "×" in text else {})
    match = _CELL.fullmatch(plain)
    if not match or not _REST.fullmatch(match["rest"]):
        return None
    try:
        parse_numeral(match["digits"], decimal)
    except ValueError:
        return None
    digits = re.sub(rf"[^\d{decimal}]", "", match["digits"]).replace(",", ".")
    sign = "-" if match["sign"] in ("-", "−") else ""
    value = Decimal(f"{sign}{digits}e{(match['power'] or '0').replace('−', '-')}")
    if value.adjusted() > _LARGEST_POWER:
        return None
    place = int(value.as_tuple().exponent)
    # 8,000,000,000 is a round figure, but 100 is a hundred.
    if "." not in digits and (zeros := len(digits) - len(digits.rstrip("0"))) >= 3 and value:
        place += zeros
    half = Decimal(5).scaleb(place - 1) + abs(value) * _SLACK
    values = Range(Decimal(0), value) if match["bound"] else Range(value - half, value + half)
    shown = plain[: match.start("rest")].strip()
    return Printed(shown, value, values, match["unit"] or "", match["rest"].strip())
