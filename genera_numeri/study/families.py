"""Which pairs a bench compares, and Holm's correction within each family of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from genera_numeri.findings import Finding, InputError, gathering
from genera_numeri.ledger import P_VALUE, Number, Provenance
from genera_numeri.stats.mcnemar import PValue, holm
from genera_numeri.study.analysis import Pair
from genera_numeri.study.benches import BenchData
from genera_numeri.study.part import Part
from genera_numeri.study.study import Study


def bench_pairs(study: Study, bench: BenchData) -> list[Pair]:
    """Each model against the reference, then the bench's own pairs and those of its families."""
    pairs = [(model, bench.reference) for model in bench.provenance if bench.reference]
    pairs = [pair for pair in pairs if pair[0] != pair[1]] + list(bench.settings.pairs)
    for family in study.config.families.values():
        if family.benches is None or bench.name in family.benches:
            pairs += family.pairs
    return [pair for pair in dict.fromkeys(pairs) if set(pair) <= bench.provenance.keys()]


def numbers(study: Study, known: Mapping[str, Number]) -> Part:
    """A family is corrected on each bench that tests all its pairs, and on each subset of it."""
    made: list[Number] = []
    findings: list[Finding] = []
    for name in study.config.families:
        with gathering(findings):
            made += _family(study, name, known)
    return Part(made, findings)


def _family(study: Study, name: str, known: Mapping[str, Number]) -> Iterator[Number]:
    family, tested = study.config.families[name], False
    pairs = list(dict.fromkeys(family.pairs))
    for bench in family.benches or study.config.benches:
        for scope in (bench, *(f"{bench}.{s}" for s in study.config.benches[bench].subsets)):
            keys = [f"{scope}.{other}.vs.{reference}.p" for other, reference in pairs]
            missing = [key for key in keys if key not in known]
            if not missing:
                tested = True
                yield from _adjusted(name, [known[key] for key in keys])
            elif family.benches:
                raise _untested(study, name, f"{missing[0]} does not exist")
    if not tested:
        raise _untested(study, name, "no bench has a p-value for each of its pairs")


def _adjusted(family: str, tests: list[Number]) -> Iterator[Number]:
    """Every member's value depends on the others, so it shares their files, builds and delays."""
    provenance = Provenance.joined(test.provenance for test in tests)
    method = f"McNemar's exact p, adjusted by Holm within the {len(tests)} pairs of {family}"
    raw = [PValue(t.value, t.log10 or 0.0) for t in tests if isinstance(t.value, float)]
    adjusted = holm(raw) if len(raw) == len(tests) else [None] * len(tests)
    for test, p in zip(tests, adjusted, strict=True):
        key = f"{test.key.removesuffix('.p')}.holm.{family}"
        value, log10 = (p.value, p.log10) if p else (None, None)
        yield Number(key, value, P_VALUE, method, provenance, 3, log10)


def _untested(study: Study, name: str, cause: str) -> InputError:
    message = f"the family {name!r} cannot be corrected: {cause}"
    remedy = "A family needs right-or-wrong outcomes of all its models on one bench."
    return InputError(study.error("family-untested", message, "families", name, remedy=remedy))
