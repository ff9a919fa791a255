"""How the numbers of a ledger follow from each other."""

from __future__ import annotations

import json
import keyword
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from genera_numeri.ledger import Ledger, Number
from genera_numeri.study.expressions import ExpressionError, evaluate

_OF_SCORES = {"diff": "{0} - {1}", "ratio": "{0} / {1}", "percent": "100 * {0} / {1}"}
_SEED = re.compile(r"\|seed:(\d+)")


@dataclass(frozen=True)
class Formula:
    expression: str | None
    """None where no arithmetic gives the number, as for an exact test."""
    inputs: tuple[Number, ...]


def spelled(key: str) -> str:
    """A key as an expression must write it."""

    def plain(part: str) -> bool:
        return part.isascii() and part.isidentifier() and not keyword.iskeyword(part)

    first, *rest = key.split(".")
    if not plain(first):
        return f"key({json.dumps(key, ensure_ascii=False)})"
    parts = (f".{p}" if plain(p) else f"[{json.dumps(p, ensure_ascii=False)}]" for p in rest)
    return first + "".join(parts)


def formula_of(ledger: Ledger, number: Number) -> Formula:
    """A formula is given only after it has been evaluated to the number's own value."""
    for expression in _expressions(ledger, number):
        try:
            result = evaluate(expression, ledger.numbers)
        except ExpressionError:
            continue
        if _same(result.value, number.value):
            return Formula(expression, result.inputs)
    stem, _, end = number.key.rpartition(".")
    if end in ("p", "tango_lo", "tango_hi"):
        keys = [f"{stem}.lost", f"{stem}.gained"]
    else:
        keys = [stem.removesuffix(".holm") + ".p"] if stem.endswith(".holm") else []
    return Formula(None, tuple(ledger[key] for key in keys if key in ledger))


def _same(a: object, b: object) -> bool:
    if isinstance(a, int | float) and isinstance(b, int | float):
        return math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12)
    return a == b


def _expressions(ledger: Ledger, number: Number) -> Iterator[str]:
    key, models = number.key, number.provenance.models
    stem, _, end = key.rpartition(".")
    if stem == "macros":
        yield number.method
    elif number.pending:
        return
    elif len(models) == 1 and "right / n" in number.method:
        scope = spelled(f"{stem.removesuffix(f'.{models[0]}')}.n")
        yield from (f"100 * {spelled(f'{base}.right')} / {scope}" for base in (key, stem))
    elif len(models) == 2 and (pair := f".{models[0]}.vs.{models[1]}.") in key:
        scope, _, tail = key.partition(pair)
        if end == "flips":
            lost, gained, n = map(spelled, (f"{stem}.lost", f"{stem}.gained", f"{scope}.n"))
            yield f"100 * ({lost} + {gained}) / {n}"
        elif end in _OF_SCORES:
            # A bench's first metric has no name in the keys of a pair, and is a model's first key.
            own = f"{scope}.{models[0]}."
            first = next((k.removeprefix(own) for k in ledger if k.startswith(own)), "")
            metric = tail.rpartition(".")[0] or first
            yield _OF_SCORES[end].format(*(spelled(f"{scope}.{m}.{metric}") for m in models))


def macro_inputs(ledger: Ledger) -> dict[str, dict[str, Number]]:
    """For each of the author's expressions, every number under it, at any depth."""
    under: dict[str, dict[str, Number]] = {}
    for key, number in ledger.numbers.items():
        if key.startswith("macros."):
            under[key] = {}
            for part in formula_of(ledger, number).inputs:
                under[key] |= {part.key: part} | under.get(part.key, {})
    return under


def seed_of(number: Number) -> int | None:
    """The seed in the signature of a resampled number."""
    return int(found[1]) if (found := _SEED.search(number.method)) else None
