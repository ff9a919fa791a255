"""`llama-perplexity --multiple-choice`: running lines, MCLP lines, or both.

An MCLP line is `MCLP index gold chosen n <n mean log-probabilities> <n token counts>`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from genera_numeri.findings import (
    Finding,
    InputError,
    counted,
    error,
    listing,
    note,
    raise_errors,
    warning,
)
from genera_numeri.formats.companions import MIXED_RUN
from genera_numeri.formats.perplexity import running
from genera_numeri.formats.perplexity.log import Hit, Lines, Log, find_once, open_log, stopped
from genera_numeri.formats.perplexity.running import EDITED, NUMBER, Outcomes, check_order, first_of
from genera_numeri.records import Floats, Integers, Record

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

MOST_OPTIONS = 100
"""The engine refuses a task with more."""

_HEAD = 4
_ROUNDING = 1e-3
"""How far above 0 float32 may put the logarithm of a certainty."""
_NAN_NOTE = re.compile(r"(?<=nan)\(\w+\)")


def read(path: Path) -> Record:
    return record_of(open_log(path, ROW))


def announced(log: Log) -> int | None:
    """How many questions the run set out to score."""
    hits = [find_once(log, pattern) for pattern in (_SELECTED, _TASKS, _SCORING)]
    return next((int(hit[1]) for hit in hits if hit), None)


def record_of(log: Log) -> Record:
    expected, final = announced(log), find_once(log, FINAL)
    estimate = find_once(log, _ESTIMATE)
    finished = bool(final or estimate)
    rows = log.rows or log.mclp
    right = running.outcomes(log.rows, running.columns(log.rows, 2), 8)
    if log.mclp and log.mclp.numbers[-1] == log.open_line and not finished:
        # A token count that lost a digit would still parse.
        raise stopped(log, f"inside MCLP line {len(log.mclp):,}", log.open_line)
    answers = parse_mclp(log.mclp) if log.mclp else None
    unproved = running.check_count(log, rows, expected, finished)
    findings: list[Finding] = []
    running.check_last_line(log, rows, _ROW_START)
    metrics, details = {"acc": right}, {}
    if answers:
        findings += check_mclp(answers)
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
    return running.record_of(log, NAME, rows, metrics, selection, findings, unproved, **details)


def _check_against_running(log: Log, answers: Answers, right: Outcomes) -> Iterator[Finding]:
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


@dataclass(frozen=True, eq=False)
class Answers:
    lines: Lines
    gold: Integers
    chosen: Integers
    means: Floats
    """Questions × options as logged, with −inf where a question has fewer options."""
    tokens: Integers
    """Likewise, with −1."""

    @cached_property
    def defined(self) -> Floats:
        """The means, with −inf also where the engine scored no token."""
        return np.where(self.tokens > 0, self.means, -np.inf)

    @property
    def chosen_by_sum(self) -> Integers:
        """The option with the best summed log-probability, or −1 where none has a score."""
        best = (self.defined * np.maximum(self.tokens, 1)).argmax(axis=1)
        return np.where((self.tokens > 0).any(axis=1), best, -1)


def parse_mclp(lines: Lines) -> Answers:
    try:
        fields, starts = _convert(lines.texts)
    except ValueError:
        return _parse_untidy(lines, _first_unreadable(lines.texts))
    options, odd = np.divmod(np.diff(starts, append=len(fields)) - 1 - _HEAD, 2)
    if (bad := (odd == 1) | (options < 1) | (options > MOST_OPTIONS)).any():
        raise _malformed(lines, int(bad.argmax()))
    # Stored by option, since NumPy reduces a few long columns much faster than many short rows.
    option = np.arange(options.max())[:, np.newaxis]
    places, present = starts + 1 + _HEAD + option, option < options
    means = np.where(present, fields.take(places, mode="clip"), -np.inf).T
    counts = np.where(present, fields.take(places + options, mode="clip"), -1)
    numbers = np.vstack([fields[starts + 1 + np.arange(_HEAD)[:, np.newaxis]], counts])
    with np.errstate(invalid="ignore"):
        whole = numbers.astype(np.int64)
    (index, gold, chosen, declared), tokens = whole[:_HEAD], whole[_HEAD:].T
    bad = (whole != numbers).any(axis=0) | (declared != options) | (gold < -1) | (gold >= options)
    bad |= (chosen < 0) | (chosen >= options) | ((tokens >= 0).sum(axis=1) != options)
    if bad.any():
        raise _malformed(lines, int(bad.argmax()))
    check_order(lines, index, 0, "MCLP line")
    return Answers(lines, gold.copy(), chosen.copy(), means, tokens)


def _convert(texts: list[str]) -> tuple[Floats, Integers]:
    """The fields of all lines in one column, and where each line's `MCLP` stands in it.

    Arrow is faster than NumPy here, and lets other threads run.
    """
    import pyarrow
    from pyarrow import csv

    codes = np.frombuffer("\n".join(texts).encode(), np.uint8)
    # Arrow's own allocator would hold on to 40 MB more.
    pool = pyarrow.system_memory_pool()
    # A copy that Arrow owns: its threads may drop it after Python has begun to exit.
    data = pyarrow.BufferOutputStream(pool)
    # A tab plus one is a line feed, and `bytes.replace` is eight times slower.
    size = data.write(codes + (codes == ord("\t")))
    table = csv.read_csv(
        pyarrow.BufferReader(data.getvalue()),
        csv.ReadOptions(column_names=["field"], use_threads=False, block_size=size + 1),
        csv.ParseOptions(quote_char=False),
        csv.ConvertOptions(column_types={"field": pyarrow.float64()}, null_values=["MCLP"]),
        memory_pool=pool,
    )
    column = table.combine_chunks(pool).column(0).chunk(0)
    if column.null_count != len(texts):
        raise ValueError("two lines ran together")
    # `to_numpy` would import pandas where that is installed.
    valid, values = column.buffers()
    is_number = np.unpackbits(np.frombuffer(valid, np.uint8), count=len(column), bitorder="little")
    return np.frombuffer(values, np.float64, len(column)), np.flatnonzero(is_number == 0)


def _first_unreadable(texts: list[str]) -> int:
    """Find the first bad line by halving, with the same converter that failed."""
    low, high = 0, len(texts)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _convert(texts[low:middle])
            low = middle
        except ValueError:
            high = middle
    return low


def _parse_untidy(lines: Lines, row: int) -> Answers:
    """Try once more with single tabs between the fields, and Windows' `-nan(ind)` as `-nan`."""
    tidy = ["\t".join(_NAN_NOTE.sub("", text).split()) for text in lines.texts]
    if tidy == lines.texts:
        raise _malformed(lines, row)
    return parse_mclp(Lines(lines.path, tidy, lines.numbers))


def _malformed(lines: Lines, row: int) -> InputError:
    return InputError(
        error(
            "row-malformed",
            "this MCLP line is cut or malformed",
            lines.path,
            lines.numbers[row],
            expected="index, gold, chosen, n, then n log-probabilities and n token counts",
            found=repr(" ".join(lines.texts[row][:120].split()[1:])),
            remedy=EDITED,
        )
    )


def check_mclp(answers: Answers) -> list[Finding]:
    """Check that the fields of each MCLP line agree."""
    lines, means, scored = answers.lines, answers.means, answers.tokens > 0
    broken = (scored & np.isnan(means)).any(axis=1)
    broken |= scored.any(axis=1) & np.isneginf(answers.defined).all(axis=1)
    raise_errors(
        first_of(
            lines,
            broken,
            "run-nan",
            lambda row: f"the scores of question {row} are NaN or infinite, so it has no answer",
            "The model or the backend overflowed: check both, and run it again.",
        )
    )
    # The engine keeps the first maximum, and no comparison with a NaN displaces option 0.
    best = np.where(np.isnan(means), -np.inf, means).argmax(axis=1)
    best[np.isnan(means[:, 0])] = 0
    return [
        *first_of(
            lines,
            (answers.defined > _ROUNDING).any(axis=1),
            "score-impossible",
            lambda row: f"question {row} has a log-probability above 0",
        ),
        *first_of(
            lines,
            best != answers.chosen,
            "chosen-mismatch",
            lambda row: (
                f"question {row} is logged with answer {answers.chosen[row]}, "
                f"but its log-probabilities choose {best[row]}"
            ),
        ),
        *_oddities(answers),
    ]


def _oddities(answers: Answers) -> Iterator[Finding]:
    for code, rows, trait, remedy in (
        (
            "score-undefined",
            np.flatnonzero((answers.tokens == 0).any(axis=1)),
            "an option of 0 tokens, whose score is undefined",
            "The engine's outcome is kept; the summed score leaves that option out.",
        ),
        (
            "gold-absent",
            np.flatnonzero(answers.gold < 0),
            "no right answer in the bench file",
            "Such a question counts as wrong.",
        ),
    ):
        if len(rows):
            verb = "has" if len(rows) == 1 else "have"
            message = f"{counted(len(rows), 'question')} {verb} {trait} (index {listing(rows)})"
            lines = answers.lines
            yield warning(code, message, lines.path, lines.numbers[rows[0]], remedy=remedy)
