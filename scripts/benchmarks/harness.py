"""What every benchmark shares: timing, peak memory, and a table of figures against targets.

ours = run(["genera-numeri", "verify", folder])
peer = timed(lambda: slow_way(data), repeats=1)
sys.exit(report("verify", [
    Row("verify", ours.seconds, "s"),
    Row("speed-up", peer.seconds / ours.seconds, "×", at_least=8),
    Row("peak memory", ours.peak_mb, "MB", at_most=300),
]))
"""

from __future__ import annotations

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# A child's peak memory starts from that of the process it was forked from, so a small process
# stands between a benchmark, which may hold gigabytes, and the command that it measures.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
seconds = time.perf_counter() - start
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
print(json.dumps([code, seconds, used.ru_utime + used.ru_stime, peak]))
"""


@dataclass(frozen=True)
class Timing:
    """The best wall and CPU time of some repeats, and for a command the worst peak memory."""

    seconds: float
    cpu_seconds: float
    peak_mb: float = float("nan")


@dataclass(frozen=True)
class Row:
    name: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool:
        enough = self.at_least is None or self.value >= self.at_least
        return enough and (self.at_most is None or self.value <= self.at_most)


def run(
    command: Sequence[str | Path],
    repeats: int = 3,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    codes: Sequence[int] = (0,),
    before: Callable[[], object] | None = None,
) -> Timing:
    """Time a command; `before` runs untimed ahead of each repeat. A failure ends the benchmark."""
    words = [str(word) for word in command]
    measured = []
    for _ in range(repeats):
        if before:
            before()
        done = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER, *words],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
        )
        code, *figures = json.loads(done.stdout) if done.stdout else [None]
        if code not in codes:
            sys.exit(f"{' '.join(words)} exited with {code}\n{done.stderr}")
        measured.append(figures)
    seconds, cpu_seconds, peaks = zip(*measured, strict=True)
    return Timing(min(seconds), min(cpu_seconds), max(peaks))


def peak_with_workers(command: Sequence[str | Path]) -> float:
    """The most MB that a command and its children hold together, with shared pages counted once.

    `run` gives the peak of the largest process alone. Sampling slows the command, so none is timed.
    """
    import psutil

    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            held = [each.memory_full_info() for each in (process, *process.children())]
            peak = max(peak, sum(getattr(own, "pss", own.rss) for own in held))
        time.sleep(0.01)
    return peak / 1e6


def timed(function: Callable[[], object], repeats: int = 3) -> Timing:
    """Time a call in this process."""
    wall, cpu = [], []
    for _ in range(repeats):
        start, cpu_start = time.perf_counter(), time.process_time()
        function()
        wall.append(time.perf_counter() - start)
        cpu.append(time.process_time() - cpu_start)
    return Timing(min(wall), min(cpu))


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    processor = names[0] if names else platform.machine()
    return f"{processor}, {cores} cores, {platform.system()}, Python {platform.python_version()}"


def report(title: str, rows: Sequence[Row]) -> int:
    """Print a Markdown table, and return the exit code: 1 if a target is missed."""
    print(f"## {title}\n\n{hardware()}\n\n| figure | measured | target | |\n|---|---:|---|---|")
    for row in rows:
        bounds = (("≥", row.at_least), ("≤", row.at_most))
        target = ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)
        verdict = ("met" if row.met else "MISSED") if target else ""
        value = f"{row.value:,.0f}" if row.value >= 1000 else f"{row.value:.3g}"
        print(f"| {row.name} | {f'{value} {row.unit}'.strip()} | {target} | {verdict} |")
    return 0 if all(row.met for row in rows) else 1
