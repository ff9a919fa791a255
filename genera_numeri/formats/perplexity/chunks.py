"""What the two modes that score a text share: its chunks, and figures with a ± beside them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from genera_numeri.findings import Finding, InputError, counted, error, raise_errors
from genera_numeri.formats.perplexity import messages, running
from genera_numeri.formats.perplexity.log import Hit, Lines, Log
from genera_numeri.records import Record, Value

_PLAN = re.compile(
    r"(?:calculating perplexity|computing) over (\d{1,10}) chunks(?:, n_ctx=(\d{1,10}))?"
)


def check_chunks(log: Log, chunks: Sequence[Hit], finished: bool) -> None:
    """Each chunk has the groups `i` and `value`: a perplexity so far."""
    for chunk in chunks:
        if not math.isfinite(running.number(chunk["value"])):
            raise not_a_number(chunk, "the perplexity of a chunk")
    lines = Lines(log.path, [], [chunk.line for chunk in chunks])
    running.check_order(lines, np.array([int(chunk["i"]) for chunk in chunks]), 1, "chunk")
    plan = messages.only(log, _PLAN)
    found, last = len(chunks), chunks[-1].line if chunks else None
    if not found:
        if not finished:
            raise messages.stopped(log, "before its first chunk")
    elif not plan:
        if not finished:
            messages.check_not_aborted(log, f"after {counted(found, 'chunk')}", last)
    elif found < int(plan[1]) and not finished:
        raise messages.stopped(log, f"after {found:,} of {int(plan[1]):,} chunks", last)
    elif found != int(plan[1]):
        raise InputError(
            error(
                "row-count",
                "the number of chunks is not the one that the run announced",
                log.path,
                last,
                expected=plan[1],
                found=found,
                remedy=running.EDITED,
            )
        )


def is_planned(log: Log) -> bool:
    return log.find(_PLAN) is not None


def not_a_number(hit: Hit, what: str) -> InputError:
    remedy = "The model or the backend overflowed: check both, and run it again."
    message = f"{what} is {'NaN' if 'nan' in hit['value'] else 'infinite'}"
    return InputError(error("run-nan", message, hit.path, hit.line, remedy=remedy))


def value_of(log: Log, hit: Hit, name: str, unit: str, method: str, chunks: int) -> Value:
    """The figure in the groups `value` and `spread`. With no chunks, it is transcribed."""
    figure = running.number(hit["value"])
    if not math.isfinite(figure):
        raise not_a_number(hit, name)
    spread = running.number(hit.match.groupdict().get("spread") or "nan")
    settings = {"chunks": str(chunks)} if chunks else {}
    if plan := log.find(_PLAN):
        settings = {"chunks": plan[1]} | ({"context": plan[2]} if plan[2] else {})
    return Value(
        name,
        figure,
        unit,
        method,
        tuple(
            replace(source, lines=(hit.line, hit.line)) if source.path == hit.path else source
            for source in log.sources
        ),
        spread=spread if math.isfinite(spread) else None,
        settings=settings,
        transcribed=not chunks,
    )


def record_of(log: Log, name: str, values: Sequence[Value], findings: Sequence[Finding]) -> Record:
    raise_errors(findings)
    return Record(
        name,
        log.sources,
        values=tuple(values),
        model=messages.model_of(log),
        build=messages.build_of(log),
        findings=tuple(findings),
    )
