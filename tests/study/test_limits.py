"""A limit that a bench declares is applied to every model and pair, or a warning says where not."""

import shutil

import pytest
from scipy import stats

from tests import grids
from tests.formats.harnesses.files import write
from tests.formats.refusals import ENGINE
from tests.studies import ledger

GRID = 'format = 1\n[grid]\npaths = "{name=a|b}/s{repeat}"\nrepeats = "seeds"\n'


def study(folder, config):
    (folder / "numbers.toml").write_text(config)
    return ledger(folder)


def warned(numbers, code):
    return [finding.message for finding in numbers.findings if finding.code == code]


@pytest.mark.parametrize(("limit", "word"), [(0.001, "inconclusive"), (99, "passed")])
def test_a_divergence_over_seeds_has_a_gate(tmp_path, limit, word):
    for place, name in {"a/s0": "Q8_0", "b/s0": "Q2_K", "b/s1": "TQ1_0"}.items():
        (tmp_path / place).mkdir(parents=True)
        for suffix in ("out", "err"):
            shutil.copy(ENGINE / f"kld_{name}.{suffix}", tmp_path / place / f"kl.{suffix}")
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
