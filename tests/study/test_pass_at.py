"""A bench's `pass_at`, with the samples in one log, in several, or in both."""

import copy
import json
from itertools import combinations
from statistics import mean

import pytest

from tests.formats.harnesses import files
from tests.studies import ledger

TASKS = [[1, 0, 0, 0, 0, 1], [0] * 6, [1] * 6, [0, 0, 1, 0, 0, 0]]


def share_of_draws(k, tasks=TASKS):
    return pytest.approx(100 * mean(mean(map(any, combinations(own, k))) for own in tasks))


def table(path, tasks, first=0):
    rows = (f"{n},{k},{x}\n" for n, own in enumerate(tasks, first) for k, x in enumerate(own))
    files.write(path, "id,attempt,correct\n" + "".join(rows))


def epochs(path, tasks):
    log = files.inspect_log("C" * len(tasks))
    log["samples"] = [
        copy.deepcopy(sample) | {"epoch": epoch, "scores": {"match": {"value": right}}}
        for sample, own in zip(log["samples"], tasks, strict=True)
        for epoch, right in enumerate(own, 1)
    ]
    log["eval"]["config"]["epochs"] = len(tasks[0])
    log["results"] |= dict.fromkeys(("total_samples", "completed_samples"), len(log["samples"]))
    log["results"]["scores"][0]["metrics"]["accuracy"]["value"] = mean(map(mean, tasks))
    files.inspect_json(path, log)


def made(folder, logs, more="pass_at = [3, 4]"):
    (folder / "numbers.toml").write_text(
        f'format = 1\n[models.a]\n[benches.b]\nlogs = "{logs}"\nn = 4\nrepeats = "samples"\n{more}'
    )
    return ledger(folder)


def undefined(numbers):
    return [f.message for f in numbers.findings if f.code == "pass-at-undefined"]


@pytest.mark.parametrize(
    ("write", "name"), [(table, "a.csv"), (files.humaneval, "a.jsonl"), (epochs, "a.json")]
)
def test_the_samples_of_one_log_give_any_k(tmp_path, write, name):
    write(tmp_path / name, TASKS)
    numbers = made(tmp_path, name)
    assert [numbers[f"b.a.pass@{k}"].value for k in (3, 4)] == [*map(share_of_draws, (3, 4))]
    assert undefined(numbers) == []


def test_the_samples_of_several_logs_are_pooled(tmp_path):
    table(tmp_path / "run0.csv", [own[:3] for own in TASKS])
    table(tmp_path / "run1.csv", [own[3:] for own in TASKS])
    numbers = made(tmp_path, "run{repeat}.csv", "pass_at = [4, 7]")
    assert numbers["b.a.pass@4"].value == share_of_draws(4)
    assert undefined(numbers) == ["a has no pass@7: that needs more than its 6 samples"]


@pytest.mark.parametrize(
    "rest", [[[1, 0, 0], [0, 1, 1]], [[1, 0, 0, 0, 0, 1], [0, 1, 1]], [[0.5] * 6, [0] * 6]]
)
def test_uneven_or_graded_samples_give_none(tmp_path, rest):
    table(tmp_path / "part0.csv", TASKS[:2])
    table(tmp_path / "part1.csv", rest, first=2)
    numbers = made(tmp_path, "part*.csv")
    assert "b.a.pass@3" not in numbers and len(undefined(numbers)) == 1


def test_evalplus_keeps_its_two_scores_apart(tmp_path):
    for run in range(6):
        statuses = [[("pass", "pass" if own[run] else "fail")] for own in TASKS]
        files.evalplus(tmp_path / f"run{run}.json", statuses)
    more = 'metrics = ["plus_pass@1", "pass@1"]\npass_at = [1, 3]'
    numbers = made(tmp_path, "run{repeat}.json", more)
    assert numbers["b.a.pass@1"].value == 100
    assert [numbers[f"b.a.plus_pass@{k}"].value for k in (1, 3)] == [*map(share_of_draws, (1, 3))]


@pytest.mark.parametrize("metrics", ['"plus_pass@3"', '"pass@3", "plus_pass@1"'])
def test_a_pass_at_k_can_be_the_main_metric(tmp_path, metrics):
    for run in range(6):
        statuses = [[("pass", "pass" if own[run] else "fail")] for own in TASKS]
        files.evalplus(tmp_path / f"run{run}.json", statuses)
    numbers = made(tmp_path, "run{repeat}.json", f"metrics = [{metrics}]\npass_at = [3]")
    assert numbers["b.a.plus_pass@3"].value == share_of_draws(3)
    assert "pass@3" not in metrics.split('"') or numbers["b.a.pass@3"].value == 100


def test_the_pass_at_k_of_a_log_is_not_taken_for_one_sample(tmp_path):
    for run in range(3):
        files.humaneval(tmp_path / f"run{run}.jsonl", [own[run::3] for own in TASKS])
    numbers = made(tmp_path, "run{repeat}.jsonl", 'metrics = ["pass@2", "pass@1"]\npass_at = [3]')
    assert numbers["b.a.pass@3"].value == share_of_draws(3)


@pytest.mark.parametrize("reducers", [["max", "mean"], ["max"]])
def test_the_best_of_several_epochs_is_not_taken_for_one_sample(tmp_path, reducers):
    epochs(tmp_path / "a.json", TASKS)
    log = json.loads((tmp_path / "a.json").read_text())
    log["eval"]["config"]["epochs_reducer"] = reducers
    (stated,) = log["results"]["scores"]
    best = {"accuracy": {"name": "accuracy", "value": mean(map(max, TASKS))}}
    scores = [stated | {"reducer": "max", "metrics": best}, stated | {"reducer": "mean"}]
    log["results"]["scores"] = scores[: len(reducers)]
    files.inspect_json(tmp_path / "a.json", log)
    numbers = made(tmp_path, "a.json", "pass_at = [1]")
    if "mean" in reducers:
        assert numbers["b.a.pass@1"].value == share_of_draws(1)
    else:
        assert "b.a.pass@1" not in numbers and undefined(numbers)


def test_a_metric_may_have_pass_at_1_inside_its_name(tmp_path):
    for run in range(6):
        rows = "".join(f"{n},{own[run]}\n" for n, own in enumerate(TASKS))
        files.write(tmp_path / f"run{run}.csv", f"id,pass@1:1_samples\n{rows}")
    more = 'pass_at = [3]\ncolumns = { id = "id", score = "pass@1:1_samples" }'
    assert made(tmp_path, "run{repeat}.csv", more)["b.a.pass@3"].value == share_of_draws(3)


def test_pass_at_k_of_a_harm_is_better_when_lower(tmp_path):
    table(tmp_path / "ref.csv", [[0] * 4] * 40)
    table(tmp_path / "a.csv", [[1, 0, 0, 0]] * 40)
    (tmp_path / "numbers.toml").write_text(
        'format = 1\nreference = "ref"\n[models.ref]\n[models.a]\n[benches.b]\nn = 40\n'
        'logs = "{model}.csv"\ncolumns.higher_is_better = false\n'
        'metrics = ["pass@3"]\npass_at = [3]\nmax_loss = 2'
    )
    numbers = ledger(tmp_path)
    assert (numbers["b.a.pass@3"].value, numbers["b.a.vs.ref.gate"].value) == (75, "failed")
