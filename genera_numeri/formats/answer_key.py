"""The answer key: the gold answer and the subject of each question, in stored order."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from genera_numeri.files import read_bytes
from genera_numeri.findings import Finding, InputError, counted, error, listing, warning
from genera_numeri.formats.blocks import lost_block_name
from genera_numeri.formats.packed import parquet_names
from genera_numeri.formats.patterns import matching
from genera_numeri.formats.table import headed_rows, open_parquet
from genera_numeri.formats.text import decode, read_data, without_colour
from genera_numeri.records import Integers, Record, Run, Source, Strings

MOST_QUESTIONS = 10_000_000
"""A small parquet file can unpack to any number of rows."""

_GOLD = ("answer_index", "answer", "gold", "label", "answers")
_SUBJECT = ("subject", "category")
_COLUMNS_REMEDY = (
    "A key has a column `answer`, of numbers from 0 or letters, and may have `subject`."
)
_DISTINCTIVE_ROWS = 50
"""From this many questions on, outcomes that follow the first option are no coincidence."""


@dataclass(frozen=True, eq=False)
class AnswerKey:
    source: Source
    gold: Integers
    subjects: Strings | None

    def __len__(self) -> int:
        return len(self.gold)


def read_key(path: Path) -> AnswerKey:
    """Read a parquet file, or a TSV or CSV with a row for each question or for each subject."""
    data = read_data(path)
    parquet = data.startswith(b"PAR1") or path.suffix == ".parquet"
    gold, subjects = _read_parquet(path, data) if parquet else _read_table(path, data)
    if not gold:
        raise _invalid("the key has no rows", path)
    return AnswerKey(
        Source(path, hashlib.sha256(data).hexdigest()),
        np.array(gold, dtype=np.int64),
        None if subjects is None else np.array(subjects),
    )


def _invalid(message: str, path: Path, line: int | None = None) -> InputError:
    return InputError(error("key-invalid", message, path, line, remedy=_COLUMNS_REMEDY))


def _column(names: Sequence[str], wanted: Sequence[str]) -> int | None:
    plain = [name.strip().lower() for name in names]
    return next((plain.index(name) for name in wanted if name in plain), None)


def _answer(cell: object) -> int | None:
    text = str(int(cell) if isinstance(cell, bool) else cell).strip().upper()
    if re.fullmatch(r"[0-9]{1,2}(?:\.0+)?", text):
        return int(float(text))
    return ord(text) - ord("A") if re.fullmatch("[A-Z]", text) else None


def may_be_key(path: Path) -> bool:
    """Whether a parquet file has a column of answers, or is too damaged to tell."""
    names = parquet_names(path)
    return not names or _column(names, _GOLD) is not None


def _read_parquet(path: Path, data: bytes) -> tuple[list[int], list[str] | None]:
    def fail(cause: str, _: int | None) -> InputError:
        message = f"the key is cut, damaged or no parquet file: {cause}"
        remedy = "Download or restore it again."
        return InputError(error("key-invalid", message, path, remedy=remedy))

    with open_parquet(data, fail) as file:
        names = file.schema_arrow.names
        gold_at, subject_at = _column(names, _GOLD), _column(names, _SUBJECT)
        if gold_at is None:
            raise _invalid(f"the key has no column of answers among {listing(names)}", path)
        if file.metadata.num_rows > MOST_QUESTIONS:
            raise _invalid(f"the key has more than {MOST_QUESTIONS:,} rows", path)
        wanted = [names[at] for at in (gold_at, subject_at) if at is not None]
        table = file.read(columns=wanted, use_threads=False)
        cells, *rest = (table.column(name).to_pylist() for name in wanted)
    distinct = {str(cell): cell for cell in cells}
    known = {text: _answer(cell) for text, cell in distinct.items()}
    gold = []
    for row, cell in enumerate(cells):
        if (answer := known[str(cell)]) is None:
            raise _invalid(f"row {row} has the answer {str(cell)[:40]!r}", path)
        gold.append(answer)
    if rest and None in rest[0]:
        raise _invalid(f"row {rest[0].index(None)} has no subject", path)
    return gold, [str(subject) for subject in rest[0]] if rest else None


def _read_table(path: Path, data: bytes) -> tuple[list[int], list[str] | None]:
    found = headed_rows(
        without_colour(decode(data)),
        lambda cells: _column(cells, _GOLD) is not None and cells[0][:1] != "#",
        lambda cause, line: _invalid(f"the key is no table: {cause}", path, line),
    )
    (_, header), *rows = [row for row in found[1] if row[1][0][:1] != "#"] if found else [(0, [])]
    gold_at, subject_at = _column(header, _GOLD), _column(header, _SUBJECT)
    if gold_at is None:
        raise _invalid("the key has no column of answers", path)
    # With `answers`, a row holds all the answers of a subject, one character each.
    packed = header[gold_at].strip().lower() == "answers"
    count_at = _column(header, ("n",)) if packed else None
    gold: list[int] = []
    subjects: list[str] = []
    for line, row in rows:
        if len(row) < len(header) or "".join(row[len(header) :]).strip():
            raise _invalid(
                f"this row has {counted(len(row), 'cell')}, not {len(header)}", path, line
            )
        cells = list(row[gold_at].strip()) if packed else [row[gold_at]]
        answers = [answer for cell in cells if (answer := _answer(cell)) is not None]
        if not answers or len(answers) < len(cells):
            raise _invalid(f"{row[gold_at][:40]!r} is not an answer", path, line)
        if count_at is not None and row[count_at].strip() != str(len(answers)):
            message = f"this row has {counted(len(answers), 'answer')}, not {row[count_at][:20]}"
            raise _invalid(message, path, line)
        gold += answers
        if subject_at is not None:
            if not row[subject_at].strip():
                raise _invalid("this row has no subject", path, line)
            subjects += [row[subject_at].strip()] * len(answers)
    return gold, None if subject_at is None else subjects


def hub_key_path(cache: Path, dataset: str, revision: str, file: str | None = None) -> Path:
    """A data set's file in a Hugging Face cache: `cache` is HF_HOME, or the `hub` folder in it."""
    folder = "datasets--" + dataset.replace("/", "--")
    pattern = file or "all/test-*.parquet"
    remedy = (
        f"Fetch it with `hf download {dataset} --repo-type dataset --revision {revision}`, "
        "or point HF_HOME_CACHE at the cache that has it."
    )

    def absent(message: str, place: Path) -> InputError:
        return InputError(error("key-missing", message, place, remedy=remedy))

    if Path(pattern).is_absolute() or ".." in Path(pattern).parts:
        raise absent(f"{pattern!r} is not a path inside the data set", cache)
    roots = [root for root in (cache / "hub" / folder, cache / folder) if root.is_dir()]
    if not roots:
        raise absent(f"the cache does not hold the data set {dataset}", cache / "hub" / folder)
    cached = matching(roots[0], "snapshots/*")
    refs = [ref for ref in matching(roots[0], "refs/*") if ref.name == revision and ref.is_file()]
    commit = decode(read_bytes(refs[0], 1024)).strip() if refs else revision.lower()
    snapshots = [snapshot for snapshot in cached if snapshot.name.startswith(commit)]
    if len(snapshots) != 1:
        fault = "several revisions" if snapshots else "no revision"
        names = listing(snapshot.name[:12] for snapshot in cached) or "none"
        raise absent(f"the cache has {fault} {revision} of {dataset} (it has {names})", roots[0])
    files = matching(snapshots[0], pattern)
    if len(files) != 1:
        raise absent(f"{pattern} matches {counted(len(files), 'file')}, not one", snapshots[0])
    return files[0]


def check_key(run: Run, key: AnswerKey) -> list[Finding]:
    """A run in stored order against its key: the number of questions, and each gold answer."""
    first, name = run.sources[0].path, key.source.path.name
    if not run.in_stored_order:
        selection = run.selection
        message = f"the run is not in stored order ({selection}), so {name} cannot be matched to it"
        remedy = "Run every task in stored order, or declare no key."
        return [error("key-order", message, first, remedy=remedy)]
    if len(run) != len(key):
        return [_other_length(run, key)]
    metric = run.metrics.get("acc")
    right = metric.columns[:, 0] if metric and metric.binary else None
    if run.gold is None:
        if right is not None and len(run) >= _DISTINCTIVE_ROWS and (right == (key.gold == 0)).all():
            message = "the run is right exactly where the first option is, as NaN scores would be"
            remedy = "Check the model with a perplexity run, or with an engine that prints MCLP."
            return [warning("maybe-nan", message, first, remedy=remedy)]
        return []
    findings = []
    for source in sorted(set(run.source_of_row[run.gold != key.gold].tolist())):
        rows = np.flatnonzero((run.gold != key.gold) & (run.source_of_row == source))
        findings.append(
            error(
                "key-gold",
                f"the gold answer of question {rows[0]} is not the one in {name} "
                f"({len(rows):,} in this file)",
                *run.place(rows[0]),
                expected=key.gold[rows[0]],
                found=run.gold[rows[0]],
                remedy="Check that the log is unedited, in stored order, and of this bench.",
            )
        )
    if not findings and right is not None and run.chosen is not None:
        for row in np.flatnonzero(right & (run.chosen != key.gold))[:1]:
            message = f"question {row} counts as right with an answer that {name} does not give"
            remedy = (
                "The log was edited, or the bench has several right answers and no key fits it."
            )
            findings.append(error("key-gold", message, *run.place(row), remedy=remedy))
    return findings


def _other_length(run: Run, key: AnswerKey) -> Finding:
    path, line = run.place(len(run) - 1)
    remedy = "Check that the key is that of this bench, and that the run is complete."
    if len(run) < len(key) and (block := lost_block_name(Record("", run.sources, (run,)))):
        remedy = f"If a block is missing, the next would be {path.with_name(block)}."
    return error(
        "key-length",
        f"the run has another number of questions than {key.source.path.name}",
        path,
        line,
        expected=f"{len(key):,}",
        found=f"{len(run):,}",
        remedy=remedy,
    )
