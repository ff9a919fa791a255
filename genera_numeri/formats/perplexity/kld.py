"""`llama-perplexity --kl-divergence`: a table of chunks, then three groups of statistics."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from genera_numeri.findings import Finding, InputError, error, note
from genera_numeri.formats.perplexity.log import (
    Hit,
    Log,
    open_log,
    second_run,
    stopped,
    unknown_layout,
)
from genera_numeri.formats.perplexity.ppl import check_chunks, record_of, value_of
from genera_numeri.formats.perplexity.running import EDITED, NUMBER, number
from genera_numeri.records import Chunks, Record, Value

NAME = "kl-divergence"
_SAME_TEXT_BY = "the perplexity of their base"

# ± and Δ come out as other characters when a Windows console recodes them.
_PLUS_MINUS = r" +(?:\+/-|[^\s\d%]{1,3}) +"
_DELTA = r"[^\s:]{1,3}p"
_VALUE = rf" *: *(?P<value>{NUMBER})(?:{_PLUS_MINUS}(?P<spread>{NUMBER}))?"
_COLUMNS = {"ppl": "value", "ppl_ln_ratio": "ln", "kld": "kld", "dp_rms": "rms", "same_top": "top"}
_CHUNKED = {"ppl": "value", "ppl_ratio": "ln", "kld": "kld", "same_top": "top"}
_ROW = re.compile(
    r"(?<![\d.])(?P<i>\d{1,10})"
    + "".join(
        rf" +(?P<{group}>{NUMBER}){_PLUS_MINUS}{NUMBER}(?: %)?" for group in _COLUMNS.values()
    )
)


def _percentiles(*ranks: str) -> dict[str, str]:
    """Labels for the percentiles: `99.9` is named `p99_9`, and `99.0` is named `p99`."""
    return {
        "p" + rank.removesuffix(".0").replace(".", "_"): rf"(?<![\d.]){re.escape(rank)}%"
        for rank in ranks
    }


_RANKS = {
    "max": "Maximum",
    **_percentiles("99.9", "99.0", "95.0", "90.0", "75.0"),
    "median": "Median",
    **_percentiles("25.0", "10.0", "5.0", "1.0", "0.1"),
    "min": "Minimum",
}
_LABELS = {
    "kld": (r"Mean +KLD", "nats"),
    "same_top": ("Same top p", "%"),
    "ppl": (r"Mean PPL\(Q\)", ""),
    "ppl_base": (r"Mean PPL\(base\)", ""),
    "ppl_ratio": (r"Mean PPL\(Q\)/PPL\(base\)", ""),
    "ppl_ln_ratio": (r"Mean ln\(PPL\(Q\)/PPL\(base\)\)", ""),
    "ppl_diff": (r"Mean PPL\(Q\)-PPL\(base\)", ""),
    **{f"kld_{name}": (rf"{rank} +KLD", "nats") for name, rank in _RANKS.items()},
    "dp": (rf"Mean +{_DELTA}", "%"),
    "dp_rms": (rf"RMS +{_DELTA}", "%"),
    **{f"dp_{name}": (rf"{rank} +{_DELTA}", "%") for name, rank in _RANKS.items()},
}
_OLD_TITLE = re.compile(r"===== KL-divergence statistics")
"""Early builds print one group of statistics, and the top token's share out of 1."""
_OLD_ROW = re.compile(
    rf"(?m)^ *(?P<i>\d{{1,10}}) +(?P<value>{NUMBER}) +(?P<ln>{NUMBER}){_PLUS_MINUS}{NUMBER}"
    rf" +(?P<kld>{NUMBER}){_PLUS_MINUS}{NUMBER}(?: +(?P<top>{NUMBER}){_PLUS_MINUS}{NUMBER})? *$"
)
_OLD_LABELS = {
    "kld": "Average",
    "kld_max": "Maximum",
    **{f"kld_p{rank}": f"KLD_{rank:02}" for rank in (99, 95, 90)},
    "kld_median": "Median",
    **{f"kld_p{rank}": f"KLD_{rank:02}" for rank in (10, 5, 1)},
    "kld_min": "Minimum",
}
_LABEL_START = r"(?=[A-Z]|[\d.]{3,4}%)"
"""Spares a long table of chunks from being tried against every label."""
_ANY_STATISTIC = re.compile(r"(?m)^[^:\n]{1,40}: +-?\d+\.\d+ *(?:±|\+/-)")
_METHOD = "llama-perplexity's KL-divergence statistics"
_HALF_UNIT = 5.1e-7
"""Of the six decimals of the perplexity statistics."""


def read(path: Path) -> Record:
    """Read the statistics. They are transcribed: a log has no logits to recompute them from."""
    log = open_log(path)
    rows = log.find_all(_ROW)
    if not rows and (log.find(_OLD_TITLE) or log.find(_OLD_ROW)):
        return _read_old(log)
    # Some builds print the 99th percentile twice.
    hits = _statistics(log, {name: label for name, (label, _) in _LABELS.items()}, twice="kld_p99")
    check_chunks(log, rows, finished=bool(hits))
    last = hits.get("same_top")
    if (rows and "kld" not in hits) or not last or not last.text.endswith("%"):
        if last and last.text.endswith("%"):
            raise unknown_layout(last, "no `Mean KLD`, or statistics")
        if not hits and (other := log.find(_ANY_STATISTIC)):
            raise unknown_layout(other, "statistics")
        raise stopped(log, "before the end of its statistics", _last_line(rows, hits))
    values = [_value(log, hit, name, rows) for name, hit in hits.items()]
    findings = [*_check_derived(hits), *_check_ranks(hits)]
    if rows:
        findings += _check_last_row(rows[-1], hits)
    else:
        message = "the statistics come without their table of chunks, so nothing checks them"
        findings.append(note("summary-only", message, path))
    return record_of(log, NAME, values, findings, _SAME_TEXT_BY)


def _chunks(value: Value, rows: Sequence[Hit]) -> Chunks | None:
    """Of a statistic that is a mean over tokens, or the exponential of one."""
    logarithmic = value.name in ("ppl", "ppl_ratio")
    if not rows or value.name not in _CHUNKED or (logarithmic and value.value <= 0):
        return None
    so_far = np.array([number(row[_CHUNKED[value.name]]) for row in rows])
    with np.errstate(all="ignore"):
        chunks = Chunks.of_running(np.log(so_far) if value.name == "ppl" else so_far, logarithmic)
    return chunks if np.isfinite(chunks.means).all() else None


def _read_old(log: Log) -> Record:
    rows = log.find_all(_OLD_ROW)
    hits = _statistics(log, _OLD_LABELS)
    check_chunks(log, rows, finished=bool(hits))
    if "kld" not in hits or hits["kld"].line == log.open_line:
        raise stopped(log, "before the end of its statistics", _last_line(rows, hits))
    # A last line with no ending may have lost digits.
    hits = {
        name: hit
        for name, hit in hits.items()
        if hit.line != log.open_line or len(hit["value"].partition(".")[2]) == 6
    }
    values = [_value(log, hit, name, rows) for name, hit in hits.items()]
    findings = list(_check_ranks(hits))
    if rows:
        last = rows[-1]
        findings += _check_last_row(last, hits)
        values.append(ppl := _value(log, last, "ppl", rows))
        if last["top"] and math.isfinite(number(last["top"])):
            share = round(100 * number(last["top"]), 6)
            top = replace(ppl, name="same_top", value=share, unit="%", higher_is_better=True)
            values.append(replace(top, chunks=None))
    return record_of(log, NAME, values, findings, _SAME_TEXT_BY)


def _value(log: Log, hit: Hit, name: str, rows: Sequence[Hit]) -> Value:
    value = value_of(log, hit, name, _LABELS[name][1], _METHOD, len(rows))
    higher = name in ("same_top", "dp")
    return replace(value, transcribed=True, chunks=_chunks(value, rows), higher_is_better=higher)


def _statistics(log: Log, labels: Mapping[str, str], twice: str = "") -> dict[str, Hit]:
    """By name, in the order of `labels`. One pattern compiles much faster than one for each."""
    either = "|".join(f"{label}(?P<{name}>)" for name, label in labels.items())
    found: dict[str, Hit] = {}
    for hit in log.find_all(re.compile(f"{_LABEL_START}(?:{either}){_VALUE}")):
        name = next(name for name in labels if hit[name] is not None)
        first = found.setdefault(name, hit)
        if first is not hit and not (name == twice and first["value"] == hit["value"]):
            raise InputError(second_run(hit.path, hit.line))
    return {name: found[name] for name in labels if name in found}


def _last_line(rows: Sequence[Hit], hits: Mapping[str, Hit]) -> int:
    return max(hit.line for hit in (*rows, *hits.values()))


def _mismatch(name: str, hit: Hit, against: str, expected: str) -> Finding:
    message = f"{name} does not agree with {against}"
    return error(
        "final-mismatch",
        message,
        hit.path,
        hit.line,
        expected=expected,
        found=hit["value"],
        remedy=EDITED,
    )


def _half_unit(text: str) -> float:
    digits, _, exponent = text.lower().partition("e")
    return 0.51 * float(f"1e{int(exponent or 0) - len(digits.partition('.')[2])}")


def _check_last_row(row: Hit, hits: Mapping[str, Hit]) -> Iterator[Finding]:
    for name, group in _COLUMNS.items():
        if hit := hits.get(name):
            tolerance = _half_unit(row[group]) + _half_unit(hit["value"])
            if not abs(number(row[group]) - number(hit["value"])) <= tolerance:
                yield _mismatch(name, hit, f"the last chunk, on line {row.line}", row[group])


def _check_derived(hits: Mapping[str, Hit]) -> Iterator[Finding]:
    if "ppl" not in hits or "ppl_base" not in hits:
        return
    ppl, base = number(hits["ppl"]["value"]), number(hits["ppl_base"]["value"])
    if min(ppl, base) < 1:
        name = "ppl" if ppl < 1 else "ppl_base"
        yield _mismatch(name, hits[name], "what a perplexity can be", "at least 1")
        return
    for name, computed, slack in (
        ("ppl_ratio", ppl / base, 2 * ppl / base),
        ("ppl_ln_ratio", math.log(ppl / base), 2),
        ("ppl_diff", ppl - base, 2),
    ):
        tolerance = _HALF_UNIT * (1 + slack) + 1e-12 * abs(computed)
        if (hit := hits.get(name)) and abs(number(hit["value"]) - computed) > tolerance:
            yield _mismatch(name, hit, "the two perplexities", f"{computed:.6f}")


def _check_ranks(hits: Mapping[str, Hit]) -> Iterator[Finding]:
    """Check that percentiles fall from the maximum to the minimum, with the mean between."""
    for mean in ("kld", "dp"):
        for order in ([f"{mean}_{rank}" for rank in _RANKS], [f"{mean}_max", mean, f"{mean}_min"]):
            for upper, lower in pairwise(name for name in order if name in hits):
                bound = hits[upper]["value"]
                slack = 2 * _half_unit(bound) + 1e-6 * abs(number(bound))
                if number(hits[lower]["value"]) > number(bound) + slack:
                    yield _mismatch(lower, hits[lower], upper, f"at most {bound}")


def check_same_base(records: Sequence[Record]) -> list[Finding]:
    """Check that KL runs share a reference: they must all log the same perplexity for it."""
    bases: list[Value] = [v for record in records for v in record.values if v.name == "ppl_base"]
    findings = []
    for base in bases[1:]:
        if abs(base.value - bases[0].value) > 3 * _HALF_UNIT:
            source = next(source for source in base.sources if source.lines)
            findings.append(
                error(
                    "base-differs",
                    f"this KL run has another base perplexity than {bases[0].sources[0].path}, "
                    "so the two do not share a reference",
                    source.path,
                    source.lines[0] if source.lines else None,
                    expected=f"{bases[0].value:.6f}",
                    found=f"{base.value:.6f}",
                    remedy="Run them all against the same --kl-divergence-base file.",
                )
            )
    return findings
