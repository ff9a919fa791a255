"""`align`: check that measurements can be compared, and put their questions in one order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from genera_numeri.analysis.identity import check_identity
from genera_numeri.analysis.measurement import Completeness, Expected, Measurement
from genera_numeri.analysis.pairing import (
    check_pairing,
    check_protocol,
    flag_differences,
    in_order_of,
)
from genera_numeri.analysis.repeats import combined, without_seeds
from genera_numeri.analysis.values import as_logged, named
from genera_numeri.findings import Finding, error, note, raise_errors, warning
from genera_numeri.formats.answer_key import check_key
from genera_numeri.formats.blocks import UNPROVED, lost_block_name
from genera_numeri.formats.job_record import DRAWN, partial_run
from genera_numeri.formats.perplexity import kld
from genera_numeri.formats.rows import take
from genera_numeri.keys import Scope
from genera_numeri.records import Integers, Record, Run, Source, Strings, Value


@dataclass(frozen=True, eq=False)
class Aligned:
    """The measurements of one bench. Row i of every run is the same question."""

    scope: Scope
    measurements: Mapping[str, Measurement]
    """By model, pending ones included."""
    reference: str | None
    values: Mapping[str, Mapping[str, Value]]
    """By model, then by a name that means the same row in every model."""
    subjects: Strings | None
    expected: Expected
    findings: tuple[Finding, ...]
    """Warnings and notes."""

    @property
    def references(self) -> dict[str, str]:
        """The reference of each model that has one on this bench."""
        wanted = {m: own.reference or self.reference for m, own in self.measurements.items()}
        return {m: own for m, own in wanted.items() if own and own != m and own in wanted}

    @property
    def runs(self) -> dict[str, Run]:
        return {model: own.run for model, own in self.measurements.items() if own.run}

    @property
    def records(self) -> dict[str, Record]:
        return {model: own.record for model, own in self.measurements.items() if own.record}

    @property
    def by_question(self) -> bool:
        """Whether the bench has per-question rows, or may have once a model is measured."""
        return bool(self.runs) or not self.records

    @property
    def sources(self) -> list[Source]:
        return [*(s for m in self.measurements.values() for s in m.sources), *self.expected.sources]

    def subset(self, name: str, rows: Integers) -> Aligned:
        def part(own: Measurement) -> Measurement:
            run, repeats = own.run and take(own.run, rows), tuple(map(part, own.repeats))
            return replace(own, run=run, values=(), repeats=repeats, named_values={})

        measurements = {model: part(own) for model, own in self.measurements.items()}
        subjects = self.subjects[rows] if self.subjects is not None and self.runs else self.subjects
        scope = self.scope.sliced("subset", name)
        return Aligned(scope, measurements, self.reference, {}, subjects, self.expected, ())


def align(
    measurements: Sequence[Measurement],
    expected: Expected | None = None,
    reference: str | None = None,
) -> Aligned:
    """Make every check of completeness, identity and pairing. Raises InputError with all faults.

    Runs are compared with that of `reference`, or else with the first.
    """
    expected = expected or Expected()
    longest = max(
        (len(own.run) for own in measurements if own.run and expected.of_study), default=0
    )
    findings = [f for own in measurements for f in _check_one(own, expected, longest)]
    findings += check_identity(measurements, expected)
    findings += _check_scales(measurements)
    measurements = list(_in_one_unit(measurements))
    groups: dict[str | None, list[Record]] = {}
    leaders = {own.reference for own in measurements}
    for own in measurements:
        group = own.model if own.model in leaders else own.reference
        groups.setdefault(group, []).extend([own.record] if own.record and own.values else [])
    declared = (
        [own.record for own in measurements if own.model in pair and own.record and own.values]
        for pair in (expected.pairs if len(groups) > 1 else ())
    )
    findings += (f for own in (*groups.values(), *declared) for f in kld.check_same_base(own))
    if any(own.repeat is not None for own in measurements):
        measurements = [without_seeds(own) for own in measurements]
    # A run that is cut short would be reported again as one that does not pair.
    if not any(f.severity == "error" and f.code != "same-log" for f in findings):
        measurements = list(_paired(measurements, expected, reference, findings))
    raise_errors(findings)
    names = named({own: own.values for own in measurements}, findings)
    repeats: dict[str, list[Measurement]] = {}
    for own in measurements:
        repeats.setdefault(own.model, []).append(own)
    by_model, values = {}, {}
    for model, every in repeats.items():
        by_model[model], values[model] = combined(
            every, [names[m] for m in every], expected, findings
        )
    raise_errors(findings)
    return Aligned(
        measurements[0].bench,
        by_model,
        reference if reference in by_model else None,
        values,
        _subjects([own.run for own in by_model.values() if own.run], expected),
        expected,
        tuple(findings),
    )


def _check_scales(measurements: Sequence[Measurement]) -> Iterator[Finding]:
    """Report a score that seems to be a fraction for one model and in per cent for another."""
    sides: dict[str, list[tuple[Measurement, float, str]]] = {}
    for own in measurements:
        for name, metric in own.run.metrics.items() if own.run else ():
            if metric.as_logged and metric.columns.size:
                cells = metric.columns[:, 0]
                top = float(cells.max())
                form = "0 or 100" if top == 100 and np.isin(cells, (0, 100)).all() else ""
                sides.setdefault(name, []).append((own, top, form))
        typed = own.record and own.record.traits.by_author and not own.record.runs
        for value in own.values if typed else ():
            if value.higher_is_better or value.unit == "%":
                sides.setdefault(value.name, []).append((own, value.value, value.unit))
    for name, every in sides.items():
        low, high = (pick(every, key=lambda side: side[1]) for pick in (min, max))
        forms = {form: own for own, _, form in every}
        remedy = "Give every model's scores on one scale."
        if {"%", ""} <= forms.keys():
            message = (
                f"{name} has a percent sign for {forms['%'].name}, and not for {forms[''].name}"
            )
            yield error("scales-mixed", message, forms[""].sources[0].path, remedy=remedy)
        elif 0 < low[1] <= 1 and 10 < high[1] <= 100:
            message = (
                f"{name} may be on two scales: it is at most {low[1]:g} for {low[0].name}, "
                f"and reaches {high[1]:g} for {high[0].name}"
            )
            report = error if high[2] == "0 or 100" else warning
            yield report("scales-mixed", message, high[0].sources[0].path, remedy=remedy)


def _in_one_unit(measurements: Sequence[Measurement]) -> Iterator[Measurement]:
    """Give each score one unit: per cent only if it lies between 0 and 1 for every model."""
    plain = {v.name for own in measurements for v in own.values if not v.unit}
    plain |= {
        n for own in measurements if own.run for n, m in own.run.metrics.items() if not m.unit
    }
    for own in measurements:
        if own.run and any(n in plain and m.unit == "%" for n, m in own.run.metrics.items()):
            metrics = {
                name: replace(m, columns=m.columns.astype(float), unit="")
                if name in plain and m.unit == "%"
                else m
                for name, m in own.run.metrics.items()
            }
            own = replace(own, run=replace(own.run, metrics=metrics))
        values = tuple(
            replace(v, value=v.value / 100, spread=v.spread and v.spread / 100, unit="")
            if v.name in plain and v.unit == "%"
            else v
            for v in own.values
        )
        yield own if values == own.values else replace(own, values=values)


def _paired(
    measurements: Sequence[Measurement],
    expected: Expected,
    reference: str | None,
    findings: list[Finding],
) -> Iterator[Measurement]:
    """Put every run in one order, and compare its settings with those of its own reference."""
    first: dict[str | None, Run] = {}
    for own in measurements:
        first |= {own.model: own.run} if own.run and own.model not in first else {}
    anchor = first.get(reference) or next(iter(first.values()), None)
    owners = {own.run: own for own in measurements if own.run}
    ordered = {model: in_order_of(anchor or run, run) for model, run in first.items()}
    grouped = any(own.reference not in (None, reference) for own in measurements)
    for own in measurements:
        if not (own.run and anchor):
            yield own
            continue
        leads = own.run is first[own.model]
        run = ordered[own.model] if leads else in_order_of(anchor, own.run)
        flags = flag_differences(owners[anchor], own)
        found = [] if own.run is anchor else check_pairing(anchor, run, flags)
        versus = own.reference if leads else own.model
        other = ordered.get(versus)
        if not any(finding.severity == "error" for finding in found) and (grouped or not leads):
            # Another group may well have other prompts, and is not compared with this one.
            flags = flag_differences(owners[first.get(versus, anchor)], own)
            found = check_pairing(other, run, flags) if other and other is not run else []
        findings += found
        yield replace(own, run=run, completeness=_completeness(own, run, expected))
    for model, versus in expected.pairs if grouped else ():
        if model in first and versus in first:
            flags = flag_differences(owners[first[versus]], owners[first[model]])
            findings += check_pairing(ordered[versus], ordered[model], flags)


def _check_one(measurement: Measurement, expected: Expected, longest: int) -> Iterator[Finding]:
    record, run = measurement.record, measurement.run
    if run and expected.of_study and DRAWN in run.protocol:
        yield partial_run(run)
    elif record and run:
        yield from check_protocol(run.protocol, expected.protocol, run.sources[0].path)
        yield from _check_count(measurement.name, record, run, expected, longest)
    elif record:
        yield from record.unproved
        declared = as_logged(expected.protocol) if record.traits.long_names else expected.protocol
        for value in [
            value for value in measurement.values if value.settings
        ] or measurement.values:
            yield from check_protocol(value.settings, declared, value.sources[0].path)


def _check_count(
    model: str, record: Record, run: Run, expected: Expected, longest: int
) -> Iterator[Finding]:
    """Compare a run with the declared count, the key, the bench files and the longest run."""
    path, stored = run.sources[0].path, run.in_stored_order
    count = expected.count if stored else expected.n
    if not count and record.traits.by_author and not expected.of_study:
        # A table states no count. Pairing shows a row that only one of them has lost.
        message = "a table cannot show a question that all the compared tables lack"
        yield note("count-from-ids", message, path)
    elif not count:
        yield from run.unproved
    if len(run) < (count or longest) and (block := lost_block_name(record)):
        yield error(
            "block-missing",
            f"this block of {model} is missing",
            path.with_name(block),
            expected=f"{count or longest:,} questions in all",
            found=f"{len(run):,}",
            remedy="Restore it, or measure it again.",
        )
    elif expected.n not in (None, len(run)):
        message = "the run does not have the declared number of questions"
        remedy = "Measure it again in full, or correct `n`."
        yield error("count-differs", message, path, expected=count, found=len(run), remedy=remedy)
    elif not run.complete and not count and expected.of_study:
        message = "nothing shows that this run is complete"
        remedy = "Keep its stderr beside it, or declare the bench's `n`, `key` or `inputs`."
        yield error(UNPROVED, message, path, remedy=remedy)
    elif stored or not expected.of_study:
        for key in (expected.key, expected.gold):
            yield from check_key(run, key) if key else ()
    elif expected.key:
        message = "the questions were drawn at random, so the key cannot check them"
        yield warning("key-unused", message, path, remedy="Score every task, or drop `key`.")


def _completeness(measurement: Measurement, run: Run, expected: Expected) -> Completeness | None:
    if run.complete:
        return "job" if measurement.jobs else "log"
    if (expected.key or expected.gold) and run.in_stored_order:
        return "key"
    return "declared" if expected.n else None


def _subjects(runs: Sequence[Run], expected: Expected) -> Strings | None:
    if expected.key and expected.key.subjects is not None and all(r.in_stored_order for r in runs):
        return expected.key.subjects
    return next((run.subjects for run in runs if run.subjects is not None), None)
