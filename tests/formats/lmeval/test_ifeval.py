import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genera_numeri.stats.aggregations import score
from tests.formats.lmeval.logs import codes, read, refusal


def scored(prompt, *followed, response="Yes."):
    return {
        "follow_all_instructions": all(followed),
        "follow_instruction_list": followed,
        "instruction_id_list": [f"rule:{n}" for n in range(len(followed))],
        "prompt": prompt,
        "response": response,
    }


def write(folder, mode, *rows):
    path = folder / f"eval_results_{mode}.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_strict_and_loose_make_one_run_by_their_prompts(tmp_path):
    write(tmp_path, "strict", scored("a", True, False, False), scored("b", False))
    loose = write(tmp_path, "loose", scored("b", True), scored("a", True, True, False))
    (run,) = read(loose).runs
    assert {name: score(metric) for name, metric in run.metrics.items()} == {
        "prompt_level_strict_acc": 0,
        "inst_level_strict_acc": 25,
        "prompt_level_loose_acc": 50,
        "inst_level_loose_acc": 75,
    }
    assert run.metrics["prompt_level_loose_acc"].columns[:, 0].tolist() == [False, True]


def test_scorings_of_other_responses(tmp_path):
    strict = write(tmp_path, "strict", scored("a", True))
    write(tmp_path, "loose", scored("a", True, response="No."))
    assert "the prompts or the responses are not those of" in refusal(strict)


def test_a_name_that_does_not_tell_the_scoring(tmp_path):
    record = read(write(tmp_path, "mine", scored("a", True)))
    assert list(record.runs[0].metrics) == ["prompt_level_acc", "inst_level_acc"]
    assert "scoring-unknown" in codes(record)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prompt": "a"}, "this prompt is here again, after line 1"),
        ({"follow_all_instructions": False}, "follow_all_instructions contradicts"),
        ({"instruction_id_list": []}, "the row has not one outcome for each instruction"),
        ({"prompt": 3}, "this is no row of the IFEval scorer: expected str, got int in prompt"),
    ],
)
def test_faulty_rows(tmp_path, change, message):
    path = write(tmp_path, "strict", scored("a", True), scored("b", True) | change)
    assert refusal(path).startswith(f"/{path.name}:2: {message}")


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=3), min_size=1, max_size=9))
def test_the_instruction_level_is_the_flattened_mean(tmp_path_factory, outcomes):
    rows = [scored(str(n), *own) for n, own in enumerate(outcomes)]
    (run,) = read(write(tmp_path_factory.mktemp("run"), "strict", *rows)).runs
    flat = [outcome for own in outcomes for outcome in own]
    assert score(run.metrics["inst_level_strict_acc"]) == pytest.approx(100 * sum(flat) / len(flat))
