import json
import shutil

import numpy as np
import pytest
from scipy import stats

from tests.formats.lmeval import logs as lmeval
from tests.formats.refusals import ENGINE, codes, edited
from tests.speeds import REAL, bench_row, response, server_log, write, write_bench, write_responses
from tests.studies import errors, ledger

SLOW, FAST = [10, 11, 12.5, 10], [20, 25, 16]


def study(folder, more="", logs="{model}/*"):
    head = 'format = 1\nreference = "ref"\n[models.ref]\n[models.a]\n[bootstrap]\nresamples = 50\n'
    write(folder / "numbers.toml", f'{head}[benches.b]\nlogs = "{logs}"\n{more}')
    return ledger(folder)


def speeds(folder, *rows, more=""):
    write_bench(folder / "ref/x", bench_row(SLOW))
    write_bench(folder / "a/x", *(rows or [bench_row(FAST)]))
    return study(folder, more)


def test_a_ratio_is_of_the_means_and_its_interval_is_welchs(tmp_path):
    found = speeds(tmp_path, more="max_loss = 5\nmargin = 5")
    ends = stats.ttest_ind(np.log(FAST), np.log(SLOW), equal_var=False).confidence_interval()
    expected = {
        "b.a.tg128": np.mean(FAST),
        "b.a.tg128.sd": stats.tstd(FAST),
        "b.a.tg128.se": stats.sem(FAST),
        "b.a.tg128.n": 3,
        "b.a.vs.ref.tg128.diff": np.mean(FAST) - np.mean(SLOW),
        "b.a.vs.ref.tg128.ratio": np.mean(FAST) / np.mean(SLOW),
        "b.a.vs.ref.tg128.ratio_geometric": stats.gmean(FAST) / stats.gmean(SLOW),
        "b.a.vs.ref.tg128.ratio_lo": np.exp(ends.low),
        "b.a.vs.ref.tg128.ratio_hi": np.exp(ends.high),
        "b.a.vs.ref.tg128.gate": "passed",
        "b.a.vs.ref.tg128.verdict": "different",
    }
    assert {key: found[key].value for key in expected} == pytest.approx(expected)
    assert found["b.a.tg128"].provenance.origin == "recomputed"
    assert [f.message for f in found.findings] == ["beyond `margin`: b.a.vs.ref.tg128.verdict"]


def test_other_settings_are_named_in_a_warning_and_in_the_method(tmp_path):
    found = speeds(tmp_path, bench_row(FAST, n_threads=8))
    assert [f.message for f in found.findings] == [
        "a ran with other settings than ref: n_threads is 8, not 2"
    ]
    assert (
        found["b.a.vs.ref.tg128.ratio"].method == "model / reference, where n_threads is 8, not 2"
    )


def test_rows_of_one_name_are_told_apart_and_pair_by_their_settings(tmp_path):
    rows = bench_row([40], n_threads=8), bench_row([50], n_threads=8), bench_row([21.75])
    found = speeds(tmp_path, *rows)
    assert [found[f"b.a.tg128.n_threads_8.run{i}"].value for i in (1, 2)] == [40, 50]
    assert found["b.a.vs.ref.tg128.n_threads_2.ratio"].value == pytest.approx(2)
    assert codes(found.findings) == ["rows-repeated"]
    assert speeds(tmp_path, *rows, more="select = { threads = 2 }")[
        "b.a.tg128"
    ].value == pytest.approx(21.75)


def test_rows_of_several_builds_keep_their_own(tmp_path):
    found = speeds(tmp_path, bench_row(FAST, build_commit="1234567"), bench_row(FAST, 8, 0))
    assert found["b.a.vs.ref.tg128.ratio"].provenance.builds == ("1234567", "abcdef1")


def test_a_shared_table_needs_a_selection_for_each_model(tmp_path):
    shutil.copy(REAL / "bench_conda_md.out", tmp_path / "all.md")
    assert errors(study(tmp_path, logs="all.md").findings)[0].message == (
        "the logs of ref hold rows of several models: model_type is 'llama 256M Q8_0', "
        "'llama 256M Q2_K - Medium'"
    )
    found = study(tmp_path, 'select = {ref = {model = "*Q8_0"}, a = {model = "*Q2_K*"}}', "all.md")
    assert found["b.a.vs.ref.tg8.ratio"].value == 23.99 / 46.81
    assert (found["b.a.tg8.sd"].value, found["b.a.tg8"].provenance.origin) == (0.25, "transcribed")
    assert "b.a.vs.ref.tg8.ratio_lo" not in found
    assert codes(found.findings) == ["pair-untested"]


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("select = { threads = 3 }", "`select` keeps no row of ref: none has n_threads = '3'"),
        ("select = { c = { fa = 1 } }", "`select` has a table for 'c', which is no model of b"),
        ('metrics = ["tg12"]', "no log has the metric 'tg12'"),
        ("metrics = []", "b yields no number for ref"),
        ("protocol = { threads = 4 }", "n_threads is not as the study declares"),
        (
            "requests = { x = 1 }",
            "`requests` splits a log of llama-server, and that of ref is llama-bench",
        ),
    ],
)
def test_a_field_that_cannot_hold_is_an_error(tmp_path, field, message):
    assert errors(speeds(tmp_path, more=field).findings)[0].message == message


def test_a_pending_model_has_the_keys_of_a_measured_one(tmp_path):
    measured, pending = speeds(tmp_path), speeds(tmp_path, more='pending = ["a"]')
    assert set(pending) == set(measured)
    assert all(number.pending == key.startswith("b.a.") for key, number in pending.items())


def test_the_gain_of_a_draft_head_as_an_expression(tmp_path):
    write_responses(tmp_path / "a/plain", response(10), response(30))
    write_responses(tmp_path / "a/draft", response(25, 9, 8, 6))
    more = 'models = ["a"]\n[macros]\ngain = "100 * (b.a.draft / b.a.plain - 1)"'
    found = study(tmp_path, more, "{model}/*/*.json")
    assert found["macros.gain"].value == found["b.a.gain"].value == 25


def test_a_server_log_is_split_in_order(tmp_path):
    write(tmp_path / "ref/x", server_log(10, 20, 30))
    write(tmp_path / "a/x", server_log(9, 20, 40, 60))
    shared = "requests = { first = 2, second = 1"
    assert codes(errors(study(tmp_path, shared + " }").findings)) == ["requests-differ"]
    found = study(tmp_path, shared + ", a = { warmup = 1, first = 2, second = 1 } }")
    assert [found[f"b.a.{part}tokens"].value for part in ("", "first.", "second.")] == [129, 60, 60]
    assert found["b.a.vs.ref.first.tokens.ratio"].value == 2


def test_kl_runs_must_share_their_base(tmp_path):
    for model, log in (("ref", "kld_Q8_0.out"), ("a", "kld_Q2_K.out")):
        (tmp_path / model).mkdir()
        edited(ENGINE / log, tmp_path / model)
    found = study(tmp_path)
    assert (found["b.a.kld"].value, found["b.a.kld.se"].value) == (0.282495, 0.011873)
    assert [finding.code for finding in found.findings] == ["few-chunks"]
    log = tmp_path / "a/kld_Q2_K.out"
    kept = [line for line in log.read_text("utf-8").split("\n") if "PPL(Q)/" not in line]
    write(log, "\n".join(k for k in kept if "PPL(Q)-" not in k).replace(" 9.737", " 9.837"))
    assert codes(errors(study(tmp_path).findings)) == ["base-differs"]


def test_results_without_samples_have_the_keys_of_a_run_and_no_test(tmp_path):
    for model, scores in (("ref", [1, 1, 0, 0]), ("a", [1, 1, 1, 0])):
        (tmp_path / model).mkdir()
        lmeval.write_run(tmp_path / model, scores)
    sampled = study(tmp_path)
    next((tmp_path / "a").glob("samples*")).unlink()
    mixed = study(tmp_path)
    for key in ("b.a.acc", "b.a.se", "b.a.vs.ref.diff", "b.a.vs.ref.ratio"):
        assert mixed[key].value == pytest.approx(sampled[key].value)
        assert mixed[key].provenance.origin == "transcribed"
    assert "b.a.vs.ref.p" not in mixed
    assert codes(mixed.findings) == ["no-samples", "pair-untested"]


def test_published_results_need_a_filter_and_keep_to_the_protocol(tmp_path, shared):
    for model, name in (("ref", "Llama-2-7b-chat-hf"), ("a", "SOLAR-10.7B-Instruct-v1.0")):
        path = shared / "data/public/lm-eval/evalverse" / name / "h6_en/gsm8k_5.json"
        write(tmp_path / model / "x.json", path.read_text("utf-8"))
    assert set(codes(errors(study(tmp_path).findings))) == {"run-ambiguous"}
    found = study(tmp_path, 'filter = "strict-match"')
    assert found["b.a.exact_match"].value == pytest.approx(100 * 894 / 1319)
    found = study(tmp_path, 'filter = "strict-match"\nprotocol = { num_fewshot = 8 }')
    assert set(codes(errors(found.findings))) == {"protocol-broken"}


def test_a_declared_metric_may_be_one_that_the_samples_lack(tmp_path):
    for model, scores, extra in (("ref", [1, 0, 0], 20.0), ("a", [1, 1, 0], 30.0)):
        (tmp_path / model).mkdir()
        lmeval.write_run(tmp_path / model, scores)
        path = next((tmp_path / model).glob("results*"))
        document = json.loads(path.read_text())
        document["results"]["quiz"]["judge,none"] = extra
        write(path, json.dumps(document))
    found = study(tmp_path, 'metrics = ["judge", "acc"]')
    assert not errors(found.findings)
    assert (found["b.a.vs.ref.judge.ratio"].value, found["b.a.right"].value) == (1.5, 2)
