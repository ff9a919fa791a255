"""Synthetic llama-perplexity logs, in the engine's layout. Nothing here was measured.

    write_log(path, right)                    # MCLP; mclp=False for a stock log
    write_blocks(folder, "mmlu", right, 500)  # mmlu_00000.log, mmlu_00500.log, ...
    write_key(path, gold_answers(len(right)), subjects)

Logs of equal length share their gold answers unless `gold` is given, so they pair.
"""

import math

import numpy as np


def gold_answers(n, options=4):
    return np.random.default_rng(7).integers(0, options, n)


def outcomes(n, right, seed=0):
    """`right` true values among `n`, in a seeded order."""
    return np.random.default_rng(seed).permutation(np.arange(n) < right)


def mclp_lines(right, gold=None, chosen=None, options=4, seed=0):
    right = np.asarray(right, dtype=bool)
    n = len(right)
    gold = gold_answers(n, options) if gold is None else np.asarray(gold)
    if chosen is None:
        chosen = np.where(right, gold, (gold + 1) % options)
    rng = np.random.default_rng(seed)
    means = rng.uniform(-9, -2, (n, options)).astype(np.float32)
    means[np.arange(n), chosen] = rng.uniform(-1.9, -0.1, n)
    tokens = np.random.default_rng(11).integers(1, 9, (n, options))
    layout = "MCLP\t%d\t%d\t%d\t%d" + "\t%.9g" * options + "\t%d" * options
    columns = (gold.tolist(), list(chosen), means.tolist(), tokens.tolist())
    return [
        layout % (i, g, c, options, *m, *t)
        for i, (g, c, m, t) in enumerate(zip(*columns, strict=True))
    ]


def log_text(right, *, mclp=True, announced=None, build=None, messages=True, **answers):
    """A merged log. `announced` above len(right) makes a cut one; messages=False, a bare stdout.

    `answers` are the arguments of `mclp_lines`: gold, chosen, options, seed.
    """
    n, total = len(right), np.cumsum(right).tolist()
    rows = [f"{i}\t{100 * count / i:.8f}" for i, count in enumerate(total, 1)]
    if mclp:
        pairs = zip(rows, mclp_lines(right, **answers), strict=True)
        rows = [line for pair in pairs for line in pair]
    head, tail = [], []
    if messages:
        head = [f"build: 1 ({build}) with cc for x86_64"] if build else []
        head += [
            f"multiple_choice_score: there are {announced or n} tasks in prompt",
            f"multiple_choice_score : calculating TruthfulQA score over {announced or n} tasks.",
        ]
    if messages and announced in (None, n):
        share = total[-1] / n
        spread = f"{100 * math.sqrt(share * (1 - share) / (n - 1)):.4f}" if n > 1 else "-nan"
        tail = ["", f"Final result: {100 * share:.4f} +/- {spread}"]
    return "\n".join([*head, "", "task\tacc_norm", *rows, *tail, ""])


def remapped_text(lines):
    """MCLP lines alone, numbered anew and closed by a final estimate."""
    rows = [line.split("\t") for line in lines]
    share = sum(row[2] == row[3] for row in rows) / len(rows)
    body = ["\t".join(["MCLP", str(i), *row[2:]]) for i, row in enumerate(rows)]
    return "\n".join([*body, f"Final estimate: {100 * share:.4f} (remapped)", ""])


def write_log(path, right, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(log_text(right, **options).encode())
    return path


def write_blocks(folder, stem, right, size, *, gold=None, seed=0, **options):
    gold = gold_answers(len(right), options.get("options", 4)) if gold is None else gold
    return [
        write_log(
            folder / f"{stem}_{start:05}.log",
            right[start : start + size],
            gold=gold[start : start + size],
            seed=seed + start,
            **options,
        )
        for start in range(0, len(right), size)
    ]


def write_key(path, gold, subjects=None):
    import pyarrow
    import pyarrow.parquet

    columns = {"answer": [int(answer) for answer in gold]}
    if subjects is not None:
        columns["subject"] = [str(subject) for subject in subjects]
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table(columns), path)
    return path
