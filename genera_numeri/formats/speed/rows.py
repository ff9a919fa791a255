"""A row of llama-bench, whatever its format, and the faults that a file of them can have."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from genera_numeri.findings import Finding, InputError, error
from genera_numeri.formats.text import Text

AGAIN = "Run it again, or restore the whole log."
RESTORE = "Restore the file as llama-bench wrote it."

LONG_NAMES = {
    "model": "model_type",
    "backend": "backends",
    "ngl": "n_gpu_layers",
    "ncmoe": "n_cpu_moe",
    "sm": "split_mode",
    "threads": "n_threads",
    "nkvo": "no_kv_offload",
    "fa": "flash_attn",
    "mmap": "use_mmap",
    "dio": "use_direct_io",
    "lm": "load_mode",
    "embd": "embeddings",
    "nopo": "no_op_offload",
    "noh": "no_host",
    "rpk": "repack",
    "dev": "devices",
    "ts": "tensor_split",
    "ot": "tensor_buft_overrides",
    "fitt": "fit_target",
    "fitc": "fit_min_ctx",
}
"""Markdown's column titles, and what the other four formats call the same settings."""

_CAUSE = re.compile(
    r"(?:error: failed to |error: invalid |HW Exception|Memory access fault|terminate called"
    r"|GGML_ASSERT|(?:CUDA|ROCm) error|Remote RPC server crashed|Segmentation fault"
    r"|failed \(exit \d|^Killed\b|^Aborted\b|^\S+\.(?:cpp|cu|c):\d+: ).*",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Row:
    fields: Mapping[str, Any]
    """By the long names. Every value is text, but for the lists of repetitions."""
    lines: tuple[int, int]


def faulty(text: Text, line: int, message: str, remedy: str = RESTORE, **sides: Any) -> InputError:
    return InputError(error("row-invalid", message, text.path, line, remedy=remedy, **sides))


def abort_in(text: Text, progress: str) -> Finding | None:
    """The first words with which the engine gave up, if it did."""
    if not (hit := _CAUSE.search(text.content)):
        return None
    message = f"the run aborted {progress}: {hit[0].strip()[:200]}"
    return error("run-aborted", message, text.path, text.line_at(hit.start()), remedy=AGAIN)
