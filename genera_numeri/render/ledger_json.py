"""numbers.json: the ledger for programs, with unrounded values."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

from genera_numeri.ledger import Ledger, Number, Provenance
from genera_numeri.render.rounding import macro_text
from genera_numeri.study.study import Study

FILE_NAME = "numbers.json"
FORMAT = 1


def ledger_json(study: Study, ledger: Ledger) -> str:
    """One line for each entry, so that two files can be compared line by line."""
    inputs: dict[Provenance, int] = {}
    index: dict[int, int] = {}
    for number in ledger.numbers.values():
        # Hashing a provenance walks all its files, and thousands of numbers share each one.
        if id(number.provenance) not in index:
            index[id(number.provenance)] = inputs.setdefault(number.provenance, len(inputs))
    sections: dict[str, Any] = {
        "numbers": {key: _number(n, index[id(n.provenance)]) for key, n in ledger.numbers.items()},
        "macros": {
            name: {"key": macro.number.key, "text": macro_text(macro), "automatic": macro.automatic}
            for name, macro in ledger.macros.items()
        },
        "claims": [asdict(claim) for claim in ledger.claims],
        "inputs": [_inputs(study, provenance) for provenance in inputs],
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


def _inputs(study: Study, provenance: Provenance) -> dict[str, Any]:
    files = [
        {"path": study.relative(source.path), "sha256": source.sha256, "lines": source.lines}
        for source in provenance.sources
    ]
    return {"benches": provenance.benches, "models": provenance.models, "files": files}


def _by_line(entries: dict[str, Any] | list[Any]) -> str:
    encode = json.JSONEncoder(allow_nan=False).encode
    if isinstance(entries, list):
        return "[\n" + ",\n".join(map(encode, entries)) + "\n]"
    return "{\n" + ",\n".join(f"{encode(k)}: {encode(v)}" for k, v in entries.items()) + "\n}"
