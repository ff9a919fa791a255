import math
import shutil
import statistics

import numpy as np
import pytest
from scipy import stats

from genera_numeri.findings import InputError
from genera_numeri.study.study import open_study
from genera_numeri.study.templates import Template
from tests import grids
from tests.grids import SEEDS, outcomes, score
from tests.studies import edit, ledger

PATHS = 'paths = ["results/{base}/{method=fp16}", "results/{base}/{method}-w{bits}/seed{repeat}"]'


def study(folder, grid="", bench="", kind='repeats = "seeds"', paths=PATHS, **layout):
    if not (folder / "results").exists():
        grids.write_grid(folder, **layout)
    (folder / "numbers.toml").write_text(
        f'format = 1\nbootstrap.resamples = 200\n[grid]\n{paths}\nreference.method = "fp16"\n'
        f'{kind}\n{grid}\n[benches.piqa]\ntask = "piqa"\n{bench}\n'
    )
    return folder


def said(folder, *severities):
    try:
        findings = ledger(folder).findings
    except InputError as failure:
        findings = failure.findings
    return [(f.code, f.message) for f in findings if f.severity in (severities or ["error"])]


def number(made, model, stat, versus=None, metric="acc"):
    (found,) = {
        n.value
        for n in made.numbers.values()
        if (key := n.address).scope.name == "piqa" and not key.scope.slices
        if (key.model, key.versus, key.metric, key.stat) == (model, versus, metric, stat)
    }
    return found


@pytest.mark.parametrize(
    ("pattern", "path", "found"),
    [
        ("{base}-{method}", "llama-3-8b-awq", {"base": "llama-3-8b", "method": "awq"}),
        ("{base}-{method=awq|s-awq}", "x-s-awq", {"base": "x-s", "method": "awq"}),
        ("{base}/{base}_{m}", "a_b/a_b_c_d", {"base": "a_b", "m": "c_d"}),
        ("{base}/{base}_{m}", "a/b_c", None),
        ("r/**/{m}*.json", "r/x/y/a.json", {"m": "a"}),
        ("r/**/{m}.json", "r/a.json", {"m": "a"}),
        ("run [1]/{m}", "run [1]/a", {"m": "a"}),
        ("w{bits}", "w", None),
        ("{a}_{b}_{c}_{d}_{e}_{f}_{g}_{h}_{i}_{j}x", "_" * 250, None),
    ],
)
def test_a_template_splits_a_path(pattern, path, found):
    assert Template.of(pattern).match(path.split("/")) == found


@pytest.mark.parametrize("samples", [True, False])
def test_seeds_are_compared_with_the_baseline_of_their_group(tmp_path, samples):
    made = ledger(study(tmp_path, samples=samples))
    assert not [f for f in made.findings if f.severity != "note"]
    for base in grids.BASES:
        runs = [score(base, "awq", seed, "piqa") for seed in SEEDS]
        model, reference = f"{base}_awq_4", f"{base}_fp16"
        test = stats.ttest_1samp(np.array(runs) - score(base, "fp16", None, "piqa"), 0)
        assert number(made, model, None) == pytest.approx(statistics.mean(runs))
        assert number(made, model, "sd") == pytest.approx(statistics.stdev(runs))
        assert number(made, model, "repeats") == 3
        assert made[f"piqa.repeat.1.{model}.acc"].value == pytest.approx(runs[1])
        ends = [number(made, model, f"diff_{end}", reference) for end in ("lo", "hi")]
        assert ends == pytest.approx(list(test.confidence_interval()))
        assert number(made, model, "p", reference) == pytest.approx(test.pvalue)
    pairs = {(n.address.model, n.address.versus) for n in made.numbers.values() if n.address.versus}
    assert pairs == {(f"{b}_{m}_4", f"{b}_fp16") for b in grids.BASES for m in grids.METHODS}


def test_two_models_with_seeds_get_welch_and_a_gate(tmp_path):
    more = 'pairs = [["llama_awq_4", "llama_gptq_4"]]\nmax_loss = 50\nsubsets.head = "0:20"'
    made = ledger(study(tmp_path, bench=more))
    for scope, n in ("piqa", grids.N), ("piqa.head", 20):
        a, b = (
            [100 * np.mean(outcomes("llama", method, seed, "piqa")[:n]) for seed in SEEDS]
            for method in grids.METHODS
        )
        low = stats.ttest_ind(a, b, equal_var=False).confidence_interval().low
        assert made[f"{scope}.llama_awq_4.vs.llama_gptq_4.diff_lo"].value == pytest.approx(low)
    assert made["piqa.llama_awq_4.vs.llama_gptq_4.gate"].value == "passed"


def test_samples_are_averaged_by_question(tmp_path):
    made = ledger(study(tmp_path, kind='repeats = "samples"', bench="pass_at = [2]"))
    right = np.sum([outcomes("qwen", "awq", seed, "piqa") for seed in SEEDS], axis=0)
    assert made["piqa.n"].value == grids.N
    assert made["piqa.qwen_awq_4.acc"].value == pytest.approx(100 * right.mean() / 3)
    assert made["piqa.qwen_awq_4.se"].value == pytest.approx(100 * stats.sem(right / 3))
    exact = [1 - math.comb(3 - int(c), 2) / 3 for c in right]
    assert made["piqa.qwen_awq_4.pass@2"].value == pytest.approx(100 * np.mean(exact))
    assert made["piqa.qwen_awq_4.vs.qwen_fp16.diff_lo"].resampling
    assert "piqa.qwen_fp16.pass@2" not in made


def test_a_seed_without_samples_still_counts(tmp_path):
    study(tmp_path)
    for path in (tmp_path / "results/qwen/awq-w4/seed1").glob("samples*"):
        path.unlink()
    runs = [score("qwen", "awq", seed, "piqa") for seed in SEEDS]
    assert number(ledger(tmp_path), "qwen_awq_4", "sd") == pytest.approx(statistics.stdev(runs))


def test_repeats_need_no_grid(tmp_path):
    grids.write_grid(tmp_path)
    (tmp_path / "numbers.toml").write_text(
        'format = 1\n[models.awq-w4]\n[benches.piqa]\ntask = "piqa"\nrepeats = "seeds"\n'
        'logs = "results/qwen/{model}/seed{repeat}"'
    )
    assert number(ledger(tmp_path), "awq-w4", "repeats") == 3


def test_models_are_renamed_labelled_ordered_and_left_out(tmp_path):
    grid = """name = "{base}-{method}-w{bits}"
rename.base = { qwen = "q" }
levels.base = { q = "Qwen", llama = "Llama" }
levels.method = ["gptq", "fp16", "awq"]
without = ["llama-a*"]
file = "{base}-{method}.gguf"
[models.q-awq-w4]
label = "Ours"
"""
    made = open_study(study(tmp_path, grid))
    names = ["q-gptq-w4", "q-fp16", "q-awq-w4", "llama-gptq-w4", "llama-fp16"]
    assert list(made.config.models) == names
    assert [made.label(name) for name in names[:3]] == ["Qwen gptq 4", "Qwen fp16", "Ours"]
    assert made.config.models["q-awq-w4"].factors == {"base": "q", "method": "awq", "bits": "4"}
    assert made.config.models["q-awq-w4"].file == "q-awq.gguf"
    assert made.reference_of("piqa", "q-awq-w4") == "q-fp16"
    assert made.levels("method") == ["gptq", "fp16", "awq"]
    assert not made.grid.findings


def test_factors_come_from_fields_and_a_filter_picks_among_reruns(tmp_path):
    runs = [
        ("fp16", {}),
        ("awq", {"window": 128}),
        ("awq", {"window": 128}),
        ("awq", {"window": 8}),
    ]
    for stamp, (method, more) in enumerate(runs, 8):
        run = ("llama", method, stamp)
        grids.write_run(tmp_path / f"results/{stamp}.json", run, method=method, **more)
    grid = 'fields = { base = "model", method = "/config/method" }\n'
    grid += 'where = { "/config/window" = 128 }\n'
    paths = 'paths = "results/*.json"'
    assert said(study(tmp_path, grid, paths=paths)) == [
        ("grid-ambiguous", "llama_awq has several logs of one run: results/9.json, results/10.json")
    ]
    for which, stamp in ("first", 9), ("last", 10):
        made = ledger(study(tmp_path, f'{grid}reruns = "{which}"', paths=paths))
        assert made["piqa.llama_awq.acc"].value == pytest.approx(
            score("llama", "awq", stamp, "piqa")
        )
    study(tmp_path, grid.replace("window", "windwo"), paths=paths)
    assert said(tmp_path) == [("config-invalid", "no log has the field '/config/windwo'")]


@pytest.mark.parametrize(
    ("gone", "grid", "code", "message"),
    [
        ("qwen/awq-w4", "", "grid-hole", "the grid has no log of qwen_awq_4"),
        (
            "qwen/awq-w4/seed1",
            "",
            "grid-hole",
            "on piqa llama_awq_4 has the repeats 0, 1, 2, but qwen_awq_4 has only 0, 2",
        ),
        (
            "qwen/fp16",
            "",
            "grid-reference",
            "the group of qwen_awq_4, qwen_gptq_4 has no reference",
        ),
        (
            "qwen",
            'levels.base = ["llama", "qwen"]',
            "grid-hole",
            "no log of the grid has base = qwen",
        ),
    ],
)
def test_a_hole_is_reported(tmp_path, gone, grid, code, message):
    study(tmp_path, grid, samples=False)
    shutil.rmtree(tmp_path / "results" / gone)
    assert said(tmp_path, "error", "warning") == [(code, message)]


def test_a_group_is_never_compared_with_the_reference_of_another(tmp_path):
    study(tmp_path, samples=False)
    shutil.rmtree(tmp_path / "results/qwen/fp16")
    edit(tmp_path / "numbers.toml", "[grid]", 'reference = "llama_fp16"\n[grid]')
    assert [code for code, _ in said(tmp_path)] == ["grid-reference"]


def test_a_pending_hole_keeps_its_factors_and_its_reference(tmp_path):
    study(tmp_path, bench='pending = ["qwen_awq_4"]')
    shutil.rmtree(tmp_path / "results/qwen/awq-w4")
    made = ledger(tmp_path)
    assert made["piqa.qwen_awq_4.vs.qwen_fp16.diff"].pending and made["piqa.qwen_awq_4.sd"].pending
    assert "grid-hole" not in {finding.code for finding in made.findings}


def test_one_log_is_not_two_repeats(tmp_path):
    study(tmp_path)
    shutil.rmtree(seed := tmp_path / "results/qwen/awq-w4/seed1")
    seed.symlink_to("seed0")
    message = "this one log is read as that of qwen_awq_4 (repeat 0) and of qwen_awq_4 (repeat 1)"
    assert said(tmp_path) == [("same-log", message)]


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"kind": ""}, "repeats-undeclared"),
        ({"bench": "pass_at = [2]"}, "config-invalid"),
        ({"grid": 'name = "{base}"'}, "grid-ambiguous"),
        ({"grid": 'levels.bsae = ["x"]'}, "config-invalid"),
        ({"grid": f"levels.bits = {list(range(2001))}"}, "config-invalid"),
        ({"grid": "group = []"}, "grid-reference"),
        ({"paths": 'paths = "../{method}"'}, "path-refused"),
        ({"paths": 'paths = "{method}/../../x"'}, "path-refused"),
        ({"paths": 'paths = "nowhere/{method}"'}, "grid-empty"),
        ({"paths": f'paths = "{{method}}{"/*" * 16}"'}, "config-invalid"),
    ],
)
def test_a_faulty_grid_is_refused(tmp_path, fields, code):
    assert {found for found, _ in said(study(tmp_path, samples=False, **fields))} == {code}


def test_a_sealed_grid_verifies_and_misses_a_whole_group(tmp_path, cli):
    study(tmp_path)
    assert cli("numbers", tmp_path).code == cli("seal", tmp_path).code == 0
    assert cli("verify", tmp_path).code == 0
    assert "seed2" in cli("explain", "piqa.qwen_awq_4.sd", "--study", tmp_path).out
    assert cli("report", tmp_path, "--out", tmp_path.parent / "grid.html").code == 0
    shutil.rmtree(tmp_path / "results/qwen")
    assert cli("verify", tmp_path).code == 1
    assert {code for code, _ in said(tmp_path, "warning")} == {"grid-hole"}


@pytest.mark.parametrize("where", ["grid", "bench"])
@pytest.mark.parametrize(("pattern", "warnings"), [("*awq*", 0), ("*awk*", 1), ("awq", 1)])
def test_a_without_that_fits_nothing_is_reported(tmp_path, where, pattern, warnings):
    found = said(study(tmp_path, **{where: f'without = ["{pattern}"]'}), "warning", "error")
    assert [code for code, message in found if pattern in message] == ["field-unused"] * warnings


def test_a_without_may_name_a_hole(tmp_path):
    base = next(iter(grids.BASES))
    study(tmp_path, grid=f'without = ["{base}_awq_4"]')
    shutil.rmtree(tmp_path / "results" / base / "awq-w4")
    assert not said(tmp_path, "warning", "error")


def test_without_also_applies_to_listed_models(tmp_path):
    base = next(iter(grids.BASES))
    bench = f'models = ["{base}_fp16", "{base}_awq_4"]\nwithout = ["*awq*"]'
    assert open_study(study(tmp_path, bench=bench)).bench_models("piqa") == [f"{base}_fp16"]


def test_pass_at_k_of_single_runs_is_reported(tmp_path):
    paths = 'paths = ["results/{base}/{method=fp16}", "results/{base}/{method}-w{bits}/seed%s"]'
    bench = 'pass_at = [2]\nmetrics = ["pass@2"]'
    study(tmp_path, bench=bench, kind='repeats = "samples"', paths=paths % SEEDS[0])
    assert [code for code, _ in said(tmp_path, "warning", "error")] == ["pass-at-undefined"]


@pytest.mark.parametrize("samples", [True, False])
def test_a_loss_over_seeds_is_reported_with_or_without_samples(tmp_path, samples):
    study(tmp_path, bench="max_loss = 1", samples=samples, seeds=range(8), bases=["llama"])
    assert "limit-exceeded" in [code for code, _ in said(tmp_path, "warning")]


def test_a_loss_over_seeds_is_not_hidden_by_a_later_metric(tmp_path):
    for name, right in {"fp16": 50, "q/seed0": 20, "q/seed1": 21, "q/seed2": 22}.items():
        (path := tmp_path / f"{name}.csv").parent.mkdir(exist_ok=True)
        steady = 40 + right % 2
        rows = (f"{n},{int(n < right)},{int(n < steady)}\n" for n in range(60))
        path.write_text("id,correct,acc\n" + "".join(rows))
    (tmp_path / "numbers.toml").write_text(
        'format = 1\n[grid]\npaths = ["{method=fp16}.csv", "{method}/seed{repeat}.csv"]\n'
        'reference.method = "fp16"\nrepeats = "seeds"\n[benches.quiz]\nn = 60\nmax_loss = 10'
    )
    assert ledger(tmp_path)["quiz.q.vs.fp16.acc.gate"].value == "passed"
    assert ("limit-exceeded", "beyond `max_loss`: quiz.q.vs.fp16.gate") in said(tmp_path, "warning")


def test_a_pair_across_groups_is_checked_like_any_other(tmp_path):
    for base, shots in ("llama", 0), ("qwen", 5):
        for method in ("fp16", "awq"):
            path = tmp_path / "results" / base / method
            grids.write_run(path, (base, method, None))
            (results,) = path.glob("results*")
            edit(results, '"versions"', f'"n-shot": {{"piqa": {shots}}}, "versions"')
    paths = 'paths = "results/{base}/{method}"'
    assert "protocol-differs" not in dict(said(study(tmp_path, paths=paths, kind=""), "warning"))
    study(tmp_path, paths=paths, kind="", bench='pairs = [["qwen_awq", "llama_awq"]]')
    assert "num_fewshot is 5" in dict(said(tmp_path, "warning"))["protocol-differs"]


def test_verify_counts_every_repeat_and_takes_no_average_for_a_log(tmp_path, cli):
    study(tmp_path, bench='[benches.arc]\ntask = "arc"\n[suites.avg]\nbenches = ["arc", "piqa"]')
    assert cli("seal", tmp_path).code == 0
    said = cli("verify", tmp_path, "--json").json
    # Two bases, each with a baseline and two methods of three seeds.
    assert "14 runs, each log against itself" in said["checked"]
    filing = [line for line in said["unchecked"] if "right model" in line]
    assert ["piqa (" in line and "avg" not in line for line in filing] == [True]
