"""Questions to the files of a bench, all in memory: nothing is written until it is checked."""

from __future__ import annotations

import hashlib
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from genera_numeri.benches.catalog import Bench, Development
from genera_numeri.benches.prompts import Form
from genera_numeri.benches.questions import Question
from genera_numeri.benches.rows import read_source
from genera_numeri.benches.sources import Sources
from genera_numeri.findings import InputError, error
from genera_numeri.formats.bench_file import (
    Task,
    encode_hellaswag,
    encode_tasks,
    encode_winogrande,
)


@dataclass(frozen=True)
class Product:
    name: str
    data: bytes
    questions: int
    published: str | None = None
    """The sha256 that this file must have."""

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @property
    def is_key(self) -> bool:
        return self.name.endswith(".parquet")


@dataclass(frozen=True)
class Dataset:
    bench: Bench
    path: Path
    questions: Sequence[Question]
    sources: Sources

    @classmethod
    def load(cls, bench: Bench, sources: Sources) -> Dataset:
        path = sources.locate(bench)
        if not (questions := bench.read(path)):
            remedy = "Check that this is the file you meant."
            raise InputError(
                error("source-empty", "there is no question here", path, remedy=remedy)
            )
        if any(q.subject for q in questions) and (bare := [q for q in questions if not q.subject]):
            raise InputError(bare[0].place.error("this question has no subject, and others do"))
        return cls(bench, path, questions, sources)

    def products(self, form: Form, block: int) -> list[Product]:
        """The bench's files, with its answer key last."""
        bench, subjects = self.bench, [question.subject or "" for question in self.questions]
        if bench.kind != "multiple-choice":
            tasks = [Task.of(q.text, q.choices, q.gold) for q in self.questions]
            return [self._engine_text(tasks), _key(bench.name, tasks, subjects)]
        primed = form == "text" and "{preamble}" in bench.prompt.text
        preamble = self.sources.read_preamble() if primed else ""
        tasks = [bench.prompt.task(question, form, preamble) for question in self.questions]
        files = _blocks(bench.name, tasks, block)
        if subset := bench.development:
            stored, *mixed = _development(bench, subset, tasks, subjects, form == bench.form)
            if block == subset.rows:
                files[0] = Product(files[0].name, stored.data, stored.questions, stored.published)
            else:
                files.append(stored)
            files += mixed
        return [*files, _key(bench.name, tasks, subjects)]

    def _engine_text(self, tasks: Sequence[Task]) -> Product:
        name = self.bench.name
        if self.bench.kind == "hellaswag":
            return Product(f"{name}.txt", encode_hellaswag(tasks), len(tasks))
        # The pinned file has a header and quotes of its own, which its hash depends on.
        as_it_is = Product(f"{name}.csv", read_source(self.path), len(tasks))
        if as_it_is.sha256 == self.bench.sha256:
            return as_it_is
        try:
            return Product(f"{name}.csv", encode_winogrande(tasks), len(tasks))
        except ValueError as failure:
            message = "the engine's CSV cannot hold this row's commas, quotes or line breaks"
            raise InputError(self.questions[failure.args[0]].place.error(message)) from None


def _bin(name: str, tasks: Sequence[Task], published: str | None = None) -> Product:
    return Product(f"{name}.bin", encode_tasks(tasks), len(tasks), published)


def _blocks(name: str, tasks: Sequence[Task], block: int) -> list[Product]:
    if not block:
        return [_bin(name, tasks)]
    width = max(5, len(str(len(tasks) - 1)))  # So that the names sort as the rows do.
    starts = range(0, len(tasks), block)
    return [_bin(f"{name}_{start:0{width}}", tasks[start : start + block]) for start in starts]


def mixed_order(subjects: Sequence[str], seed: int) -> list[int]:
    """Row numbers with each subject spread evenly, so that any first part samples them all."""
    generator = random.Random(seed)
    rows_of: dict[str, list[int]] = {}
    for row, subject in enumerate(subjects):
        rows_of.setdefault(subject, []).append(row)
    keyed = []
    for rows in rows_of.values():
        generator.shuffle(rows)
        keyed += [((j + generator.random()) / len(rows), row) for j, row in enumerate(rows)]
    return [row for _, row in sorted(keyed)]


def _development(
    bench: Bench, subset: Development, tasks: Sequence[Task], subjects: Sequence[str], usual: bool
) -> list[Product]:
    name, order = f"{bench.name}{subset.rows}", mixed_order(subjects[: subset.rows], subset.seed)
    lines = (f"{position}\t{row}\t{subjects[row]}\n" for position, row in enumerate(order))
    index = "# position\tstored index\tsubject\n" + "".join(lines)
    mixed = [tasks[row] for row in order]
    return [
        _bin(name, tasks[: subset.rows], subset.stored_sha256 if usual else None),
        _bin(f"{name}_mescolato", mixed, subset.mixed_sha256 if usual else None),
        Product(f"{name}_mescolato.indice.tsv", index.encode(), len(order)),
    ]


def _key(name: str, tasks: Sequence[Task], subjects: Sequence[str]) -> Product:
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = {"subject": subjects} if any(subjects) else {}
    table = pa.table({**columns, "answer": [task.gold for task in tasks]})
    pq.write_table(table, sink := pa.BufferOutputStream())
    return Product(f"{name}_key.parquet", sink.getvalue().to_pybytes(), len(tasks))


def same_key(path: Path, key: Product) -> bool:
    """Whether a file holds this answer key, whichever version of the library wrote it."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        old, new = (
            pq.ParquetFile(x).read(use_threads=False) for x in (path, pa.BufferReader(key.data))
        )
    except (pa.ArrowException, OSError):
        return False
    return bool(old.to_pydict() == new.to_pydict())
