"""The peer of `verify`: a plain script with line parsing, SciPy and `sha256sum`.

    python scripts/benchmarks/plain_verify.py BUNDLE OUT.json

It reads a bundle from scripts/rehearsal and shares no code with genera-numeri. It writes the
scores, McNemar's p and the bootstrap intervals under the ledger's keys. It does less than `verify`:
it holds no log against itself, and reads no speed, manifest or paper.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet
from scipy import stats

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOTS = {"bench_root": "logs/bench", "gguf_root": "logs/gguf", "forge_root": "logs/forge"}
WITHOUT_QUESTIONS = ("tokens", "speed", "mtp", "c4")
BATCH_INDICES = 250_000
"""Drawn at a time. Unbatched, SciPy takes gigabytes and is slower."""


def read_choices(paths):
    gold, per_token, summed = [], [], []
    for path in paths:
        for line in path.read_text(encoding="utf-8").splitlines():
            if line.startswith("MCLP\t"):
                fields = line.split("\t")
                n = int(fields[4])
                means, tokens = map(float, fields[5 : 5 + n]), map(int, fields[5 + n :])
                sums = [mean * count for mean, count in zip(means, tokens, strict=True)]
                gold.append(int(fields[2]))
                per_token.append(int(fields[3]) == gold[-1])
                summed.append(sums.index(max(sums)) == gold[-1])
    return {"acc": per_token, "acc_sum": summed}, gold


def read_running(path):
    totals = [0]
    for line in path.read_text(encoding="utf-8").splitlines():
        if line[:1].isdigit():
            done, accuracy = line.split("\t")[:2]
            totals.append(round(int(done) * float(accuracy.rstrip("%")) / 100))
    return {"acc": np.diff(totals).tolist()}


def read_samples(folder, wanted):
    (path,) = folder.glob("samples_*.jsonl")
    with path.open(encoding="utf-8") as stream:
        rows = [row for row in map(json.loads, stream) if wanted in (None, row["filter"])]
    return {metric: [row[metric] for row in rows] for metric in rows[0]["metrics"]}


def read_model(bundle, name, bench, model, key):
    logs = bench["logs"]
    pattern = logs if isinstance(logs, str) else logs.get(model, logs["*"])
    paths = list(bundle.glob(pattern.format(model=model, **ROOTS)))
    paths.sort(key=lambda path: (len(path.name), path.name))
    if paths[0].is_dir():
        return read_samples(paths[0], bench.get("filter"))
    if name in ("hellaswag", "winogrande"):
        return read_running(paths[0])
    scores, gold = read_choices(paths)
    if "key" in bench and gold != key["answer"][: len(gold)]:
        sys.exit(f"{paths[0]}: the gold answers are not those of the key")
    return scores


def hits_and_counts(scores):
    """Counts only where a question holds several items, as in IFEval's instruction level."""
    if isinstance(scores[0], list):
        return np.array([*map(sum, scores)], float), np.array([*map(len, scores)], float)
    return np.array(scores, float), None


def intervals(other, reference, counts, seed):
    """Of the difference and the ratio, from one call."""

    def statistic(a, b, *counts, axis):
        total = counts[0].sum(axis=axis) if counts else a.shape[axis]
        a, b = a.sum(axis=axis), b.sum(axis=axis)
        return np.stack([100 * (a - b) / total, a / b])

    low, high = stats.bootstrap(
        (other, reference) if counts is None else (other, reference, counts),
        statistic,
        paired=True,
        vectorized=True,
        method="percentile",
        n_resamples=10_000,
        batch=max(1, BATCH_INDICES // len(other)),
        rng=np.random.default_rng(seed),
    ).confidence_interval
    return {"diff_lo": low[0], "diff_hi": high[0], "ratio_lo": low[1], "ratio_hi": high[1]}


def pair_figures(other, reference, seed, subjects):
    (a, counts), (b, _) = hits_and_counts(other), hits_and_counts(reference)
    figures = intervals(a, b, counts, seed)
    if counts is None:
        lost, gained = int((a < b).sum()), int((a > b).sum())
        figures["p"] = stats.binomtest(lost, lost + gained).pvalue if lost + gained else 1.0
    if subjects:
        cluster = np.unique(subjects[: len(a)], return_inverse=True)[1]
        totals = (np.bincount(cluster, weights) for weights in (a, b, np.ones(len(a))))
        figures |= {f"cluster_{end}": value for end, value in intervals(*totals, seed).items()}
    return figures


def bench_numbers(bundle, study, name, key):
    bench, reference = study["benches"][name], study["reference"]
    models = [model for model in bench["models"] if model not in bench.get("pending", [])]
    runs = {model: read_model(bundle, name, bench, model, key) for model in models}
    pairs = [[model, reference] for model in models if model != reference] + bench.get("pairs", [])
    for family in study["families"].values():
        if name in family.get("benches", [name]):
            pairs += [p for p in family["pairs"] if p not in pairs and set(p) <= set(models)]
    subjects = key["subject"] if "key" in bench else None
    for position, metric in enumerate(runs[reference]):
        for model, run in runs.items():
            hits, counts = hits_and_counts(run[metric])
            total = len(hits) if counts is None else counts.sum()
            yield f"{name}.{model}.{metric}", 100 * hits.sum() / total
        for a, b in pairs:
            prefix = f"{name}.{a}.vs.{b}" + (f".{metric}" if position else "")
            figures = pair_figures(
                runs[a][metric], runs[b][metric], 20261102 + bench["k"], subjects
            )
            yield from ((f"{prefix}.{end}", value) for end, value in figures.items())


def main(bundle, out):
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=bundle, check=True)
    study = tomllib.loads((bundle / "numbers.toml").read_text(encoding="utf-8"))
    (parquet,) = bundle.glob("hf/hub/*/snapshots/*/all/test-*.parquet")
    key = pyarrow.parquet.read_table(parquet, columns=["answer", "subject"]).to_pydict()
    numbers = {}
    for name in study["benches"]:
        if name not in WITHOUT_QUESTIONS:
            numbers.update(bench_numbers(bundle, study, name, key))
    out.write_text(json.dumps(numbers, indent=0), encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]))
