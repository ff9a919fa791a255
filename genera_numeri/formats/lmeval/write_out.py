"""The `TASK_write_out_info.json` of version 0.3: prompts, scores and no document."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import UNSET

from genera_numeri.formats.lmeval.samples import MOST_FIELDS
from genera_numeri.formats.lmeval.scores import PAIRED
from genera_numeri.formats.lmeval.stream import Rows, bad_row, parse
from genera_numeri.formats.lmeval.table import Table, number_of, short_hash
from genera_numeri.records import Source

_NO_SCORES = ("doc_id", "truth", "prompt_", "logit_")


def read_write_out(path: Path) -> tuple[Source, Table]:
    # This version numbers the questions after it has shuffled them.
    stream, table = Rows(path), Table(filter_names={"none": 0}, shuffled=True)
    for batch in stream:
        for line, text in zip(*batch, strict=True):
            row = parse(text, path, line)
            doc_id = row.get("doc_id") if isinstance(row, dict) else None
            if not isinstance(doc_id, int) or not 0 <= doc_id <= 1 << 53:
                raise bad_row("this row has no doc_id", path, line)
            names = [name for name in row if not name.startswith(_NO_SCORES)]
            if len(table.scores) + len(names) > MOST_FIELDS:
                raise bad_row(f"the rows have more than {MOST_FIELDS:,} fields", path, line)
            for name in dict.fromkeys([*table.scores, *names]):
                table.column(name).extend([_cell(row.get(name, UNSET))], pairs=name in PAIRED)
            _add_options(table, row)
            table.prompt_hashes += short_hash(str(row.get("prompt_0"))).encode()
            table.doc_ids.append(doc_id)
            table.filters.append(0)
            table.lines.append(line)
    return stream.source, table


def _cell(score: object) -> object:
    """Every score went through `str`, pairs included."""
    return score[1:-1].split(",") if isinstance(score, str) and score[:1] == "(" else score


def _add_options(table: Table, row: Mapping[str, Any]) -> None:
    cells = (number_of(row.get(f"logit_{option}")) for option in itertools.count())
    weighed = [cell or 0.0 for cell in itertools.takewhile(lambda cell: cell is not None, cells)]
    if len(weighed) > 1:
        table.options.append(len(weighed))
        table.likelihoods.extend(weighed)
        truth = row.get("truth")
        table.targets.append(truth if type(truth) is int and 0 <= truth < len(weighed) else -1)
