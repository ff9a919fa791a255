"""Plan a study as a grid, and check that its patterns find just the logs that were meant."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from genera_numeri.config.grid import BENCH, REPEAT
from genera_numeri.draft.average import average
from genera_numeri.draft.entries import PARTIAL, LogEntry, compatible_sets, shared_questions
from genera_numeri.draft.factors import SEED_SETTING, PathScheme, RunPath, find_scheme
from genera_numeri.draft.grouping import (
    BenchGroup,
    UniqueNames,
    are_distinct,
    group_entries,
    split_by_shots,
)
from genera_numeri.draft.plan import BenchPlan, GridPlan, Logs, Plan, bench_plans
from genera_numeri.findings import InputError, listing
from genera_numeri.formats.registry import is_companion, natural_key
from genera_numeri.study.grid import name_from
from genera_numeri.study.logs import patterns_of, run_paths
from genera_numeri.study.study import Study
from genera_numeri.study.templates import PLACEHOLDER, Template, filled

MANY_MODELS = 8
"""With more, patterns are shorter than a list, even if the models have no structure."""

_BENCH_FIELDS = (("task",), ("num_fewshot",), ("task", "num_fewshot"))


def grid_plans(logs: Logs, hint: str | None) -> Iterator[Plan]:
    """The ways to declare these logs as a grid, the shortest first. None if they are no grid."""
    if any(entry.select for entry in logs.entries):
        return
    plan = logs.empty_plan()
    groups = _benches(logs.entries, plan)
    scheme = groups and find_scheme(logs.folder, [[e for _, e in g.members] for g in groups], hint)
    if not scheme:
        return
    template = _name_template(scheme)
    found = {path: path.levels for path in set(scheme.paths.values())}
    distinct = are_distinct([*{name_from(template, own) for own in found.values()}])
    rename = {} if distinct else {f: new for f in scheme.factors if (new := _renames(scheme, f))}
    factors = {
        path: {f: rename.get(f, {}).get(level, level) for f, level in own.items() if f != BENCH}
        for path, own in found.items()
    }
    by_path = {path: name_from(template, own) for path, own in factors.items()}
    names = {entry: by_path[path] for entry, path in scheme.paths.items()}
    # Job records and harnesses that name their models are a better source than the paths.
    named = any(entry.model for entry in names)
    many = len(set(names.values())) > MANY_MODELS and all(entry.task for entry in names)
    if not (scheme.repeats or (not named and (scheme.groups > 1 or many))):
        return
    plan.benches = bench_plans(groups, logs.golds, logs.indexes)
    reruns: dict[str, None] = {}
    for bench, group in zip(plan.benches, groups, strict=True):
        for _, entry in sorted(group.members, key=lambda one: natural_key(one[1].log.paths[0])):
            runs = bench.repeats.setdefault(names[entry], {})
            reruns |= {names[entry]: None} if scheme.paths[entry].repeat in runs else {}
            runs[scheme.paths[entry].repeat] = entry
        bench.entries = {model: next(iter(own.values())) for model, own in bench.repeats.items()}
    plan.finish()
    plan.suite = average(plan)
    grid = GridPlan(
        name=template if len(scheme.factors) > 1 else None,
        reference=[rename.get("method", {}).get(level, level) for level in scheme.reference],
        rename=rename,
        repeats=scheme.repeats,
        why=scheme.why,
        reruns=listing(reruns, 3),
        factors={name: factors[path] for path, name in by_path.items()},
        fields={REPEAT: SEED_SETTING} if scheme.seed_in_log else {},
    )
    for own, benches in _pattern_choices(scheme, grid, plan.benches):
        # A pattern that starts with a placeholder would also fit whatever is added to the folder.
        loose = any(pattern.startswith("{") for pattern in own.paths)
        for count in sorted({int(loose), 1, len(scheme.factors)}):
            levels = {f: _levels(scheme, f) for f in (*scheme.factors[:count], *rename)}
            yield replace(plan, benches=benches, grid=replace(own, levels=levels))


def _benches(entries: Sequence[LogEntry], plan: Plan) -> list[BenchGroup]:
    """The entries of each bench, whichever parts of their paths turn out to name the model."""
    tasked = compatible_sets([entry for entry in entries if entry.task])
    groups = [BenchGroup(own[0].task or "", [("", entry) for entry in own]) for own in tasked]
    groups = [part for group in groups for part in split_by_shots(group)]
    sets = compatible_sets([entry for entry in entries if not entry.task])
    rows = {entry: row for row, own in enumerate(sets) for entry in own}
    for group in group_entries(sets):
        first = group.members[0][1]
        for other in groups:
            peer = other.members[0][1]
            same = other.name == group.name or shared_questions(peer, first)
            if same and rows.get(peer) == rows[first]:
                other.members += group.members
                break
        else:
            groups.append(group)
    return plan.without_truncated(groups)


def _name_template(scheme: PathScheme) -> str:
    """Join the factors as the paths do, if they stand together there."""
    joined = r"[-_.]".join(re.escape(f"{{{factor}}}") for factor in scheme.factors)
    found = (re.search(joined, path.pattern) for path in dict.fromkeys(scheme.paths.values()))
    return next((own[0] for own in found if own), "_".join(f"{{{f}}}" for f in scheme.factors))


def _levels(scheme: PathScheme, factor: str) -> list[str]:
    found = {path.levels.get(factor) for path in set(scheme.paths.values())}
    ordered = sorted(filter(None, found), key=lambda level: natural_key(Path(level)))
    return sorted(ordered, key=lambda level: level not in scheme.reference)


def _renames(scheme: PathScheme, factor: str) -> dict[str, str]:
    """Other names for the levels that would give the same macro: opt-1p3b beside opt-13b."""
    names, levels = UniqueNames(()), sorted(_levels(scheme, factor), key=lambda own: "." in own)
    taken = {level: names.take(level, level.replace(".", "p")) for level in levels}
    return {level: name for level, name in taken.items() if name != level}


def _pattern_choices(
    scheme: PathScheme, grid: GridPlan, benches: Sequence[BenchPlan]
) -> Iterator[tuple[GridPlan, list[BenchPlan]]]:
    """Patterns that end at the folder of a run, then those that end at its file."""
    by_path = {path: _pattern(scheme, path) for path in set(scheme.paths.values())}
    full = {entry: by_path[path] for entry, path in scheme.paths.items()}
    parts = {path: _cut(pattern, path) for path, pattern in by_path.items()}
    cut = {entry: parts[path] for entry, path in scheme.paths.items()}

    def named(bench: BenchPlan, patterns: Mapping[LogEntry, str]) -> BenchPlan:
        own = (entry for entry in bench.every if f"{{{BENCH}}}" in patterns[entry])
        return replace(bench, folder=next((scheme.paths[e].levels[BENCH] for e in own), None))

    def tails(bench: BenchPlan) -> set[str]:
        return {cut[entry][1] for entry in bench.every}

    if not (grid.reruns or grid.fields) and all(len(tails(bench)) == 1 for bench in benches):
        heads = {entry: head for entry, (head, _) in cut.items()}
        own = [replace(named(b, heads), logs="{model}" + tails(b).pop()) for b in benches]
        yield replace(grid, paths=_ordered(list(heads.values()))), own
    yield replace(grid, paths=_ordered(list(full.values()))), [named(b, full) for b in benches]
    paths = _ordered([filled(pattern, {BENCH: "*"}) for pattern in full.values()])
    for fields in _BENCH_FIELDS if all(entry.task for entry in full) else ():
        own = [
            replace(bench, folder="-".join(filter(None, map(bench.first.setting, fields))))
            for bench in benches
        ]
        field = fields[0] if len(fields) == 1 else fields
        yield replace(grid, paths=paths, fields={**grid.fields, BENCH: field}), own


def _pattern(scheme: PathScheme, path: RunPath) -> str:
    """A path's pattern. A reference's fits nothing else, since it may have another shape."""
    pattern = path.pattern
    if path.levels.get("method") not in scheme.reference:
        return pattern
    return filled(pattern, {"method": f"{{method={'|'.join(filter(None, scheme.reference))}}}"})


def _cut(pattern: str, path: RunPath) -> tuple[str, str]:
    """Split a pattern after the last folder that says something of the run."""
    last = max((m.end() for m in PLACEHOLDER.finditer(pattern) if m[1] != BENCH), default=0)
    at = pattern.find("/", last)
    return (pattern, "") if at < 0 else (pattern[: at + 1], filled(pattern[at:], path.levels))


def _ordered(patterns: Sequence[str]) -> list[str]:
    """The narrowest first, since a path belongs to the first that it fits."""
    every = set(patterns)
    general = {own: PLACEHOLDER.sub(r"{\1}", own) for own in every}
    kept = [own for own in every if general[own] == own or general[own] not in every]
    return sorted(kept, key=lambda own: (general[own] == own, -own.count("{"), -len(own), own))


def strays(logs: Logs, plan: Plan, study: Study) -> list[str]:
    """The paths that the grid has found and that hold no log of the plan."""
    skipped = {path for one in plan.skipped for path in one.paths}
    files = {path for entry in logs.entries for path in entry.log.paths} - skipped
    names = [PurePosixPath(study.relative(path)) for path in files]
    known = {str(path) for name in names for path in (name, *name.parents)}
    found = [place.path for own in study.grid.places.values() for place in own]
    # Of several logs of one run, the grid's places have only one.
    reruns = (p for one in plan.skipped if one.cause.code == PARTIAL for p in one.paths)
    for name in map(study.relative, reruns):
        if plan.grid and any(Template.of(own).match(name.split("/")) for own in plan.grid.paths):
            found.append(name)
    return [path for path in dict.fromkeys(found) if path not in known]


def found_runs(logs: Logs, plan: Plan, study: Study) -> dict[LogEntry, list[Path]] | None:
    """The files that the study reads for each run of the plan. None if they are other runs."""
    if not plan.grid or plan.grid.factors != {n: m.factors for n, m in study.config.models.items()}:
        return None
    tasks: dict[Path, set[str | None]] = {}
    for entry in logs.entries:
        for path in entry.log.paths:
            tasks.setdefault(path, set()).add(entry.task)
    found: dict[LogEntry, list[Path]] = {}
    known: dict[tuple[str, ...], list[Path]] = {}
    for bench in plan.active:
        if set(study.bench_models(bench.name)) != set(bench.repeats):
            return None
        for model, wanted in bench.repeats.items():
            patterns = patterns_of(study, bench.name, model)
            if patterns.keys() != wanted.keys():
                return None
            for repeat, entry in wanted.items():
                try:
                    if (own := tuple(patterns[repeat])) not in known:
                        known[own] = run_paths(study, bench.name, model, own)
                except InputError:
                    return None
                found[entry] = paths = known[own]
                others = [p for p in paths if p not in entry.log.paths and not is_companion(p)]
                # The results of other tasks may lie beside it.
                if len(others) == len(paths) or any(
                    entry.task in tasks.get(path, [entry.task]) for path in others
                ):
                    return None
    return found
