from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genera_numeri.findings import InputError
from genera_numeri.formats import registry
from genera_numeri.formats.answer_key import check_key, hub_key_path, read_key
from tests import synthetic
from tests.conftest import ROOT
from tests.formats.refusals import LOGS, codes, read

KEY = ROOT / "bench/mmluval_key.parquet"
BLOCKS = registry.expand(LOGS / "Q8_0/mmluval_*.log")


def test_the_measured_blocks_agree_with_their_key():
    key = read_key(KEY)
    assert (len(key), len(set(key.subjects))) == (1531, 57)
    assert check_key(read(*BLOCKS).runs[0], key) == []


def test_a_key_with_a_row_for_each_subject(shared):
    key = read_key(shared / "data/published/mmlu_test_key.tsv")
    assert (len(key), len(set(key.subjects))) == (14042, 57)
    assert (key.gold[:4].tolist(), key.subjects[100]) == ([1, 2, 3, 1], "anatomy")


@pytest.mark.parametrize(
    "content",
    [
        b"subject\tanswer\nlaw\t1\nart\t0\n",
        b'\xef\xbb\xbfquestion,Subject,Answer\r\n"a, ""b""\r\nc",law,B\r\n\r\nq,art,a\r\n',
        "My key;\nanswer;subject\n1.0;law\n0; art\n;\n".encode("utf-16"),
        b"subject,n,answers\nlaw,1,B\nart,1,A\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    (path := tmp_path / "key.csv").write_bytes(content)
    key = read_key(path)
    assert (key.gold.tolist(), key.subjects.tolist()) == ([1, 0], ["law", "art"])


@pytest.mark.parametrize(
    ("content", "message", "line"),
    [
        (b"", "the key has no column of answers", None),
        (b"answer\n", "the key has no rows", None),
        (b"subject,answer\nlaw,maybe\n", "'maybe' is not an answer", 2),
        (b"subject,answer\nlaw\n", "this row has 1 cell, not 2", 2),
        (b"subject,answer\n,1\n", "this row has no subject", 2),
        (b"subject,n,answers\nlaw,3,12\n", "this row has 2 answers, not 3", 2),
        (KEY.read_bytes()[:900], "the key is cut, damaged or no parquet file", None),
        (b"version https://git-lfs.github.com/spec/v1\n", "this is a Git LFS pointer", None),
    ],
)
def test_a_faulty_key_is_refused(tmp_path, content, message, line):
    (path := tmp_path / "key").write_bytes(content)
    with pytest.raises(InputError) as caught:
        read_key(path)
    (finding,) = caught.value.findings
    assert (finding.message[: len(message)], finding.line) == (message, line)


def test_a_hidden_answer_is_refused(tmp_path):
    with pytest.raises(InputError, match="row 1 has the answer '-1'"):
        read_key(synthetic.write_key(tmp_path / "key.parquet", [0, -1]))


@given(st.lists(st.integers(0, 99), min_size=1, max_size=20))
def test_a_parquet_key_survives_a_round_trip(tmp_path_factory, gold):
    key = read_key(synthetic.write_key(tmp_path_factory.getbasetemp() / "key.parquet", gold))
    assert (key.gold.tolist(), key.subjects) == (gold, None)


def test_another_gold_answer_is_named_with_its_file_and_line():
    key = read_key(KEY)
    key.gold[1500] = 3
    assert list(map(str, check_key(read(*BLOCKS).runs[0], key))) == [
        f"{BLOCKS[3]}:13: the gold answer of question 1500 is not the one in mmluval_key.parquet "
        "(1 in this file) (expected 3, found 0). "
        "Check that the log is unedited, in stored order, and of this bench."
    ]


def test_a_missing_last_block_is_named():
    assert list(map(str, check_key(read(*BLOCKS[:3]).runs[0], read_key(KEY)))) == [
        f"{BLOCKS[2]}:1011: the run has another number of questions than mmluval_key.parquet "
        f"(expected 1,531, found 1,500). If a block is missing, the next would be {BLOCKS[3]}."
    ]


def test_a_random_selection_fits_no_key():
    run = replace(read(*BLOCKS).runs[0], identity={"selection": "1531 random of 2000"})
    assert codes(check_key(run, read_key(KEY))) == ["key-order"]


def test_a_second_right_answer_fits_no_key(tmp_path):
    log = synthetic.write_log(tmp_path / "a.log", [True, True], gold=[0, 1], chosen=[2, 1])
    key = read_key(synthetic.write_key(tmp_path / "key.parquet", [0, 1]))
    assert codes(check_key(read(log).runs[0], key)) == ["key-gold"]


def test_a_stock_run_that_always_takes_the_first_option_may_be_nan(tmp_path):
    key = read_key(KEY)
    for outcomes, expected in ((key.gold == 0, ["maybe-nan"]), (np.roll(key.gold == 0, 1), [])):
        log = synthetic.write_log(tmp_path / "a.log", outcomes, mclp=False)
        assert codes(check_key(read(log).runs[0], key)) == expected


@pytest.fixture
def cached(tmp_path):
    folder = tmp_path / "hub/datasets--cais--mmlu"
    synthetic.write_key(folder / "blobs/5f", [2, 1])
    link = folder / "snapshots/c30699e8356d/all/test-00000-of-00001.parquet"
    link.parent.mkdir(parents=True)
    link.symlink_to("../../../blobs/5f")
    (folder / "snapshots/c3ffffffffff").mkdir()
    (folder / "refs").mkdir()
    (folder / "refs/main").write_text("c30699e8356d")
    return link


@pytest.mark.parametrize(("root", "revision"), [("", "c30699e8"), ("hub", "main")])
def test_the_key_in_a_hugging_face_cache(tmp_path, cached, root, revision):
    assert hub_key_path(tmp_path / root, "cais/mmlu", revision) == cached
    assert read_key(cached).gold.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("cais/other", "c30699e8"), "the cache does not hold the data set cais/other"),
        (("cais/mmlu", "abc"), "the cache has no revision abc of cais/mmlu"),
        (("cais/mmlu", "c3"), "the cache has several revisions c3 of cais/mmlu"),
        (("cais/mmlu", "c30", "all/dev-*"), "matches 0 files, not one"),
        (("cais/mmlu", "c30", "../../blobs/5f"), "is not a path inside the data set"),
    ],
)
def test_what_the_cache_lacks_is_named(tmp_path, cached, arguments, message):
    with pytest.raises(InputError, match=message):
        hub_key_path(tmp_path, *arguments)
