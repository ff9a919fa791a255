"""Suites, in a study and at the end of `compare`."""

import itertools
import shutil

import numpy as np
import pytest
from scipy import stats

from tests import studies, synthetic
from tests.conftest import ROOT
from tests.formats.lmeval import logs

SMOLLM2 = ROOT / "tests/data/smollm2/logs"
REAL = """\
format = 1
reference = "Q8_0"
[models.Q8_0]
[models.Q2_K]
[benches.piqa]
logs = "logs/{model}/piqa.log"
[benches.arc]
logs = "logs/{model}/arc_challenge.log"
[benches.mmlu]
logs = "logs/{model}/mmluval_*.log"
"""
SUITES = """\
[suites.avg]
benches = ["piqa", "arc", "mmlu"]
[suites.sized]
benches = ["piqa", "arc", "mmlu"]
weights = "size"
[suites.ratios]
benches = ["mmlu", "arc", "piqa"]
recovery = "mean-of-ratios"
"""
TWO = """\
format = 1
reference = "ref"
[models.ref]
[models.a]
[benches.x]
logs = "{model}/x"
[benches.y]
logs = "{model}/y"
"""
AVG = '[suites.avg]\nbenches = ["x", "y"]\n'
RIGHT = {
    (model, bench): synthetic.outcomes(400, right, seed=right)
    for (model, bench), right in {
        ("ref", "x"): 300,
        ("ref", "y"): 200,
        ("a", "x"): 280,
        ("a", "y"): 170,
    }.items()
}


def values(folder, config):
    (folder / "numbers.toml").write_text(config)
    ledger = studies.ledger(folder)
    assert studies.errors(ledger.findings) == []
    return {key: number.value for key, number in ledger.items()}


def write_runs(folder, right=RIGHT, samples=True):
    for (model, bench), scores in right.items():
        (folder / model).mkdir(exist_ok=True)
        _, path = logs.write_run(folder / model / bench, [float(s) for s in scores], task=bench)
        if not samples:
            path.unlink()
    return folder


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suites")
    for model in ("Q8_0", "Q2_K"):
        shutil.copytree(SMOLLM2 / model, folder / "logs" / model)
    return values(folder, REAL), values(folder, REAL + SUITES)


def test_the_reference_values(real):
    expected = {
        "avg.diff": -1.2495,
        "avg.recovery": 96.9612,
        "avg.percent": 96.9612,
        "sized.diff": -1.2773,
        "ratios.recovery": 97.2493,
    }
    found = {key: real[1][key.replace(".", ".Q2_K.vs.Q8_0.")] for key in expected}
    assert found == pytest.approx(expected, abs=5e-5)
    p = [real[1][f"{suite}.Q2_K.vs.Q8_0.p"] for suite in ("avg", "sized")]
    assert p == pytest.approx([0.017112, 0.014456], abs=5e-7)
    ends = [real[1][f"avg.Q2_K.vs.Q8_0.diff_{end}"] for end in ("lo", "hi")]
    assert ends == pytest.approx([-2.27, -0.22], abs=0.04)


def test_a_suite_moves_no_other_number_and_its_order_does_not_matter(real):
    before, after = real
    assert before == {key: after[key] for key in before}
    low = [after[f"{suite}.Q2_K.vs.Q8_0.diff_lo"] for suite in ("avg", "ratios")]
    assert low[0] == pytest.approx(low[1], abs=1e-12)


def test_shares_of_the_variance(real):
    found, pair = real[1], "Q2_K.vs.Q8_0"
    parts = {b: found[f"{b}.{pair}.flips"] / found[f"{b}.n"] for b in ("piqa", "arc", "mmlu")}
    for bench, part in parts.items():
        share = found[f"avg.bench.{bench}.{pair}.variance_share"]
        assert share == pytest.approx(100 * part / sum(parts.values()))


def test_two_benches_of_one_seed_and_size_share_no_draws(tmp_path):
    twins = {(model, bench): RIGHT[model, "x"] for model, bench in RIGHT}
    found = values(write_runs(tmp_path, twins), TWO + AVG)
    one, both = (
        found[f"{s}.a.vs.ref.diff_hi"] - found[f"{s}.a.vs.ref.diff_lo"] for s in ("x", "avg")
    )
    assert both == pytest.approx(one / 2**0.5, rel=0.05)


def test_without_samples_the_interval_is_unpaired(tmp_path):
    found = values(write_runs(tmp_path, samples=False), TWO + AVG)
    half = stats.norm.isf(0.025) * 50 * np.sqrt(sum(stats.sem(s) ** 2 for s in RIGHT.values()))
    pair = {stat: found[f"avg.a.vs.ref.{stat}"] for stat in ("diff_lo", "diff_hi", "recovery")}
    assert pair == pytest.approx({"diff_lo": -6.25 - half, "diff_hi": -6.25 + half, "recovery": 90})
    assert "avg.a.vs.ref.p" not in found
    ledger = studies.ledger(tmp_path)
    assert "unpaired" in ledger["avg.a.vs.ref.recovery_lo"].method
    assert ledger["avg.a.mean"].provenance.origin == "transcribed"


def test_a_pending_model_has_pending_averages(tmp_path):
    found = values(write_runs(tmp_path), TWO + 'pending = ["a"]\n' + AVG)
    assert (found["avg.ref.mean"], found["avg.a.mean"], found["avg.a.vs.ref.p"]) == (
        62.5,
        None,
        None,
    )


def test_a_model_that_lacks_a_bench_has_no_average(tmp_path):
    found = values(write_runs(tmp_path), TWO + 'models = ["ref"]\n' + AVG)
    assert "avg.ref.mean" in found and "avg.a.mean" not in found
    assert "suite-incomplete" in {finding.code for finding in studies.ledger(tmp_path).findings}


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ('[benches.z]\nlogs = "{model}/x"\n', "avg counts the same questions in x and z"),
        ('[benches.z]\nlogs = "{model}/kl.log"\n', "acc of x is in %, kld of z is in nats"),
    ],
)
def test_what_cannot_be_averaged_is_refused(tmp_path, more, message):
    for model, log in (("ref", "kld_Q8_0.out"), ("a", "kld_Q2_K.out")):
        shutil.copy(ROOT / "tests/data/engine" / log, write_runs(tmp_path) / model / "kl.log")
    (tmp_path / "numbers.toml").write_text(TWO + more + AVG.replace("y", "z"))
    (fault,) = studies.errors(studies.ledger(tmp_path).findings)
    assert (fault.code, fault.line) == ("suite-invalid", 11) and message in fault.message


def test_a_table_names_a_suite_as_it_names_a_bench(cli, tmp_path):
    table = 'label = "Average"\n[tables.t]\nbenches = ["x", "avg"]\n[paper]\n'
    (write_runs(tmp_path) / "numbers.toml").write_text(TWO + AVG + table)
    assert cli("numbers", tmp_path).code == 0
    text = " ".join(next(tmp_path.rglob("t.tex")).read_text().split())
    assert "x & Average" in text and "a & 70.00 & 56.25" in text


@pytest.mark.parametrize("samples", [True, False])
def test_compare_on_folders_ends_with_the_average(cli, tmp_path, samples):
    folders = [write_runs(tmp_path, samples=samples) / model for model in ("ref", "a")]
    (pair,) = cli("compare", *folders, "--json").json["suite"]["pairs"]
    assert (pair["diff"], pair["recovery"]) == pytest.approx((-6.25, 90))
    last = cli("compare", *folders).out.splitlines()[-1]
    assert last == pair["sentence"] and ("unpaired" in last) != samples
    assert cli("compare", *folders, "--task", "x", "--json").json["suite"] is None


def test_over_seeds_each_seed_is_averaged_before_welchs_test(tmp_path):
    counts = {
        "ref": {"x": [300, 306, 297], "y": [200, 209, 196]},
        "a": {"x": [280, 295, 284], "y": [170, 188, 181]},
    }
    for model, benches in counts.items():
        (tmp_path / model).mkdir()
        for bench, own in benches.items():
            for seed, right in enumerate(own):
                scores = synthetic.outcomes(400, right).astype(float).tolist()
                logs.write_run(tmp_path / model / f"{bench}{seed}", scores, task=bench)
    config = TWO.replace('"\n[benches.y]', '{repeat}"\nrepeats = "seeds"\n[benches.y]')
    found = values(tmp_path, config[:-2] + '{repeat}"\nrepeats = "seeds"\n' + AVG)
    ref, a = (np.mean(list(own.values()), axis=0) / 4 for own in counts.values())
    welch = stats.ttest_ind(a, ref, equal_var=False)
    pair = [found[f"avg.a.vs.ref.{stat}"] for stat in ("diff_lo", "diff_hi", "p")]
    assert pair == pytest.approx([*welch.confidence_interval(), welch.pvalue])
    assert (found["avg.a.mean"], found["avg.a.sd"]) == pytest.approx((a.mean(), a.std(ddof=1)))


def test_seeds_on_only_some_benches_give_no_interval(tmp_path):
    write_runs(tmp_path, {key: own for key, own in RIGHT.items() if key[1] == "y"})
    for model, seed in itertools.product(("ref", "a"), (0, 1)):
        logs.write_run(
            tmp_path / model / f"x{seed}", [1.0] * (50 + seed) + [0.0] * (50 - seed), task="x"
        )
    config = TWO.replace('{model}/x"', '{model}/x{repeat}"\nrepeats = "seeds"')
    found = values(tmp_path, config + AVG)
    assert found["avg.a.vs.ref.diff"] == pytest.approx((170 - 200) / 400 * 100 / 2)
    assert not {"avg.a.vs.ref.diff_lo", "avg.a.vs.ref.p", "avg.a.lo"} & found.keys()
    assert "no-interval" in [finding.code for finding in studies.ledger(tmp_path).findings]


def subjects_study(folder, benches, samples=("quiz_a", "quiz_b")):
    for seed in (0, 1):
        scores = {"quiz_a": [1.0] * (5 + seed) + [0.0] * (5 - seed), "quiz_b": [1.0, 0.0] * 10}
        (place := folder / f"s{seed}").mkdir()
        results = {task: logs.numbers(own) for task, own in scores.items()}
        results["quiz"] = {"acc,none": (15 + seed) / 30}
        more = {"group_subtasks": {"quiz": list(scores)}, **logs.sizes(quiz_a=10, quiz_b=20)}
        logs.write_results(place, results, **more)
        for task in samples:
            logs.write_samples(place, logs.rows(scores[task]), task)
    fields = 'logs = "s{repeat}"\nrepeats = "seeds"'
    sections = (f'[benches.{name}]\ntask = "{task}"\n{fields}\n' for name, task in benches.items())
    suite = AVG if len(benches) > 1 else ""
    (folder / "numbers.toml").write_text(f"format = 1\n[models.a]\n{''.join(sections)}{suite}")
    return {finding.code for finding in studies.errors(studies.ledger(folder).findings)}


@pytest.mark.parametrize("samples", [("quiz_a", "quiz_b"), ()])
@pytest.mark.parametrize(
    ("x", "y", "codes"),
    [
        ("quiz", "quiz_a", {"suite-invalid"}),
        ("quiz_*", "quiz_a", {"suite-invalid"}),
        ("quiz", "quiz_*", {"suite-invalid"}),
        ("quiz_b", "quiz_a", set()),
    ],
)
def test_subjects_count_once_over_seeds_too(tmp_path, samples, x, y, codes):
    assert subjects_study(tmp_path, {"x": x, "y": y}, samples) == codes


def test_a_subject_without_samples_is_not_dropped(tmp_path):
    assert subjects_study(tmp_path, {"x": "quiz_*"}, ["quiz_a"]) == {"run-incomplete"}


def test_a_task_is_no_group_of_those_that_start_with_its_name(tmp_path):
    tasks = ("quiz", "quiz_de", "quiz_fr")
    results = {task: logs.numbers([1.0, 0.0, float(task == "quiz"), 1.0]) for task in tasks}
    logs.write_results(tmp_path, results, name="a.json")
    benches = '[benches]\nx = { task = "quiz", logs = "a.json" }\n'
    benches += 'y = { task = "quiz_*", logs = "a.json" }\n'
    found = values(tmp_path, f"format = 1\n[models.a]\n{benches}{AVG}")
    assert found["avg.a.mean"] == pytest.approx((75 + 50) / 2)
