"""The figures of a results file that no samples stand behind."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from genera_numeri.findings import Finding, listing, note, warning
from genera_numeri.formats.lmeval.groups import groups_of, weighting
from genera_numeri.formats.lmeval.protocol import protocol_of
from genera_numeri.formats.lmeval.results import Figure, Results
from genera_numeri.formats.lmeval.scores import is_share
from genera_numeri.records import Run, Value

METHOD = "as lm-evaluation-harness reported it"


def transcribed(
    results: Results,
    tasks: Collection[str],
    sampled: Collection[str],
    runs: Sequence[Run],
    findings: list[Finding],
) -> list[Value]:
    """Each figure of `tasks` that is no metric of a run. `sampled` tasks had a samples file."""
    recomputed = {(run.task, run.filter, name) for run in runs for name in run.metrics}
    groups = groups_of(results)
    values: list[Value] = []
    unchecked, undefined, bare = [], [], {}
    for task in tasks:
        members = groups.get(task, [task])
        for filter_, figures in results.figures[task].items():
            for name, figure in figures.items():
                if (task, filter_, name) in recomputed:
                    continue
                if not math.isfinite(figure.value):
                    undefined.append(f"{name} of {task}")
                    continue
                if all(member in sampled for member in members):
                    unchecked.append(f"{name} of {task}")
                elif task not in groups:
                    bare[task] = True
                settings = {"task": task, "filter": filter_, **_shared_protocol(results, members)}
                if task in groups:
                    settings["weighting"] = _weighting(results, members, filter_, name, figure)
                values.append(_value(results, name, figure, settings))
    if unchecked:
        message = (
            "not checked, since the aggregation is unknown or the samples lack the score: "
            f"{listing(dict.fromkeys(unchecked))}"
        )
        remedy = "These figures are transcribed from the results, and get no paired test."
        findings.append(warning("metric-unchecked", message, results.path, remedy=remedy))
    if undefined:
        message = f"left out, since the figure is no finite number: {listing(undefined)}"
        remedy = "Check the model and its precision, and run the task again."
        findings.append(warning("score-undefined", message, results.path, remedy=remedy))
    if bare:
        message = f"transcribed, with no paired test, for want of samples: {listing(bare)}"
        remedy = "Restore the samples, or run the harness with --log_samples."
        # The harness logs the samples of every task or of none.
        say = warning if sampled else note
        findings.append(say("no-samples", message, results.path, remedy=remedy))
    return values


def _shared_protocol(results: Results, tasks: Sequence[str]) -> dict[str, str]:
    first, *rest = (protocol_of(results, task) for task in tasks)
    return {name: text for name, text in first.items() if all(p.get(name) == text for p in rest)}


def _weighting(
    results: Results, tasks: Sequence[str], filter_: str, name: str, figure: Figure
) -> str:
    own = {task: results.figures.get(task, {}).get(filter_, {}).get(name) for task in tasks}
    values = [member.value for member in own.values() if member]
    sizes = [results.size(task) for task, member in own.items() if member]
    return weighting(figure.value, values, sizes) or "not shown"


def _value(results: Results, name: str, figure: Figure, settings: dict[str, str]) -> Value:
    share = is_share(settings["task"], name) and 0 <= figure.value <= 1
    scale = 100 if share else 1
    lines = None if figure.line is None else (figure.line, figure.line)
    return Value(
        name,
        figure.value * scale,
        "%" if share else "bits" if name == "bits_per_byte" else "",
        METHOD,
        (replace(results.source, lines=lines),),
        spread=None if figure.stderr is None else figure.stderr * scale,
        settings=settings,
        transcribed=True,
    )
