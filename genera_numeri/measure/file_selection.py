"""Which models and benches a request comes to when there is no study."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import msgspec

from genera_numeri.config.run import RunSettings, Suite
from genera_numeri.files import reading
from genera_numeri.findings import did_you_mean, usage
from genera_numeri.formats.bench_file import kind_of_text
from genera_numeri.formats.job_record import QUESTION_SUITES
from genera_numeri.formats.text import decode
from genera_numeri.measure import allowed, harness
from genera_numeri.measure.job import Subject, Workload, plain_name
from genera_numeri.measure.request import Request, Selection, name_and_file

SUITES: tuple[str, ...] = get_args(Suite)
_BLOCK = re.compile(r"[_-]\d{3,}$")
_BY_SUFFIX = {".bin": "multiple-choice", ".csv": "winogrande", ".jsonl": "generative"}
_WITHOUT_INPUT = {"speed": "speed", "served": "served"} | dict.fromkeys(
    harness.PINNED, "generative"
)


def suite_of(path: Path) -> str | None:
    """By content where that tells, else by suffix."""
    head = b""
    if path.is_file():
        with reading(path) as stream:
            head = stream.read(100_000)
    return kind_of_text(decode(head)) if path.suffix not in _BY_SUFFIX else _BY_SUFFIX[path.suffix]


def overridden(run: RunSettings, suite: str, request: Request) -> RunSettings:
    given = {"context": request.context, "sequences": request.sequences}
    usable = {name: value for name, value in given.items() if value and allowed.takes(suite, name)}
    return msgspec.structs.replace(run, **usable)


def select_files(request: Request) -> Selection:
    """Every model on every bench. Files that differ only in a number share their settings."""
    if request.suite and request.suite not in SUITES:
        raise usage(f"there is no suite {request.suite!r}", did_you_mean(request.suite, SUITES))
    subjects = _subjects(request.models)
    groups: dict[tuple[str, str], list[Path]] = {}
    for word in request.benches:
        name, file = name_and_file(word)
        if file is None:
            if name not in _WITHOUT_INPUT:
                remedy = f"Name a bench file, or one of: {', '.join(_WITHOUT_INPUT)}."
                raise usage(f"{word!r} is no file and no built-in bench", remedy)
            groups[word, _WITHOUT_INPUT[word]] = []
            continue
        suite = request.suite or suite_of(file)
        if suite is None and not file.exists():
            suite = "multiple-choice"
        if suite is None or suite == "speed":
            remedy = "For a plain text, pass --suite perplexity, kl or served."
            raise usage(f"{file} is no bench file", remedy)
        stem = _BLOCK.sub("", file.stem) if suite in QUESTION_SUITES else file.stem
        files = groups.setdefault((name or stem, suite), [])
        if files and suite not in QUESTION_SUITES:
            raise usage(f"two benches are named {name or stem!r}", "Name each as NAME=FILE.")
        files += [] if file in files else [file]
    return Selection(
        [
            Workload(
                name,
                suite,
                subjects,
                tuple(sorted(files)),
                (),
                overridden(RunSettings(), suite, request),
                reference=subjects[0],
            )
            for (name, suite), files in groups.items()
        ]
    )


def _subjects(words: Sequence[str]) -> tuple[Subject, ...]:
    subjects: dict[str, Subject] = {}
    for word in dict.fromkeys(words):
        name, file = name_and_file(word)
        file = file or Path(word)
        name = name or file.stem
        subject = Subject(name, plain_name(name), file)
        if subjects.setdefault(subject.folder.casefold(), subject) is not subject:
            raise usage(f"two models are named {name!r}", "Name each as --model NAME=FILE.")
    return tuple(subjects.values())
