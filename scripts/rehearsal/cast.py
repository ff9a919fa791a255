"""The invented models and builds, and what every writer shares."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

NOTICE = "SYNTHETIC: made up by scripts/rehearsal. Nothing here was measured."

REFERENCE = "teacher"
DAMAGE = {
    REFERENCE: 0.0,
    "Q4_K_M": 0.3,
    "M": 0.45,
    "S": 0.7,
    "Q2_K": 0.85,
    "root": 1.0,
    "XS": 1.2,
    "IQ2_XXS": 1.4,
    "IQ1_M": 2.6,
    "TQ1_0": 9.0,
}
"""The noise that each model adds to the teacher's scores."""

# As in numbers.toml. The CUDA programs report a stale string in place of their commit.
LAUNCH, EARLIER, CUDA_STALE = "aaaa11111", "bbbb22222", "dddd44444"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    scale: float
    seed: int

    def size(self, n: int) -> int:
        return max(2, round(n * self.scale))

    def rng(self, *names: str) -> np.random.Generator:
        """A stream for each thing, so that a new file changes no other."""
        return np.random.default_rng([self.seed, int(digest("/".join(names))[:15], 16)])

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def log(self, name: str, lines: list[str]) -> None:
        self.write(name, "\n".join([f"# {NOTICE}", *lines, ""]))


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def model_file(model: str) -> str:
    return f"synthetic-{model}.gguf"


def filler(label: str, length: int) -> str:
    """Text as long as the real thing, since the time to read and hash it depends on that."""
    return f"Synthetic {label}. {'It stands in for real text. ' * (length // 28)}".strip()


def banner(model: str, build: str) -> list[str]:
    return [
        f"build: 1 ({build}) with cc for x86_64-linux-gnu",
        "llama_model_loader: loaded meta data with 40 key-value pairs and 533 tensors "
        f"from $THOR_LAB/{model_file(model)} (version GGUF V3 (latest))",
        *(f"llama_model_loader: - kv {i:3}: synthetic.key_{i} u32 = {i}" for i in range(40)),
        "load_tensors: offloaded 42/42 layers to GPU",
        "llama_context: n_seq_max     = 16",
        "llama_context: n_ctx         = 4096",
        "llama_context: n_batch       = 2048",
        "llama_context: n_ubatch      = 512",
    ]
