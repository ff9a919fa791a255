"""What llama-perplexity's messages say: the model, the settings, and why a run stopped."""

from __future__ import annotations

import re
from pathlib import Path, PureWindowsPath

from genera_numeri.findings import Finding, InputError, error, warning
from genera_numeri.formats.blocks import BENCH_FILE, UNPROVED
from genera_numeri.formats.perplexity.log import Hit, Log

AGAIN = "Run it again, or restore the whole log."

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
        (r"found empty answer|found bad task.*", "Mend that task in the bench file."),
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


def only(log: Log, pattern: re.Pattern[str]) -> Hit | None:
    """A message that a run prints once."""
    hits = log.find_all(pattern)
    if len(hits) > 1:
        raise InputError(second_run(hits[1].path, hits[1].line))
    return hits[0] if hits else None


def second_run(path: Path, line: int) -> Finding:
    remedy = "Keep each run in a file of its own."
    return error("several-runs", "a second run starts in this file", path, line, remedy=remedy)


def stopped(log: Log, progress: str, line: int | None = None, remedy: str = AGAIN) -> InputError:
    """The error for a run that did not finish, in the engine's words where the log has them."""
    if (saving := log.find(_SAVING)) and log.find(_NO_TEXT):
        message = (
            f"the run had no text, and overwrote {_quoted(saving[1])}: "
            "--kl-divergence-base was given without --kl-divergence"
        )
        cure = "Make the base file again, then pass both flags."
        return InputError(error("run-aborted", message, log.path, remedy=cure))
    for pattern, cure in _CAUSES:
        if hit := log.find(pattern):
            message = f"the run aborted {progress}: {_quoted(hit[0])}"
            if hit.path != log.path:
                message += f" ({hit.path.name}, line {hit.line})"
            place = hit.line if hit.path == log.path else line
            return InputError(error("run-aborted", message, log.path, place, remedy=cure))
    message = f"the log is cut off {progress}, and names no cause"
    return InputError(error("run-cut", message, log.path, line, remedy=remedy))


def _quoted(text: str) -> str:
    return _PREFIX.split(text)[0].strip().rstrip(".")[:200]


def check_not_aborted(log: Log, progress: str, line: int | None) -> None:
    """For a log with no count to fall short of: raise if it names an abort."""
    failure = stopped(log, progress, line)
    if failure.findings[0].code == "run-aborted":
        raise failure


def unproved(log: Log, rows: str) -> Finding:
    return warning(
        UNPROVED,
        f"nothing shows that the run ended after these {rows}: the engine's messages are not here",
        log.path,
        remedy=f"Keep its stderr beside it, as {log.path.stem}.err.",
    )
