import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genera_numeri.findings import InputError
from genera_numeri.formats import registry
from tests import synthetic
from tests.formats.refusals import ENGINE, LOGS, codes, edited, read, refusal, right

BLOCK = LOGS / "Q2_K/mmluval_01500.log"
FIRST = "MCLP\t0\t0\t1\t4\t-4.9863534\t-4.2483182\t-7.06984568\t-5.55597019\t11\t6\t3\t8\n"
EDITED = "The log was edited or damaged: restore it, or run it again."


@pytest.mark.parametrize(
    ("pattern", "n", "per_token", "summed"),
    [
        ("Q8_0/mmluval_*.log", 1531, 430, 450),
        ("Q4_K_M/mmluval_*.log", 1531, 434, 439),
        ("Q2_K/mmluval_*.log", 1531, 438, 433),
        ("TQ1_0/mmluval_*.log", 1531, 383, 387),
        ("Q8_0/arc_challenge.log", 1172, 338, 305),
        ("Q4_K_M/arc_challenge.log", 1172, 327, 299),
        ("Q2_K/arc_challenge.log", 1172, 316, 294),
        ("TQ1_0/arc_challenge.log", 1172, 263, 236),
        ("Q8_0/piqa.log", 1838, 1221, 1220),
        ("Q4_K_M/piqa.log", 1838, 1234, 1231),
        ("Q2_K/piqa.log", 1838, 1177, 1180),
        ("TQ1_0/piqa.log", 1838, 910, 944),
    ],
)
def test_the_measured_logs_give_the_value_computed_apart(pattern, n, per_token, summed):
    (run,) = read(*registry.expand(LOGS / pattern)).runs
    assert (len(run), right(run), right(run, "acc_sum"), run.complete) == (
        n,
        per_token,
        summed,
        True,
    )


def test_a_stock_log_has_outcomes_only():
    (run,) = read(LOGS / "Q8_0-stock/arc_challenge.log").runs
    assert (list(run.metrics), right(run), run.gold, run.logprobs) == (["acc"], 334, None, None)


def test_a_row_keeps_its_fields_and_its_line():
    (run,) = read(BLOCK).runs
    assert (run.gold[0], run.chosen[0], run.place(0)) == (0, 1, (BLOCK, 13))
    assert run.logprobs[0].tolist() == [-4.9863534, -4.2483182, -7.06984568, -5.55597019]
    assert (run.task, run.identity) == ("multiple-choice", {"selection": "all"})
    assert run.protocol == {"bench_file": "mmluval_01500.bin (7216 bytes)"}


def test_an_option_of_no_tokens_is_a_warning_and_has_no_score():
    record = read(LOGS / "Q8_0/piqa.log")
    assert [finding.message for finding in record.findings] == [
        "3 questions have an option of 0 tokens, whose score is undefined (index 178, 987, 1028)"
    ]
    assert np.isneginf(record.runs[0].logprobs).any(axis=1).nonzero()[0].tolist() == [
        178,
        987,
        1028,
    ]


def test_an_edited_answer_is_named_with_its_line(tmp_path):
    path = edited(BLOCK, tmp_path, "MCLP\t0\t0\t1", "MCLP\t0\t0\t0")
    assert list(map(str, refusal(path))) == [
        f"{path}:13: question 0 is logged with answer 0, but its log-probabilities choose 1. "
        + EDITED,
        f"{path}:13: question 0 has gold 0 and answer 0, but the running accuracy counts it wrong. "
        + EDITED,
    ]


@pytest.mark.parametrize(
    ("old", "new", "code", "line"),
    [
        ("MCLP\t0\t0\t1", "MCLP\t0\t1\t1", "outcome-mismatch", 13),
        ("MCLP\t0\t0\t1", "MCLP\t0\t4\t1", "row-malformed", 13),
        ("MCLP\t0\t0\t1\t4", "MCLP\t0\t0\t1\t3", "row-malformed", 13),
        ("\t11\t6\t3\t8", "\t11\t6\t3", "row-malformed", 13),
        ("\t11\t6\t3\t8", "\t11\t6\t3\t-8", "row-malformed", 13),
        ("\t11\t6\t3\t8", "\t11\t6.5\t3\t8", "row-malformed", 13),
        ("\t11\t6\t3\t8", "\t11\tnan\t3\t8", "row-malformed", 13),
        ("\t11\t6\t3\t8", "\t11\t6\t3\t8\tMCLP\t1\t0\t0\t1\t-1\t1", "row-malformed", 13),
        ("-5.2001853", "-5;2001853", "row-malformed", 17),
        ("-4.9863534", "nan", "run-nan", 13),
        ("-7.06984568", "-nan(ind)", "run-nan", 13),
        ("-4.2483182", "4.2483182", "score-impossible", 13),
        (FIRST, "", "row-order", 14),
        (FIRST, FIRST * 2, "row-order", 14),
        ("2\t0.00000000\n", "", "row-order", 15),
        ("2\t0.00000000", "2\t100.00000000", "running-accuracy", 14),
        ("31\t35.48387097", "31\t35.48387197", "running-accuracy", 72),
        ("35.4839 +/-", "35.4849 +/-", "final-mismatch", 75),
        ("+/- 8.7355", "+/- 8.7365", "final-mismatch", 75),
        ("there are 31", "there are 32", "row-count", 72),
        ("MCLP\t30\t0\t0", "#", "row-count", 71),
    ],
)
def test_each_check_fails_on_its_own_edit(tmp_path, old, new, code, line):
    (finding,) = refusal(edited(BLOCK, tmp_path, old, new))
    assert (finding.code, finding.line) == (code, line)


def test_two_runs_in_one_file_are_refused(tmp_path):
    (path := tmp_path / "twice.log").write_bytes(BLOCK.read_bytes() * 2)
    assert codes(refusal(path)) == ["several-runs"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.expandtabs().encode(),
        lambda text: text.replace("\n", "\t\n\n").encode(),
        lambda text: b"$ ./run.sh \0\xff\xfe\n" + text.encode() + b"# 11 right",
        lambda text: text.replace("MCLP\t", "\x1b[0mMCLP\t").encode(),
        lambda text: re.sub(r"(?m)^(MCLP\t5|7\t)", r"0.01.000.000 I busy...\1", text).encode(),
        lambda text: re.sub(r"(?m)^", "2026-01-02T03:04:05Z ", text).encode(),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, save):
    (path := tmp_path / "saved.txt").write_bytes(save(BLOCK.read_text()))
    record = read(path)
    assert record.findings == ()
    assert np.array_equal(record.runs[0].logprobs, read(BLOCK).runs[0].logprobs)
    assert right(record.runs[0]) == 11


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("empty_answer.out", "before the first of its 3 questions: found empty answer"),
        ("killed_INT.out", "cut off after 12 of 200 questions"),
        ("killed_KILL.out", "cut off after 12 of 200 questions"),
        ("killed_TERM.out", "cut off after 13 of 200 questions"),
        ("kld_forgot_flag.out", "overwrote tmp/b2.kld: --kl-divergence-base was given without"),
        ("missing_bin.err", "failed to open file 'data/nope.bin'"),
        ("missing_model.err", "A missing model file ends a run like this"),
        ("np_too_low.out", "task 2 requires a higher -np|--parallel value (at least 10)"),
        ("ppl_short_text.out", "you need at least 1024 tokens"),
        ("truncated_bin.out", "failed to read task 5 of 20"),
        ("truncated_model.err", "model is corrupted or incomplete"),
        ("unknown_device.err", "invalid device: Vulkan0"),
    ],
)
def test_a_failed_run_is_refused_with_its_cause(name, cause):
    (finding,) = refusal(ENGINE / f"fail_{name}")
    assert cause in str(finding)


def test_an_abort_names_the_stderr_that_holds_it():
    path = ENGINE / "fail_too_long.out"
    assert list(map(str, refusal(path))) == [
        f"{path}:6: the run aborted after 2 of 5 questions: task 2 does not fit in the context "
        "window (requires 632 tokens) (fail_too_long.err, line 10). Run it again with a larger -c."
    ]


@pytest.mark.parametrize(
    ("name", "n", "count"),
    [("edge_one_task", 1, 1), ("edge_prefix_choices", 2, 0), ("vulkan_mc_one", 1, 1)],
)
def test_stdout_is_read_with_its_stderr(name, n, count):
    record = read(ENGINE / f"{name}.out")
    assert [source.path.suffix for source in record.sources] == [".out", ".err"]
    assert (len(record.runs[0]), right(record.runs[0]), record.findings) == (n, count, ())


def test_stdout_alone_proves_no_count(tmp_path):
    path = synthetic.write_log(tmp_path / "a.out", [True, False], messages=False)
    record = read(path)
    assert not record.runs[0].complete
    assert list(map(str, record.unproved)) == [
        f"{path}: nothing shows that the run ended after these 2 questions: the engine's messages "
        "are not here. Keep its stderr beside it, as a.err."
    ]


def test_stderr_alone_has_no_rows(tmp_path):
    (path := tmp_path / "a.err").write_bytes((ENGINE / "edge_one_task.err").read_bytes())
    assert codes(refusal(path)) == ["rows-missing"]


def test_a_small_random_selection_has_no_final_line(tmp_path):
    (path := tmp_path / "a.log").write_text(
        "multiple_choice_score: there are 900 tasks in prompt\n"
        "multiple_choice_score: selecting 2 random tasks from 900 tasks available\n"
        "1\t100.00000000\n2\t50.00000000\n"
    )
    record = read(path)
    assert (record.runs[0].identity, record.findings) == ({"selection": "2 random of 900"}, ())


def test_where_several_answers_are_right_the_running_line_decides(tmp_path):
    record = read(synthetic.write_log(tmp_path / "a.log", [True, True], gold=[0, 1], chosen=[2, 1]))
    (run,) = record.runs
    assert (right(run), list(run.metrics), codes(record.findings)) == (
        2,
        ["acc"],
        ["several-right"],
    )


def test_a_perfect_stock_run_may_be_nan(tmp_path):
    path = synthetic.write_log(tmp_path / "a.log", [True] * 100, mclp=False)
    assert codes(read(path).findings) == ["maybe-nan"]


@pytest.mark.parametrize(
    ("closing", "whole", "findings"),
    [
        ("Final estimate: 75.0000 (3/4, remapped)\n# by a script", True, []),
        ("Final estimate: 0.7500 (remapped)\n", True, ["estimate-unit"]),
        ("", False, ["count-unproved"]),
    ],
)
def test_mclp_lines_alone(tmp_path, closing, whole, findings):
    lines = synthetic.mclp_lines([True, False, True, True])
    (path := tmp_path / "a.log").write_text("\n".join([*lines, closing]))
    record = read(path)
    assert (right(record.runs[0]), record.runs[0].complete) == (3, whole)
    assert codes(record.findings + record.unproved) == findings


@pytest.mark.parametrize("closing", ["50.0000 (remapped)", "75.0000 (6/8)", "nan (remapped)"])
def test_a_final_estimate_must_be_that_of_the_rows(tmp_path, closing):
    lines = synthetic.mclp_lines([True, False, True, True])
    (path := tmp_path / "a.log").write_text("\n".join([*lines, f"Final estimate: {closing}\n"]))
    assert codes(refusal(path)) == ["final-mismatch"]


def test_the_build_the_model_and_the_settings_are_kept(tmp_path):
    (path := tmp_path / "a.log").write_text(
        "llama_model_loader: loaded meta data with 5 key-value pairs and 9 tensors "
        "from C:\\models\\a b.gguf (version GGUF V3 (latest))\n"
        "llama_context: n_ctx         = 4096\nllama_context: n_ctx         = 512\n"
        + synthetic.log_text([True, False], build="4ed3ec488")
    )
    record = read(path)
    assert (record.model, record.build) == ("a b.gguf", "4ed3ec488")
    assert record.runs[0].protocol == {"n_ctx": "512"}


@given(st.lists(st.booleans(), min_size=1, max_size=80), st.booleans(), st.integers(2, 13))
def test_outcomes_survive_a_round_trip(tmp_path_factory, outcomes, mclp, options):
    path = tmp_path_factory.getbasetemp() / "round-trip.log"
    (run,) = read(synthetic.write_log(path, outcomes, mclp=mclp, options=options)).runs
    assert run.metrics["acc"].columns[:, 0].tolist() == outcomes


@given(st.integers(0, BLOCK.read_bytes().index(b"\t2\t2\n\n") + 4))
def test_a_cut_anywhere_before_the_last_row_ends_is_refused(tmp_path_factory, length):
    (path := tmp_path_factory.getbasetemp() / "cut.log").write_bytes(BLOCK.read_bytes()[:length])
    assert refusal(path)


@given(st.integers(0, BLOCK.stat().st_size - 1), st.sampled_from(b"019-.\t\n ex\xff"))
def test_no_changed_byte_changes_an_outcome_unnoticed(tmp_path_factory, offset, byte):
    data = bytearray(BLOCK.read_bytes())
    data[offset] = byte
    (path := tmp_path_factory.getbasetemp() / "changed.log").write_bytes(data)
    try:
        (run,) = read(path).runs
    except InputError as failure:
        assert all(finding.file == str(path) for finding in failure.findings)
    else:
        assert (len(run), right(run)) == (31, 11)
