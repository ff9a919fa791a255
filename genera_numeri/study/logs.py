"""Where the logs of a model are on a bench: by its `logs`, the grid, and the repeats in either."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from genera_numeri.config.grid import REPEAT, RepeatKind
from genera_numeri.findings import Finding, InputError, error, gathering, listing
from genera_numeri.formats import registry
from genera_numeri.study.grid import places_of
from genera_numeri.study.study import Study
from genera_numeri.study.templates import filled

RepeatPatterns = Mapping[str | None, Sequence[str]]
"""The patterns of each repeat, or of None for a single run."""

_REMEDY = "Restore the log, correct `logs`, or list {!r} under `pending`."


def repeat_kind(study: Study, bench: str) -> RepeatKind | None:
    grid = study.config.grid
    return study.config.benches[bench].repeats or (grid.repeats if grid else None)


def patterns_of(study: Study, bench: str, model: str) -> RepeatPatterns:
    settings = study.config.benches[bench]
    logs = settings.logs
    given = logs if isinstance(logs, str) else logs.get(model, logs.get("*", ()))
    declared = (given,) if isinstance(given, str) else given
    runs: dict[str | None, Sequence[str]] = {None: declared}
    if (places := study.grid.places.get(model)) and any("{model}" in own for own in declared):
        # A path that names the bench comes before one that serves every bench.
        own = [place for place in places if place.bench == (settings.folder or bench)]
        runs = {
            place.repeat: [filled(pattern, {"model": place.path}) for pattern in declared]
            for place in own or [place for place in places if place.bench is None]
        }
    if not any(f"{{{REPEAT}}}" in pattern for pattern in declared):
        return runs or {None: ()}
    found: dict[str | None, list[str]] = {}
    for repeat, patterns in runs.items():
        names = {repeat: None} if repeat else _repeats_in(study, model, patterns)
        found |= {name: [filled(p, {REPEAT: name}) for p in patterns] for name in names}
    return found or {None: declared}


def _repeats_in(study: Study, model: str, patterns: Sequence[str]) -> dict[str, None]:
    folder = {"model": study.config.models[model].folder or model}
    places = (place for pattern in patterns for place in places_of(study, filled(pattern, folder)))
    return dict.fromkeys(place.repeat for place in places if place.repeat)


def sharing_logs(study: Study) -> list[list[str]]:
    """The benches in groups: each joins the first one that has one of its patterns."""
    groups: dict[str, list[str]] = {}
    first: dict[Path, str] = {}
    for bench, settings in study.config.benches.items():
        paths = []
        with gathering([]):
            for model in (m for m in study.bench_models(bench) if m not in settings.pending):
                repeats = patterns_of(study, bench, model).values()
                paths += [study.path(pattern, model) for own in repeats for pattern in own]
        leader = next((first[path] for path in paths if path in first), bench)
        first = dict.fromkeys(paths, leader) | first
        groups.setdefault(leader, []).append(bench)
    return list(groups.values())


def log_paths(study: Study, bench: str, model: str) -> list[Path]:
    """Those of every repeat. Raises InputError if a pattern matches nothing."""
    repeats = patterns_of(study, bench, model).values()
    return [path for patterns in repeats for path in run_paths(study, bench, model, patterns)]


def run_paths(study: Study, bench: str, model: str, patterns: Sequence[str]) -> list[Path]:
    """The files of one run. Raises InputError if a pattern matches nothing."""
    paths: list[Path] = []
    remedy = _REMEDY.format(model)
    for pattern in patterns:
        if not (matches := study.paths(pattern, model)):
            message = f"{bench} has no log of {model} here"
            raise InputError(
                error("log-missing", message, study.path(pattern, model), remedy=remedy)
            )
        for match in matches:
            paths += registry.expand(match) if match.is_dir() else [match]
    if not paths:
        message = f"{bench} names no log of {model}"
        raise InputError(
            study.error("log-missing", message, "benches", bench, "logs", remedy=remedy)
        )
    return paths


def check_repeats(
    study: Study, bench: str, runs: Mapping[str, RepeatPatterns]
) -> Iterator[Finding]:
    """Report repeats of no declared kind, and a model with fewer than the others."""
    where = ("benches", bench)
    repeated = {model: own for model, own in runs.items() if set(own) != {None}}
    if any(len(own) > 1 for own in repeated.values()) and repeat_kind(study, bench) is None:
        message = f"{bench} has repeats, and their kind decides the interval"
        remedy = 'Set `repeats` to "seeds" (of training) or "samples" (of one fixed model).'
        yield study.error("repeats-undeclared", message, *where, remedy=remedy)
    if study.config.benches[bench].pass_at and repeat_kind(study, bench) == "seeds":
        message = "pass@k is of samples from one model, and these repeats are seeds"
        remedy = 'Drop `pass_at`, or set `repeats = "samples"`.'
        yield study.error("config-invalid", message, *where, "pass_at", remedy=remedy)
    if mixed := listing(model for model, own in repeated.items() if None in own):
        message = f"on {bench}, {mixed} has both repeats and a log that is none"
        remedy = "Give that log a repeat in its path, or narrow the pattern."
        yield study.error("grid-ambiguous", message, *where, remedy=remedy)
    # A baseline is often run once, under the name of the first seed.
    references = {study.reference_of(bench, model) for model in runs}
    counts = {m: len(own) for m, own in repeated.items() if len(own) > 1 or m not in references}
    fullest = max(counts, key=counts.__getitem__, default="")
    names = {model: listing(map(str, runs[model])) for model in counts}
    short = (f"{m} has only {names[m]}" for m, n in counts.items() if n < counts[fullest])
    if text := "; ".join(list(short)[:5]):
        message = f"on {bench} {fullest} has the repeats {names[fullest]}, but {text}"
        remedy = (
            "Restore the missing runs, or leave out a stray one. "
            "The numbers rest on those that are there."
        )
        yield study.warning("grid-hole", message, *where, remedy=remedy)
