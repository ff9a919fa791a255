"""`genera-numeri verify` on a sealed folder against `sha256sum -c`, with a warm cache."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from pathlib import Path

from harness import Row, report, run

COMMAND = [sys.executable, "-m", "genera_numeri"]


def fill(folder: Path, megabytes: int) -> None:
    """Synthetic files shaped like a bundle: a few large ones, and a thousand logs."""
    block = os.urandom(1 << 20)
    for number in range(8):
        with (folder / f"large_{number}.bin").open("wb") as stream:
            for _ in range(megabytes // 8):
                stream.write(block)
    # With no study at all, `verify` would also look into each file for a log to check.
    (folder / "numbers.toml").write_text("format = 1\n")
    (folder / "logs").mkdir()
    for number in range(1000):
        (folder / "logs" / f"{number}.log").write_bytes(block[number : number + 50_000])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=2048)
    megabytes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fill(folder, megabytes)
        sealing = run([*COMMAND, "seal", folder], repeats=1)
        # The study has no number to regenerate, which exits with 3.
        ours = run([*COMMAND, "verify", folder], codes=(3,))
        peer = run(["sha256sum", "-c", "--strict", "--quiet", "SHA256SUMS"], cwd=folder)
    rows = [
        Row("seal", sealing.seconds, "s"),
        Row("verify", ours.seconds, "s"),
        Row("verify, CPU time", ours.cpu_seconds, "s"),
        Row("sha256sum -c", peer.seconds, "s"),
        Row("sha256sum -c, CPU time", peer.cpu_seconds, "s"),
        Row("speed-up", peer.seconds / ours.seconds, "×", at_least=3),
        Row("peak memory", ours.peak_mb, "MB", at_most=200),
    ]
    return report(f"checksums of {megabytes:,} MiB and 1,000 logs", rows)


if __name__ == "__main__":
    sys.exit(main())
