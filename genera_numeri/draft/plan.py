"""Plan a study for a folder: its models and benches, their answer keys, and what was guessed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from genera_numeri.bundle.paths import COMPANIONS, bundle_files, link_fault
from genera_numeri.config.bundle import Bundle
from genera_numeri.config.core import FILE_NAME
from genera_numeri.config.grid import RepeatKind
from genera_numeri.draft.entries import (
    LogEntry,
    SkippedFiles,
    alignment_errors,
    compatible_sets,
    failed_logs,
    read_entries,
)
from genera_numeri.draft.gold import GoldAnswers, GoldMatch, best_match, find_gold
from genera_numeri.draft.grouping import (
    BenchGroup,
    UniqueNames,
    group_entries,
    reference_rank,
    word_spans,
    words_of,
)
from genera_numeri.draft.own_results import own_entries
from genera_numeri.draft.references import Name, are_crossed, find_groups
from genera_numeri.files import Progress
from genera_numeri.findings import (
    Finding,
    InputError,
    counted,
    did_you_mean,
    error,
    gathering,
    listing,
    usage,
    warning,
)
from genera_numeri.formats import mixed_order
from genera_numeri.formats.companions import MIXED_INDEX
from genera_numeri.formats.registry import find_logs, natural_key


def _matching_index(indexes: Sequence[Path], entries: Sequence[LogEntry]) -> Path | None:
    """Return the index that maps each raw mixed run onto its log, if none lies beside the logs."""
    records = [entry.record for entry in entries]
    if any(run.unindexed for record in records for run in record.runs):
        for path in indexes:
            with gathering([]):
                for record in records:
                    mixed_order.check(record, path)
                return path
    return None


_SECTIONS = ("builds", "identities", "macros", "models", "readings", "replay", "routing")
_NO_BENCH = (*_SECTIONS, "shapes", "translations", "values", "hash_lists", "suites")
_NO_MODEL = ("n", "repeat", "subject", "subjects", "vs")
"""Names that the keys of a ledger use for something else."""


@dataclass(eq=False)
class BenchPlan:
    name: str
    entries: dict[str, LogEntry]
    """By model."""
    key: GoldMatch | None = None
    inputs: GoldMatch | None = None
    index: Path | None = None
    n: int | None = None
    """Only where no log, key or bench file proves it."""
    guesses: list[str] = field(default_factory=list)
    disabled: Finding | None = None
    """Why it is commented out."""
    label: str | None = None
    repeats: dict[str, dict[str | None, LogEntry]] = field(default_factory=dict)
    """In a grid: every run of each model, of which `entries` has the first."""
    logs: str = "{model}"
    folder: str | None = None
    """This and `logs` are the fields of a bench in a grid."""

    @property
    def first(self) -> LogEntry:
        return next(iter(self.entries.values()))

    @property
    def every(self) -> list[LogEntry]:
        return [entry for model in self.entries for entry in self.runs(model)]

    def runs(self, model: str) -> list[LogEntry]:
        if model in self.repeats:
            return list(self.repeats[model].values())
        return [self.entries[model]] if model in self.entries else []


@dataclass(frozen=True)
class GridPlan:
    """The fields of [grid]."""

    name: str | None
    reference: Sequence[str]
    """The methods of the references."""
    repeats: RepeatKind | None
    why: str
    """What the guess of that kind rests on."""
    reruns: str
    """The models that have some, in words."""
    fields: Mapping[str, str | Sequence[str]]
    factors: Mapping[str, Mapping[str, str]]
    """What the patterns are meant to give, by model."""
    rename: Mapping[str, Mapping[str, str]]
    paths: Sequence[str] = ()
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """As the paths spell them."""
    without: Sequence[str] = ()


@dataclass(eq=False)
class Plan:
    folder: Path
    benches: list[BenchPlan]
    skipped: list[SkippedFiles]
    others: Sequence[Path]
    """Files in no known log format."""
    labels: dict[str, str] = field(default_factory=dict)
    """Of the models that could not keep their own name."""
    chosen: str | None = None
    """The reference, where the user named it."""
    tables: dict[str, dict[str, object]] = field(default_factory=dict)
    """The fields of each, by name."""
    grid: GridPlan | None = None
    references: dict[str, str] = field(default_factory=dict)
    """That of each model, where the models fall into groups."""
    crossed: bool = False
    """Whether the models' names cross two factors, of which either may be the base model."""
    suite: dict[str, object] = field(default_factory=dict)
    """The fields of the average over the benches."""
    card_only: bool = False
    tried: int | None = None
    """How many models the trial computed, if not all."""

    @property
    def active(self) -> list[BenchPlan]:
        return [bench for bench in self.benches if not bench.disabled]

    @property
    def models(self) -> list[str]:
        every = {model for bench in self.benches for model in bench.entries}
        return sorted(every, key=lambda name: (natural_key(Path(name.casefold() + " ")), name))

    @property
    def reference(self) -> str | None:
        """That of the whole study. None where each group has its own, or may need one."""
        if self.chosen or self.grouped or self.crossed:
            return self.chosen
        return likely_reference(self.active)

    @property
    def grouped(self) -> bool:
        return bool(self.references or (self.grid and self.grid.reference))

    def finish(self) -> None:
        """Once each bench has its models."""
        self.benches.sort(key=lambda bench: (bench.first.run is None, bench.name.casefold()))
        self.crossed = are_crossed([tuple(words_of(self.labels.get(m, m))) for m in self.models])

    def without_truncated(self, groups: Sequence[BenchGroup]) -> list[BenchGroup]:
        return _drop_truncated(groups, self.skipped)


@dataclass(frozen=True)
class Logs:
    """What a folder holds, before it is sorted into models and benches."""

    folder: Path
    entries: Sequence[LogEntry]
    golds: Sequence[GoldAnswers]
    indexes: Sequence[Path]
    skipped: Sequence[SkippedFiles]
    others: Sequence[Path]

    def empty_plan(self) -> Plan:
        return Plan(self.folder, [], list(self.skipped), self.others)


def likely_reference(benches: Sequence[BenchPlan]) -> str | None:
    """Guess the reference: the model with the most paired tests, then by name, then by scores."""
    ranks: dict[str, list[float]] = {}
    for bench in benches:
        for model, entry in bench.entries.items() if len(bench.entries) > 1 else ():
            rank = ranks.setdefault(model, [0, -reference_rank(model), 0, 0])
            rank[0] += entry.run is not None
            rank[2] += 1
            if entry.run and (metric := next(iter(entry.run.metrics.values()))).binary:
                rank[3] += float(metric.columns.mean())
    return max(sorted(ranks), key=ranks.__getitem__, default=None)


def named_reference(plan: Plan, name: str) -> str | None:
    """Return the model that `--reference` names, in full or by a part that only one name has.

    None if it is a part of the name of every group's reference, which then stay as they are.
    """
    if name in plan.models:
        return name
    if len(matching := [m for m in plan.models if name.casefold() in m.casefold()]) == 1:
        return matching[0]
    if plan.references and set(plan.references.values()) <= set(matching):
        return None
    remedy = f"It fits {listing(matching)}." if matching else did_you_mean(name, plan.models)
    message = f"--reference {name!r} does not name exactly one model of these logs"
    raise usage(message, remedy)


def listed_plan(logs: Logs, hint: str | None) -> Plan:
    """Plan a study that lists its models. `hint` is the reference that the user names."""
    plan = logs.empty_plan()
    groups = plan.without_truncated(group_entries(compatible_sets(logs.entries)))
    plan.benches, model_names = (
        bench_plans(groups, logs.golds, logs.indexes),
        UniqueNames(_NO_MODEL),
    )
    safe: dict[tuple[str, int], str] = {}
    for wanted in sorted({model for group in groups for model, _ in group.members}):
        safe[wanted, 0] = model_names.take(wanted.replace("/", "_"))
    for bench, group in zip(plan.benches, groups, strict=True):
        seen: Counter[str] = Counter()
        for wanted, entry in group.members:
            if again := seen[wanted]:
                if (wanted, again) not in safe:
                    safe[wanted, again] = model_names.take(safe[wanted, 0])
                bench.guesses.append(
                    f"{wanted} has another run here, which is listed as {safe[wanted, again]}; "
                    "delete the one that you do not mean"
                )
            seen[wanted] += 1
            bench.entries[safe[wanted, again]] = entry
    plan.labels = {name: w for (w, again), name in safe.items() if name != w and not again}
    plan.finish()
    plan.references = _group_references(plan.models, hint)
    return plan


def bench_plans(
    groups: Sequence[BenchGroup], golds: Sequence[GoldAnswers], indexes: Sequence[Path]
) -> list[BenchPlan]:
    """A bench for each group, with everything but its models."""
    names, benches = UniqueNames(_NO_BENCH), []
    for group in groups:
        entries = [entry for _, entry in group.members]
        bench = BenchPlan(_name(group, groups, names), {}, guesses=_split_warning(group, groups))
        _establish_count(bench, group.name, entries, golds)
        bench.index = _matching_index(indexes, entries)
        benches.append(bench)
    return benches


def _group_references(models: Sequence[str], hint: str | None) -> dict[str, str]:
    """Each model's reference, if their names show several base models."""
    names: dict[Name, str] = {
        (tuple(m[slice(*span)] for span in word_spans(m)),): m for m in models
    }
    groups = [g for g in find_groups(list(names), hint=words_of(hint or "")) if g.members]
    references = {names[m]: names[g.reference] for g in groups if g.reference for m in g.members}
    return references if len(groups) > 1 else {}


def _name(group: BenchGroup, groups: Iterable[BenchGroup], names: UniqueNames) -> str:
    entry, name = group.members[0][1], group.name.replace(".", "_")
    filters = {other.members[0][1].filter for other in groups if other.name == group.name}
    if entry.filter and len(filters - {None, "none"}) > 1 and entry.filter != "none":
        name = f"{name}_{entry.filter}"
    distinctive = [len(entry.run)] if entry.run else entry.folders[-1:]
    return names.take(name, *(f"{name}_{part}" for part in distinctive))


def _split_warning(group: BenchGroup, groups: Sequence[BenchGroup]) -> list[str]:
    """Say why a group was split from another of the same name, as an edited log would be."""
    model, entry = group.members[0]
    for other in takewhile(lambda other: other is not group, groups):
        first = other.members[0][1]
        if (
            other.name == group.name
            and first.run
            and entry.run
            and model not in dict(other.members)
        ):
            faults = alignment_errors([first, entry])
            why = next((f.message for f in faults), "nothing shows that the questions are the same")
            return [f"a separate bench from {group.name}, since {why}"]
    return []


def _drop_truncated(groups: Sequence[BenchGroup], skipped: list[SkippedFiles]) -> list[BenchGroup]:
    """Skip the runs that cannot show their length and are shorter than others of their name."""
    longest: dict[str, int] = {}
    for group in groups:
        if run := group.members[0][1].run:
            longest[group.name] = max(len(run), longest.get(group.name, 0))
    kept = []
    for group in groups:
        runs = [entry.run for _, entry in group.members if entry.run]
        shorter = runs and len(runs[0]) < longest[group.name]
        if not shorter or any(entry.complete for _, entry in group.members):
            kept.append(group)
            continue
        for _, entry in group.members:
            cause = error(
                "run-cut",
                f"the run is shorter than another of {group.name}, and may have been cut",
                entry.log.paths[-1],
                expected=f"{longest[group.name]:,} questions",
                found=f"{len(runs[0]):,}",
                remedy="Restore the rest, or run it again.",
            )
            skipped.append(SkippedFiles(entry.log.paths, cause))
    return kept


def _establish_count(
    bench: BenchPlan, name: str, entries: Sequence[LogEntry], golds: Sequence[GoldAnswers]
) -> None:
    """Find what shows a bench's number of questions; else declare `n`, or disable the bench."""
    if not (runs := [entry.run for entry in entries if entry.run]):
        return
    key = best_match((gold for gold in golds if not gold.hashes), name, entries)
    inputs = best_match((gold for gold in golds if gold.hashes), name, entries)
    bench.key, bench.inputs = key, None if inputs and inputs.longer else inputs
    fits = [fit for fit in (key, inputs) if fit]
    if all(entry.complete for entry in entries) or any(not fit.longer for fit in fits):
        return
    bench.n = n = len(runs[0])
    if any(entry.complete for entry in entries):
        return
    if fits or len(runs) == 1:
        more = f": {fits[0].gold.paths[0].name} has {len(fits[0].gold.key):,}" if fits else ""
        bench.disabled = warning(
            "count-unproved",
            f"nothing shows that the bench ends after {counted(n, 'question')}{more}",
            entries[0].log.paths[-1],
            remedy="If it does, uncomment the bench.",
        )
    else:
        bench.guesses.append(
            f"n = {n} only because all {len(runs)} runs have that many questions; "
            "check it against the data set"
        )


def read_folder(root: Path, progress: Progress | None) -> Logs:
    """Read every log under a folder, and what may be a key or a bench file."""
    skipped, paths = [], []
    for name in bundle_files(root, Bundle()):
        if fault := link_fault(root.resolve(), name):
            skipped.append(SkippedFiles((root / name,), fault))
        elif name not in (FILE_NAME, *COMPANIONS) and not _hidden(name):
            paths.append(root / name)
    found = find_logs(paths)
    skipped += (SkippedFiles((Path(fault.file or root),), fault) for fault in found.faults)
    entries = read_entries(root, found.logs, skipped, progress)
    entries = entries or own_entries(root, found.others, skipped)
    read = {source.path for entry in entries for source in entry.record.sources}
    unread = [path for path in found.others if path not in read]
    skipped += failed_logs(unread)
    refused = {path for one in skipped for path in one.paths}
    others = [path for path in unread if path not in refused]
    indexes = [path for path in paths if path.name.endswith(MIXED_INDEX)]
    return Logs(root, entries, find_gold(others), indexes, skipped, others)


def _hidden(name: str) -> bool:
    """Whether a path is hidden, as are unfinished runs of `measure` and editors' leftovers."""
    return any(part.startswith(".") for part in name.split("/"))


def require_logs(plan: Plan, reference: str | None = None) -> None:
    if not plan.benches:
        message = (
            "no log in this folder can be used" if plan.skipped else "there is no known log here"
        )
        remedy = (
            "Name a folder with the raw output of llama.cpp or an evaluation harness. For results "
            "of your own whose scores have other names, write numbers.toml with `format = 1`, a "
            '`[models.NAME]` for each model, and `[benches.NAME]` with `logs = "{model}.json"` and '
            '`columns = { score = "FIELD" }`. See docs/formats/own-tables.md.'
        )
        raise InputError(
            *skip_warnings(plan), error("no-logs", message, plan.folder, remedy=remedy)
        )
    if reference is not None and plan.chosen is None and not plan.references:
        message = f"no log of the reference, {reference!r}, can be used"
        raise InputError(
            *skip_warnings(plan), error("no-logs", message, remedy="Name another model.")
        )


def skip_warnings(plan: Plan) -> Iterator[Finding]:
    for one in plan.skipped:
        yield _as_warning(one.cause, one.paths, "skipped")
    for bench in plan.benches:
        if bench.disabled:
            yield _as_warning(
                bench.disabled, bench.first.log.paths, f"{bench.name} is commented out"
            )


def _as_warning(cause: Finding, paths: Sequence[Path], what: str) -> Finding:
    message = f"{what}: {cause.message}"
    return replace(cause, severity="warning", message=message, file=cause.file or str(paths[0]))
