"""Write a plan as the text of numbers.toml, with a comment on each guess."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from genera_numeri.config.core import FORMAT, Bootstrap
from genera_numeri.draft.entries import LogEntry, SkippedFiles, file_model, shared_questions
from genera_numeri.draft.jobs import bench_fields, model_fields
from genera_numeri.draft.patterns import entry_pattern, files_pattern, relative, shared_pattern
from genera_numeri.draft.plan import BenchPlan, GridPlan, Plan, likely_reference
from genera_numeri.draft.suggestions import Suggestion
from genera_numeri.findings import Finding, counted, listing, note, warning
from genera_numeri.render import escape
from genera_numeri.study.sources.builds import SHORT_COMMIT

_INTRODUCTION = (
    "Drafted by `genera-numeri init` from the logs in this folder. Check each guess, and the list "
    "of what was left out at the end. docs/numbers-toml.md describes every field."
)
_OTHERS = 20
_FEW_MODELS = 8
"""More get no comments of their own."""

SUITE = "average"


def document(plan: Plan, suggestions: Sequence[str] = ()) -> str:
    bootstrap, models = Bootstrap(), plan.models
    remark = "guess: its only documents are in Markdown"
    card = toml_field("card_only", True, remark) if plan.card_only else []
    sections = [
        [*_comment(_INTRODUCTION), *toml_field("format", FORMAT), *_reference(plan), *card],
        [
            "[bootstrap]",
            *toml_field("resamples", bootstrap.resamples),
            *toml_field("seed", bootstrap.seed, "a bench draws from seed + its k"),
        ],
        *_builds(plan),
        list(_grid(plan, plan.grid)) if plan.grid else [],
        [line for model in models for line in _model(plan, models, model)],
        *_benches(plan, models),
        _section(f"suites.{SUITE}", plan.suite),
        *(_section(f"tables.{name}", fields) for name, fields in plan.tables.items()),
        list(suggestions),
        list(_left_out(plan)),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _grid(plan: Plan, grid: GridPlan) -> Iterator[str]:
    yield from _comment("The models, by the patterns of their paths. See docs/grids.md.")
    yield "[grid]"
    yield from toml_field("paths", list(grid.paths) if len(grid.paths) > 1 else grid.paths[0])
    yield from _dotted("fields", grid.fields)
    yield from toml_field("name", grid.name) if grid.name else ()
    yield from _dotted("rename", grid.rename)
    labelled = {
        factor: {own.get(level, level): level for level in grid.levels[factor]}
        for factor, own in grid.rename.items()
    }
    yield from _dotted("levels", {**grid.levels, **labelled})
    if grid.without:
        yield from toml_field("without", list(grid.without), "these hold no usable log")
    if grid.reruns:
        yield from toml_field("reruns", "last", f"guess: {grid.reruns} ran more than once")
    if grid.reference and not plan.chosen:
        methods = grid.reference if len(grid.reference) > 1 else grid.reference[0]
        remark = "guess: each model is compared with this one of its group"
        yield from toml_field("reference", {"method": methods}, remark)
    if grid.repeats:
        other = "samples" if grid.repeats == "seeds" else "seeds"
        remark = f'guess: {grid.why}. Write "{other}" if they are {_REPEATS[other]}'
        yield from toml_field("repeats", grid.repeats, remark)


_REPEATS = {"seeds": "other weights", "samples": "one model that was sampled again"}


def _section(title: str, fields: Mapping[str, object]) -> list[str]:
    lines = [line for name, item in fields.items() for line in toml_field(name, item)]
    return [f"[{title}]", *lines] if lines else []


def _reference(plan: Plan) -> list[str]:
    if plan.reference is None and (plan.grid or plan.references):
        return []
    if plan.reference is None:
        return _commented_out(toml_field("reference", "MODEL", "what others are compared with"))
    remark = "every other model is compared with it"
    return toml_field("reference", plan.reference, remark if plan.chosen else f"guess: {remark}")


def _build(entry: LogEntry) -> str | None:
    return entry.record.build[:SHORT_COMMIT].lower() if entry.record.build else None


def _builds(plan: Plan) -> Iterator[list[str]]:
    entries: dict[str, list[LogEntry]] = {}
    for entry in (entry for bench in plan.benches for entry in bench.every):
        if name := _build(entry):
            entries.setdefault(name, []).append(entry)
    for name, own in sorted(entries.items()):
        commit = min((entry.record.build or "" for entry in own), key=len)
        backends = {entry.job.device.backend for entry in own if entry.job}
        yield [
            f"[builds.{_key(name)}]",
            *toml_field("commit", commit, "as the logs name it"),
            *(toml_field("backend", *backends) if len(backends) == 1 else ()),
        ]


def _logged_models(plan: Plan, model: str) -> list[str]:
    entries = (bench.entries[model] for bench in plan.benches if model in bench.entries)
    names = sorted(e.record.model for e in entries if e.record.model and not e.select)
    # A server reports the name of its file without the suffix.
    return list({file_model(name): name for name in names}.values())


def _model(plan: Plan, models: Sequence[str], model: str) -> Iterator[str]:
    entries = [entry for bench in plan.benches for entry in bench.runs(model)]
    recorded = model_fields(plan.folder, plan.others, entries)
    if plan.grid and not recorded:
        return
    yield f"[models.{_key(model)}]"
    if model in plan.labels:
        yield from toml_field("label", plan.labels[model], "its name as found")
    if not plan.grid and plan.references.get(model) in models:
        yield from toml_field("reference", plan.references[model], "guess: by their names")
    yield from (line for name, item in recorded.items() for line in toml_field(name, item))
    names = [] if recorded or len(models) > _FEW_MODELS else _logged_models(plan, model)
    if len(names) == 1 and names[0].endswith(".gguf"):
        yield from _commented_out(toml_field("file", names[0], "as its logs name it"))
    elif names and names != [model]:
        yield from _comment(f"its logs name {listing(names)}")


def summary(bench: BenchPlan) -> str:
    entry = bench.first
    if entry.run:
        return f"{entry.record.format}, {counted(len(entry.run), 'question')}"
    transcribed = entry.values and all(value.transcribed for value in entry.values)
    return entry.record.format + (", transcribed" if transcribed else "")


def _grouping_basis(bench: BenchPlan) -> str:
    """Say what shows that the logs of a bench belong together."""
    first, *rest = bench.entries.values()
    if not rest:
        return ""
    proofs = {shared_questions(first, other) for other in rest}
    if None not in proofs:
        return f"; the same for every model, by {listing(sorted(map(str, proofs)))}"
    if first.task:
        return f"; one bench by the name of its {'field' if first.columns else 'task'}"
    return "; guess: one bench, though the logs cannot prove it"


def _benches(plan: Plan, models: Sequence[str]) -> list[list[str]]:
    """In a grid, benches that need no comment take a line each."""
    plain = [_plain_fields(plan, models, bench, k) for k, bench in enumerate(plan.benches)]
    every = list(zip(plan.benches, plain, strict=True))
    if plan.grid and not any(b.guesses or b.disabled or b.key or b.inputs for b in plan.benches):
        return [["[benches]", *(f"{_key(bench.name)} = {_value(own)}" for bench, own in every)]]
    said: set[str] = set()
    return [_bench(plan, bench, own, said) for bench, own in every]


def _bench(plan: Plan, bench: BenchPlan, plain: Mapping[str, object], said: set[str]) -> list[str]:
    """`said` are the guesses that an earlier bench has a comment on."""
    lines = _comment(summary(bench) + _grouping_basis(bench))
    for guess in (guess for guess in bench.guesses if guess not in said):
        lines += _comment(f"guess: {_text(plan, guess)}")
        said.add(guess)
    fields = [f"[benches.{_key(bench.name)}]", *_fields(plan, bench, plain)]
    if bench.disabled:
        return [
            *lines,
            *_comment(f"left out: {_text(plan, bench.disabled)}"),
            *_commented_out(fields),
        ]
    return lines + fields


def _plain_fields(plan: Plan, models: Sequence[str], bench: BenchPlan, k: int) -> dict[str, object]:
    """The fields of a bench that need no comment."""
    first, builds = bench.first, {_build(entry) for entry in bench.every}
    covered = [model for model in models if model in bench.entries]
    lacking = [model for model in models if model not in bench.entries]
    logs: object = None if bench.logs == "{model}" else bench.logs
    if not plan.grid:
        logs = _tables_pattern(plan, bench) or shared_pattern(
            {model: entry_pattern(plan.folder, bench.entries[model]) for model in covered}
        )
        lacking = lacking if isinstance(logs, str) or "*" in logs else []
    by_lack = len(models) > _FEW_MODELS and len(lacking) < len(covered)
    by_lack = by_lack and not any("*" in model for model in lacking)
    fields = {
        "label": bench.label,
        "k": k,
        "task": None if first.columns else first.task,
        "filter": first.filter,
        "n": bench.n,
        "index": relative(plan.folder, [bench.index])[0] if bench.index else None,
        "build": next(iter(builds)) if len(builds) == 1 else None,
        "models": covered if lacking and not by_lack else None,
        "without": lacking if lacking and by_lack else None,
        "folder": bench.folder if bench.folder != bench.name else None,
        "logs": logs,
        "columns": first.columns or None,
        "pass_at": _pass_at(plan, bench),
        **bench_fields(plan.folder, plan.others, bench.every),
    }
    if bench.inputs:
        fields.pop("inputs", None)
    return {name: item for name, item in fields.items() if item is not None}


def _tables_pattern(plan: Plan, bench: BenchPlan) -> str | None:
    """One pattern for an author's tables, if `select` finds each model in only one of them."""
    if not bench.first.columns or len({tuple(entry.select) for entry in bench.every}) > 1:
        return None
    paths = {entry.log.paths[0] for entry in bench.every}
    places = {(e.model, e.log.paths[0]) for other in plan.benches for e in other.every}
    models = [model for model, path in places if path in paths]
    if len(set(models)) < len(models):
        return None
    return pattern if isinstance(pattern := files_pattern(plan.folder, [*paths]), str) else None


def _pass_at(plan: Plan, bench: BenchPlan) -> list[int] | None:
    """pass@k for as many samples as every sampled model has."""
    counts = [len(own) for own in bench.repeats.values() if len(own) > 1]
    binary = all(e.run and next(iter(e.run.metrics.values())).binary for e in bench.every)
    sampled = plan.grid and plan.grid.repeats == "samples"
    return [min(counts)] if sampled and counts and binary else None


def _fields(plan: Plan, bench: BenchPlan, plain: Mapping[str, object]) -> Iterator[str]:
    first = bench.first
    for name, item in plain.items():
        if name == "logs" and isinstance(item, Mapping):
            yield from _dotted(name, item)
        else:
            yield from toml_field(name, item)
    yield from _select(bench)
    for name, fit in (("key", bench.key), ("inputs", bench.inputs)):
        if fit and isinstance(pattern := files_pattern(plan.folder, fit.gold.paths), str):
            yield from toml_field(name, pattern, fit.why)
    if bench.key and bench.key.longer and first.run:
        yield from toml_field("key_rows", f"0:{len(first.run)}", "the key has more questions")
    if plan.grid or plan.references:
        return
    yield from _fallback_pair(plan, bench)
    if plan.reference not in bench.entries and (own := likely_reference([bench])):
        remark = "for pairs here, where the study's reference has no log"
        yield from _commented_out(toml_field("reference", own, remark))


def _select(bench: BenchPlan) -> Iterator[str]:
    """Which rows are each model's. One line does for an author's table that has their names."""
    own = {model: entry.select for model, entry in bench.entries.items()}
    first, *rest = ({k: "{model}" if v == m else v for k, v in own[m].items()} for m in own)
    if first and bench.first.columns and all(other == first for other in rest):
        yield from toml_field("select", first)
    else:
        yield from _dotted("select", {model: cells for model, cells in own.items() if cells})


def _fallback_pair(plan: Plan, bench: BenchPlan) -> Iterator[str]:
    """Declare one pair, so that the table of pairs is not empty if the reference is changed."""
    paired = [one for one in plan.active if one.first.run and len(one.entries) > 1]
    if plan.chosen or all(any(m in one.entries for one in paired) for m in plan.models):
        return
    if bench is next((one for one in paired if plan.reference in one.entries), None):
        other = next(model for model in bench.entries if model != plan.reference)
        yield from toml_field("pairs", [(other, plan.reference)], "compared under any reference")


def _dotted(table: str, items: Mapping[str, object]) -> Iterator[str]:
    for name, item in items.items():
        yield f"{table}.{_key(name)} = {_value(item)}"


def _text(plan: Plan, finding: Finding | str) -> str:
    return str(finding).replace(f"{plan.folder}{os.sep}", "")


def _left_out(plan: Plan) -> Iterator[str]:
    causes: dict[str, list[SkippedFiles]] = {}
    for one in dict.fromkeys(plan.skipped):
        causes.setdefault(one.cause.message, []).append(one)
    for message, (one, *others) in causes.items():
        paths = [path for each in (one, *others) for path in each.paths]
        names = listing(relative(plan.folder, paths), 8 if others else 3)
        cause = _text(plan, message if others else one.cause)
        yield from _comment(
            f"Skipped {cause}" if cause.startswith(f"{names}:") else f"Skipped {names}: {cause}"
        )
    if unused := _unused_files(plan):
        names = listing(relative(plan.folder, unused), _OTHERS)
        yield from _comment(
            f"Not used, since they are not a known log or a matching key or input: {names}"
        )


def _unused_files(plan: Plan) -> list[Path]:
    used = {s.path for b in plan.benches for e in b.every for s in e.record.sources}
    fits = (fit for bench in plan.benches for fit in (bench.key, bench.inputs) if fit)
    used |= {path for fit in fits for path in fit.gold.paths}
    jobs = (job for bench in plan.benches for entry in bench.every for job in entry.jobs)
    named = {file.name for job in jobs for file in (*job.inputs, *job.weights)}
    return [path for path in plan.others if path not in used and path.name not in named]


def suggestion_lines(name: str, suggestions: Sequence[Suggestion]) -> Iterator[str]:
    yield from _comment(
        f"Matched by value alone to the macros of {name}. Two numbers can be equal by chance, so "
        "uncomment only the lines that mean what the paper says."
    )
    yield "[macros]"
    for one in suggestions:
        if one.keys:
            remark = one.body
            if others := one.keys[1:]:
                remark += f" is not unique: also {listing(others, 4)}"
            line = f"{_key(one.macro)} = {_value({'value': one.keys[0], **one.options})}"
            yield f"# {line}  # {escape.terminal(remark)}"
    if rest := [one.macro for one in suggestions if not one.keys]:
        names = listing(rest, len(rest))
        yield from _comment(f"No number prints as {counted(len(rest), 'macro')}: {names}")


def guess_warnings(plan: Plan) -> Iterator[Finding]:
    for bench in plan.active:
        yield from (warning("guessed", f"{bench.name}: {guess}") for guess in bench.guesses)
    if any(bench.first.columns for bench in plan.active):
        message = "no file is a known log, so fields were taken for scores by their names"
        remedy = (
            'Check each `columns`. Add `unit = "%"` to a percentage, and `scale = 100` too if it '
            "is written as a share."
        )
        yield warning("guessed", message, remedy=remedy)
    if plan.crossed and not (plan.chosen or plan.grouped):
        message = "no model is compared: the names suggest several base models, and no baseline"
        remedy = "Give --reference the method that each base is compared with, or one model."
        yield warning("guessed", message, remedy=remedy)
    if plan.grid and plan.grid.reruns:
        message = f"{plan.grid.reruns} ran more than once, and the last log of each run is taken"
        yield warning("guessed", message, remedy="Choose with `where`, `without` or `reruns`.")
    for model in plan.models:
        if len(names := _logged_models(plan, model)) > 1:
            message = f"the logs taken for {model} name several models: {listing(names)}"
            yield warning("guessed", message, remedy="Give each its own [models.NAME].")
    if unused := _unused_files(plan):
        yield note(
            "skipped", f"not used, since they are not a known log, key or input: {listing(unused)}"
        )


# TOML is written line by line, since no library writes commented-out tables.

_WIDTH = 100


def toml_table(*names: str, **fields: object) -> list[str]:
    """A table with those of the fields that are not None, after a blank line."""
    lines = (toml_field(name, item) for name, item in fields.items() if item is not None)
    return ["", f"[{'.'.join(map(_key, names))}]", *(line for own in lines for line in own)]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(item: object) -> str:
    if isinstance(item, str):
        return '"' + "".join(map(_character, item)) + '"'
    if isinstance(item, Mapping):
        return "{ " + ", ".join(f"{_key(k)} = {_value(v)}" for k, v in item.items()) + " }"
    if isinstance(item, list | tuple):
        return "[" + ", ".join(map(_value, item)) + "]"
    return str(item).lower()


def _character(c: str) -> str:
    if c in '"\\':
        return "\\" + c
    # A byte of a name that is not UTF-8 has no spelling, so the path will be found missing.
    code = 0xFFFD if 0xD800 <= ord(c) <= 0xDFFF else ord(c)
    return c if c.isprintable() else f"\\U{code:08X}"


def toml_field(name: str, item: object, remark: str = "") -> list[str]:
    line = f"{_key(name)} = {_value(item)}"
    if len(line) > _WIDTH and isinstance(item, list):
        return [
            *_comment(remark),
            f"{_key(name)} = [",
            *_filled_lines([f"{_value(one)}," for one in item]),
            "]",
        ]
    if remark and len(line) + len(remark) + 4 <= _WIDTH:
        return [f"{line}  # {escape.terminal(remark)}"]
    return [*_comment(remark), line]


def _filled_lines(words: Sequence[str]) -> list[str]:
    lines = [""]
    for word in words:
        if lines[-1] and len(lines[-1]) + len(word) + 4 > _WIDTH:
            lines.append("")
        lines[-1] += f" {word}"
    return [f"   {line}" for line in lines]


def _comment(text: str) -> list[str]:
    return textwrap.wrap(
        escape.terminal(text),
        _WIDTH,
        initial_indent="# ",
        subsequent_indent="#   ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _commented_out(lines: list[str]) -> list[str]:
    return [f"# {line}" for line in lines]
