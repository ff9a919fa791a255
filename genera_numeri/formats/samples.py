"""What the readers of per-question scores share: samples to a run, and stated scores to values.

Several samples of one question are reduced to one score first, so that n counts questions.
"""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from genera_numeri.findings import Finding, InputError, counted, error, listing, warning
from genera_numeri.formats.blocks import UNPROVED
from genera_numeri.formats.format import DIALECT, Peek
from genera_numeri.formats.lmeval.results import is_share
from genera_numeri.formats.lmeval.stream import RESTORE, Rows, cause_of, data_start, parse
from genera_numeri.formats.rows import concatenate, joined_metric
from genera_numeri.formats.text import read_text
from genera_numeri.records import Floats, Metric, Record, Run, Source, Value
from genera_numeri.stats.repeats import pass_at

MOST_SAMPLES = 2_000_000
MOST_SCORES = 200
"""Names of scores in one file. Each is kept as a column."""

NO_FILTER = "none"
_USUAL_K = (2, 5, 10, 100)
_LARGEST = 1e100
_Shape = TypeVar("_Shape")


@dataclass(frozen=True, slots=True)
class Sample:
    """One answer to one question."""

    id: str
    line: int
    """In a file that has no lines, the sample's number."""
    scores: Mapping[str, float]
    """A score that is absent or NaN was not given."""
    content: str | None = None
    """The question's `content_hash`."""
    repeat: object = None
    """Tells the samples of one question apart."""
    group: str | None = None


Questions = Sequence[Sequence[Sample]]
"""The samples of each question."""


def content_hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


def starts_as_json(peek: Peek, *keys: str) -> bool:
    """Whether a file is JSON that shows all these keys, and no page that quotes some."""
    if peek.path.suffix in (".md", ".rst", ".html") or data_start(peek.head) is None:
        return False
    text = peek.head + peek.tail
    return all(f'"{key}"' in text and re.search(rf'(?<!\\)"{key}"\s*:', text) for key in keys)


def typed(value: Any, shape: type[_Shape], what: str, path: Path, line: int | None) -> _Shape:
    """Check parsed JSON against the struct of a format. The error quotes no value of the file."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except (msgspec.ValidationError, UnicodeError, OverflowError) as failure:
        message = f"this is no {what}: {cause_of(failure)}"
        raise InputError(error("row-invalid", message, path, line, remedy=DIALECT)) from None


def read_document(path: Path, shape: type[_Shape], what: str) -> tuple[Source, _Shape]:
    text = read_text(path)
    start = data_start(text.content) or 0
    document = parse(text.content[start:], path, text.line_at(start))
    return text.source, typed(document, shape, what, path, None)


def typed_rows(rows: Rows, shape: type[_Shape], what: str) -> Iterator[tuple[int, _Shape]]:
    for batch in rows:
        for line, row in zip(*batch, strict=True):
            yield line, typed(parse(row, rows.path, line), shape, what, rows.path, line)


def by_question(samples: Iterable[Sample], path: Path, *, sort: bool = True) -> Questions:
    """Gather the samples of each id. Harnesses write them as they finish, hence `sort`."""
    questions: dict[str, dict[object, Sample]] = {}
    for count, sample in enumerate(samples, 1):
        check_count(count, path)
        own = questions.setdefault(sample.id, {})
        if (earlier := own.setdefault(sample.repeat, sample)) is not sample:
            message = f"this question is here again, after row {earlier.line}"
            remedy = "Keep one row for each question, or tell its samples apart in a repeat column."
            raise InputError(error("row-repeated", message, path, sample.line, remedy=remedy))
        first = next(iter(own.values()))
        if (first.content, first.group) != (sample.content, sample.group):
            message = f"this row has the id of row {first.line}, and another question"
            remedy = "Give each question an id of its own."
            raise InputError(error("row-repeated", message, path, sample.line, remedy=remedy))
    if not questions:
        message = "the file holds no sample"
        raise InputError(error("file-empty", message, path, remedy=RESTORE))
    ids = sorted(questions, key=lambda name: (len(name), name)) if sort else questions
    return [list(questions[name].values()) for name in ids]


def check_count(samples: int, path: Path) -> None:
    if samples > MOST_SAMPLES:
        message = f"the file has more than {MOST_SAMPLES:,} samples"
        remedy = "Check that this is the file you meant, or split it."
        raise InputError(error("file-too-large", message, path, remedy=remedy))


def score_names(questions: Questions, path: Path) -> list[str]:
    names = {name: None for own in questions for sample in own for name in sample.scores}
    if len(names) > MOST_SCORES:
        message = f"the samples have more than {MOST_SCORES} different scores"
        remedy = "Check that this is the file you meant."
        raise InputError(error("file-too-large", message, path, remedy=remedy))
    return list(names)


def scores_of(questions: Questions, name: str) -> list[list[float]]:
    """For each question, the scores that were given. An infinite one counts as not given."""
    return [
        [score for s in own if abs(score := s.scores.get(name, math.nan)) < _LARGEST]
        for own in questions
    ]


def mean(scores: Sequence[float]) -> float:
    return math.fsum(scores) / len(scores)


def reduced(
    scores: Sequence[Sequence[float]], reduce: Callable[[Sequence[float]], float] = mean
) -> Floats:
    """One score for each question, and NaN for one that has none."""
    return np.array([reduce(own) if own else math.nan for own in scores], dtype=np.float64)


def metric_of(column: Floats, name: str, method: str = "") -> Metric | None:
    """Make a metric, in which a question with NaN weighs nothing. None if all have NaN."""
    scored = ~np.isnan(column)
    if not scored.any():
        return None
    column = np.where(scored, column, 0.0)
    share = is_share("", name) is not False and ((column >= 0) & (column <= 1)).all()
    unit = "%" if share else ""
    if not scored.all():
        return Metric(
            np.column_stack([column, scored]), "ratio", unit, method=method, as_logged=True
        )
    if share and ((column == 0) | (column == 1)).all():
        return replace(Metric.of_outcomes(column), method=method, as_logged=True)
    return Metric(column.reshape(-1, 1), unit=unit, method=method, as_logged=True)


def with_samples(metric: Metric, scores: Sequence[Sequence[float]]) -> Metric:
    """Tell the mean of these scores their number, so that it can give any pass@k."""
    counts = set(map(len, scores))
    is_even = len(counts) == 1 and all(score in (0, 1) for own in scores for score in own)
    return replace(metric, samples=counts.pop()) if is_even else metric


def mean_metrics(
    questions: Questions, name: str, first: str | None = None, more_k: Iterable[int] = ()
) -> dict[str, Metric]:
    """A score's mean over each question's samples, and pass@k where they are right or wrong.

    `first` names the mean where that is a pass@1 itself.
    """
    scores = scores_of(questions, name)
    counts = np.array([len(own) for own in scores])
    method = "mean over questions of the mean of their samples" if counts.max() > 1 else ""
    if (metric := metric_of(reduced(scores), name, method)) is None:
        return {}
    metrics, fewest = {first or name: with_samples(metric, scores)}, int(counts.min())
    if fewest > 1 and all(score in (0, 1) for own in scores for score in own):
        right = np.array([sum(own) for own in scores], dtype=np.int64)
        prefix = first.removesuffix("1") if first else f"{name}_pass@"
        for k in sorted(k for k in {*_USUAL_K, *more_k, fewest} if 1 < k <= fewest):
            method = f"mean over questions of the unbiased pass@{k} of their samples"
            if metric := metric_of(pass_at(k, right, counts), "pass", method):
                metrics[f"{prefix}{k}"] = metric
    return metrics


def run_of(questions: Questions, metrics: Mapping[str, Metric], source: Source, **more: Any) -> Run:
    if not metrics:
        message = f"none of the {counted(len(questions), 'question')} has a score"
        remedy = "Score the run, and name the file that has the scores."
        raise InputError(error("no-scores", message, source.path, remedy=remedy))
    name, default = next(iter(metrics.items()))
    if default.aggregation == "ratio" and not more.get("unproved"):
        message = f"{name} is over only {int(default.columns[:, 1].sum()):,} of the questions"
        remedy = "Score the others, or accept it by declaring the bench's `n`."
        more["unproved"] = (warning(UNPROVED, message, source.path, remedy=remedy),)
    firsts = [own[0] for own in questions]
    contents, groups = [s.content for s in firsts], [s.group for s in firsts]
    return Run(
        metrics,
        (source,),
        np.zeros(len(firsts), dtype=np.int64),
        np.array([sample.line for sample in firsts], dtype=np.int64),
        filter=NO_FILTER if more.get("task") else None,
        ids=np.array([short(sample.id) for sample in firsts]),
        content_hashes=None if None in contents else np.array(contents),
        subjects=None if None in groups else np.array([short(name or "") for name in groups]),
        **more,
    )


def joined_run(parts: Sequence[Run]) -> Run:
    """Join the parts of a run, with each metric of the one kind that fits them all."""
    metrics = {}
    for name, first in parts[0].metrics.items():
        own = [part.metrics[name] for part in parts if name in part.metrics]
        if len(own) < len(parts):
            continue
        unit = first.unit if all(metric.unit == first.unit for metric in own) else ""
        if partly := any(metric.aggregation == "ratio" for metric in own):
            own = [
                replace(m, columns=np.column_stack([m.columns, np.ones(len(m.columns))])[:, :2])
                for m in own
            ]
        kind = "ratio" if partly else "mean"
        metrics[name] = replace(joined_metric(own), aggregation=kind, unit=unit)
    return replace(concatenate([replace(part, metrics={}) for part in parts]), metrics=metrics)


def short(text: str) -> str:
    """Text that fits an array of strings, whose every cell is as wide as the widest."""
    return text if len(text) <= 80 else f"{text[:60]}… {content_hash(text)}"


def gaps_in(questions: Questions, names: Iterable[str], path: Path) -> Iterator[Finding]:
    """Warn of scores that some samples lack, and of questions with more samples than others."""
    sizes = Counter(map(len, questions))
    for name in names:
        lacking = sum(map(len, questions)) - sum(map(len, scores_of(questions, name)))
        if lacking:
            message = f"{name} leaves out {counted(lacking, 'sample')} with no score"
            remedy = "Score them again: models that lack other samples are not compared fairly."
            yield warning("samples-unscored", message, path, remedy=remedy)
    if len(sizes) > 1:
        message = f"the questions have from {min(sizes)} to {max(sizes)} samples each"
        remedy = "Each question still counts once. Check that no sample was lost or added twice."
        yield warning("samples-uneven", message, path, remedy=remedy)


def unproved(count: int, path: Path, remedy: str) -> tuple[Finding, ...]:
    message = f"nothing shows that the run had no more than {counted(count, 'question')}"
    return (warning(UNPROVED, message, path, remedy=remedy),)


def incomplete(cause: str, path: Path, remedy: str) -> InputError:
    message = f"the run is not complete: {cause}"
    return InputError(error("run-incomplete", message, path, remedy=remedy))


def partial(what: str, path: Path) -> Finding:
    remedy = "Its scores are not those of the complete task."
    return warning("run-partial", f"the run is partial: {what}", path, remedy=remedy)


def check_stated(name: str, stated: float, found: float, path: Path, slack: float = 1e-6) -> None:
    """Refuse samples that do not give the score that their harness states."""
    if not math.isclose(stated, found, rel_tol=1e-6, abs_tol=slack):
        raise InputError(
            error(
                "results-differ",
                f"the samples do not give the stated {name}",
                path,
                expected=f"{stated:.6g}",
                found=f"{found:.6g}",
                remedy="Restore the files of this run as they were written, or run it again.",
            )
        )


def stated_value(
    name: str,
    value: float,
    source: Source,
    task: str,
    protocol: Mapping[str, str],
    stderr: float | None = None,
) -> Value:
    """A score that a harness states, with no samples to recompute it from."""
    scale = 100 if is_share("", name) is not False and 0 <= value <= 1 else 1
    return Value(
        name,
        value * scale,
        "%" if scale == 100 else "",
        "as the harness states it",
        (source,),
        stderr * scale if stderr is not None and 0 <= stderr < _LARGEST else None,
        settings={"task": task, "filter": NO_FILTER, **protocol},
        transcribed=True,
    )


def unchecked(values: Sequence[Value], path: Path) -> Iterator[Finding]:
    if values:
        names = listing(f"{value.name} of {value.settings['task']}" for value in values)
        message = f"not checked, since it is no known function of the samples: {names}"
        remedy = "These values are transcribed, and get no paired test."
        yield warning("metric-unchecked", message, path, remedy=remedy)


_GENERATION = ("temperature", "top_p", "top_k", "seed", "max_tokens", "max_new_tokens")


def sampling_of(settings: Mapping[str, Any]) -> dict[str, str]:
    """The sampling settings. Only known numbers are taken, since API keys lie beside them."""
    return {
        name: f"{value:.12g}"
        for name in _GENERATION
        if isinstance(value := settings.get(name), int | float) and abs(value) < _LARGEST
    }


def model_name(logged: str | None) -> str | None:
    """A model's name, without what may hold a key: arguments after it, and most of a URL."""
    logged = logged and re.split(r",\s*\w+=", logged)[0]
    if logged and "://" in logged:
        return re.split("[/@]", re.split("[?#]", logged)[0].rstrip("/"))[-1] or None
    return logged or None


def joined(records: Sequence[Record]) -> Record:
    """Make one record of the files of one model, in which no task may be twice."""
    owners: dict[str | None, Record] = {}
    for record in records:
        for task in [r.task for r in record.runs] + [v.settings["task"] for v in record.values]:
            if (other := owners.setdefault(task, record)) is not record:
                message = f"there are two runs of {task}: this one and {other.sources[0].path}"
                remedy = "Name the file of the run that you mean, or move the other away."
                path = record.sources[0].path
                raise InputError(error("run-ambiguous", message, path, remedy=remedy))
    findings = [finding for record in records for finding in record.findings]
    if len(models := dict.fromkeys(record.model for record in records if record.model)) > 1:
        message = f"these files are of several models: {listing(models)}"
        remedy = "Name the files of one model."
        findings.append(warning("models-mixed", message, records[0].sources[0].path, remedy=remedy))
    return Record(
        records[0].format,
        tuple(dict.fromkeys(source for record in records for source in record.sources)),
        tuple(run for record in records for run in record.runs),
        tuple(value for record in records for value in record.values),
        model=next(iter(models)) if len(models) == 1 else None,
        findings=tuple(dict.fromkeys(findings)),
    )
