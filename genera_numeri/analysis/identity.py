"""Whether each log belongs to the model and the bench that it is filed under."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from genera_numeri.analysis.measurement import Expected, KnownHash, Measurement
from genera_numeri.findings import Finding, error, listing, warning
from genera_numeri.formats.speed import UNIT as RATE
from genera_numeri.records import Source

_NO_COINCIDENCE = 100
"""Two models can print the same log for a short block, but not for this many questions."""

_MOVE = "Move the log to the model that it belongs to."


def check_identity(measurements: Sequence[Measurement], expected: Expected) -> Iterator[Finding]:
    """Compare the job records of one bench with every known hash, and with each other."""
    for measurement in measurements:
        known = expected.weights.get(measurement.model, ())
        yield from _check_weights(measurement, known)
        yield from _check_variant(measurement, expected.flags)
        yield from _check_inputs(measurement, expected.inputs)
        if not known and not expected.same_model:
            yield from _check_name(measurement, measurements)
    yield from _check_same_text(measurements)
    yield from _check_same_subjects(measurements)
    if not expected.same_model:
        yield from _check_distinct(measurements)
        yield from _check_logged_names(measurements)


def check_across_benches(measurements: Sequence[Measurement]) -> Iterator[Finding]:
    """What only a whole study shows: a log under two benches, or a model with two files."""
    measurements = [own for mean in measurements for own in mean.repeats or [mean]]
    yield from _check_distinct(measurements)
    first: dict[str, tuple[str, Measurement]] = {}
    for measurement in measurements:
        for job in measurement.jobs[:1]:
            usual, other = first.setdefault(measurement.name, (job.weights[0].sha256, measurement))
            if job.weights[0].sha256 != usual:
                yield warning(
                    "model-differs",
                    f"this was measured on another file than {other.model} on {other.bench}",
                    measurement.sources[0].path,
                    expected=f"sha256 {usual}",
                    found=job.weights[0].sha256,
                    remedy=_MOVE,
                )


def _check_weights(measurement: Measurement, known: Sequence[KnownHash]) -> Iterator[Finding]:
    for sha256 in dict.fromkeys(job.weights[0].sha256 for job in measurement.jobs):
        if other := next((file for file in known if file.sha256 != sha256), None):
            yield error(
                "model-differs",
                f"this was measured on another file than {other.origin} gives for "
                f"{measurement.model}",
                measurement.sources[0].path,
                expected=f"sha256 {other.sha256}",
                found=sha256,
                remedy=_MOVE,
            )


def _check_variant(
    measurement: Measurement, flags: Mapping[str, Mapping[str, str]]
) -> Iterator[Finding]:
    """Compare a job record's flags with the model's. Only they tell variants of a file apart."""
    if (declared := flags.get(measurement.model)) is None:
        return
    for job in measurement.jobs:
        # A variant that the study knows by its name alone needs no `flags`.
        own = job.variant if job.model != measurement.model and job.model in flags else {}
        wrong = [
            flag for flag in {**declared, **own} if job.settings.get(flag) != declared.get(flag)
        ]
        if wrong:
            expected, found = (
                " ".join(f"{flag} {side[flag]}".strip() for flag in wrong if flag in side) or "none"
                for side in (declared, job.settings)
            )
            yield error(
                "model-differs",
                f"this was measured with other flags than those of {measurement.model}",
                measurement.sources[0].path,
                expected=expected,
                found=found,
                remedy="Move the log to the model that it belongs to, or correct `flags`.",
            )
            return


def _check_name(measurement: Measurement, others: Sequence[Measurement]) -> Iterator[Finding]:
    """Warn of a log that ran under another model's name, where there is no hash to go by."""
    for job in measurement.jobs[:1]:
        for other in (other for other in others if other.model == job.model != measurement.model):
            if all((own.weights, own.variant) != (job.weights, job.variant) for own in other.jobs):
                message = f"this log is filed under {measurement.model}, and ran as {job.model}"
                yield warning("model-differs", message, measurement.sources[0].path, remedy=_MOVE)


def _check_logged_names(measurements: Sequence[Measurement]) -> Iterator[Finding]:
    """Report two logs of which each names the other's model, and neither its own.

    One alone shows nothing, since an adapter or a prompt is logged under its base model's name.
    """

    def words(name: str) -> set[str]:
        return set(re.findall(r"[^\W_]+", name.casefold()))

    strangers = [
        (own, logged, words(own.model), words(logged))
        for own in measurements
        if not own.jobs and own.record and (logged := own.record.model)
        if not words(own.model) <= words(logged)
    ]
    for own, logged, filed, named in strangers:
        if other := next((m for m, _, a, b in strangers if a <= named and filed <= b), None):
            message = (
                f"this log is filed under {own.name} and names {logged}; "
                f"that of {other.name} names {own.model}"
            )
            yield warning("model-differs", message, own.sources[0].path, remedy=_MOVE)


def _check_inputs(measurement: Measurement, known: Sequence[KnownHash]) -> Iterator[Finding]:
    used = list(dict.fromkeys(file for job in measurement.jobs for file in job.inputs))
    if not used or not known:
        return
    position = {h: n for n, file in enumerate(known) for h in (file.sha256, file.original)}
    by_name = {file.name: file for file in known}
    order = [position[file.sha256] for file in used if file.sha256 in position]
    # The bundle may list only some of the blocks, so one that it does not name proves nothing.
    wrong = [f for f in used if f.sha256 not in position and (f.name in by_name or not order)]
    path = measurement.sources[0].path
    remedy = "Restore the bench files that its job record names, or measure again."
    if wrong:
        listed = by_name.get(wrong[0].name, known[0])
        yield error(
            "input-differs",
            f"this was measured on other bench files than {listed.name}, as {listed.origin} has it",
            path,
            expected=f"sha256 {listed.sha256}",
            found=f"{wrong[0].name} with {wrong[0].sha256}",
            remedy=remedy,
        )
    elif measurement.run and order != sorted(order):
        message = "the blocks of this run are in another order than the bench files"
        yield error("input-differs", message, path, remedy="Number each log as its bench file is.")


def _check_same_text(measurements: Sequence[Measurement]) -> Iterator[Finding]:
    """Plain values have no questions to pair, so only their job records show the input."""
    inputs = [
        (measurement, hashes)
        for measurement in measurements
        if measurement.run is None
        and (hashes := {file.sha256 for job in measurement.jobs for file in job.inputs})
    ]
    for measurement, hashes in inputs[1:]:
        if hashes != inputs[0][1]:
            report = warning if any(value.unit == RATE for value in measurement.values) else error
            yield report(
                "input-differs",
                f"this was measured on another input than {inputs[0][0].sources[0].path}",
                measurement.sources[0].path,
                remedy="Measure every model on the same text.",
            )


def _check_same_subjects(measurements: Sequence[Measurement]) -> Iterator[Finding]:
    """Check that means over subjects, which have no questions to pair, have the same subjects."""
    if not any("subjects" in value.settings for own in measurements for value in own.values[:1]):
        return
    found = [
        (own, set(names))
        for own in measurements
        for names in (
            own.run.subjects.tolist() if own.run and own.run.subjects is not None else (),
            own.values[0].settings.get("subjects", "").split() if own.values else (),
        )
        if names
    ]
    for own, names in found[1:]:
        if (odd := names ^ found[0][1]) and not (own.run and found[0][0].run):
            message = f"only one of {found[0][0].name} and {own.name} has {listing(sorted(odd))}"
            remedy = "Run every model on the same subjects."
            yield error("questions-differ", message, own.sources[0].path, remedy=remedy)


def _check_distinct(measurements: Sequence[Measurement]) -> Iterator[Finding]:
    """One path read as two models is an error, and a byte-for-byte copy a warning."""
    readers: dict[Hashable, list[tuple[Measurement, Path]]] = {}
    real = cache(Path.resolve)
    for measurement in _sharing_bytes(measurements):
        for source, content, conclusive in _contents(measurement):
            earlier = readers.setdefault((source.sha256, content), [])
            twins = [(m, real(p) == real(source.path)) for m, p in earlier if m is not measurement]
            earlier.append((measurement, source.path))
            if twin := next((m for m, same in twins if same and _differ(m, measurement)), None):
                message = f"this one log is read as that of {twin.name} and of {measurement.name}"
                remedy = "Give each model a log of its own, as with {model} in the bench's `logs`."
                if twin.model == measurement.model:
                    remedy = "Give each repeat a log of its own."
                yield error("same-log", message, source.path, remedy=remedy)
                break
            # A job record of its own shows that the run was made again, and came out the same.
            copied = (
                m
                for m, same in twins
                if not same and not (m.jobs and measurement.jobs and m.jobs != measurement.jobs)
            )
            if conclusive and (twin := next(copied, None)):
                other = twin.name + ("" if twin.bench == measurement.bench else f" on {twin.bench}")
                message = f"the log of {measurement.name} is byte for byte that of {other}"
                remedy = "Check that it was not copied by mistake."
                yield warning("same-log", message, source.path, remedy=remedy)
                break


def _sharing_bytes(measurements: Sequence[Measurement]) -> list[Measurement]:
    """Those with a file whose bytes another one has too."""
    hashes = [
        {source.sha256 for part in (own.run, *own.values) if part for source in part.sources}
        for own in measurements
    ]
    readers = Counter(sha256 for own in hashes for sha256 in own)
    shared = {sha256 for sha256, count in readers.items() if count > 1}
    return [own for own, files in zip(measurements, hashes, strict=True) if files & shared]


def _differ(a: Measurement, b: Measurement) -> bool:
    """Whether two runs need a log each. Another bench may read one repeat as its only run."""
    return a.model != b.model or (a.bench == b.bench and a.repeat != b.repeat)


def _contents(measurement: Measurement) -> Iterator[tuple[Source, Hashable, bool]]:
    """Each log, what is taken from it, and whether an equal one must be a copy.

    One table can hold the rows of several models, so the file alone is no identity.
    """
    if run := measurement.run:
        metric = next(iter(run.metrics.values()))
        for index in run.sources_with_rows:
            rows = run.source_of_row == index
            order = np.argsort(run.lines[rows], kind="stable")
            content = (
                run.lines[rows][order].tobytes(),
                metric.columns[rows][order].tobytes(),
                metric.method,
            )
            yield run.sources[index], content, len(order) >= min(len(run), _NO_COINCIDENCE)
    for value in measurement.values:
        place = value.sources[0].lines, value.method, tuple(value.settings.items())
        yield value.sources[0], (value.name, value.value, place), True
