"""A llama-perplexity log: its rows, and what its messages say of the model and the run."""

from __future__ import annotations

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator, MutableSequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, compress
from pathlib import Path, PureWindowsPath

import numpy as np

from genera_numeri.findings import Finding, InputError, error, warning
from genera_numeri.formats.blocks import BENCH_FILE, UNPROVED
from genera_numeri.formats.companions import stderr_beside
from genera_numeri.formats.format import DIALECT
from genera_numeri.formats.text import Text, read_text
from genera_numeri.records import Integers, Source

BANNER = re.compile(
    r"_score ?: (?:there are|loaded|calculating) "
    r"|(?:perplexity(?:_v2)?|kl_divergence): (?:calculating perplexity|computing) over \d"
)
"""What only stderr holds: a file with it needs no second file."""

_MCLP = re.compile(r"MCLP[ \t]+-?\d")
_MID_LINE = 2_000
"""How far from the end of a message a row may start."""

AGAIN = "Run it again, or restore the complete log."

_BUILD = re.compile(
    r"\b(?:build(?::| =)|version:) +\d+ \(([0-9a-f]{7,40})\)"
    r"|build(?:_info)? *: b\d+-([0-9a-f]{7,40})"
)
_MODEL = re.compile(r"tensors from (.{1,4096}?) \(version GGUF")
_BENCH = re.compile(r"Read (\d+) bytes from binary file (.+)")
_CONTEXT = r"(?:llama_context|llama_new_context_with_model|llama_init_from_model): +"
_SETTINGS = {
    **{
        name: re.compile(rf"{_CONTEXT}{name} += (\w+)")
        for name in ("n_ctx", "n_batch", "n_ubatch", "n_seq_max", "flash_attn")
    },
    "type_k": re.compile(r"MiB.{0,60}, K \((\w+)\):"),
    "type_v": re.compile(r"MiB, V \((\w+)\):"),
    "gpu_layers": re.compile(r"offloaded (\d+/\d+) layers to GPU"),
}
_PREFIX = re.compile(r"\d{1,10}\.\d\d\.\d{3}\.\d{3} [IWED] ")

_CAUSES = tuple(
    (re.compile(pattern), remedy)
    for pattern, remedy in (
        (r"task \d+ does not fit in the context window.*", "Run it again with a larger -c."),
        (r"task \d+ requires a higher -np.*", "Run it again with a larger -np."),
        (r"found empty answer|found bad task.*", "Fix that task in the bench file."),
        (
            r"failed to read task.*|(?<=: )no tasks$|number of lines in prompt not a multiple.*",
            "The bench file is cut or of another kind: restore it.",
        ),
        (
            r"you need at least \d+ tokens.*",
            "Give a longer text with -f, or a smaller -c.",
        ),
        (r"error loading model: .*", "Check the model file, and that this engine reads its types."),
        (r"error while handling argument .*", "Correct the command and run it again."),
        (
            r"failed reading (?:log-probs|n_vocab|evaluation).*|inconsistent vocabulary.*"
            r"|does not look like a file containing log-prob.*|you must provide a name of a file.*",
            "Check the file given to --kl-divergence-base.",
        ),
        (r"(?i:out of memory).*|failed to allocate.*", "Free some memory, or offload less."),
        (r"(?:unable|failed) to (?:load model|create context).*", "Check the model file."),
        (r"llama_decode\(\) failed|failed to (?:eval|decode).*|GGML_ASSERT.*|CUDA error.*", AGAIN),
        (r"Segmentation fault.*|\b(?:Killed|Terminated|Aborted)\b.*|CANCELLED AT.*|\^C", AGAIN),
    )
)
_SAVING = re.compile(r"saving all logits to (.+)")
_NO_TEXT = re.compile(r"tokenizes to only 0 tokens")
_COMMA_LOCALE = re.compile(r",(?<=\d,)\d{4}")
_DECIMAL_COMMA = re.compile(r"(?<![\w.])(?<!\d,)(\d+),(?=\d+(?![\d.A-Za-df-z]|,\d))")
_ROW_LIKE = re.compile(r"(?m)(?:^[ \t]*\d{1,10}[ \t|;]+|\[\d{1,10}\] ?)-?\d+[.,]\d")


@dataclass
class Lines:
    """Some lines of one file, each with its number."""

    path: Path
    texts: list[str] = field(default_factory=list)
    numbers: MutableSequence[int] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.texts)

    def add(self, text: str, number: int) -> None:
        self.texts.append(text)
        self.numbers.append(number)

    @cached_property
    def _joined(self) -> tuple[str, list[int]]:
        return "\n".join(self.texts), list(accumulate(len(text) + 1 for text in self.texts))

    def find_all(self, pattern: re.Pattern[str]) -> Iterator[Hit]:
        content, ends = self._joined
        for match in pattern.finditer(content):
            index = bisect_right(ends, match.start())
            yield Hit(match, self.path, self.numbers[index], self.texts[index])


@dataclass(frozen=True)
class Hit:
    match: re.Match[str]
    path: Path
    line: int
    text: str
    """The whole line."""

    def __getitem__(self, group: int | str) -> str:
        return self.match[group]


@dataclass(frozen=True)
class Log:
    sources: tuple[Source, ...]
    rows: Lines
    """The running lines."""
    mclp: Lines
    messages: tuple[Lines, ...]
    open_line: int | None
    """The number of the last line, if no line ending closes it."""

    @property
    def path(self) -> Path:
        return self.sources[0].path

    def find_all(self, pattern: re.Pattern[str]) -> list[Hit]:
        return [hit for lines in self.messages for hit in lines.find_all(pattern)]

    def find(self, pattern: re.Pattern[str]) -> Hit | None:
        return next((hit for lines in self.messages for hit in lines.find_all(pattern)), None)


def with_decimal_points(content: str) -> str:
    """Undo a locale's decimal commas. The engine never groups digits, so no comma is ambiguous."""
    return _DECIMAL_COMMA.sub(r"\1.", content) if _COMMA_LOCALE.search(content) else content


def open_log(path: Path, row: re.Pattern[str] | None = None) -> Log:
    """Read a log, with the stderr beside it if it lacks its messages. `row` is a running line."""
    log = _split(read_text(path), row)
    if log.find(BANNER) or not (stderr := stderr_beside(path)):
        return log
    other = _split(read_text(stderr), None)
    return replace(
        log,
        sources=log.sources + other.sources,
        mclp=log.mclp or other.mclp,
        messages=log.messages + other.messages,
    )


def _split(text: Text, row: re.Pattern[str] | None) -> Log:
    content = with_decimal_points(text.content)
    lines = content.split("\n")
    # One byte for each character. In a tidy line the first one tells what it is.
    codes = np.frombuffer(content.encode("ascii", "replace") + b"\n", np.uint8)
    starts = np.append(0, np.flatnonzero(codes == ord("\n"))[:-1] + 1)
    is_mclp = codes[starts] == ord("M")
    is_row = ~is_mclp & (codes[starts] != ord("\n"))
    messages = Lines(text.path)
    for index in _untidy(content, starts, row):
        line, is_mclp[index], is_row[index] = lines[index].rstrip(), False, False
        if not line or line[0] == "#":
            continue
        # With merged streams a row can follow a message that did not end its line.
        if found := _MCLP.search(line):
            lines[index], is_mclp[index] = "\t".join(line[found.start() :].split()), True
        elif row and (found := row.search(line, max(len(line) - _MID_LINE, 0))):
            lines[index], is_row[index] = found[0], True
            messages.add(line[found.end() :], index + 1)
        messages.add(line[: found.start()] if found else line, index + 1)
    numbers = np.arange(1, len(lines) + 1, dtype=np.int64)
    rows, mclp = (
        Lines(text.path, list(compress(lines, mask.tobytes())), array("q", numbers[mask].tobytes()))
        for mask in (is_row, is_mclp)
    )
    open_line = None if content.endswith("\n") else len(lines)
    return Log((text.source,), rows, mclp, (messages,), open_line)


def _untidy(content: str, starts: Integers, row: re.Pattern[str] | None) -> list[int]:
    """The indices of the lines that are not just one row, so that no Python runs for those."""
    tidy = r"MCLP\t|\n" + (rf"|(?:{row.pattern})\n" if row else "")
    offsets = [found.end() for found in re.finditer(rf"\n(?!{tidy})", content, re.ASCII)]
    # No line ending closes the last line, so it is untidy however it starts.
    return list(dict.fromkeys([0, *starts.searchsorted(offsets).tolist(), len(starts) - 1]))


def build_of(log: Log) -> str | None:
    hit = log.find(_BUILD)
    return hit[1] or hit[2] if hit else None


def model_of(log: Log) -> str | None:
    hit = log.find(_MODEL)
    # A Windows path splits at either slash.
    return PureWindowsPath(hit[1]).name if hit else None


def protocol_of(log: Log) -> dict[str, str]:
    """The settings that move scores. The last mention counts: earlier ones are trial fits."""
    protocol = {
        name: hits[-1][1] for name, pattern in _SETTINGS.items() if (hits := log.find_all(pattern))
    }
    if bench := log.find(_BENCH):
        protocol[BENCH_FILE] = f"{PureWindowsPath(_quoted(bench[2])).name} ({bench[1]} bytes)"
    return protocol


def find_once(log: Log, pattern: re.Pattern[str]) -> Hit | None:
    """Find a message that a run prints once. A second one means a second run, and is an error."""
    hits = log.find_all(pattern)
    if len(hits) > 1:
        raise InputError(second_run(hits[1].path, hits[1].line))
    return hits[0] if hits else None


def second_run(path: Path, line: int) -> Finding:
    remedy = "Keep each run in a file of its own."
    return error("several-runs", "a second run starts in this file", path, line, remedy=remedy)


def stopped(log: Log, progress: str, line: int | None = None, remedy: str = AGAIN) -> InputError:
    """The error for a run that did not finish, in the engine's words where the log has them."""
    message = f"the log is cut off {progress}, and names no cause"
    cut = error("run-cut", message, log.path, line, remedy=remedy)
    return _aborted(log, progress, line) or InputError(cut)


def no_rows(log: Log, progress: str) -> InputError:
    """The error for a log in which no row was found: it stopped, or its rows are unfamiliar."""
    rows = log.find_all(_ROW_LIKE)
    if len(rows) < 2:
        return stopped(log, progress)
    return _aborted(log, progress, None) or unknown_layout(rows[0], "rows")


def unknown_layout(hit: Hit, what: str) -> InputError:
    message = f"the log has {what} in a layout that is not known: {hit.text.strip()[:60]!r}"
    return InputError(error("format-unknown", message, hit.path, hit.line, remedy=DIALECT))


def _aborted(log: Log, progress: str, line: int | None) -> InputError | None:
    if (saving := log.find(_SAVING)) and log.find(_NO_TEXT):
        message = (
            f"the run had no text, and overwrote {_quoted(saving[1])}: "
            "--kl-divergence-base was given without --kl-divergence"
        )
        fix = "Make the base file again, then pass both flags."
        return InputError(error("run-aborted", message, log.path, remedy=fix))
    for pattern, fix in _CAUSES:
        if hit := log.find(pattern):
            message = f"the run aborted {progress}: {_quoted(hit[0])}"
            if hit.path != log.path:
                message += f" ({hit.path.name}, line {hit.line})"
            place = hit.line if hit.path == log.path else line
            return InputError(error("run-aborted", message, log.path, place, remedy=fix))
    return None


def _quoted(text: str) -> str:
    return _PREFIX.split(text)[0].strip().rstrip(".")[:200]


def check_not_aborted(log: Log, progress: str, line: int | None) -> None:
    """For a log with no count to fall short of: raise if it names an abort."""
    if failure := _aborted(log, progress, line):
        raise failure


def count_unproved(log: Log, rows: str) -> Finding:
    return warning(
        UNPROVED,
        f"nothing shows that the run ended after these {rows}: the engine's messages are not here",
        log.path,
        remedy=f"Keep its stderr beside it, as {log.path.stem}.err.",
    )
