"""All that a stranger's numbers.toml may pass to the engine. None of it names a file or a host."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from genera_numeri.config.run import RunSettings
from genera_numeri.formats.job_record import QUESTION_SUITES

Problem = tuple[str, str]
"""A message and its remedy."""
Flags = Mapping[str, str | None]
"""Each flag with the pattern of its value, or None where it takes none."""

_NUMBER = r"\d{1,7}"
_NUMBERS = rf"{_NUMBER}(,{_NUMBER}){{0,15}}"
_SHARE = r"[01](\.\d{1,6})?"
_CACHE = "f32|f16|bf16|q8_0|q4_0|q4_1|iq4_nl|q5_0|q5_1"
_COMMON = {"-b": _NUMBER, "-ub": _NUMBER, "-ctk": _CACHE, "-ctv": _CACHE}

ENGINE_FLAGS: Flags = {
    **_COMMON,
    "-fa": "on|off|auto",
    **dict.fromkeys(("-nkvo", "--no-mmap", "--no-repack", "--no-warmup", "--swa-full")),
}
AS_TEXT = "-f"
"""Passes the bench file with `-f` in place of `-bf`, as published commands do."""
SERVER_FLAGS: Flags = {
    **ENGINE_FLAGS,
    "--jinja": None,
    "--reasoning": "on|off|auto",
    "--reasoning-budget": f"-1|{_NUMBER}",
}
SPEED_FLAGS: Flags = {
    **_COMMON,
    **dict.fromkeys(("-p", "-n", "-d"), _NUMBERS),
    "-pg": f"{_NUMBER},{_NUMBER}",
    "-r": r"[1-9]\d{0,2}",
    "-fa": "0|1|on|off|auto",
    **dict.fromkeys(("-nkvo", "-mmp"), "0|1"),
    "--no-warmup": None,
}
DRAFT_FLAGS: Flags = {
    "--spec-type": "[a-z][a-z0-9-]{0,23}",
    **dict.fromkeys(("--spec-draft-n-max", "--spec-draft-n-min"), _NUMBER),
    **dict.fromkeys(("--draft-max", "--draft-min"), _NUMBER),
    **dict.fromkeys(("--spec-draft-p-min", "--draft-p-min"), _SHARE),
}

_LIKELIHOOD = {"context", "sequences", "limit"}
_FIELDS = {
    **dict.fromkeys(QUESTION_SUITES, _LIKELIHOOD),
    **dict.fromkeys(("perplexity", "kl"), frozenset({"context", "limit"})),
    "speed": set(),
    "served": {"context", "new_tokens", "draft_flags"},
    "generative": {*_LIKELIHOOD, "new_tokens", "shots", "chat"},
}

_VARIABLE = re.compile(r"GGML_(VK|CUDA|HIP|METAL|SYCL|CPU)_[A-Z0-9_]{1,60}")
_NEVER = re.compile("VISIBLE_DEVICES|PATH|DIR|FILE|DUMP")
_VALUE = re.compile(r"\d{1,12}|on|off|true|false|f16|f32|bf16", re.IGNORECASE | re.ASCII)


def flags_of(suite: str) -> Flags:
    if suite in ("served", "generative"):
        return SERVER_FLAGS
    if suite == "multiple-choice":
        return {**ENGINE_FLAGS, AS_TEXT: None}
    return SPEED_FLAGS if suite == "speed" else ENGINE_FLAGS


def paired(words: Sequence[str], allowed: Flags) -> dict[str, str]:
    """Flag -> value, which is empty for a switch. Raises ValueError with a `Problem`."""
    pairs: dict[str, str] = {}
    rest = iter(words)
    for flag in rest:
        if flag not in allowed:
            raise ValueError(f"the flag {flag!r} is not allowed", f"Allowed: {' '.join(allowed)}.")
        if flag in pairs:
            raise ValueError(f"the flag {flag} is given twice", "Give it once.")
        pattern = allowed[flag]
        pairs[flag] = next(rest, "") if pattern else ""
        if pattern and not re.fullmatch(pattern, pairs[flag], re.ASCII):
            remedy = f"Follow it with a word of its own that matches {pattern}."
            raise ValueError(f"{pairs[flag]!r} is no allowed value of {flag}", remedy)
    return pairs


def takes(suite: str, field: str) -> bool:
    return field in {"suite", "flags", *_FIELDS[suite]}


def run_problems(suite: str, run: RunSettings) -> Iterator[tuple[str, Problem]]:
    """Each faulty field of a `run` table, by name."""
    defaults = RunSettings()
    for field in run.__struct_fields__:
        if not takes(suite, field) and getattr(run, field) != getattr(defaults, field):
            yield field, (f"the {suite} suite has no use for {field!r}", "Remove it.")
    for field, allowed in (("flags", flags_of(suite)), ("draft_flags", DRAFT_FLAGS)):
        try:
            paired(getattr(run, field), allowed)
        except ValueError as failure:
            yield field, (failure.args[0], failure.args[1])


def variable_problems(variables: Mapping[str, str]) -> Iterator[Problem]:
    for name, value in variables.items():
        if not _VARIABLE.fullmatch(name) or _NEVER.search(name):
            remedy = "A study may only set backend switches such as GGML_VK_* and GGML_CUDA_*."
            yield f"the variable {name!r} is not allowed", remedy
        elif not _VALUE.fullmatch(value):
            remedy = "Give a whole number, on, off, true, false, f16, f32 or bf16."
            yield f"{value!r} is no allowed value of {name}", remedy
