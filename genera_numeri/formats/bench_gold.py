"""The gold answers of a multiple-choice bench file, without decoding its texts."""

from __future__ import annotations

import hashlib
from pathlib import Path

import numpy as np

from genera_numeri import limits
from genera_numeri.files import read_bytes
from genera_numeri.formats.bench_file import MOST_ANSWERS, read_bench_file
from genera_numeri.records import Integers, Source


def read_gold(path: Path) -> tuple[Source, Integers]:
    """Raises InputError as `read_bench_file` does, which takes over at anything irregular."""
    data = read_bytes(path, limits.TEXT_BYTES)
    try:
        return Source(path, hashlib.sha256(data).hexdigest()), _walk(data)
    except (IndexError, ValueError):
        file = read_bench_file(path)
        return file.source, np.array([task.gold for task in file.tasks], dtype=np.int64)


def _walk(data: bytes) -> Integers:
    """Step through all the tasks at once, one field at a time."""
    # The little-endian word that starts at each byte.
    words = np.ndarray(len(data) - 3, "<u4", data, strides=(1,))
    count = int(words[0])
    if not 0 < count < len(data) // 4:
        raise ValueError("no count of tasks")
    starts = words[4 : 4 + 4 * count : 4].astype(np.int64)
    at = starts + 4 + words[starts]
    answers = words[at].astype(np.int64)
    if answers.min() < 1 or answers.max() > MOST_ANSWERS:
        raise ValueError("no count of answers")
    at += 4
    for option in range(answers.max()):
        left = answers > option
        at[left] += 4 + words[at[left]].astype(np.int64)
    gold = np.full(count, -1, dtype=np.int64)
    for option in reversed(range(answers.max())):
        left = np.flatnonzero(answers > option)
        gold[left[words[at[left] + 4 * option] == 1]] = option
    ends = at + 4 * answers + 4
    if (ends != np.append(starts[1:], len(data))).any():
        raise ValueError("the tasks do not follow one another")
    return gold
