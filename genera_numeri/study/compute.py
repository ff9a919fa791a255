"""A study to its ledger: every source of numbers, then what is derived from them."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial

from genera_numeri.analysis.align import Aligned
from genera_numeri.analysis.analyse import Analysis, analyse
from genera_numeri.analysis.identity import check_across_benches
from genera_numeri.analysis.numbers import numbers as numbers_of
from genera_numeri.files import Progress, worker_count
from genera_numeri.findings import Finding, counted, gathering, has_errors, listing, merged, warning
from genera_numeri.keys import Scope
from genera_numeri.ledger import Ledger, Macro, Number
from genera_numeri.records import Source
from genera_numeri.stats.bootstrap import stream_drift
from genera_numeri.study import suites
from genera_numeri.study.acknowledge import acknowledged
from genera_numeri.study.benches import LogCache, load_bench
from genera_numeri.study.design import check_families, check_fields, design_of
from genera_numeri.study.expected import KnownHashes, known_hashes
from genera_numeri.study.logs import sharing_logs
from genera_numeri.study.macros import add_declared_macros, automatic_macros, check_claims
from genera_numeri.study.sources import (
    Contribution,
    builds,
    declared,
    register,
    replay,
    routing,
    translations,
    weights,
)
from genera_numeri.study.study import Study
from genera_numeri.workers import divided


@dataclass(frozen=True, eq=False)
class Computation:
    ledger: Ledger
    benches: Mapping[str, Analysis]
    """The entries of [benches] that have no error."""
    analyses: Mapping[Scope, Analysis]
    """The benches, their subsets, the suites, and the test sets of translations."""
    complete: bool
    """False when a fault kept some numbers out of the ledger. A false claim is no such fault."""

    @property
    def sources(self) -> list[Source]:
        """Every file that was read, once."""
        shared = {id(n.provenance): n.provenance for n in self.ledger.numbers.values()}
        every = [source for bench in self.benches.values() for source in bench.aligned.sources]
        every += [source for provenance in shared.values() for source in provenance.sources]
        return list({source.path: source for source in every}.values())


def compute(
    study: Study,
    progress: Progress | None = None,
    cache: LogCache | None = None,
    meanwhile: Callable[[], object] | None = None,
) -> Computation:
    """Faults in the logs become the ledger's findings, so that one run reports them all.

    `meanwhile` is called if there are workers to wait for.
    """
    findings = [drift] if (drift := stream_drift()) else []
    findings += study.grid.findings
    numbers: dict[str, Number] = {}
    benches: dict[str, Analysis] = {}
    for name, analysis, contribution in _benches(study, progress, cache, meanwhile):
        benches |= {name: analysis} if analysis else {}
        _enter(study, contribution, numbers, findings)
    aligned = [analysis.aligned for analysis in benches.values()]
    findings += check_across_benches([m for own in aligned for m in own.measurements.values()])
    analyses = [own for analysis in benches.values() for own in (analysis, *analysis.subsets)]
    sources: tuple[Callable[[Study], Contribution], ...] = (
        partial(suites.numbers, benches=benches, analyses=analyses),
        builds.numbers,
        declared.numbers,
        replay.numbers,
        partial(translations.numbers, analyses=analyses),
        routing.numbers,
        weights.numbers,
        partial(register.numbers, benches=aligned),
    )
    for source in sources:
        with gathering(findings):
            _enter(study, source(study), numbers, findings)
    # The adjusted p-values come after every measured number in the generated files.
    numbers = dict(sorted(numbers.items(), key=lambda item: item[1].address.family is not None))

    all_read = not has_errors(findings)
    derived = [*check_families(study, benches)] if all_read else []
    macros = automatic_macros(study, numbers, derived)
    add_declared_macros(study, numbers, macros, derived, all_read)
    claims = check_claims(study, numbers, derived, all_read)
    findings += derived
    complete = not has_errors(finding for finding in findings if finding.code != "claim-false")
    findings += _cautions(macros.values())
    ledger = Ledger(numbers, macros, tuple(claims), acknowledged(study, merged(findings)))
    return Computation(ledger, benches, {own.scope: own for own in analyses}, complete)


_Bench = tuple[str, Analysis | None, Contribution]


def _benches(
    study: Study,
    progress: Progress | None,
    cache: LogCache | None,
    meanwhile: Callable[[], object] | None,
) -> list[_Bench]:
    names, done = study.config.benches, {}
    # A worker would fill only its own copy of the caller's cache.
    parts = [list(names)] if cache else sharing_logs(study)
    for bench in divided(partial(_in_turn, study, known_hashes(study), cache), parts, meanwhile):
        done[bench[0]] = bench
        if progress:
            progress(len(done), len(names))
    return [done[name] for name in names]


def _in_turn(
    study: Study, known: KnownHashes, cache: LogCache | None, names: Sequence[str]
) -> Iterator[_Bench]:
    """Read one bench after another, and analyse each in the background.

    Reading holds the interpreter and resampling does not, so two readers would only take turns.
    """
    pool, cache = ThreadPoolExecutor(worker_count()), cache or LogCache()
    started: deque[Future[_Bench]] = deque()
    try:
        for name in names:
            aligned = None
            findings: list[Finding] = []
            with gathering(findings):
                aligned = load_bench(study, name, known, cache)
            started.append(pool.submit(_analysed, study, name, aligned, findings))
            while started and started[0].done():
                yield started.popleft().result()
        while started:
            # A wait with no end misses a Ctrl-C that comes just before it.
            if wait([started[0]], 0.1).done:
                yield started.popleft().result()
    finally:
        # After Ctrl-C nobody wants to wait for the bench that is under way.
        pool.shutdown(wait=False, cancel_futures=True)


def _analysed(study: Study, name: str, aligned: Aligned | None, findings: list[Finding]) -> _Bench:
    with gathering(findings):
        if aligned is not None:
            findings += aligned.findings
            analysis = analyse(aligned, design_of(study, name, aligned, findings))
            findings += (*analysis.findings, *check_fields(study, name, analysis))
            numbers = list(numbers_of(analysis))
            return name, analysis, Contribution(numbers, _attributed(findings, name, analysis))
    return name, None, Contribution(findings=_attributed(findings, name, None))


def _attributed(findings: list[Finding], bench: str, analysis: Analysis | None) -> list[Finding]:
    """Give each finding of a bench that bench, and the models whose file it names."""
    owners: dict[str | None, tuple[str, ...]] = {}
    for model, mean in analysis.aligned.measurements.items() if analysis and findings else ():
        for path in {str(s.path) for own in (mean, *mean.repeats) for s in own.sources}:
            owners[path] = (*owners.get(path, ()), model)
    return [
        replace(own, benches=(bench,), models=own.models or owners.get(own.file, ()))
        for own in findings
    ]


def _enter(
    study: Study, new: Contribution, numbers: dict[str, Number], findings: list[Finding]
) -> None:
    findings += new.findings
    if taken := [n.key for n in new.numbers if numbers.setdefault(n.key, n) is not n]:
        message = f"two numbers have the same key: {listing(taken, 3)}"
        remedy = "Rename the bench, subset or model so that the keys differ."
        findings.append(study.error("key-collision", message, remedy=remedy))


def _cautions(macros: Iterable[Macro]) -> Iterator[Finding]:
    """One warning for the numbers that share a cause; the macro file has a line for each."""
    groups: Counter[tuple[str, str, tuple[str, ...], tuple[str, ...]]] = Counter()
    for macro in macros:
        provenance = macro.number.provenance
        if macro.number.pending:
            code = cause = "pending"
        elif provenance.cross_build:
            code, cause = "cross-build", f"cross-build ({listing(provenance.builds)})"
        else:
            continue
        models, benches = provenance.models, provenance.benches
        if macro.automatic:
            groups[code, cause, models, benches] += 1
        else:
            finding = warning(code, f"\\{macro.name} is {cause}")
            yield replace(finding, models=models, benches=benches)
    for (code, cause, models, benches), count in groups.items():
        owner = f"{listing(models or ['all'])} on {listing(benches)}"
        finding = warning(code, f"{cause}: {counted(count, 'number')} of {owner}")
        yield replace(finding, models=models, benches=benches)
