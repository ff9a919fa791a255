"""The whole `verify` on the synthetic bundle of scripts/rehearsal, beside its peers.

    python scripts/benchmarks/verify.py [draws] [plain] [tenfold] [startup] [--bundles DIR]

`draws` takes a minute, `tenfold` minutes and 2 GB of disk, and `plain` about two minutes.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import startup
from harness import Row, peak_with_workers, report, run, timed

from genera_numeri.study.study import open_study

HERE = Path(__file__).resolve().parent
PARTS = ("draws", "plain", "tenfold", "startup")
BOOTSTRAPPED = ("diff_lo", "diff_hi", "ratio_lo", "ratio_hi")


def bundle_at(folder, scale, refresh):
    bundle = folder / f"rehearsal-{scale:g}"
    if not bundle.exists():
        generator = [sys.executable, HERE.parent / "rehearsal"]
        subprocess.run([*generator, bundle, f"--scale={scale}"], check=True, stdout=sys.stderr)
    elif refresh:
        for step in ("numbers", "seal"):
            run([*startup.COMMAND, step, bundle], repeats=1)
    return bundle


def command(bundle, out):
    return [*startup.COMMAND, "verify", bundle, "--out", out]


def draw_only(bundle, numbers):
    """The indices of each bench's resamples, of questions and of subjects, and nothing else."""
    config = open_study(bundle).config
    keys = (f"{bench}.{count}" for bench in config.benches for count in ("n", "subjects"))
    sizes = [numbers[key] for key in keys if key in numbers]

    def draw():
        for n in sizes:
            rng = np.random.default_rng(config.bootstrap.seed)
            # Many resamples a call, so that Python's overhead does not pad the floor.
            step = max(1, 100_000 // n)
            for done in range(0, config.bootstrap.resamples, step):
                rng.integers(0, n, (min(step, config.bootstrap.resamples - done), n))

    return timed(draw, repeats=1)


def disagreements(ours, theirs):
    """Keys on which the two differ, or whose bootstrap interval the plain script left out."""
    paired = {key.split(".")[0] for key in theirs}
    wanted = {k for k in ours if k.endswith(BOOTSTRAPPED) and k.split(".")[0] in paired}
    return sorted(
        key
        for key in wanted | theirs.keys()
        if not math.isclose(ours.get(key, math.nan), theirs.get(key, math.nan), **_close(key))
    )


def _close(key):
    # SciPy's p underflows to 0, where the ledger's stops at the smallest float.
    return {"rel_tol": 1e-9, "abs_tol": 1e-300 if key.endswith(".p") else 1e-12}


def measure(parts, bundle_of, out):
    bundle = bundle_of(1)
    ours = run(command(bundle, out), repeats=3)
    ledger = json.loads((out / "numbers.json").read_text(encoding="utf-8"))["numbers"]
    numbers = {key: entry["value"] for key, entry in ledger.items() if entry["value"] is not None}
    yield Row("numbers regenerated", len(numbers))
    yield Row("`verify`", ours.seconds, "s")
    yield Row("`verify`, CPU time", ours.cpu_seconds, "s")
    memory = peak_with_workers(command(bundle, out))
    yield Row("peak memory, with its workers", memory, "MB", at_most=400)
    if "draws" in parts:
        # In turns, since the speed of a shared machine drifts within a minute.
        turns = [
            (run(command(bundle, out), 1), draw_only(bundle, numbers).cpu_seconds) for _ in range(7)
        ]
        wall = median(own.seconds / floor for own, floor in turns)
        cpu = median(own.cpu_seconds / floor for own, floor in turns)
        yield Row("drawing the indices on one core", median(floor for _, floor in turns), "s")
        yield Row("`verify` over drawing", wall, "×", at_most=2.5)
        yield Row("the same in CPU time", cpu, "×")
    if "plain" in parts:
        peer = run([sys.executable, HERE / "plain_verify.py", bundle, out / "plain.json"], 1)
        theirs = json.loads((out / "plain.json").read_text(encoding="utf-8"))
        yield Row("the plain script", peer.seconds, "s")
        yield Row("speed-up over the plain script", peer.seconds / ours.seconds, "×", at_least=12)
        yield Row("the same in CPU time", peer.cpu_seconds / ours.cpu_seconds, "×")
        yield Row("figures of the plain script", len(theirs))
        yield Row("of which ours differ", len(disagreements(numbers, theirs)), at_most=0)
    if "tenfold" in parts:
        tenfold = command(bundle_of(10), out)
        large, held = run(tenfold, repeats=1), peak_with_workers(tenfold)
        yield Row("time of 10 times the questions", large.seconds / ours.seconds, "×", at_most=12)
        yield Row("the same in CPU time", large.cpu_seconds / ours.cpu_seconds, "×")
        yield Row("memory of 10 times the questions", held / memory, "×", at_most=12)


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--bundles", type=Path, help="keep the generated bundles here, for reuse")
    parser.add_argument("--refresh", action="store_true", help="redo their macros and seals first")
    parser.add_argument("--scale", type=float, default=1, help="the targets are set for 1")
    args = parser.parse_args()
    parts = set(args.parts or PARTS)
    if unknown := parts - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    rows = []
    if parts - {"startup"}:
        with tempfile.TemporaryDirectory() as scratch:
            folder = args.bundles or Path(scratch)
            rows += measure(
                parts,
                lambda times: bundle_at(folder, times * args.scale, args.refresh),
                Path(scratch, "out"),
            )
    rows += startup.rows() if "startup" in parts else []
    return report(f"verify: the synthetic bundle at scale {args.scale:g}", rows)


if __name__ == "__main__":
    sys.exit(main())
