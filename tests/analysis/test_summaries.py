"""Results without samples, and ranks."""

import pytest

from tests import grids, studies, synthetic
from tests.formats.lmeval import logs

RIGHT = {"ref": 80, "a": 70, "b": 20}
CONFIG = 'format = 1\nreference = "ref"\n[models.ref]\n[models.a]\n[models.b]\n'
CONFIG += '[bootstrap]\nresamples = 100\n[benches.q]\nlogs = "{model}"\n'
ONLY_PAIRED = {"lost", "gained", "flips", "p", "tango_lo", "tango_hi"}


def write_study(folder, more=""):
    for model, right in RIGHT.items():
        logs.write_run(folder / model, synthetic.outcomes(100, right, right).astype(float).tolist())
    (folder / "numbers.toml").write_text(CONFIG + more)
    return folder


def without_samples(folder):
    for path in folder.glob("*/samples*"):
        path.unlink()
    return folder


def test_they_have_every_key_of_a_run_that_is_defined(tmp_path):
    full = studies.ledger(write_study(tmp_path))
    bare = studies.ledger(without_samples(tmp_path))
    assert {full[key].address.stat for key in full.keys() - bare.keys()} == ONLY_PAIRED
    for key in [
        "q.n",
        "q.a.right",
        "q.a.se",
        "q.a.lo",
        "q.a.hi",
        "q.a.vs.ref.diff",
        "q.a.vs.ref.percent",
    ]:
        assert bare[key].value == pytest.approx(full[key].value)
    assert bare["q.a.vs.ref.acc.diff"].value == pytest.approx(-10)
    assert "unpaired" in bare["q.a.vs.ref.diff_lo"].method
    bounds = [bare[f"q.a.vs.ref.p_{end}"].value for end in ("min", "max")]
    assert bounds == pytest.approx([0.001953, 0.202639], abs=5e-7)
    assert [finding.code for finding in bare.findings] == ["no-samples"] * 3


def test_files_with_different_tasks_share_one_note(cli, tmp_path):
    for model, tasks in zip(RIGHT, (["q"], ["q", "x"], ["q", "y"]), strict=True):
        grids.write_run(tmp_path / model, (model, "", None), samples=False, tasks=tasks)
    (tmp_path / "numbers.toml").write_text(CONFIG + 'task = "q"\n')
    plain, verbose = (cli("numbers", tmp_path, *flags).err for flags in ([], ["--verbose"]))
    assert (plain.count("note: "), verbose.count("note: ")) == (1, 3)


def test_compare_says_what_the_counts_settle(cli, tmp_path):
    folders = [without_samples(write_study(tmp_path)) / model for model in RIGHT]
    outcome = cli("compare", *folders)
    assert "the samples are needed to tell (p is 0.00195 to 0.203)" in outcome.out
    assert "they differ under any pairing" in outcome.out and "unpaired" in outcome.out
    assert outcome.err.count("note: ") == 1
    models = cli("compare", *folders, "--json").json["values"][0]["models"]
    ranks = [(own["right"], own["rank_lo"], own["rank_hi"]) for own in models]
    assert ranks == [(80, 1, 2), (70, 1, 2), (20, 3, 3)]
    assert cli("compare", *folders[:2], "--max-loss", 50).code == 3


@pytest.mark.parametrize(
    ("scores", "sizes", "right"),
    [
        ([1, 0, 0, 1, 1, 1, 1], {}, 5),
        ([0.5, 0.5, 1, 0], logs.sizes(quiz=4), None),
        ([0.3, 0.9, 0.1], {}, None),
    ],
)
def test_a_count_is_given_only_for_right_or_wrong_outcomes(cli, tmp_path, scores, sizes, right):
    files = [
        logs.write_results(tmp_path, {"quiz": logs.numbers(scores)}, name=name, **sizes)
        for name in ("a.json", "b.json")
    ]
    assert cli("compare", *files, "--json").json["values"][0]["models"][0]["right"] == right


def test_a_table_of_their_pairs_says_that_it_is_unpaired(cli, tmp_path):
    more = '[paper]\n[tables.t]\nkind = "pairs"\nvalues = ["diff", "diff_interval", "p_max"]\n'
    assert cli("numbers", without_samples(write_study(tmp_path, more))).code == 0
    text = next(tmp_path.rglob("t.tex")).read_text()
    assert "0.203" in text and "unpaired" in text


def test_the_average_counts_a_group_and_not_its_tasks(cli, tmp_path):
    groups = {"group_subtasks": {"group": ["x", "y"]}} | logs.sizes(x=2, y=2, z=4)
    for name, y in (("a.json", [1, 0]), ("b.json", [0, 0])):
        scores = {"x": [1, 1], "y": y, "group": [1, 1, *y], "z": [1, 0, 0, 0]}
        logs.write_results(
            tmp_path, {t: logs.numbers(s) for t, s in scores.items()}, name=name, **groups
        )
    suite = cli("compare", tmp_path / "a.json", tmp_path / "b.json", "--json").json["suite"]
    assert [bench["name"] for bench in suite["benches"]] == ["group", "z"]
    assert [own["value"] for own in suite["models"]] == [50, 37.5]


def test_the_reference_ranks_of_five_public_logs(cli, shared):
    files = sorted(shared.glob("data/public/perplexity/glm-pruning/mc_arc-challenge-validation_*"))
    models = cli("compare", *files, "--resamples", 100, "--json").json["benches"][0]["models"]
    ranks = {own["right"]: (own["rank_lo"], own["rank_hi"]) for own in models}
    assert ranks == {182: (1, 1), 142: (2, 4), 133: (2, 4), 125: (2, 4), 90: (5, 5)}
