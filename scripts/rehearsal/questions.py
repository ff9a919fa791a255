"""Invented questions in the numbers and shapes of the real benches, and their files."""

from __future__ import annotations

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
from cast import DAMAGE, Bundle, filler

from genera_numeri.formats.bench_file import Task, encode_tasks

MMLU_KEY = Path(__file__).resolve().parents[2] / "tests/data/published/mmlu_test_key.tsv"
SNAPSHOT = f"hf/hub/datasets--cais--mmlu/snapshots/{'e' * 40}"
BLOCK = 2_000


@dataclass(frozen=True)
class Shape:
    n: int
    options: tuple[int, ...]
    """Each question has one of these counts."""
    longest_answer: int
    """In tokens: 1 where the answers are letters."""
    characters: int


SHAPES = {
    "mmlu": Shape(14_042, (4,), 1, 560),
    "hellaswag": Shape(10_042, (4,), 40, 220),
    "arc_challenge": Shape(1_172, (3, 5, *[4] * 200), 12, 150),
    "arc_easy": Shape(2_376, (3, 5, *[4] * 200), 10, 130),
    "boolq": Shape(3_270, (2,), 1, 620),
    "truthfulqa": Shape(817, (*range(2, 14), 4, 4, 4, 5, 5, 5, 6, 6), 20, 620),
    "mmlu_pro": Shape(12_032, (*range(3, 10), *[10] * 35), 1, 760),
    "winogrande": Shape(1_267, (2,), 8, 100),
    "piqa": Shape(1_838, (2,), 30, 60),
    "openbookqa": Shape(500, (4,), 6, 60),
}


@dataclass(frozen=True, eq=False)
class Questions:
    bench: str
    gold: np.ndarray
    options: np.ndarray
    tokens: np.ndarray
    merits: np.ndarray
    """The teacher's score of each option, and −inf for one that the question lacks."""
    subjects: np.ndarray | None

    def __len__(self) -> int:
        return len(self.gold)

    def answers(self, bundle: Bundle, model: str, build: str) -> np.ndarray:
        """Mean log-probabilities: the teacher's, with the model's damage and the build's drift."""
        noise = bundle.rng(self.bench, model).normal(0, DAMAGE[model], self.merits.shape)
        drift = bundle.rng(self.bench, model, build).normal(0, 0.05, self.merits.shape)
        scores = self.merits + noise + drift
        logprobs = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
        return (logprobs - (0.02 if self.tokens.max() == 1 else 1.5)).astype(np.float32)

    def tasks(self) -> list[Task]:
        shape = SHAPES[self.bench]
        answers = [filler(f"answer {i}", 4 * shape.longest_answer) for i in range(13)]
        answers = list("ABCDEFGHIJ") if shape.longest_answer == 1 else answers
        return [
            Task.of(filler(f"{self.bench} question {row}", shape.characters), answers[:n], gold)
            for row, (n, gold) in enumerate(zip(self.options, self.gold.tolist(), strict=True))
        ]


def invent(bundle: Bundle, bench: str) -> Questions:
    shape, rng = SHAPES[bench], bundle.rng(bench)
    gold, subjects = _mmlu_key(bundle) if bench == "mmlu" else (None, None)
    n = bundle.size(shape.n) if gold is None else len(gold)
    options = rng.choice(shape.options, n)
    if gold is None:
        gold = np.zeros(n, dtype=int) if bench == "truthfulqa" else rng.integers(0, options)
    merits = rng.normal(0, 1, (n, max(shape.options)))
    merits[np.arange(n), gold] += rng.normal(2.2, 1.5, n)
    if subjects is not None:
        names, subject = np.unique(subjects, return_inverse=True)
        merits[np.arange(n), gold] += rng.normal(0, 0.6, len(names))[subject]
    merits[np.arange(merits.shape[1]) >= options[:, None]] = -np.inf
    tokens = rng.integers(-(-shape.longest_answer // 2), shape.longest_answer + 1, merits.shape)
    return Questions(bench, gold, options, tokens, merits, subjects)


def _mmlu_key(bundle: Bundle) -> tuple[np.ndarray, np.ndarray]:
    """The real subjects and gold answers, each subject cut or repeated to the scale."""
    with MMLU_KEY.open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream, delimiter="\t"))
    sizes = [bundle.size(len(row["answers"])) for row in rows]
    gold = [np.resize([*map(int, row["answers"])], n) for row, n in zip(rows, sizes, strict=True)]
    return np.concatenate(gold), np.repeat([row["subject"] for row in rows], sizes)


def blocks(bundle: Bundle, questions: Questions) -> dict[str, slice]:
    """The rows of each file, by its stem."""
    if questions.bench != "mmlu":
        return {questions.bench: slice(None)}
    size = bundle.size(BLOCK)
    return {f"mmlu_{i:05}": slice(i, i + size) for i in range(0, len(questions), size)}


def bench_files(bundle: Bundle, questions: Questions) -> dict[str, bytes]:
    tasks = questions.tasks()
    if questions.bench == "hellaswag":
        lines = (line for t in tasks for line in (t.question, str(t.gold), *t.answers))
        return {"hellaswag.txt": "".join(f"{line}\n" for line in lines).encode()}
    if questions.bench == "winogrande":
        rows = (f'{i},"{t.question} _",this,that,{t.gold + 1}\n' for i, t in enumerate(tasks))
        return {"winogrande.csv": "".join(rows).encode()}
    parts = blocks(bundle, questions)
    return {f"{stem}.bin": encode_tasks(tasks[rows]) for stem, rows in parts.items()}


def write_hub_key(bundle: Bundle, mmlu: Questions) -> None:
    tasks = mmlu.tasks()
    columns = {
        "question": [task.question for task in tasks],
        "subject": mmlu.subjects.tolist(),
        "choices": [task.answers for task in tasks],
        "answer": mmlu.gold,
    }
    path = bundle.write(f"{SNAPSHOT}/all/test-00000-of-00001.parquet", b"")
    pyarrow.parquet.write_table(pyarrow.table(columns), path)
