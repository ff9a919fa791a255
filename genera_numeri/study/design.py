"""A bench of numbers.toml as a design, and the fields that its analysis leaves unused."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np

from genera_numeri.analysis.align import Aligned
from genera_numeri.analysis.analyse import Analysis
from genera_numeri.analysis.contrast import Test
from genera_numeri.analysis.design import Design, Pair
from genera_numeri.analysis.repeats import pass_name
from genera_numeri.files import worker_count
from genera_numeri.findings import Finding, InputError, did_you_mean, gathering, listing
from genera_numeri.formats.patterns import unmatched
from genera_numeri.records import Integers
from genera_numeri.stats.bootstrap import Resampling
from genera_numeri.study.expected import rows_of
from genera_numeri.study.study import Study

_LIMITS: dict[str, Test] = {"margin": "verdict", "max_loss": "gate"}


def design_of(study: Study, name: str, aligned: Aligned, findings: list[Finding]) -> Design:
    config, settings, models = study.config, study.config.benches[name], aligned.measurements
    families = study.families_on(name)
    subsets = {}
    for subset in settings.subsets if aligned.by_question else ():
        with gathering(findings):
            subsets[subset] = _subset(study, name, aligned, subset)
    # Benches run side by side, and more threads than cores only wait for one another.
    threads = max(1, worker_count() // len(config.benches))
    return Design(
        pairs=pairs_among(models, None, [*aligned.references.items(), *aligned.expected.pairs]),
        metrics=_metrics(settings.metrics or (), aligned),
        resampling=Resampling(
            config.bootstrap.resamples, config.bootstrap.seed, settings.k, threads
        ),
        subsets=subsets,
        families={
            f: pairs for f, pairs in families.items() if pairs_among(models, None, pairs) == pairs
        },
        margin=settings.margin,
        max_loss=settings.max_loss,
        max_kld=settings.max_kld,
        headline=next(iter(settings.metrics or ()), None),
    )


def pairs_among(
    models: Collection[str], reference: str | None, declared: Iterable[Pair]
) -> tuple[Pair, ...]:
    """Each model against the reference, then the declared pairs of these models."""
    pairs = [(model, reference) for model in models if reference and model != reference]
    return tuple(p for p in dict.fromkeys([*pairs, *declared]) if p[0] in models and p[1] in models)


def _metrics(declared: Collection[str], aligned: Aligned) -> tuple[str, ...]:
    """The metrics of the runs. While every model is pending, they can only be declared."""
    if not aligned.records:
        return tuple(dict.fromkeys(declared)) or ("acc",)
    known = dict.fromkeys(name for run in aligned.runs.values() for name in run.metrics)
    asked = (*declared, *(pass_name(n, k) for n in declared for k in aligned.expected.pass_at))
    return tuple(dict.fromkeys(name for name in asked if name in known) or known)


def _subset(study: Study, bench: str, aligned: Aligned, name: str) -> Integers:
    if not aligned.runs:
        return np.empty(0, dtype=np.int64)
    declared, n = study.config.benches[bench].subsets[name], len(next(iter(aligned.runs.values())))
    field = ("benches", bench, "subsets", name)
    if isinstance(declared, str):
        if rows := rows_of(declared, n):
            return np.arange(n, dtype=np.int64)[rows]
        message = f"the subset {name!r} names no range of the {n:,} questions"
        remedy = 'Write "start:stop", counted from 0, or a list of subjects.'
        raise InputError(
            study.error("subset-invalid", message, *field, found=declared, remedy=remedy)
        )
    subjects = np.array([], dtype=str) if aligned.subjects is None else aligned.subjects
    known = sorted(set(subjects.tolist()))
    for subject in declared or [""]:
        if subject not in known:
            message = f"{bench} has no subject {subject!r}"
            raise InputError(
                study.error("subset-invalid", message, *field, remedy=did_you_mean(subject, known))
            )
    return np.flatnonzero(np.isin(subjects, declared))


def check_fields(study: Study, name: str, analysis: Analysis) -> Iterator[Finding]:
    """Warn of a field that has no effect, and of a limit that is exceeded with no claim on it."""
    settings, aligned = study.config.benches[name], analysis.aligned
    yield from _check_without(study, name)
    yield from _check_pass_at(study, name, analysis)
    yield from _check_max_kld(study, name, analysis)
    if not aligned.by_question:
        for field in (field for field in ("n", "key", "subsets") if getattr(settings, field)):
            message = f"`{field}` is not checked: {name} has no per-question rows"
            yield study.warning("field-unused", message, "benches", name, field)
    for field, test in _LIMITS.items():
        words = {
            own.key(model, metric, versus).with_stat(test): contrast.word(test)
            for own in (analysis, *analysis.subsets)
            for ((model, versus), metric), contrast in own.contrasts.items()
            if test in contrast.verdicts
        }
        if getattr(settings, field):
            yield from _check_applied(study, name, field, analysis)
        if beyond := listing(
            str(key) for key, word in words.items() if word in ("different", "failed")
        ):
            message, remedy = f"beyond `{field}`: {beyond}", "A claim on it would fail the study."
            yield study.warning("limit-exceeded", message, "benches", name, field, remedy=remedy)


def _check_applied(study: Study, name: str, field: str, analysis: Analysis) -> Iterator[Finding]:
    """Warn of the pairs that a limit does not judge."""
    pairs, where = analysis.design.pairs, ("benches", name, field)
    judged = {pair for pair, metric in analysis.contrasts if analysis.main_metric in (metric, None)}
    left = [pair for pair in pairs if pair not in judged and not analysis.is_pending(*pair)]
    # A model whose reference is not on this bench is in no pair.
    paired = {model for pair in pairs for model in pair}
    left += (
        (model, own.reference)
        for model, own in analysis.aligned.measurements.items()
        if model not in paired and own.reference and own.reference != model
    )
    if not pairs:
        message, remedy = f"`{field}` applies to no pair", "Give the bench a reference or `pairs`."
        yield study.warning("limit-unused", message, *where, remedy=remedy)
    elif names := listing(f"{model} against {versus}" for model, versus in left):
        message = f"`{field}` is not applied to {names}"
        remedy = "Both must be on the bench, and have the first of its `metrics`."
        yield study.warning("limit-unused", message, *where, remedy=remedy)


def _check_without(study: Study, name: str) -> Iterator[Finding]:
    models = study.config.models
    if unused := unmatched(study.config.benches[name].without, models):
        message = f"`without` leaves nothing out with {listing(map(repr, unused))}"
        remedy = did_you_mean(unused[0], models)
        yield study.warning("field-unused", message, "benches", name, "without", remedy=remedy)


def _check_pass_at(study: Study, name: str, analysis: Analysis) -> Iterator[Finding]:
    """Warn of pass@k where every model ran once. `align` warns only of a model with repeats."""
    aligned, main = analysis.aligned, analysis.design.metrics[:1]
    models, beyond = aligned.measurements.values(), [k for k in aligned.expected.pass_at if k > 1]
    means = (run.metrics[n] for run in aligned.runs.values() for n in main if n in run.metrics)
    is_single = all(mean.binary and mean.samples <= 1 for mean in means)
    if beyond and is_single and not any(own.repeats or own.pending for own in models):
        message = f"{name} has no pass@{beyond[0]}: each of its models ran once"
        remedy = "Put {repeat} in the pattern of its logs, or drop `pass_at`."
        yield study.warning("pass-at-undefined", message, "benches", name, "pass_at", remedy=remedy)


def _check_max_kld(study: Study, name: str, analysis: Analysis) -> Iterator[Finding]:
    gates = {
        model: s.gate for model, own in analysis.scores.items() for s in own.values() if s.gate
    }
    where = ("benches", name, "max_kld")
    if analysis.design.max_kld and analysis.aligned.records and not gates:
        message, remedy = "`max_kld` applies to no log", "It needs the metric `kld` of a KL run."
        yield study.warning("limit-unused", message, *where, remedy=remedy)
    # A reference may have only the run that made the base.
    references = {study.reference_of(name, model) for model in analysis.scores}
    left = (m for m in analysis.aligned.records if m not in gates and m not in references)
    if gates and (names := listing(left)):
        message, remedy = f"`max_kld` is not applied to {names}", "It needs a KL run of each."
        yield study.warning("limit-unused", message, *where, remedy=remedy)
    if beyond := listing(f"{name}.{model}" for model, word in gates.items() if word == "failed"):
        message, remedy = f"beyond `max_kld`: {beyond}", "A claim on it would fail the study."
        yield study.warning("limit-exceeded", message, *where, remedy=remedy)


def check_families(study: Study, benches: Mapping[str, Analysis]) -> Iterator[Finding]:
    """A family must be tested on each bench that it names, or else on one at least."""
    remedy = "A family needs right-or-wrong outcomes of all its models on one bench."
    for name, family in study.config.families.items():
        untested = [bench for bench in family.benches or () if name not in benches[bench].adjusted]
        if untested or not any(name in analysis.adjusted for analysis in benches.values()):
            cause = f"{untested[0]} lacks" if untested else "no bench has"
            message = f"the family {name!r} cannot be corrected: {cause} a p-value for each pair"
            yield study.error("family-untested", message, "families", name, remedy=remedy)
