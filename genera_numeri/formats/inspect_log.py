"""Inspect AI's logs: `.eval`, a zip with an entry for each sample, and `.json`."""

from __future__ import annotations

import hashlib
import json
import math
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from genera_numeri import limits
from genera_numeri.files import reading
from genera_numeri.findings import Finding, InputError, counted, error, listing, note, warning
from genera_numeri.formats import samples
from genera_numeri.formats.format import Format, Peek
from genera_numeri.formats.json_stream import JsonStream
from genera_numeri.formats.lmeval.stream import RESTORE, bad_row, parse
from genera_numeri.formats.packed import ZIP_MAGIC, open_zip
from genera_numeri.formats.samples import Questions, Sample, typed
from genera_numeri.formats.text import decode_blocks
from genera_numeri.records import Floats, Metric, Record, Source, Value
from genera_numeri.stats.repeats import pass_at

NAME = "inspect"

_HEADERS = ("header.json", "_journal/start.json")
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_MEANS = ("accuracy", "mean")
_SPREADS = ("stderr", "bootstrap_stderr", "bootstrap_std", "std", "var")
_WITH_K = re.compile(r"(at_least|pass_at|pass_k)_([1-9]\d{0,5})")
_ENDS = {
    "cancelled": "it was cancelled",
    "error": "it stopped on an error",
    "started": "it was killed or is still running",
}
_RETRY = "Finish it with `inspect eval-retry`, and name the log that this writes."
_INDENT = "\n    "


# These structs name all that is taken from a log. Its model arguments, headers and error
# messages may hold API keys, and are never looked at.
class _Score(msgspec.Struct):
    value: Any = None


class _Message(msgspec.Struct):
    role: str = ""
    content: str | list[dict[str, Any]] = ""


class _AnyObject(msgspec.Struct):
    pass


class _LoggedSample(msgspec.Struct):
    id: int | str
    input: str | list[_Message]
    epoch: int = 1
    choices: list[str] | None = None
    target: str | list[str] = ""
    scores: dict[str, _Score] | None = None
    score: _Score | None = None
    """In logs of version 1."""
    error: _AnyObject | None = None
    invalidation: _AnyObject | None = None


class _Dataset(msgspec.Struct):
    samples: int | None = None
    sample_ids: list[int | str] | None = None


class _Config(msgspec.Struct):
    epochs: int | None = None
    epochs_reducer: list[str] | None = None


class _Scorer(msgspec.Struct):
    metrics: Any = None


class _Eval(msgspec.Struct):
    task: str
    model: str
    task_version: int | str = 0
    dataset: _Dataset = msgspec.field(default_factory=_Dataset)
    config: _Config = msgspec.field(default_factory=_Config)
    model_generate_config: dict[str, Any] = msgspec.field(default_factory=dict)
    scorers: list[_Scorer] | None = None

    def has_own_metric(self) -> bool:
        """Whether the task brings a metric of its own, which it too may call `accuracy`."""
        metrics = json.dumps([scorer.metrics for scorer in self.scorers or ()])
        return bool(re.search(r'"name": "(?!inspect_ai/)', metrics))


class _Plan(msgspec.Struct):
    config: dict[str, Any] = msgspec.field(default_factory=dict)


class _Stated(msgspec.Struct):
    value: float | None = None
    params: dict[str, Any] = msgspec.field(default_factory=dict)


class _Aggregate(msgspec.Struct):
    name: str
    scorer: str | None = None
    reducer: str | None = None
    metrics: dict[str, _Stated] = msgspec.field(default_factory=dict)

    @property
    def column(self) -> str:
        """The name of the samples' score: the scorer, with the key if it gives a dict."""
        return self.name if self.scorer in (None, self.name) else f"{self.scorer}_{self.name}"

    @property
    def title(self) -> str:
        return self.column if self.reducer in (None, "mean") else f"{self.column}_{self.reducer}"


class _Outcome(msgspec.Struct):
    total_samples: int = 0
    completed_samples: int = 0
    scores: list[_Aggregate] = msgspec.field(default_factory=list)
    scorer: _Aggregate | None = None
    metrics: dict[str, _Stated] = msgspec.field(default_factory=dict)
    """With `scorer`, in logs of version 1."""


class _Header(msgspec.Struct):
    eval: _Eval
    status: str = "started"
    plan: _Plan = msgspec.field(default_factory=_Plan)
    results: _Outcome | None = None

    @property
    def aggregates(self) -> list[_Aggregate]:
        if self.results and self.results.scorer:
            return [_Aggregate("score", metrics=self.results.metrics)]
        return self.results.scores if self.results else []


_SAMPLE = msgspec.json.Decoder(_LoggedSample)


@dataclass
class _Tally:
    """What is kept of the samples as they go by."""

    path: Path
    samples: list[Sample] = field(default_factory=list)
    errors: int = 0
    invalidated: int = 0
    unreadable: Counter[str] = field(default_factory=Counter)
    """By score, how often it is text that Inspect counts as 0."""

    def add(self, logged: _LoggedSample, line: int) -> None:
        samples.check_count(len(self.samples) + 1, self.path)
        self.errors += logged.error is not None
        self.invalidated += logged.invalidation is not None
        scores = {}
        for scorer, score in (
            {"score": logged.score} if logged.score else logged.scores or {}
        ).items():
            parts = score.value if isinstance(score.value, dict) else {scorer: score.value}
            for key, value in parts.items():
                name = _Aggregate(key, scorer).column
                if (number := _number(value)) is None:
                    self.unreadable[name] += 1
                scores[name] = 0.0 if number is None else number
        content = samples.content_hash(_prompt(logged.input), logged.choices or [], logged.target)
        self.samples.append(Sample(str(logged.id), line, scores, content, logged.epoch))


def _number(value: object) -> float | None:
    if value is None or value == "NaN":
        return math.nan
    if (
        isinstance(value, str)
        and (known := _GRADES.get(value, _WORDS.get(value.lower()))) is not None
    ):
        return known
    try:
        return float(value) if isinstance(value, str | int | float) else None
    except (ValueError, OverflowError):
        return None


def _prompt(given: str | list[_Message]) -> list[tuple[str, object]]:
    """The input without the random ids of its messages."""
    messages = [_Message("user", given)] if isinstance(given, str) else given
    return [
        (message.role, part)
        for message in messages
        for part in (
            [message.content]
            if isinstance(message.content, str)
            else [part.get(str(part.get("type"))) for part in message.content]
        )
    ]


def detect(peek: Peek) -> bool:
    if peek.first_bytes.startswith(ZIP_MAGIC):
        entries = rb"_journal/start\.json|summaries\.json|_epoch_\d+\.json"
        return peek.path.suffix == ".eval" or bool(
            re.search(entries, peek.first_bytes + peek.last_bytes)
        )
    return samples.starts_as_json(peek, "eval", "run_id", "task_id", "dataset")


def _read_zip(path: Path, tally: _Tally) -> tuple[Source, Any]:
    with open_zip(path) as archive:
        entries = {entry.filename: entry for entry in archive.entries}
        if not (header := next((entries[name] for name in _HEADERS if name in entries), None)):
            message = "the zip has no header.json at its top, so it is no log of Inspect"
            raise InputError(error("format-unknown", message, path, remedy=RESTORE))
        own = (e for name, e in entries.items() if re.fullmatch(r"samples/.*\.json", name))
        for number, entry in enumerate(own, 1):
            data = archive.read(entry)
            try:
                logged = _SAMPLE.decode(data)
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                # Inspect writes NaN, which only the slower parser accepts.
                document = parse(memoryview(data), path, number)
                logged = typed(document, _LoggedSample, "sample of Inspect", path, number)
            tally.add(logged, number)
        return archive.source(), parse(archive.read(header), path, 1)


def _read_json(path: Path, tally: _Tally) -> tuple[Source, Any]:
    digest, header = hashlib.sha256(), {}
    with reading(path) as file:

        def blocks() -> Iterator[bytes]:
            while block := file.read(limits.MIB):
                digest.update(block)
                yield block

        stream = JsonStream(decode_blocks(blocks()), path)
        for _ in stream.items("{", "}"):
            key = str(stream.value())
            stream.take(":")
            if key not in ("samples", "reductions") or stream.next_mark() != "[":
                header[key] = stream.value()
                continue
            for _ in stream.items("[", "]"):
                stream.next_mark()
                line = stream.line
                if key == "samples":
                    tally.add(stream.struct(_LoggedSample, _INDENT, "sample of Inspect"), line)
                else:
                    stream.value()
        if stream.next_mark():
            raise bad_row("there is more text after the log", path, stream.line)
    return Source(path, digest.hexdigest()), header


def read(paths: Sequence[Path]) -> Record:
    return samples.joined([_read(path) for path in paths])


def _read(path: Path) -> Record:
    tally = _Tally(path)
    reader = _read_zip if Peek.at(path).first_bytes.startswith(ZIP_MAGIC) else _read_json
    source, document = reader(path, tally)
    header = typed(document, _Header, "log of Inspect", path, None)
    _check_finished(header, tally)
    spec, results = header.eval, header.results or _Outcome()
    protocol = {
        "task_version": str(spec.task_version),
        "epochs": str(spec.config.epochs or 1),
        **samples.sampling_of(spec.model_generate_config | header.plan.config),
    }
    scoring = _Scoring(header, source, protocol, tally.unreadable)
    model, runs = samples.model_name(spec.model), []
    if tally.samples:
        questions = samples.by_question(sorted(tally.samples, key=_epoch), path)
        metrics = scoring.recompute(questions)
        proved = _check_samples(header, questions, path)
        if metrics or not scoring.values:
            doubt = () if proved else samples.unproved(len(questions), path, "Declare its `n`.")
            more = {"task": spec.task, "protocol": protocol, "unproved": doubt}
            runs.append(samples.run_of(questions, metrics, source, by_content=True, **more))
    else:
        scoring.transcribe()
    asked = len(spec.dataset.sample_ids or ()) or results.total_samples // (spec.config.epochs or 1)
    if 0 < asked < (spec.dataset.samples or 0):
        scoring.findings.append(
            samples.partial(f"{asked:,} of {spec.dataset.samples:,} questions", path)
        )
    findings = tuple(scoring.findings)
    return Record(NAME, (source,), tuple(runs), tuple(scoring.values), model, findings=findings)


def _epoch(sample: Sample) -> int:
    return sample.repeat if isinstance(sample.repeat, int) else 0


def _check_finished(header: _Header, tally: _Tally) -> None:
    path, results, logged = tally.path, header.results or _Outcome(), len(tally.samples)
    if header.status != "success":
        cause = _ENDS.get(header.status, "its status is not `success`")
        raise samples.incomplete(f"{cause}, with {counted(logged, 'sample')} logged", path, _RETRY)
    total = max(results.total_samples, logged)
    if tally.errors:
        cause = f"{tally.errors:,} of its {counted(total, 'sample')} ended in an error"
        raise samples.incomplete(cause, path, _RETRY)
    if tally.invalidated:
        cause = f"{tally.invalidated:,} of its {counted(total, 'sample')} were invalidated"
        raise samples.incomplete(cause, path, _RETRY)
    if results.completed_samples < results.total_samples:
        cause = f"{results.completed_samples:,} of its {counted(total, 'sample')} were completed"
        raise samples.incomplete(cause, path, _RETRY)
    if logged and results.total_samples not in (0, logged):
        cause = f"the log holds {counted(logged, 'sample')}, and states {results.total_samples:,}"
        raise samples.incomplete(cause, path, RESTORE)


def _check_samples(header: _Header, questions: Questions, path: Path) -> bool:
    """Compare the samples with those that were planned. False if the log does not say."""
    planned, epochs = header.eval.dataset.sample_ids, header.eval.config.epochs
    if missing := set(map(str, planned or ())) - {own[0].id for own in questions}:
        raise samples.incomplete(f"it lacks the samples {listing(sorted(missing))}", path, _RETRY)
    if short := next((own for own in questions if epochs and len(own) != epochs), None):
        cause = f"sample {short[0].id} has {counted(len(short), 'epoch')}, not {epochs}"
        raise samples.incomplete(cause, path, _RETRY)
    return bool(planned or (header.results and header.results.total_samples))


def _gives(column: Floats, stated: float | None) -> bool:
    scores = column[~np.isnan(column)]
    return stated is None or bool(len(scores) and np.isclose(scores.mean(), stated, 1e-6, 1e-6))


def _reducer(name: str | None, epochs: int) -> Callable[[Sequence[float]], float] | None:
    """Inspect's function of this name over the epochs of a question. None for a custom one."""

    def majority(scores: Sequence[float]) -> float:
        score, count = Counter(scores).most_common(1)[0]
        return score if 2 * count > epochs else math.nan

    def with_k(scores: Sequence[float]) -> float:
        right, count = sum(score >= 1 for score in scores), len(scores)
        if kind == "at_least":
            return float(right >= k)
        if count < k:
            return math.nan
        if kind == "pass_k":
            return math.comb(right, k) / math.comb(count, k)
        return float(pass_at(k, np.array([right]), count)[0])

    if found := _WITH_K.fullmatch(name or ""):
        kind, k = found[1], int(found[2])
        return with_k
    plain: dict[str, Callable[[Sequence[float]], float]] = {
        "mean": samples.mean,
        "median": statistics.median,
        "mode": statistics.mode,
        "majority": majority,
        "max": max,
        "min": min,
    }
    return plain.get(name or "mean")


@dataclass
class _Scoring:
    """Recomputes each stated score, and transcribes those that are no mean of the samples."""

    header: _Header
    source: Source
    protocol: dict[str, str]
    unreadable: Counter[str]
    values: list[Value] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def recompute(self, questions: Questions) -> dict[str, Metric]:
        path, metrics, used = self.source.path, {}, {}
        names = samples.score_names(questions, path)
        stated = {aggregate.column for aggregate in self.header.aggregates}
        own_metric = self.header.eval.has_own_metric()
        reducers = self.header.eval.config.epochs_reducer or ["mean"]
        unstated = [_Aggregate(n, None, r) for n in names if n not in stated for r in reducers]
        for aggregate in (*self.header.aggregates, *unstated)[: 10 * samples.MOST_SCORES]:
            means = [n for n, own in aggregate.metrics.items() if n in _MEANS and not own.params]
            scores = samples.scores_of(questions, aggregate.column)
            column = self._column(aggregate, questions, scores, bool(means))
            if own_metric:
                means = [n for n in means if _gives(column, aggregate.metrics[n].value)]
            method = f"mean over questions of the {aggregate.reducer or 'mean'} of their epochs"
            method = method if len(questions[0]) > 1 else ""
            if metric := samples.metric_of(column, aggregate.column, method):
                self._check(aggregate, means, column[~np.isnan(column)])
                if aggregate.reducer in (None, "mean"):
                    metric = samples.with_samples(metric, scores)
                else:
                    metric = replace(metric, reduced=len(questions[0]) > 1)
                metrics[aggregate.title], used[aggregate.column] = metric, True
            self._transcribe(aggregate, means if metric else None)
        for name in (name for name in used if name in self.unreadable):
            count = counted(self.unreadable[name], "sample")
            message = f"{name} is no grade or number in {count}, which count as 0, as in Inspect"
            self.findings.append(warning("score-unreadable", message, path))
        self.findings += samples.gaps_in(questions, used, path)
        self.findings += samples.unchecked(self.values, path)
        return metrics

    def _column(
        self, aggregate: _Aggregate, questions: Questions, scores: list[list[float]], is_mean: bool
    ) -> Floats:
        """The score of each question: all NaN where the samples cannot give it."""
        reduce = _reducer(aggregate.reducer, len(questions[0]))
        # Text such as "A" is a score only to a metric of the task's own.
        if reduce is None or (aggregate.column in self.unreadable and not is_mean):
            return np.full(len(questions), math.nan)
        column = samples.reduced(scores, reduce)
        # The log does not say from which score on these reducers count an epoch as right.
        if _WITH_K.fullmatch(aggregate.reducer or "") and {*chain(*scores)} - {0, 1}:
            stated = (own.value for name, own in aggregate.metrics.items() if name in _MEANS)
            if not all(_gives(column, value) for value in stated):
                column[:] = math.nan
        return column

    def _check(self, aggregate: _Aggregate, means: Sequence[str], scores: Floats) -> None:
        path, title = self.source.path, aggregate.title
        for name in means:
            if (value := aggregate.metrics[name].value) is not None:
                samples.check_stated(f"{name} of {title}", value, float(scores.mean()), path)
        stderr = aggregate.metrics.get("stderr")
        if stderr and stderr.value is not None and len(scores) > 1:
            found = float(scores.std(ddof=1)) / math.sqrt(len(scores))
            if not math.isclose(stderr.value, found, rel_tol=1e-6, abs_tol=1e-9):
                message = f"the stated stderr of {title} is not that of independent questions"
                remedy = "If the task clusters its questions, the intervals here are too narrow."
                sides = {"expected": f"{stderr.value:.6g}", "found": f"{found:.6g}"}
                self.findings.append(
                    warning("stderr-differs", message, path, None, remedy=remedy, **sides)
                )

    def _transcribe(self, aggregate: _Aggregate, checked: Sequence[str] | None) -> None:
        """`checked` is None where the samples give no metric under the aggregate's title."""
        stderr = aggregate.metrics.get("stderr", _Stated()).value
        for name, own in aggregate.metrics.items():
            if name in (checked or ()) or name in _SPREADS or own.value is None:
                continue
            if math.isfinite(own.value):
                is_mean = name in _MEANS and not own.params
                title = aggregate.title + ("" if is_mean and checked is None else f"_{name}")
                task, spread = self.header.eval.task, stderr if is_mean else None
                self.values.append(
                    samples.stated_value(title, own.value, self.source, task, self.protocol, spread)
                )

    def transcribe(self) -> None:
        """Take the stated scores of a log that has no samples."""
        for aggregate in self.header.aggregates:
            self._transcribe(aggregate, None)
        path, remedy = self.source.path, "Run it again without --no-log-samples."
        if not self.values:
            message = "the log has neither samples nor scores"
            raise InputError(error("no-scores", message, path, remedy=remedy))
        message = f"transcribed, with no paired test, for want of samples: {self.header.eval.task}"
        self.findings.append(note("no-samples", message, path, remedy=remedy))


def _label(path: Path) -> str:
    """The name that an author gave a log. Inspect's own has the time, the task and an id."""
    return "" if re.match(r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d", path.name) else path.stem


FORMATS = (Format(NAME, "Inspect AI", detect, read, suffixes=(".eval",), label=_label),)
