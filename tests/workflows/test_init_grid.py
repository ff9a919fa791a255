"""Drafts of folders with several base models, methods and seeds."""

import itertools
import json
import shutil
import statistics

import pytest

from genera_numeri.config.parse import tomllib
from genera_numeri.workflows.init import init
from tests import grids, studies, synthetic
from tests.conftest import ROOT
from tests.formats.lmeval import logs
from tests.grids import TASKS, score

BASES, METHODS = ("Llama-3-8B", "Qwen2.5_7B-Base"), ("awq", "smooth_quant")


def computed(folder, **options):
    draft = init(folder, **options)
    studies.edit(folder / "numbers.toml", "resamples = 10000", "resamples = 50")
    made = studies.ledger(folder)
    assert not studies.errors(made.findings)
    return draft, made


def model_of(draft, base, method):
    """The one model that has the base's name, and the method's or for a baseline none."""
    (name,) = [
        name
        for name in draft.plan.models
        if base in name and (method in name if method else not any(m in name for m in METHODS))
    ]
    return name


LAYOUTS = [
    ("results/{base}/{method}-w4/seed{seed}", "results/{base}/fp16"),
    ("{base}/{method}/seed_{seed}/{task}", "{base}/baseline/{task}"),
    ("runs/{base}-{method}-s{seed}", "runs/{base}"),
    ("{base}_{method}_{seed}.json", "{base}.json"),
    ("model={base},method={method},seed={seed}/r.json", "model={base},method=fp16/r.json"),
    ("{method}/{base}/{seed}", "baselines/{base}"),
    ("evals/{base}_{method}_seed{seed}.json", "evals/{base}_bf16.json"),
    ("evals/{task}/{base}/{method}_run{seed}.json", "evals/{task}/{base}/stock.json"),
    ("{base}/{method}_{task}_seed={seed}.json", "{base}/base_{task}.json"),
    ("r/{base}/{method}/seed{seed}/org__{base}-{method}-{seed}", "r/{base}/fp16/seed0/org__{base}"),
    ("seed{seed}/{base}__{method}/results.json", "full_precision/{base}/results.json"),
    ("evals/{base}-{method}-4bit-{seed}.json", "evals/{base}-base.json"),
    ("evals/{base}.{method}.run{seed}.json", "evals/{base}.fp16.json"),
    ("r/{base}/{method}/results_2025-01-0{seed}T03-04-05.json", "r/{base}/results.json"),
]


@pytest.mark.parametrize(("pattern", "baseline"), LAYOUTS)
def test_means_deviations_averages_and_differences(tmp_path, pattern, baseline):
    seeds = (1, 2, 3)
    grids.write_grid(tmp_path, pattern, baseline, bases=BASES, methods=METHODS, seeds=seeds)
    draft, made = computed(tmp_path)
    assert len(draft.plan.models) == 6 and draft.plan.grid.repeats == "seeds"
    assert len((tmp_path / "numbers.toml").read_text().splitlines()) < 45
    assert [f.message for f in made.findings if f.severity == "warning"] == []
    for base in BASES:
        reference = model_of(draft, base, None)
        plain = statistics.mean(score(base, "fp16", None, task) for task in TASKS)
        for method in METHODS:
            model = model_of(draft, base, method)
            piqa = [score(base, method, seed, "piqa") for seed in seeds]
            means = [statistics.mean(score(base, method, s, t) for t in TASKS) for s in seeds]
            expected = {
                f"piqa.{model}.acc": statistics.mean(piqa),
                f"piqa.{model}.sd": statistics.stdev(piqa),
                f"average.{model}.mean": statistics.mean(means),
                f"average.{model}.sd": statistics.stdev(means),
                f"average.{model}.vs.{reference}.diff": statistics.mean(means) - plain,
            }
            assert {key: made[key].value for key in expected} == pytest.approx(expected)


def test_the_drafted_tables_show_it_and_a_card_gets_no_paper(tmp_path, cli):
    grids.write_grid(tmp_path, samples=False)
    (tmp_path / "README.md").write_text("# A card\n")
    outcomes = [cli(command, tmp_path) for command in ("init", "numbers", "seal", "verify")]
    assert [outcome.code for outcome in outcomes] == [0, 0, 0, 0]
    said = "".join(outcome.out + outcome.err for outcome in outcomes).replace(str(tmp_path), "")
    assert 'Repeats: seeds (a guess, since the paths say "seed")' in said
    assert not [*tmp_path.glob("paper"), *tmp_path.rglob("*.tex")]
    assert [word for word in ("latex", ".tex", "macro", "paper") if word in said.lower()] == []
    runs = [score("qwen", "awq", seed, "arc") for seed in grids.SEEDS]
    mean, sd = statistics.mean(runs), statistics.stdev(runs)
    scores, pairs = ((tmp_path / f"out/tables/{n}.tsv").read_text() for n in ("scores", "pairs"))
    assert "\taverage" in scores and f"qwen\tawq-w4\t{mean:.2f} ± {sd:.2f}\t" in scores
    ours = statistics.mean(score("qwen", "gptq", s, task) for s in grids.SEEDS for task in TASKS)
    baseline = statistics.mean(score("qwen", "fp16", None, task) for task in TASKS)
    assert scores.endswith(f"\t{ours - baseline:+.2f}\n")
    assert f"arc\tqwen_awq-w4\tqwen_fp16\t{mean - score('qwen', 'fp16', None, 'arc'):+.2f}" in pairs


def test_a_study_that_has_had_macros_keeps_them(tmp_path, cli):
    grids.write_grid(tmp_path, samples=False)
    (tmp_path / "README.md").write_text("# A card\n")
    init(tmp_path)
    studies.edit(tmp_path / "numbers.toml", "card_only = true", "")
    assert cli("numbers", tmp_path).code == 0
    assert (tmp_path / "out/numbers_final.tex").exists()
    assert not init(tmp_path, force=True).plan.card_only


def test_engine_logs_make_a_grid_too(tmp_path):
    for row, name in enumerate(["f16", "awq_seed0", "awq_seed1", "rtn_seed0", "rtn_seed1"]):
        for more, base in enumerate(("llama", "qwen")):
            for bench, n in ("piqa", 40), ("arc", 50):
                right = synthetic.outcomes(n, 30 - row - 5 * more, row)
                synthetic.write_log(
                    tmp_path / f"{base}/{name}_{bench}.log", right, seed=row + 9 * more
                )
    _, made = computed(tmp_path)
    assert made["piqa.qwen_awq.vs.qwen_f16.diff"].value == pytest.approx(-100 * 1.5 / 40)


def test_samples_are_guessed_by_their_name(tmp_path):
    grids.write_grid(tmp_path, "r/{base}/{method}/sample{seed}", "r/{base}/fp16")
    draft, made = computed(tmp_path)
    assert draft.plan.grid.repeats == "samples" and "piqa.qwen_awq.pass@3" in made


@pytest.mark.parametrize(
    "names", [("r8", "r16"), ("w/2", "w/3", "w/4"), ("step_1", "step_2", "step_3")]
)
def test_other_numbers_are_no_repeats(tmp_path, names):
    grids.write_grid(
        tmp_path, "r/{base}/{method}", "r/{base}/fp16", False, methods=names, seeds=[0]
    )
    draft, _ = computed(tmp_path)
    assert draft.plan.grid.repeats is None and len(draft.plan.references) == 2 * len(names)
    assert all(model[:4] == reference[:4] for model, reference in draft.plan.references.items())


def test_a_broken_seed_is_left_out_and_reported(tmp_path):
    grids.write_grid(tmp_path, samples=False)
    (broken,) = (tmp_path / "results/qwen/awq-w4/seed1").iterdir()
    broken.write_text(broken.read_text()[:200])
    _, made = computed(tmp_path)
    assert made["piqa.qwen_awq-w4.repeats"].value == 2
    assert "grid-hole" in {finding.code for finding in made.findings}


def test_a_base_without_a_baseline_is_not_compared_with_another(tmp_path):
    grids.write_grid(tmp_path, samples=False, bases=("llama", "qwen", "phi"))
    shutil.rmtree(tmp_path / "results/phi/fp16")
    draft, _ = computed(tmp_path)
    assert len(draft.plan.models) == 8 and draft.plan.reference is None
    assert {model.partition("_")[0] for model in draft.plan.references} == {"llama", "qwen"}


@pytest.mark.parametrize(("name", "references"), [("awq", 2), ("qwen_fp16", 1)])
def test_the_reference_can_be_named(tmp_path, name, references):
    grids.write_grid(tmp_path, "r/{base}/{method}/seed{seed}", "r/{base}/fp16", samples=False)
    _, made = computed(tmp_path, reference=name)
    found = {number.address.versus for number in made.numbers.values()} - {None}
    assert len(found) == references and all(name in model for model in found)


@pytest.mark.parametrize("path", ["{m}/{n}shot.json", "{m}/results_2025-01-1{n}T03-04-05.json"])
def test_shot_counts_stay_apart(tmp_path, path):
    for model, n in (
        ("a/fp16", 0),
        ("a/awq", 0),
        ("a/fp16", 5),
        ("a/awq", 5),
        ("b/fp16", 0),
        ("b/awq", 5),
        ("b/awq", 0),
    ):
        grids.write_run(tmp_path / "r" / path.format(m=model, n=n), (model, "", n), num_fewshot=n)
    _, made = computed(tmp_path)
    assert made["piqa_5shot.a_awq.acc"].value == pytest.approx(score("a/awq", "", 5, "piqa"))
    assert (
        "piqa_0shot.b_awq.vs.b_fp16.diff" in made and "piqa_5shot.b_awq.vs.b_fp16.diff" not in made
    )


@pytest.mark.parametrize("samples", [True, False])
def test_subjects_are_gathered_into_one_bench(tmp_path, samples):
    tasks = [f"mmlu_{subject}" for subject in ("anatomy", "law", "virology")]
    for model in "fp16", "awq":
        grids.write_run(tmp_path / model, ("x", model, 0), samples, tasks)
    draft, made = computed(tmp_path)
    assert [bench.name for bench in draft.plan.benches] == ["mmlu"]
    expected = statistics.mean(score("x", "awq", 0, task) for task in tasks)
    assert made["mmlu.awq.acc"].value == pytest.approx(expected)
    assert made["mmlu.n"].value == 3 * grids.N
    shutil.rmtree(tmp_path / "awq")
    grids.write_run(tmp_path / "awq", ("x", "awq", 0), samples, tasks[:2])
    assert studies.errors(studies.ledger(tmp_path).findings)


def test_job_records_are_carried_over(tmp_path):
    for model in "Q8_0", "Q2_K":
        shutil.copytree(ROOT / "logs" / model, tmp_path / model)
    init(tmp_path)
    drafted, own = (
        tomllib.loads((f / "numbers.toml").read_text("utf-8")) for f in (tmp_path, ROOT)
    )
    job = json.loads((tmp_path / "Q2_K/piqa.log.job.json").read_text())["weights"][0]
    assert drafted["models"]["Q2_K"] == {"file": job["name"], "sha256": job["sha256"]}
    assert "run" not in drafted["benches"]["quiz_server"]
    for name in "piqa", "mmluval", "quiz", "kl", "speed":
        assert drafted["benches"][name]["run"].items() >= own["benches"][name]["run"].items()
    inputs = [drafted["benches"][name]["inputs"] for name in ("piqa", "mmluval", "kl")]
    assert inputs == ["piqa.bin", "mmluval_*.bin", "text.txt"]


def compared(made):
    pairs = ((number.address.model, number.address.versus) for number in made.numbers.values())
    return {pair for pair in pairs if pair[1]}


@pytest.mark.parametrize("reference", [None, "fp16"])
@pytest.mark.parametrize("seeds", [(0,), (0, 1, 2)])
@pytest.mark.parametrize("more", [(), ("w4-kv-int4",)])
def test_a_method_with_the_word_of_the_baseline_is_no_reference(tmp_path, reference, seeds, more):
    methods = ("w4-kv-fp16", "w4-kv-int8", *more)
    pattern = "{base}-{method}" + "-seed{seed}" * (len(seeds) > 1)
    grids.write_grid(tmp_path, pattern, "{base}-fp16", False, methods=methods, seeds=seeds)
    _, made = computed(tmp_path, reference=reference)
    assert compared(made) == {(f"{b}-{m}", f"{b}-fp16") for b in grids.BASES for m in methods}
    ours = statistics.mean(score("qwen", "w4-kv-fp16", seed, "arc") for seed in seeds)
    expected = ours - score("qwen", "fp16", None, "arc")
    assert made["arc.qwen-w4-kv-fp16.vs.qwen-fp16.diff"].value == pytest.approx(expected)


def test_a_base_whose_name_extends_another_keeps_its_reference(tmp_path):
    bases = ("llama", "llama-chat", "qwen", "qwen-chat")
    grids.write_grid(tmp_path, "{base}-{method}", "{base}-fp16", False, bases, ["awq"], [0])
    for base in "llama", "qwen":
        shutil.rmtree(tmp_path / f"{base}-awq")
    _, made = computed(tmp_path)
    assert compared(made) == {(f"{b}-chat-awq", f"{b}-chat-fp16") for b in ("llama", "qwen")}


@pytest.mark.parametrize("pattern", ["{b}/{m}/seed{s}", "{m}/{b}/seed{s}", "{b}-{m}"])
@pytest.mark.parametrize("absent", [None, ("qwen", "ppo")])
def test_bases_with_no_baseline_are_not_compared_until_one_is_named(tmp_path, pattern, absent):
    for b, m, s in itertools.product(grids.BASES, ("sft", "dpo", "ppo"), (0, 1)):
        if (b, m) != absent:
            grids.write_run(tmp_path / pattern.format(b=b, m=m, s=s), (b, m, s), samples=False)
    draft, made = computed(tmp_path)
    assert not compared(made) and "--reference" in draft.findings[0].remedy
    pairs = compared(computed(tmp_path, reference="sft", force=True)[1])
    assert len(pairs) == 4 - bool(absent)
    assert all("sft" in b and ("qwen" in a) == ("qwen" in b) for a, b in pairs)


def test_bases_that_give_one_macro_are_renamed_and_keep_their_labels(tmp_path, cli):
    grids.write_grid(tmp_path, samples=False, bases=("opt-1.3b", "opt-13b"))
    draft, made = computed(tmp_path)
    assert len(draft.plan.models) == 6
    for base, name in ("opt-1.3b", "opt-1p3b"), ("opt-13b", "opt-13b"):
        ours = statistics.mean(score(base, "awq", seed, "arc") for seed in grids.SEEDS)
        found = made[f"arc.{name}_awq-w4.vs.{name}_fp16.diff"].value
        assert found == pytest.approx(ours - score(base, "fp16", None, "arc"))
    assert cli("numbers", tmp_path).code == 0
    scores = (tmp_path / "out/tables/scores.tsv").read_text()
    assert "opt-1.3b\t" in scores and "1p3b" not in scores


@pytest.mark.parametrize("seeds", [(0,), (0, 1)])
def test_a_grid_that_is_dropped_is_reported(tmp_path, seeds):
    pattern = "{base}/{method}" + "/seed{seed}" * (len(seeds) > 1)
    # x + y1 and xy + 1 run together.
    grids.write_grid(tmp_path, pattern, "{base}/fp16", False, ("x", "xy"), ("y1", "1"), seeds)
    draft, _ = computed(tmp_path)
    (said,) = [f.message for f in draft.findings if "grid" in f.message]
    assert draft.plan.grid is None and "same macro" in said


@pytest.mark.parametrize("samples", [True, False])
def test_the_average_takes_the_first_filter_of_a_task(tmp_path, samples):
    filters = ("strict-match", "flexible-extract")
    for model in "fp16", "awq":
        (folder := tmp_path / model).mkdir()
        piqa, gsm8k, rows = grids.outcomes("x", model, 0, "piqa"), {}, []
        for name in filters:
            gsm8k |= logs.numbers(grids.outcomes("x", model, 0, name), name)
            rows += logs.rows(grids.outcomes("x", model, 0, name), name)
        sizes = logs.sizes(piqa=grids.N, gsm8k=grids.N)
        logs.write_results(folder, {"piqa": logs.numbers(piqa), "gsm8k": gsm8k}, **sizes)
        if samples:
            logs.write_samples(folder, logs.rows(piqa), "piqa")
            logs.write_samples(folder, rows, "gsm8k")
    _, made = computed(tmp_path)
    expected = statistics.mean(score("x", "awq", 0, name) for name in ("piqa", "strict-match"))
    assert made["average.awq.mean"].value == pytest.approx(expected)


def write_limited(folder, samples, tasks):
    right, stamp = [1.0] * 9 + [0.0], "2031-01-01T00-00-00.000001"
    sizes = {"n-samples": {task: {"original": grids.N, "effective": 10} for task in tasks}}
    results = dict.fromkeys(tasks, logs.numbers(right))
    config = {"limit": 10, "random_seed": 0, "model_args": "pretrained=qwen"}
    logs.write_results(folder, results, stamp, config=config, **sizes)
    for task in tasks if samples else ():
        logs.write_samples(folder, logs.rows(right), task, stamp)


@pytest.mark.parametrize("samples", [True, False])
@pytest.mark.parametrize("tasks", [TASKS, ("piqa",), ("piqa", "boolq")])
def test_a_partial_rerun_beside_a_complete_run_is_left_out(tmp_path, samples, tasks):
    for base, method in itertools.product(grids.BASES, ("fp16", "awq")):
        grids.write_run(tmp_path / base / method, (base, method, 0), samples, limit=None)
    write_limited(tmp_path / "qwen/awq", samples, tasks)
    draft, made = computed(tmp_path)
    assert {bench.name for bench in draft.plan.benches} == {*TASKS, *tasks}
    assert draft.plan.grid or "boolq" in tasks
    assert made["piqa.qwen_awq.acc"].value == pytest.approx(score("qwen", "awq", 0, "piqa"))
    assert "2031" in next(f.file for f in draft.findings if "complete run" in f.message)
