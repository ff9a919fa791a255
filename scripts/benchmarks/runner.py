"""What `measure` adds to a job, beside the same llama-perplexity command run by hand.

runner.py --engine BIN_DIR --model FILE --bench FILE [--threads N]

Give it a bench file that takes a minute or more. The engine's own time varies by more than the
runner adds, so the overhead is taken within one run: the whole command's wall time, less the
engine's as the job record has it.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from pathlib import Path

from harness import Row, report, run

MINUTE = 60


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--engine", "--model", "--bench"):
        parser.add_argument(flag, type=lambda word: Path(word).absolute(), required=True)
    parser.add_argument("--threads", default="2")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as out:
        options = [word for name, value in vars(given).items() for word in (f"--{name}", value)]
        command = [sys.executable, "-m", "genera_numeri", "measure", "--out", out, *options]
        ours = run(command, repeats=1)
        (path,) = Path(out).glob("*/*.job.json")
        record = json.loads(path.read_text())
        resumed = run(command, repeats=1)
    files = {record["weights"][0]["name"]: given.model, record["inputs"][0]["name"]: given.bench}
    program, *words = record["command"]
    by_hand = run([given.engine / program, *(files.get(word, word) for word in words)], repeats=1)
    added = ours.seconds - record["seconds"]
    rows = [
        Row("the engine by hand", by_hand.seconds, "s"),
        Row("the engine under measure", record["seconds"], "s"),
        Row("added by measure", added, "s"),
        Row("added to this job", 100 * added / record["seconds"], "%"),
        Row("added to a job of a minute", 100 * added / MINUTE, "%", at_most=3),
        Row("the same command again, with nothing left to do", resumed.seconds, "s"),
    ]
    return report("measure", rows)


if __name__ == "__main__":
    sys.exit(main())
