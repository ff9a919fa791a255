import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genera_numeri.findings import InputError
from genera_numeri.formats.perplexity import kld
from tests.formats.refusals import ENGINE, codes, edited, read, refusal, right

HELLASWAG, WINOGRANDE = ENGINE / "hellaswag_native.out", ENGINE / "winogrande_bf.out"
PPL, KLD = ENGINE / "kld_base.out", ENGINE / "kld_TQ1_0.out"


def test_hellaswag():
    (run,) = read(HELLASWAG).runs
    assert (run.task, len(run), right(run), run.complete) == ("hellaswag", 40, 9, True)
    assert run.identity == {"selection": "40 shuffled of 40"}


def test_old_hellaswag_rows_are_told_from_multiple_choice_by_their_stderr(tmp_path):
    path = edited(HELLASWAG, tmp_path, "\t95% confidence interval", "")
    path.write_text(re.sub("%.*", "", path.read_text()))
    assert (read(path).format, right(read(path).runs[0])) == ("hellaswag", 9)


def test_winogrande_counts_its_options_from_zero():
    (run,) = read(WINOGRANDE).runs
    assert (run.task, len(run), right(run), run.complete) == ("winogrande", 12, 4, True)
    assert (run.gold[2], run.chosen[2], run.logprobs[2].tolist()) == (0, 1, [-3.949319, -3.740151])


def test_perplexity():
    (value,) = read(PPL).values
    assert (value.name, value.value, value.spread) == ("ppl", 9.7419, 1.13491)
    assert (value.settings, value.transcribed) == ({"chunks": "4", "context": "256"}, False)


def test_perplexity_without_its_stderr_is_unproved(tmp_path):
    (path := tmp_path / "a.out").write_bytes(PPL.read_bytes())
    record = read(path)
    assert (record.values[0].value, codes(record.findings)) == (9.7419, ["count-unproved"])


def test_a_final_estimate_without_chunks_is_transcribed(tmp_path):
    (path := tmp_path / "a.txt").write_text("Final estimate: PPL = 9.7419 +/- 1.13491\n")
    assert read(path).values[0].transcribed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1253", "console"])
def test_kl_divergence(tmp_path, encoding):
    path = edited(KLD, tmp_path)
    text = KLD.read_text("utf-8")
    recoded = text.encode().decode("cp437").encode("utf-16")
    path.write_bytes(recoded if encoding == "console" else text.encode(encoding))
    values = {value.name: (value.value, value.spread, value.unit) for value in read(path).values}
    assert len(values) == 33
    assert values["kld"] == (10.174476, 0.245308, "nats")
    assert values["same_top"] == (3.346, 0.799, "%")
    assert values["ppl_base"] == (9.737092, 1.133189, "")
    assert values["dp_rms"] == (48.502, 1.431, "%")
    ranks = [values[f"kld_{rank}"][0] for rank in ("p99_9", "p99", "median", "p5", "p0_1")]
    assert ranks == [35.935223, 26.815992, 9.358380, 2.795560, 0.762160]


@pytest.mark.parametrize(
    ("source", "old", "new", "code"),
    [
        (HELLASWAG, "[9.4531%", "[9.4631%", "interval-mismatch"),
        (HELLASWAG, "3\t33.33333333", "3\t66.66666667", "interval-mismatch"),
        (HELLASWAG, "4\t50.00000000", "4\t75.00000000", "running-accuracy"),
        (HELLASWAG, "40\t22.50000000%\t[12.3161%, 37.5031%]\n", "", "run-cut"),
        (WINOGRANDE, "-4.335048", "-4.535048", "chosen-mismatch"),
        (WINOGRANDE, "-4.464018  1  1", "-4.464018  1  2", "outcome-mismatch"),
        (WINOGRANDE, "-4.335048", "-nan", "run-nan"),
        (WINOGRANDE, "loaded 12", "loaded 13", "run-cut"),
        (PPL, "PPL = 9.7419", "PPL = 9.7319", "final-mismatch"),
        (PPL, "[2]10.1396,", "", "row-order"),
        (PPL, "[4]9.7419,", "", "row-count"),
        (PPL, "[2]10.1396", "[2]1.1396", "running-perplexity"),
        (PPL, "[2]10.1396", "[2]-nan", "run-nan"),
        (KLD, "KLD:  10.174476", "KLD:  10.174576", "final-mismatch"),
        (KLD, "p:  3.346", "p:  4.346", "final-mismatch"),
        (KLD, "9.737092", "9.737192", "final-mismatch"),
        (KLD, "26.815992", "16.815992", "final-mismatch"),
        (KLD, "KLD:  10.174476", "KLD:  nan", "run-nan"),
        (KLD, "over 4 chunks", "over 5 chunks", "row-count"),
        (KLD, "Same top p:  3.346", "", "run-cut"),
        (KLD, "Same top p:", "Same top p:  3.346 ± 0.799 %\nSame top p:", "several-runs"),
        (KLD, "26.815992", "26.815992\n99.0%   KLD:  26.815993", "several-runs"),
    ],
)
def test_each_check_fails_on_its_own_edit(tmp_path, source, old, new, code):
    assert set(codes(refusal(edited(source, tmp_path, old, new)))) == {code}


def test_a_99th_percentile_printed_twice_is_one_run(tmp_path):
    path = edited(KLD, tmp_path, "26.815992", "26.815992\n99.0%   KLD:  26.815992")
    assert [v.value for v in read(path).values] == [v.value for v in read(KLD).values]


def test_the_old_layout_prints_no_statistic_twice(tmp_path):
    text = "===== KL-divergence statistics\nAverage:   0.010000\n" + "KLD_99 :   0.100000\n" * 2
    (path := tmp_path / "old.log").write_text(text)
    with pytest.raises(InputError) as failure:
        kld.read(path)
    assert [(f.code, f.line) for f in failure.value.findings] == [("several-runs", 4)]


def test_runs_on_one_reference_share_its_perplexity(tmp_path):
    records = [read(ENGINE / f"kld_{name}.out") for name in ("Q8_0", "Q4_K_M", "Q2_K", "TQ1_0")]
    assert kld.check_same_base(records) == []
    (path := tmp_path / "other.log").write_text(
        "Mean PPL(base) : 6.115704 ± 0.325284\nMean    KLD: 0.1 ± 0.0\nSame top p: 9.0 ± 0.1 %\n",
        "utf-8",
    )
    assert list(map(str, kld.check_same_base([*records, read(path)]))) == [
        f"{path}:1: this KL run has another base perplexity than {ENGINE / 'kld_Q8_0.out'}, so the "
        "two do not share a reference (expected 9.737092, found 6.115704). "
        "Run them all against the same --kl-divergence-base file."
    ]


def test_two_perplexity_runs_are_not_one():
    assert codes(refusal(KLD, ENGINE / "kld_Q8_0.out")) == ["not-blocks"]


@given(st.sampled_from([HELLASWAG, WINOGRANDE, PPL, KLD]), st.floats(0, 1))
def test_a_cut_log_is_refused_or_says_what_the_whole_one_says(tmp_path_factory, source, share):
    path = edited(source, tmp_path_factory.getbasetemp())
    path.write_bytes(source.read_bytes()[: int(share * source.stat().st_size)])

    def numbers(record):
        return [(len(run), right(run)) for run in record.runs], [v.value for v in record.values]

    try:
        assert numbers(read(path)) == numbers(read(source))
    except InputError as failure:
        assert failure.findings[0].file == str(path)
