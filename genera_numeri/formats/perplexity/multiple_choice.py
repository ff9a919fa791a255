"""`llama-perplexity --multiple-choice`: running lines, MCLP lines, or both."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from genera_numeri.findings import Finding, InputError, counted, error, note, warning
from genera_numeri.formats.companions import MIXED_RUN
from genera_numeri.formats.perplexity import mclp, messages, running
from genera_numeri.formats.perplexity.log import Hit, Log, open_log
from genera_numeri.formats.perplexity.running import EDITED, NUMBER, Outcomes
from genera_numeri.records import Record

NAME = "multiple-choice"
ROW = re.compile(r"(?<!\d)\d{1,10}[ \t]+\d{1,3}\.\d{8}(?![\d%])")
FINAL = re.compile(rf"Final result: (?P<value>{NUMBER}) \+/- (?P<spread>{NUMBER})")
MIXED = "mixed order"
"""The selection of a `.mesc` file, which pairs with no run in stored order."""

_ROW_START = re.compile(r"\d+(?:\t[\d.]*)?|M(?:C(?:LP?)?)?")
_TASKS = re.compile(r"there are (\d{1,10}) tasks in prompt")
_SELECTED = re.compile(r"selecting (\d{1,10}) random tasks from (\d{1,10}) tasks")
_SCORING = re.compile(r"calculating TruthfulQA score over (\d{1,10}) tasks")
_LEGEND = re.compile(r"MCLP<TAB>")
_ESTIMATE = re.compile(
    rf"Final estimate: (?P<value>{NUMBER})"
    rf"(?: *(?:% *)?\((?P<right>\d{{1,10}}) ?/ ?(?P<n>\d{{1,10}})\b)?"
)
_NO_FINAL_BELOW = 100
"""The engine prints no final line for a random selection smaller than this."""


def read(path: Path) -> Record:
    return record_of(open_log(path, ROW))


def announced(log: Log) -> int | None:
    """How many questions the run set out to score."""
    hits = [messages.only(log, pattern) for pattern in (_SELECTED, _TASKS, _SCORING)]
    return next((int(hit[1]) for hit in hits if hit), None)


def record_of(log: Log) -> Record:
    expected, final = announced(log), messages.only(log, FINAL)
    estimate = messages.only(log, _ESTIMATE)
    finished = bool(final or estimate)
    rows = log.rows or log.mclp
    right = running.outcomes(log.rows, running.columns(log.rows, 2), 8)
    if log.mclp and log.mclp.numbers[-1] == log.open_line and not finished:
        # A token count that lost a digit would still parse.
        raise messages.stopped(log, f"inside MCLP line {len(log.mclp):,}", log.open_line)
    answers = mclp.parse(log.mclp) if log.mclp else None
    findings = running.check_count(log, rows, expected, finished)
    running.check_last_line(log, rows, _ROW_START)
    metrics, details = {"acc": right}, {}
    if answers:
        findings += mclp.check(answers)
        if log.rows:
            findings += _check_against_running(log, answers, right)
        else:
            right = metrics["acc"] = answers.chosen == answers.gold
        if not (right & (answers.chosen != answers.gold)).any():
            metrics["acc_sum"] = (answers.chosen_by_sum == answers.gold) & (answers.gold >= 0)
        details = {"gold": answers.gold, "chosen": answers.chosen, "logprobs": answers.defined}
        rows = answers.lines
    else:
        findings += _check_stock(log, right)
    if final:
        findings += running.check_final(final, right)
    if estimate:
        findings += _check_estimate(estimate, right)
    selected = log.find(_SELECTED)
    if expected and not finished and not (selected and expected < _NO_FINAL_BELOW):
        message = "every row is here, but not the final line that would confirm them"
        findings.append(warning("final-missing", message, log.path, rows.numbers[-1]))
    selection = f"{selected[1]} random of {selected[2]}" if selected else "all"
    if log.path.name.endswith(MIXED_RUN):
        selection = MIXED
    return running.record_of(log, NAME, rows, metrics, selection, findings, **details)


def _check_against_running(log: Log, answers: mclp.Answers, right: Outcomes) -> Iterator[Finding]:
    lines, gold, chosen = answers.lines, answers.gold, answers.chosen
    if len(lines) != len(right):
        shorter = min(lines, log.rows, key=len)
        raise InputError(
            error(
                "row-count",
                f"the log has {counted(len(right), 'running line')} "
                f"but {counted(len(lines), 'MCLP line')}",
                shorter.path,
                shorter.numbers[-1],
                remedy=EDITED,
            )
        )
    # Gold is the first right label, so only a later option can be right as well.
    also_right = right & (chosen > gold) & (gold >= 0)
    yield from running.first_of(
        lines,
        (right != (chosen == gold)) & ~also_right,
        "outcome-mismatch",
        lambda row: (
            f"question {row} has gold {gold[row]} and answer {chosen[row]}, "
            f"but the running accuracy counts it {'right' if right[row] else 'wrong'}"
        ),
    )
    if also_right.any():
        yield warning(
            "several-right",
            f"the running accuracy accepts an answer other than the gold one in "
            f"{counted(int(also_right.sum()), 'question')}: either several are right, "
            "or the log was edited",
            lines.path,
            lines.numbers[int(also_right.argmax())],
            remedy="The running accuracy decides. There is no summed accuracy, "
            "since the log does not list the other right answers.",
        )


def _check_stock(log: Log, right: Outcomes) -> Iterator[Finding]:
    if legend := log.find(_LEGEND):
        message = "the engine announces MCLP lines, but the log has none"
        yield warning("mclp-absent", message, legend.path, legend.line)
    if len(right) >= _NO_FINAL_BELOW and right.all():
        yield warning(
            "maybe-nan",
            "every answer is right, which is also what NaN scores give when the right option "
            "always comes first",
            log.path,
            remedy="Check the model with a perplexity run, or with an engine that prints MCLP.",
        )


def _check_estimate(estimate: Hit, right: Outcomes) -> Iterator[Finding]:
    """The closing line of a remapped run, whose unit is not fixed."""
    logged, share = running.number(estimate["value"]), float(right.mean())
    tolerance = 0.7 * 10.0 ** -len(estimate["value"].partition(".")[2])
    counts = f"{right.sum()}/{len(right)}"
    place = (estimate.path, estimate.line)
    as_percent = abs(logged - 100 * share) <= tolerance
    if not as_percent and not abs(logged - share) <= tolerance:
        expected, found = f"{100 * share:.4f}", estimate["value"]
    elif estimate["n"] and f"{estimate['right']}/{estimate['n']}" != counts:
        expected, found = counts, f"{estimate['right']}/{estimate['n']}"
    else:
        if not as_percent:
            yield note("estimate-unit", "the final estimate is read as a share of 1", *place)
        return
    message = f"the final estimate is not that of the rows, {right.sum():,} right of {len(right):,}"
    yield error("final-mismatch", message, *place, expected=expected, found=found, remedy=EDITED)
