"""Read a large lm-eval samples file, beside a plain `json.loads` loop. The rows are synthetic.

python scripts/benchmarks/samples.py [--mb 1000] [--rows generation|choice|array] [--repeats 3]
"""

from __future__ import annotations

import argparse
import hashlib
import json
import random
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

from harness import Row, report, run

WORDS = "a train leaves at noon with 12 crates and each one holds 48 pears so how many remain?\n"
PEER = """
import json, sys
with open(sys.argv[1], encoding="utf-8") as rows:
    scores = [json.loads(row)["acc"] for row in rows]
print(sum(scores) / len(scores))
"""
ARRAY_PEER = """
import json, sys
with open(sys.argv[1], encoding="utf-8") as file:
    print(sum(row["acc"] for row in json.load(file)))
"""


def sample(kind: str, draw: random.Random) -> dict[str, Any]:
    """A row of the shape and size of five-shot GSM8K's or MMLU's, less its id."""

    def text(words: int) -> str:
        return " ".join(draw.choices(WORDS.split(" "), k=words))

    prompt, gold = text(600 if kind == "generation" else 400), draw.randrange(4)
    if kind == "generation":
        doc: dict[str, Any] = {"question": text(50), "answer": text(60)}
        requests: list[list[Any]] = [[prompt, {"until": ["Question:"], "do_sample": False}]]
        row = {"target": doc["answer"], "resps": [[text(100)]], "filtered_resps": ["18"]}
        right = draw.random() < 0.6
    else:
        doc = {"question": text(50), "choices": [text(8) for _ in range(4)], "answer": gold}
        requests = [[prompt, f" {letter}"] for letter in "ABCD"]
        scores = [-5 * draw.random() for _ in requests]
        answers = [[str(score), "False"] for score in scores]
        row = {"target": str(gold), "resps": [[one] for one in answers], "filtered_resps": answers}
        right = scores.index(max(scores)) == gold
    if kind == "array":
        return {"doc": doc, "arguments": requests, **row, "acc": float(right)}
    arguments = {f"gen_args_{i}": {"arg_0": a, "arg_1": b} for i, (a, b) in enumerate(requests)}
    digest = hashlib.sha256(prompt.encode()).hexdigest()
    hashes = dict.fromkeys(("doc_hash", "prompt_hash", "target_hash"), digest)
    named = {"filter": "none", "metrics": ["acc"], **hashes, "acc": float(right)}
    return {"doc": doc, "arguments": arguments, **row, **named}


def write(path: Path, kind: str, size: float) -> int:
    draw, array = random.Random(0), kind == "array"
    pool = [
        json.dumps({"doc_id": "ID", **sample(kind, draw)}, indent=2 if array else None)
        for _ in range(500)
    ]
    if array:
        pool = [textwrap.indent(row, "  ") for row in pool]
    count = written = 0
    with path.open("w", encoding="utf-8") as file:
        while written < size:
            before = (",\n" if count else "[\n") if array else "\n" if count else ""
            written += file.write(before + pool[count % len(pool)].replace('"ID"', str(count), 1))
            count += 1
        file.write("\n]" if array else "\n")
    return count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mb", type=float, default=1000)
    parser.add_argument("--rows", choices=("generation", "choice", "array"), default="generation")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "samples_synthetic.jsonl")
        count = write(path, options.rows, options.mb * 1e6)
        # With no results file beside it nothing proves the count, which is exit code 3.
        command = [sys.executable, "-m", "genera_numeri", "read", str(path)]
        ours = run(command, options.repeats, codes=(3,))
        plain = ARRAY_PEER if options.rows == "array" else PEER
        peer = run([sys.executable, "-c", plain, path], options.repeats)
    # An array has no lines to loop over, and its peer holds the whole file in memory.
    target = None if options.rows == "array" else 1
    return report(
        f"lm-eval samples: {options.mb:,.0f} MB, {count:,} {options.rows} rows",
        [
            Row("read, with its sha256", ours.seconds, "s"),
            Row("read, CPU time", ours.cpu_seconds, "s"),
            Row("plain json, no hash", peer.seconds, "s"),
            Row("plain json, CPU time", peer.cpu_seconds, "s"),
            Row("speed-up", peer.seconds / ours.seconds, "×", at_least=target),
            Row("peak memory", ours.peak_mb, "MB", at_most=300),
        ],
    )


if __name__ == "__main__":
    sys.exit(main())
