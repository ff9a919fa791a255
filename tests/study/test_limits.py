"""A limit that a bench declares is applied to every model and pair, or a warning says where not."""

import shutil

import pytest
from scipy import stats

from tests import grids
from tests.formats.harnesses.files import write
from tests.formats.refusals import ENGINE
from tests.speeds import bench_row, write_bench
from tests.studies import ledger

GRID = 'format = 1\n[grid]\npaths = "{name=a|b}/s{repeat}"\nrepeats = "seeds"\n'
GROUPS = 'format = 1\n[grid]\npaths = "{base=x|y}/{method}"\nreference.method = "fp"\n'


def study(folder, config):
    (folder / "numbers.toml").write_text(config)
    return ledger(folder)


def warned(numbers, code):
    return [finding.message for finding in numbers.findings if finding.code == code]


def kl_logs(folder, names):
    for place, name in names.items():
        (folder / place).mkdir(parents=True)
        for suffix in ("out", "err"):
            shutil.copy(ENGINE / f"kld_{name}.{suffix}", folder / place / f"kl.{suffix}")


@pytest.mark.parametrize(("limit", "word"), [(0.001, "inconclusive"), (99, "passed")])
def test_a_divergence_over_seeds_has_a_gate(tmp_path, limit, word):
    kl_logs(tmp_path, {"a/s0": "Q8_0", "b/s0": "Q2_K", "b/s1": "TQ1_0"})
    made = study(tmp_path, GRID + f'[benches.kl]\nlogs = "{{model}}/kl.out"\nmax_kld = {limit}')
    runs = [made[f"kl.repeat.{seed}.b.kld"].value for seed in (0, 1)]
    low, high = stats.ttest_1samp(runs, 0).confidence_interval()
    assert low < 0.001 < high < 99
    assert made["kl.b.kld.gate"].value == word


def test_a_pair_without_the_main_metric_is_named(tmp_path):
    for model, header in {"a": "correct,em", "b": "correct,em", "c": "other,em"}.items():
        rows = "".join(f"{n},{n % 2},{n % 2}\n" for n in range(40))
        write(tmp_path / f"{model}.csv", f"id,{header}\n{rows}")
    made = study(
        tmp_path,
        'format = 1\nreference = "a"\n[models.a]\n[models.b]\n[models.c]\n[benches.q]\n'
        'logs = "{model}.csv"\nn = 40\nmetrics = ["correct", "em"]\nmax_loss = 15',
    )
    assert made["q.b.vs.a.gate"].value == "passed"
    assert warned(made, "limit-unused") == ["`max_loss` is not applied to c against a"]


def test_a_limit_with_no_reference_is_reported_without_samples_too(tmp_path):
    for model in "ab":
        grids.write_run(tmp_path / model / "s0", (model, "awq", 0), samples=False)
    made = study(tmp_path, GRID + '[benches.piqa]\ntask = "piqa"\nmax_loss = 1')
    assert warned(made, "limit-unused") == ["`max_loss` applies to no pair"]


def test_a_group_whose_reference_is_left_out_is_named(tmp_path):
    for place in ("x/fp", "x/q", "y/fp", "y/q"):
        grids.write_run(tmp_path / place, (place, "awq", 0))
    bench = '[benches.piqa]\ntask = "piqa"\nwithout = ["y_fp"]\nmax_loss = 25'
    made = study(tmp_path, GROUPS + bench)
    assert warned(made, "limit-unused") == ["`max_loss` is not applied to y_q against y_fp"]


def test_a_model_without_a_divergence_is_named(tmp_path):
    kl_logs(tmp_path, {"x/fp": "base", "x/q": "Q2_K", "y/fp": "base", "y/q": "base"})
    made = study(tmp_path, GROUPS + '[benches.kl]\nlogs = "{model}/kl.out"\nmax_kld = 9')
    assert warned(made, "limit-unused") == ["`max_kld` is not applied to y_q"]


def test_a_pair_across_groups_needs_one_kl_base(tmp_path):
    kl_logs(tmp_path, {"x/fp": "Q8_0", "x/q": "Q2_K"})
    for place in ("y/fp", "y/q"):
        lines = "Mean PPL(base) : 6.115704 ± 0.325284", f"Mean    KLD: 0.{len(place)} ± 0.0"
        write(tmp_path / place / "kl.out", "\n".join(lines) + "\nSame top p: 9.0 ± 0.1 %\n")
    config = GROUPS + '[benches.kl]\nlogs = "{model}/kl.out"\n'
    assert not warned(study(tmp_path, config), "base-differs")
    assert warned(study(tmp_path, config + 'pairs = [["y_q", "x_q"]]'), "base-differs")


@pytest.mark.parametrize(("runs", "word"), [(1, "inconclusive"), (3, "passed")])
def test_one_run_of_a_speed_is_not_taken_for_exact(tmp_path, runs, word):
    for model, count in ("a", runs), ("b", 3):
        for seed in range(count):
            write_bench(tmp_path / model / f"s{seed}", bench_row([80 + seed / 9, 120, 100]))
    made = study(tmp_path, 'reference = "a"\n' + GRID + "[benches.s]\nmax_loss = 5")
    assert made["s.b.vs.a.tg128.gate"].value == word
