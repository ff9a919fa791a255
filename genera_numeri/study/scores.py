"""The numbers of a bench that has per-question rows: scores, pairs, subsets and subjects."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from genera_numeri.files import worker_count
from genera_numeri.findings import Finding, InputError, did_you_mean, gathering, listing
from genera_numeri.formats.rows import take
from genera_numeri.ledger import Number, Provenance
from genera_numeri.records import Integers, Run, Strings
from genera_numeri.stats.bootstrap import Resampling
from genera_numeri.stats.estimate import by_group
from genera_numeri.study import figures
from genera_numeri.study.analysis import Analysis, Pair, analyse
from genera_numeri.study.benches import BenchData
from genera_numeri.study.families import bench_pairs
from genera_numeri.study.part import Part
from genera_numeri.study.questions import rows_of
from genera_numeri.study.study import Study


def numbers(study: Study, bench: BenchData) -> Part:
    if bench.records and not bench.runs:
        return Part()
    bootstrap = study.config.bootstrap
    # Benches run side by side, and more threads than cores only wait for one another.
    threads = max(1, worker_count() // len(study.config.benches))
    resampling = Resampling(bootstrap.resamples, bootstrap.seed, bench.settings.k, threads)
    metrics, pairs = metrics_of(study, bench), bench_pairs(study, bench)
    whole = _Sheet(bench, bench.name, bench.runs, bench.subjects, metrics, pairs, resampling)
    findings: list[Finding] = []
    made = [*whole.numbers(findings), *whole.by_subject()]
    for name in bench.settings.subsets:
        with gathering(findings):
            runs, subjects = bench.runs, bench.subjects
            if runs:
                rows = _subset(study, bench, name)
                runs = {model: take(run, rows) for model, run in runs.items()}
                subjects = None if subjects is None else subjects[rows]
            own: list[Finding] = []
            made += replace(
                whole, prefix=f"{bench.name}.{name}", runs=runs, subjects=subjects
            ).numbers(own)
            findings += [replace(f, message=f"subset {name}: {f.message}") for f in own]
    return Part(made, [*findings, *_limits(study, bench, made)])


def _limits(study: Study, bench: BenchData, made: Sequence[Number]) -> Iterator[Finding]:
    """A margin only gives a word, which a claim can hold the study to. It must not pass unseen."""
    for field, end in (("margin", ".verdict"), ("max_loss", ".gate")):
        words = [number for number in made if number.key.endswith(end)]
        where = ("benches", bench.name, field)
        if (
            getattr(bench.settings, field)
            and not words
            and not any(r.values for r in bench.records.values())
        ):
            message, remedy = (
                f"`{field}` applies to no pair",
                "Give the bench a reference or `pairs`.",
            )
            yield study.warning("limit-unused", message, *where, remedy=remedy)
        if beyond := [n.key.removesuffix(end) for n in words if n.value in ("different", "failed")]:
            message, remedy = (
                f"beyond `{field}`: {listing(beyond)}",
                "A claim on it would fail the study.",
            )
            yield study.warning("limit-exceeded", message, *where, remedy=remedy)


def metrics_of(study: Study, bench: BenchData) -> list[str]:
    """The first is the bench's own: its details and pairs have the short keys."""
    known = list(dict.fromkeys(name for run in bench.runs.values() for name in run.metrics))
    transcribed = {value.name for record in bench.records.values() for value in record.values}
    # A metric that only results without samples have is the business of `values.numbers`.
    declared = [n for n in bench.settings.metrics or () if n in known or n not in transcribed]
    for name in declared:
        if known and name not in known:
            message, field = f"no log has the metric {name!r}", ("benches", bench.name, "metrics")
            raise InputError(
                study.error("metric-unknown", message, *field, remedy=did_you_mean(name, known))
            )
    return list(dict.fromkeys(declared or known or ["acc"]))


def _subset(study: Study, bench: BenchData, name: str) -> Integers:
    declared, n = bench.settings.subsets[name], len(next(iter(bench.runs.values())))
    field = ("benches", bench.name, "subsets", name)
    if isinstance(declared, str):
        if rows := rows_of(declared, n):
            return np.arange(n, dtype=np.int64)[rows]
        message = f"the subset {name!r} names no range of the {n:,} questions"
        remedy = 'Write "start:stop", counted from 0, or a list of subjects.'
        raise InputError(
            study.error("subset-invalid", message, *field, found=declared, remedy=remedy)
        )
    subjects = np.array([], dtype=str) if bench.subjects is None else bench.subjects
    known = np.unique(subjects).tolist()
    for subject in declared or [""]:
        if subject not in known:
            message = f"{bench.name} has no subject {subject!r}"
            raise InputError(
                study.error("subset-invalid", message, *field, remedy=did_you_mean(subject, known))
            )
    return np.flatnonzero(np.isin(subjects, declared))


@dataclass(frozen=True)
class _Sheet:
    """The numbers under one prefix: those of a whole bench, or of a subset."""

    bench: BenchData
    prefix: str
    runs: Mapping[str, Run]
    subjects: Strings | None
    metrics: Sequence[str]
    pairs: Sequence[Pair]
    resampling: Resampling

    def numbers(self, findings: list[Finding]) -> Iterator[Number]:
        analysis = analyse(self.runs, self.metrics, self.pairs, self.resampling, self.subjects)
        findings += analysis.findings
        n = next(map(len, self.runs.values()), None)
        yield Number(f"{self.prefix}.n", n, "questions", "count of questions", self._shared)
        if self.subjects is not None:
            count = len(np.unique(self.subjects))
            yield Number(
                f"{self.prefix}.subjects", count, "subjects", "count of subjects", self._shared
            )
        for metric in self.metrics:
            for model in self.bench.provenance:
                yield from self._score(analysis, model, metric)
            for pair in self.pairs:
                yield from self._pair(analysis, pair, metric)

    def by_subject(self) -> Iterator[Number]:
        if self.subjects is None:
            return
        name, shared = self.metrics[0], self._shared
        subjects, counts = np.unique(self.subjects, return_counts=True)
        for subject, count in zip(subjects.tolist(), counts.tolist(), strict=True):
            yield Number(
                f"{self.prefix}.subject.{subject}.n",
                count,
                "questions",
                "count of questions",
                shared,
            )
        for model, provenance in self.bench.provenance.items():
            prefixes = [f"{self.prefix}.subject.{subject}.{model}" for subject in subjects]
            if model in self.bench.settings.pending:
                yield from (_pending(f"{prefix}.{name}", provenance) for prefix in prefixes)
            elif model in self.runs and (metric := self.runs[model].metrics.get(name)):
                keyed = self._with_key(provenance)
                for prefix, score in zip(
                    prefixes, by_group(metric, self.subjects).values(), strict=True
                ):
                    yield figures.score_figure(name, metric, score).number(prefix, keyed)

    @property
    def _shared(self) -> Provenance:
        """Of what describes the questions, which no build or model can change."""
        first = next(iter(self.runs.values()), None)
        sources = (*(first.sources if first else ()), *self.bench.questions.sources)
        public = any(part.remeasurable for part in self.bench.provenance.values())
        return Provenance(sources=sources, benches=(self.bench.name,), remeasurable=public)

    def _with_key(self, provenance: Provenance) -> Provenance:
        return replace(provenance, sources=(*provenance.sources, *self.bench.questions.sources))

    def _under(self, prefix: str, metric: str) -> str:
        return prefix if metric == self.metrics[0] else f"{prefix}.{metric}"

    def _score(self, analysis: Analysis, model: str, name: str) -> Iterator[Number]:
        prefix, provenance = f"{self.prefix}.{model}", self.bench.provenance[model]
        details = self._under(prefix, name)
        if model in self.bench.settings.pending:
            yield _pending(f"{prefix}.{name}", provenance)
            yield from (_pending(f"{details}.{end}", provenance) for end in figures.SCORE_NAMES)
        elif score := analysis.estimates.get((model, name)):
            metric = self.runs[model].metrics[name]
            yield figures.score_figure(name, metric, score).number(prefix, provenance)
            for figure in figures.score_details(metric, score):
                yield figure.number(details, provenance)

    def _pair(self, analysis: Analysis, pair: Pair, name: str) -> Iterator[Number]:
        settings, first = self.bench.settings, name == self.metrics[0]
        prefix = self._under(f"{self.prefix}.{pair[0]}.vs.{pair[1]}", name)
        provenance = Provenance.joined(self.bench.provenance[model] for model in pair)
        limits = {"verdict": settings.margin, "gate": settings.max_loss} if first else {}
        if any(model in settings.pending for model in pair):
            ends = [*figures.PAIR_NAMES, *(end for end, points in limits.items() if points)]
            ends += figures.CLUSTER_NAMES if self.subjects is not None else ()
            yield from (_pending(f"{prefix}.{end}", provenance) for end in ends)
        elif contrast := analysis.contrasts.get((pair, name)):
            run, keyed = self.runs[pair[0]], self._with_key(provenance)
            for figure in figures.pair_figures(
                run.metrics[name], contrast, self.resampling, len(run)
            ):
                yield figure.number(
                    prefix, keyed if figure.name in figures.CLUSTER_NAMES else provenance
                )
            for end, points in limits.items():
                if points:
                    verdict = contrast.within(points) if end == "verdict" else contrast.gate(points)
                    yield figures.verdict_figure(end, verdict, points).number(prefix, provenance)


def _pending(key: str, provenance: Provenance) -> Number:
    return Number(key, None, "", "not measured yet", provenance)
