"""lm-evaluation-harness results and samples of GSM8K, IFEval and MATH-500."""

from __future__ import annotations

import json
from itertools import chain

import numpy as np
from cast import DAMAGE, NOTICE, REFERENCE, Bundle, digest, filler

MEASURED = (REFERENCE, "Q4_K_M", "M", "S", "root", "XS")
SIZES = {"gsm8k": 1_319, "ifeval": 541, "math500": 500}
_SHOTS = {"gsm8k": 5, "ifeval": 0, "math500": 4}
_STAMP = "2026-01-02T03-04-05.000000"
_GENERATION = {"until": ["Question:"], "do_sample": False, "temperature": 0.0, "max_gen_toks": 1024}

Scores = dict[str, dict[str, list]]
"""By filter and metric, one for each question."""


def write(bundle: Bundle) -> None:
    for task, n in SIZES.items():
        questions = [_question(task, row) for row in range(bundle.size(n))]
        for model in MEASURED:
            scores, folder = _scores(bundle, task, model), f"logs/bench/{model}/{task}"
            bundle.write(f"{folder}/samples_{task}_{_STAMP}.jsonl", _samples(questions, scores))
            results = _results(task, model, len(questions), scores)
            bundle.write(f"{folder}/results_{_STAMP}.json", json.dumps(results, indent=2))


def _question(task: str, row: int) -> dict:
    doc = {"question": filler(f"{task} question {row}", 240), "answer": filler("solution", 290)}
    examples = [filler(f"example {shot}", 540) for shot in range(_SHOTS[task])]
    prompt = "\n\n".join([*examples, f"Question: {doc['question']}\nAnswer:"])
    return {
        "doc_id": row,
        "doc": doc,
        "target": doc["answer"],
        "arguments": {"gen_args_0": {"arg_0": prompt, "arg_1": _GENERATION}},
        "resps": [[filler("response", 400 if task == "gsm8k" else 1_400)]],
        "filtered_resps": ["synthetic"],
        "doc_hash": digest(json.dumps(doc, indent=2, ensure_ascii=False)),
        "prompt_hash": digest(prompt),
        "target_hash": digest(doc["answer"]),
    }


def _scores(bundle: Bundle, task: str, model: str) -> Scores:
    n, most = bundle.size(SIZES[task]), 3
    ease = bundle.rng(task).normal(0.4 if task == "math500" else 1.4, 1, (n, most))
    merit = ease - DAMAGE[model] / 3 + bundle.rng(task, model).normal(0, 0.4, (n, most))
    if task != "ifeval":
        filters = {"strict-match": 0, "flexible-extract": -0.1} if task == "gsm8k" else {"none": 0}
        return {
            name: {"exact_match": (merit[:, 0] > bar).astype(float).tolist()}
            for name, bar in filters.items()
        }
    counts, metrics = bundle.rng(task, "instructions").choice([1, 1, 1, 2, 2, most], n), {}
    for kind, bar in (("strict", 0), ("loose", -0.2)):
        followed = [row[:count] for row, count in zip((merit > bar).tolist(), counts, strict=True)]
        metrics[f"prompt_level_{kind}_acc"] = [all(row) for row in followed]
        metrics[f"inst_level_{kind}_acc"] = followed
    return {"none": metrics}


def _samples(questions: list[dict], scores: Scores) -> str:
    rows = (
        question
        | {"filter": name, "metrics": list(metrics)}
        | {metric: column[row] for metric, column in metrics.items()}
        for name, metrics in scores.items()
        for row, question in enumerate(questions)
    )
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def _results(task: str, model: str, n: int, scores: Scores) -> dict:
    figures: dict = {"alias": task}
    for name, metrics in scores.items():
        for metric, column in metrics.items():
            nested = isinstance(column[0], list)
            values = np.array(list(chain(*column)) if nested else column, dtype=float)
            figures[f"{metric},{name}"] = values.mean()
            figures[f"{metric}_stderr,{name}"] = "N/A" if nested else values.std(ddof=1) / n**0.5
    settings = {"num_fewshot": _SHOTS[task], "generation_kwargs": _GENERATION}
    return {
        "notice": NOTICE,
        "results": {task: figures},
        "configs": {task: {"task": task, "output_type": "generate_until", **settings}},
        "versions": {task: 1},
        "n-shot": {task: _SHOTS[task]},
        "n-samples": {task: {"original": n, "effective": n}},
        "config": {"model": "local-completions", "model_args": {"model": model}, "limit": None},
        "model_name": f"synthetic-{model}",
    }
