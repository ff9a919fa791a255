"""The logs of llama-perplexity, one format for each of its modes."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from genera_numeri.findings import InputError, error, listing
from genera_numeri.formats.block_names import block_groups
from genera_numeri.formats.blocks import read_blocks
from genera_numeri.formats.format import Format, Peek
from genera_numeri.formats.perplexity import (
    hellaswag,
    kld,
    messages,
    multiple_choice,
    ppl,
    winogrande,
)
from genera_numeri.formats.perplexity.log import open_log
from genera_numeri.records import Record

_JSON = re.compile(r"\s*(?:\[\s*)?\{\s*\"")


def _marked(*patterns: str) -> Callable[[Peek], bool]:
    """Each pattern starts with plain text, which keeps the search of a large file quick."""
    marks = [re.compile(pattern) for pattern in patterns]

    def detect(peek: Peek) -> bool:
        # A generated answer inside JSON may quote anything.
        if _JSON.match(peek.head):
            return False
        return any(mark.search("\n" + end) for end in (peek.head, peek.tail) for mark in marks)

    return detect


def _read_one(paths: Sequence[Path], read: Callable[[Path], Record]) -> Record:
    if len(paths) > 1:
        message = f"each of these files is a run of its own: {listing(p.name for p in paths)}"
        raise InputError(error("not-blocks", message, paths[1], remedy="Name one of them."))
    return read(paths[0])


def _refuse(paths: Sequence[Path]) -> Record:
    remedy = "A missing model file ends a run like this: check the path after -m."
    failures = [
        messages.stopped(open_log(path), "before scoring began", remedy=remedy) for path in paths
    ]
    raise InputError(*(finding for failure in failures for finding in failure.findings))


_named_multiple_choice = _marked(r"multiple_choice_score ?: [a-z]", r"MCLP[ \t]+\d+[ \t]+-?\d")
_running_lines = _marked(r"\ntask[ \t]+acc_norm *\n", r"\n1[ \t]+(?:10)?0\.0{8} *\n")
_is_hellaswag = _marked(
    r"hellaswag_score ?: [a-z]", r"acc_norm\s+95% confidence", r"%[ \t]+\[-?\d+\.\d{4}%"
)


def _is_multiple_choice(peek: Peek) -> bool:
    # Old builds print the same running lines for HellaSwag.
    return _named_multiple_choice(peek) or (_running_lines(peek) and not _is_hellaswag(peek))


FORMATS = (
    Format(
        multiple_choice.NAME,
        _is_multiple_choice,
        partial(read_blocks, read=multiple_choice.read),
        block_groups,
    ),
    Format(hellaswag.NAME, _is_hellaswag, partial(_read_one, read=hellaswag.read)),
    Format(
        winogrande.NAME,
        _marked(r"winogrande_score ?: [a-z]", rf"\n{winogrande.ROW.pattern}"),
        partial(read_blocks, read=winogrande.read),
        block_groups,
    ),
    Format(
        kld.NAME,
        _marked(
            r"kl_divergence: [a-z\d]", r"Mean +KLD: +[-\dn]", r"ln\(PPL\(Q\)/PPL\(base\)\) +KL"
        ),
        partial(_read_one, read=kld.read),
    ),
    Format(
        ppl.NAME,
        _marked(
            r"perplexity(?:_v2)?: (?:tokenizing the|calculating perp|computing over|saving all)",
            r"Final estimate: PPL (?:over \d|= [-\dn])",
            r"\[1\](?:\d+\.\d{4}|-?nan),",
        ),
        partial(_read_one, read=ppl.read),
    ),
)

FAILED_START = Format(
    "failed-start",
    _marked(
        r"Read \d+ bytes from binary file",
        r"error while handling argument \"-",
        r"main: (?:error: )?unable to load model",
    ),
    _refuse,
)
"""A run that never reached its mode. It is always refused, with the cause."""
