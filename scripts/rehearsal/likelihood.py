"""llama-perplexity's logs of the ten benches, the development subset and the other builds."""

from __future__ import annotations

import math

import numpy as np
from cast import CUDA_STALE, DAMAGE, EARLIER, LAUNCH, REFERENCE, Bundle, banner
from questions import BLOCK, SHAPES, Questions, bench_files, blocks, invent, write_hub_key

from genera_numeri.formats.bench_file import encode_tasks

NOT_SHIPPED = ("winogrande", "piqa", "openbookqa")
PENDING = {("openbookqa", "root")}
DEVELOPED = (REFERENCE, "root", "XS", "S")
_Z = 1.959963984540054


def write(bundle: Bundle) -> dict[str, bytes]:
    """Returns the bench files that are listed and not shipped."""
    withheld = {}
    for bench in SHAPES:
        questions = invent(bundle, bench)
        for name, content in bench_files(bundle, questions).items():
            if bench in NOT_SHIPPED:
                withheld[f"bench/{name}"] = content
            else:
                bundle.write(f"bench/{name}", content)
        for model in DAMAGE:
            if (bench, model) not in PENDING:
                _run(bundle, questions, model, LAUNCH, f"logs/bench/{model}")
        if bench == "mmlu":
            write_hub_key(bundle, questions)
            _development(bundle, questions)
        if bench == "arc_challenge":
            _run(bundle, questions, REFERENCE, EARLIER, "logs/gguf/teacher_earlier")
            _run(bundle, questions, "S", CUDA_STALE, "logs/forge/S_cuda")
    return withheld


def _run(bundle: Bundle, questions: Questions, model: str, build: str, folder: str) -> None:
    means = questions.answers(bundle, model, build)
    layout = {"hellaswag": _hellaswag, "winogrande": _winogrande}.get(questions.bench, _choices)
    for stem, rows in blocks(bundle, questions).items():
        lines = layout(questions, means, np.arange(len(questions))[rows])
        bundle.log(f"{folder}/{stem}.log", [*banner(model, build), *lines])


def _development(bundle: Bundle, mmlu: Questions) -> None:
    """Scored in mixed order on an earlier build, and remapped to stored order."""
    stored = np.arange(bundle.size(BLOCK))
    mixed, tasks = bundle.rng("mixed").permutation(stored), mmlu.tasks()
    index = [f"{position}\t{row}\t{mmlu.subjects[row]}" for position, row in enumerate(mixed)]
    bundle.log("bench/mmlu2000_mescolato.indice.tsv", index)
    bundle.write("bench/mmlu2000_mescolato.bin", encode_tasks([tasks[row] for row in mixed]))
    for model in DEVELOPED:
        means, name = mmlu.answers(bundle, model, EARLIER), f"logs/gguf/dev/mmlu2000_{model}.log"
        bundle.log(f"{name}.mesc", [*banner(model, EARLIER), *_choices(mmlu, means, mixed)])
        estimate = f"Final estimate: {_running(mmlu, means, stored)[-1]:.4f} (remapped)"
        bundle.log(name, [*_mclp(mmlu, means, stored), estimate])


def _running(questions: Questions, means: np.ndarray, rows: np.ndarray) -> np.ndarray:
    right = means[rows].argmax(axis=1) == questions.gold[rows]
    return 100 * right.cumsum() / np.arange(1, len(rows) + 1)


def _final(running: np.ndarray) -> str:
    spread = math.sqrt(running[-1] * (100 - running[-1]) / max(len(running) - 1, 1))
    return f"{running[-1]:.4f} +/- {spread:.4f}"


def _mclp(questions: Questions, means: np.ndarray, rows: np.ndarray) -> list[str]:
    layouts = ["MCLP" + "\t%d" * 4 + "\t%.9g" * n + "\t%d" * n for n in range(means.shape[1] + 1)]
    columns = (questions.gold, means.argmax(axis=1), questions.options, means, questions.tokens)
    table = zip(*(column[rows].tolist() for column in columns), strict=True)
    return [
        layouts[n] % (index, gold, chosen, n, *scores[:n], *tokens[:n])
        for index, (gold, chosen, n, scores, tokens) in enumerate(table)
    ]


def _choices(questions: Questions, means: np.ndarray, rows: np.ndarray) -> list[str]:
    running = _running(questions, means, rows)
    pairs = zip(running.tolist(), _mclp(questions, means, rows), strict=True)
    return [
        f"multiple_choice_score: there are {len(rows)} tasks in prompt",
        f"multiple_choice_score : calculating TruthfulQA score over {len(rows)} tasks.",
        "\ntask\tacc_norm",
        *(f"{done}\t{accuracy:.8f}\n{line}" for done, (accuracy, line) in enumerate(pairs, 1)),
        f"\nFinal result: {_final(running)}",
    ]


def _hellaswag(questions: Questions, means: np.ndarray, rows: np.ndarray) -> list[str]:
    running, done = _running(questions, means, rows), np.arange(1, len(rows) + 1)
    share, z = running / 100, _Z**2 / done
    half = np.sqrt(z * (4 * share * (1 - share) + z)) / 2
    low, high = (100 * (share + z / 2 + sign * half) / (1 + z) for sign in (-1, 1))
    table = np.column_stack([done, running, low, high]).tolist()
    return [
        f"hellaswag_score : loaded {len(rows)} tasks from prompt.",
        f"hellaswag_score : selecting {len(rows)} randomized tasks.",
        "\ntask\tacc_norm\t95% confidence interval",
        *(f"{i:.0f}\t{accuracy:.8f}%\t[{a:.4f}%, {b:.4f}%]" for i, accuracy, a, b in table),
    ]


def _winogrande(questions: Questions, means: np.ndarray, rows: np.ndarray) -> list[str]:
    running = _running(questions, means, rows)
    table = np.column_stack([running, means, means.argmax(axis=1) + 1, questions.gold + 1])
    return [
        f"winogrande_score : loaded {len(rows)} tasks from prompt.",
        *(
            f"{done}\t{accuracy:.4f}\t{first:10.6f}  {second:10.6f}  {chosen:.0f}  {gold:.0f}"
            for done, (accuracy, first, second, chosen, gold) in enumerate(table.tolist(), 1)
        ),
        f"\nFinal Winogrande score({len(rows)} tasks): {_final(running)}",
    ]
