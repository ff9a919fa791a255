import numpy as np
import pytest
from scipy.stats import binomtest, bootstrap
from statsmodels.stats.multitest import multipletests

from genera_numeri.findings import InputError
from genera_numeri.formats.bench_file import Task, encode_tasks
from genera_numeri.render.latex import macro_file
from genera_numeri.study.macros import automatic_name
from tests import synthetic
from tests.studies import RIGHT, N, edit, errors, ledger, write_study

FAMILY = '[families.f]\npairs = [["a", "ref"], ["b", "ref"], ["a", "b"]]\n'


def only_error(folder):
    (finding,) = errors(ledger(folder).findings)
    return finding


def scipy_p(a, b):
    return binomtest(int((a & ~b).sum()), int((a != b).sum())).pvalue


def test_a_subset_is_a_bench_of_its_own_and_k_moves_the_seed(tmp_path):
    more = 'k = 3\nsubsets = { dev = "0:60", first = ["topic_00", "topic_39"] }'
    numbers = ledger(write_study(tmp_path, more))
    expected = bootstrap(
        (RIGHT["a"][:60], RIGHT["ref"][:60]),
        lambda a, b, axis: a.mean(axis=axis) / b.mean(axis=axis),
        paired=True,
        method="percentile",
        n_resamples=200,
        rng=np.random.default_rng(20261102 + 3),
    ).confidence_interval
    found = [numbers[f"quiz.dev.a.vs.ref.ratio_{end}"].value for end in ("lo", "hi")]
    assert found == pytest.approx(list(expected), abs=1e-12)
    assert numbers["quiz.first.b.right"].value == RIGHT["b"][:3].sum() + RIGHT["b"][-3:].sum()
    assert numbers["quiz.subject.topic_01.a.acc"].value == pytest.approx(
        100 * RIGHT["a"][3:6].mean()
    )


def test_holm_within_a_family(tmp_path):
    numbers = ledger(write_study(tmp_path, FAMILY))
    pairs = [("a", "ref"), ("b", "ref"), ("a", "b")]
    expected = multipletests([scipy_p(RIGHT[a], RIGHT[b]) for a, b in pairs], method="holm")[1]
    found = [numbers[f"quiz.{a}.vs.{b}.holm.f"].value for a, b in pairs]
    assert found == pytest.approx(expected.tolist(), rel=1e-9)


def test_a_pending_model_taints_all_that_is_made_from_it(tmp_path):
    more = f'pending = ["b"]\n{FAMILY}[macros]\ngap = "quiz.b.acc - quiz.a.acc"\n'
    numbers = ledger(write_study(tmp_path, more + '[claims]\nworse = "quiz.b.vs.ref.diff < 0"'))
    assert not errors(numbers.findings)
    assert numbers["quiz.a.vs.ref.holm.f"].pending
    assert not numbers["quiz.a.vs.ref.p"].pending
    assert numbers.claims[0].holds is None
    assert "% WARNING \\gap is pending\n\\newcommand{\\gap}{\\textbf{[pending]}}\n" in macro_file(
        numbers
    )


def test_a_pending_model_has_every_key_that_it_will_have(tmp_path):
    more = "margin = 1\nmax_loss = 1\n"
    measured = ledger(write_study(tmp_path / "now", more))
    assert set(measured) <= set(ledger(write_study(tmp_path / "before", more + 'pending = ["b"]')))


def test_cross_build_carries_through_an_expression(tmp_path):
    more = 'build = "x"\nbuilds = { b = "y" }\n[builds.x]\n[builds.y]\n[macros]\n'
    numbers = ledger(
        write_study(tmp_path, more + 'gap = "quiz.b.acc - quiz.a.acc"\nown = "2 * quiz.b.acc"')
    )
    text = macro_file(numbers)
    assert text.split("\n")[1:4] == [
        r"% WARNING \gap is cross-build: x, y",
        r"\newcommand{\gap}{-32.50}",
        r"\newcommand{\own}{75.00}",
    ]


def test_a_declared_commit_is_held_against_the_log(tmp_path):
    write_study(tmp_path, 'build = "x"\n[builds.x]\ncommit = "49fa8a71e"\n')
    synthetic.write_blocks(tmp_path / "logs/a", "quiz", RIGHT["a"], 50, build="978ed9ce")
    finding = only_error(tmp_path)
    assert (finding.code, finding.expected, finding.found) == (
        "build-differs",
        "49fa8a71e",
        "978ed9ce",
    )
    edit(tmp_path / "numbers.toml", "[builds.x]", '[builds.x]\naliases = ["978ed9ce4"]')
    assert not errors(ledger(tmp_path).findings)


def test_a_false_claim_shows_its_numbers(tmp_path):
    finding = only_error(write_study(tmp_path, '[claims]\nbest = "quiz.a.acc > quiz.ref.acc"'))
    assert (finding.line, finding.found) == (12, "quiz.a.acc = 70.0, quiz.ref.acc = 75.0")


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ('[macros]\ngnQuizAAcc = "quiz.b.acc"', "macro-collision"),
        ('[macros]\nq4 = "quiz.b.acc"', "macro-name"),
        ('[macros]\nx = "quiz.c.acc"', "key-unknown"),
        ('[macros]\nx = "quiz.a.acc > 1"', "expression-invalid"),
        ('[claims]\nx = "quiz.a.acc"', "expression-invalid"),
        ('[claims]\nx = "1 > 0"', "expression-invalid"),
        ('subsets = { dev = "0:121" }', "subset-invalid"),
        ('subsets = { dev = ["topic"] }', "subset-invalid"),
        ('metrics = ["ac"]', "metric-unknown"),
        ('key_rows = "5"', "config-invalid"),
    ],
)
def test_faulty_declarations(tmp_path, more, code):
    finding = only_error(write_study(tmp_path, more))
    assert (finding.code, finding.line) == (code, 11 + more.count("\n"))


def test_models_whose_macros_would_collide_are_refused(tmp_path):
    synthetic.write_blocks(tmp_path / "logs/other", "quiz", RIGHT["a"], 50)
    found = errors(ledger(write_study(tmp_path, '[models.A]\nfolder = "other"')).findings)
    assert found[0].message == "'quiz.a.acc' and 'quiz.A.acc' both give the macro \\gnQuizAAcc"


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("mmlu.Q4_K_M.vs.Q8_0.diff_lo", "gnMmluQFourKMVsQEightZeroDiffLo"),
        ("città.a-b.acc", "gnCittaABAcc"),
    ],
)
def test_automatic_names_never_move(key, name):
    assert automatic_name("gn", key) == name


def test_a_last_block_missing_everywhere_is_named_by_the_key(tmp_path):
    write_study(tmp_path)
    gone = sorted(tmp_path.glob("logs/*/quiz_00100.log"))
    for path in gone:
        path.unlink()
    found = errors(ledger(tmp_path).findings)
    assert sorted((f.code, f.file) for f in found) == [("block-missing", str(p)) for p in gone]


def test_another_key_is_refused(tmp_path):
    gold = synthetic.gold_answers(N)
    gold[60] = (gold[60] + 1) % 4
    synthetic.write_key(write_study(tmp_path) / "bench/key.parquet", gold)
    found = errors(ledger(tmp_path).findings)
    assert [(f.code, f.file[-14:]) for f in found] == [("key-gold", "quiz_00050.log")] * 3


def test_stdout_alone_needs_something_to_prove_it_whole(tmp_path):
    synthetic.write_log(tmp_path / "a.log", RIGHT["a"], messages=False)
    config = 'format = 1\n[models.a]\n[benches.q]\nlogs = "{model}.log"\n'
    (tmp_path / "numbers.toml").write_text(config)
    assert only_error(tmp_path).code == "count-unproved"
    (tmp_path / "numbers.toml").write_text(config + "n = 120")
    assert ledger(tmp_path).findings == ()
    (tmp_path / "numbers.toml").write_text(config + "n = 121")
    assert only_error(tmp_path).code == "count-differs"


@pytest.mark.parametrize("place", ["../", "/tmp/", "C:/", "{bench_root}/../../", "{nowhere}/"])
def test_no_pattern_leaves_the_bundle(tmp_path, place):
    edit(write_study(tmp_path) / "numbers.toml", "{bench_root}/", place)
    assert {f.code for f in errors(ledger(tmp_path).findings)} == {"path-refused"}


def test_an_undeclared_name_gets_the_nearest(tmp_path):
    with pytest.raises(InputError) as failure:
        ledger(write_study(tmp_path, 'models = ["reff"]'))
    assert str(failure.value).endswith(
        "numbers.toml:11: benches.quiz.models: no model is named 'reff'. Did you mean 'ref'?"
    )


def test_an_exact_half_is_rounded_up(tmp_path):
    for model, right in (("a", 97), ("b", 120)):
        synthetic.write_log(tmp_path / f"{model}.log", synthetic.outcomes(160, right))
    config = (
        'format = 1\nreference = "b"\nmodels = {a = {}, b = {}}\nbenches.q.logs = "{model}.log"'
    )
    (tmp_path / "numbers.toml").write_text(config)
    text = macro_file(ledger(tmp_path))
    assert r"{\gnQAAcc}{60.63}" in text
    assert r"{\gnQAVsBDiff}{-14.38}" in text


@pytest.mark.parametrize(("kept", "code"), [(0, "count-unproved"), (50, "block-missing")])
def test_one_surviving_block_is_not_a_run(tmp_path, cli, kept, code):
    edit(write_study(tmp_path) / "numbers.toml", 'key = "bench/key.parquet"', "")
    for path in tmp_path.glob("logs/*/*.log"):
        if path.name != f"quiz_{kept:05}.log":
            path.unlink()
    assert {finding.code for finding in errors(ledger(tmp_path).findings)} == {code}
    assert cli("read", tmp_path / "logs/a/quiz_*.log").code == (1 if kept else 3)
    assert cli("read", tmp_path / f"logs/a/quiz_{kept:05}.log").code == 0


def test_one_log_cannot_be_that_of_every_model(tmp_path):
    edit(write_study(tmp_path) / "numbers.toml", "{model}", "a")
    assert [finding.code for finding in errors(ledger(tmp_path).findings)] == ["same-log"] * 2


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ('pending = ["b"]', "pending-has-log"),
        ("max_loss = 1", "limit-exceeded"),
        ('margin = 1\nmodels = ["a"]', "limit-unused"),
        ('builds = { a = "x" }\n[builds.x]', "build-unknown"),
        ('[macros]\nsmall = "1 / quiz.n / 2"', "rounds-to-zero"),
    ],
)
def test_what_could_mislead_is_a_warning(tmp_path, more, code):
    findings = ledger(write_study(tmp_path, more)).findings
    assert code in [finding.code for finding in findings if finding.severity == "warning"]


def test_an_expression_of_p_values_is_written_as_one(tmp_path):
    more = '[macros]\nleast = "min(quiz.a.vs.ref.p, quiz.b.vs.ref.p)"'
    mantissa, exponent = f"{scipy_p(RIGHT['b'], RIGHT['ref']):.2e}".split("e")
    assert (
        rf"{mantissa}\times10^{{{int(exponent)}}}"
        in macro_file(ledger(write_study(tmp_path, more))).split("\n")[1]
    )


def test_a_pending_model_needs_no_section_and_joins_no_other_bench(tmp_path):
    more = 'pending = ["root"]\n[benches.again]\nlogs = "logs/{model}/quiz_*.log"'
    numbers = ledger(write_study(tmp_path, more))
    assert not errors(numbers.findings)
    assert (numbers["quiz.root.acc"].pending, "again.root.acc" in numbers) == (True, False)


def test_bench_files_are_joined_by_number_not_by_name(tmp_path):
    gold = synthetic.gold_answers(150)
    for start in (0, 50, 100):
        block = gold[start : start + 50]
        tasks = [Task.of(f"Q{start + i}", "ABCD", answer) for i, answer in enumerate(block)]
        (tmp_path / f"quiz_{start}.bin").write_bytes(encode_tasks(tasks))
        right = synthetic.outcomes(50, 30, start)
        synthetic.write_log(tmp_path / f"a/quiz_{start}.log", right, gold=block, seed=start)
    bench = '[benches.quiz]\nlogs = "{model}/quiz_*.log"\ninputs = "quiz_*.bin"\n'
    (tmp_path / "numbers.toml").write_text(f"format = 1\n[models.a]\n{bench}")
    assert ledger(tmp_path)["quiz.a.right"].value == 90


def test_the_search_for_unknown_keys_stops_at_the_limit(tmp_path):
    claims = "".join(f'c{i} = "nowhere > {i}"\n' for i in range(300))
    codes = [f.code for f in errors(ledger(write_study(tmp_path, f"[claims]\n{claims}")).findings)]
    assert codes == ["key-unknown"] * 100 + ["too-many-faults"]
