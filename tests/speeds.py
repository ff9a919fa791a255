"""Synthetic output of llama-bench and llama-server. Its figures come from `statistics`."""

import json
import statistics

from tests.conftest import ROOT

REAL = ROOT / "tests/data/speed"


def bench_row(rates, n_prompt=0, n_gen=128, **settings):
    times = [round(1e9 * (n_prompt + n_gen) / rate) for rate in rates]
    rates = [1e9 * (n_prompt + n_gen) / time for time in times]
    return {
        "build_commit": "abcdef1",
        "build_number": 1,
        "model_filename": "models/one.gguf",
        "n_threads": 2,
        **settings,
        "n_prompt": n_prompt,
        "n_gen": n_gen,
        "test_time": "2025-01-02T03:04:05Z",
        "avg_ns": sum(times) // len(times),
        "stddev_ns": 0,
        "avg_ts": round(statistics.mean(rates), 6),
        "stddev_ts": round(statistics.stdev(rates), 6) if len(rates) > 1 else 0.0,
        "samples_ns": times,
    }


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_bench(path, *rows):
    return write(path, "".join(json.dumps(row) + "\n" for row in rows))


def response(rate, tokens=100, drafted=0, accepted=0, model="one.gguf"):
    timings = {"predicted_n": tokens, "predicted_ms": 1000 * tokens / rate}
    timings |= {"predicted_per_second": rate}
    timings |= {"draft_n": drafted, "draft_n_accepted": accepted} if drafted else {}
    return {"index": 0, "content": "text", "model": model, "timings": timings}


def write_responses(folder, *responses):
    return [write(folder / f"response_{i}.json", json.dumps(r)) for i, r in enumerate(responses)]


def server_log(*tokens):
    """Each request has a prompt of 7 tokens, and runs at 50 tokens a second."""
    return "".join(
        f"slot launch_slot_: id  0 | task {task} | processing task\n"
        f"slot print_timing: id  0 | task {task} | \n"
        "prompt eval time = 70.00 ms / 7 tokens ( 10.00 ms per token, 100.00 tokens per second)\n"
        f"       eval time = {20 * n}.00 ms / {n} tokens "
        "( 20.00 ms per token, 50.00 tokens per second)\n"
        f"      total time = {70 + 20 * n}.00 ms / {7 + n} tokens\n"
        for task, n in enumerate(tokens)
    )
