"""`llama-perplexity` on a text: `[i]value,` for each chunk, then the final estimate."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from genera_numeri.findings import Finding, counted, error, warning
from genera_numeri.formats.perplexity import chunks, messages
from genera_numeri.formats.perplexity.log import Hit, open_log
from genera_numeri.formats.perplexity.running import EDITED, NUMBER
from genera_numeri.records import Record

NAME = "perplexity"

_CHUNK = re.compile(rf"\[(?P<i>\d{{1,10}})\](?P<value>{NUMBER}),")
_CUT_CHUNK = re.compile(r",\[[\d\].]*\Z")
_FINAL = re.compile(
    rf"Final estimate: PPL(?: over \d+ chunks for n_ctx=\d+)? = (?P<value>{NUMBER})"
    rf" \+/- (?P<spread>{NUMBER})"
)
_STRIDED = re.compile(r"perplexity_v2")
_HALF_UNIT = 5.1e-5


def read(path: Path) -> Record:
    log = open_log(path)
    found, final = log.find_all(_CHUNK), messages.only(log, _FINAL)
    chunks.check_chunks(log, found, finished=bool(final))
    findings = list(_check_steps(found))
    if final and found and not abs(float(found[-1]["value"]) - _logged(final)) <= 2 * _HALF_UNIT:
        findings.append(
            error(
                "final-mismatch",
                "the final estimate is not the perplexity after the last chunk",
                final.path,
                final.line,
                expected=found[-1]["value"],
                found=final["value"],
                remedy=EDITED,
            )
        )
    if not final and log.find(_CUT_CHUNK):
        raise messages.stopped(log, f"inside chunk {len(found) + 1:,}", found[-1].line)
    if not final and not chunks.is_planned(log):
        findings.append(messages.unproved(log, counted(len(found), "chunk")))
    elif not final and not log.find(_STRIDED):
        message = "every chunk is here, but not the final estimate with its error"
        findings.append(warning("final-missing", message, path, found[-1].line))
    method = "llama-perplexity's " + ("final estimate" if final else "value after the last chunk")
    value = chunks.value_of(log, final or found[-1], "ppl", "", method, len(found))
    return chunks.record_of(log, NAME, [value], findings)


def _logged(final: Hit) -> float:
    if "n" in final["value"]:
        raise chunks.not_a_number(final, "the final estimate")
    return float(final["value"])


def _check_steps(found: Sequence[Hit]) -> Iterator[Finding]:
    """Chunks are of one length and none has a negative loss, so i × ln(value) never falls."""
    before = 0.0
    for i, chunk in enumerate(found, 1):
        value = float(chunk["value"])
        if value < 1 or i * math.log(value + _HALF_UNIT) < before:
            message = f"a perplexity of {chunk['value']} cannot follow the chunks before chunk {i}"
            yield error("running-perplexity", message, chunk.path, chunk.line, remedy=EDITED)
            return
        before = i * math.log(value - _HALF_UNIT)
