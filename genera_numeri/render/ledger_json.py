"""numbers.json: the ledger for programs, with unrounded values."""

from __future__ import annotations

import json
import math
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import msgspec

from genera_numeri import limits
from genera_numeri.findings import InputError, error
from genera_numeri.formats.text import read_text
from genera_numeri.keys import Key, Scope
from genera_numeri.ledger import Claim, Ledger, Number, Origin, Provenance
from genera_numeri.render.rounding import macro_text, shown
from genera_numeri.study.study import Study

FILE_NAME = "numbers.json"
FORMAT = 1

_REMEDY = "Name a numbers.json that `genera-numeri verify` or `numbers` wrote."
_LOG10 = 1e8
"""No count of questions gives a p-value whose exponent is longer than this."""


class StoredNumber(msgspec.Struct, frozen=True, kw_only=True):
    value: int | float | str | None
    log10: Annotated[float, msgspec.Meta(ge=-_LOG10, le=_LOG10)] | None = None
    unit: str
    # A declared value keeps its own decimals, and the smallest float starts at the 324th.
    digits: Annotated[int, msgspec.Meta(ge=0, le=324 + limits.DIGITS)]
    method: str
    origin: Origin = msgspec.field(name="class")
    builds: tuple[str, ...]
    remeasurable: bool
    inputs: Annotated[int, msgspec.Meta(ge=0)]

    def __post_init__(self) -> None:
        if isinstance(self.value, int) and abs(self.value) > sys.float_info.max:
            raise ValueError("Number out of range")

    @property
    def text(self) -> str:
        return shown(
            Number(Key(Scope("")), self.value, self.unit, "", digits=self.digits, log10=self.log10)
        )


class StoredMacro(msgspec.Struct, frozen=True):
    key: str
    text: str
    automatic: bool


class StoredFile(msgspec.Struct, frozen=True):
    path: str
    sha256: str
    lines: tuple[int, int] | None


class StoredInputs(msgspec.Struct, frozen=True):
    benches: tuple[str, ...]
    models: tuple[str, ...]
    files: tuple[StoredFile, ...]


class StoredLedger(msgspec.Struct, frozen=True):
    """A numbers.json as it is read. Fields that a later release adds are passed over."""

    numbers: dict[str, StoredNumber]
    macros: dict[str, StoredMacro]
    claims: tuple[Claim, ...]
    inputs: tuple[StoredInputs, ...]

    def __post_init__(self) -> None:
        for key, number in self.numbers.items():
            if number.inputs >= len(self.inputs):
                raise ValueError(f"the inputs of {key!r} are not listed")


def read_ledger(path: Path) -> StoredLedger:
    return parse_ledger(read_text(path).content, path)


def parse_ledger(text: str, path: Path) -> StoredLedger:
    """Raises InputError."""

    def refusal(cause: str, line: int | None = None) -> InputError:
        message = f"this is no ledger: {cause[:1].lower()}{cause[1:]}"
        return InputError(error("ledger-invalid", message, path, line, remedy=_REMEDY))

    try:
        document = json.loads(
            text, object_pairs_hook=_once_each, parse_float=_finite, parse_constant=_finite
        )
        version = document.get("format") if isinstance(document, dict) else None
        if type(version) is not int:
            raise refusal('it has no "format" number')
        if version != FORMAT:
            message = "this version of genera-numeri does not know the ledger's format"
            remedy = "Upgrade genera-numeri."
            raise InputError(
                error(
                    "format-version", message, path, expected=FORMAT, found=version, remedy=remedy
                )
            )
        return msgspec.convert(document, StoredLedger)
    except json.JSONDecodeError as failure:
        raise refusal(f"it is cut short or not JSON ({failure.msg})", failure.lineno) from None
    except RecursionError:
        raise refusal("it is nested too deeply") from None
    except (ValueError, msgspec.ValidationError) as failure:
        raise refusal(str(failure)) from None


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A badly merged file holds a key twice, and JSON would keep the last in silence."""
    if len(table := dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"it holds {name!r} twice")
    return table


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"it holds {text[:20]}, which is no finite number")
    return value


def ledger_json(study: Study, ledger: Ledger) -> str:
    """One line for each entry, so that two files can be compared line by line."""
    inputs: dict[Provenance, int] = {}
    index: dict[int, int] = {}
    for number in ledger.numbers.values():
        # Hashing a provenance walks all its files, and thousands of numbers share each one.
        if id(number.provenance) not in index:
            index[id(number.provenance)] = inputs.setdefault(number.provenance, len(inputs))
    relative = cache(study.relative)
    sections: dict[str, Any] = {
        "numbers": {key: _number(n, index[id(n.provenance)]) for key, n in ledger.numbers.items()},
        "macros": {
            name: {"key": macro.number.key, "text": macro_text(macro), "automatic": macro.automatic}
            for name, macro in ledger.macros.items()
        },
        "claims": [asdict(claim) for claim in ledger.claims],
        "inputs": [_inputs(provenance, relative) for provenance in inputs],
    }
    body = "".join(f',\n"{name}": {_by_line(entries)}' for name, entries in sections.items())
    return f'{{"format": {FORMAT}{body}}}\n'


def _number(number: Number, inputs: int) -> dict[str, Any]:
    provenance = number.provenance
    return {
        "value": number.value,
        **({} if number.log10 is None else {"log10": number.log10}),
        "unit": number.unit,
        "digits": number.digits,
        "method": number.method,
        "class": provenance.origin,
        "builds": provenance.builds,
        "remeasurable": provenance.remeasurable,
        "inputs": inputs,
    }


def _inputs(provenance: Provenance, relative: Callable[[Path], str]) -> dict[str, Any]:
    files = [
        {"path": relative(source.path), "sha256": source.sha256, "lines": source.lines}
        for source in provenance.sources
    ]
    return {"benches": provenance.benches, "models": provenance.models, "files": files}


def _by_line(entries: dict[str, Any] | list[Any]) -> str:
    encode = json.JSONEncoder(allow_nan=False).encode
    if isinstance(entries, list):
        return "[\n" + ",\n".join(map(encode, entries)) + "\n]"
    return "{\n" + ",\n".join(f"{encode(k)}: {encode(v)}" for k, v in entries.items()) + "\n}"
