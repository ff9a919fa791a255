import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genera_numeri import limits
from genera_numeri.findings import InputError
from genera_numeri.formats.lmeval import harness, stream
from tests.formats.lmeval.logs import read, refusal, row, rows, write_run, write_samples

ROWS = rows([1, 0, 1])
LINES = "".join(json.dumps(one, ensure_ascii=False) + "\n" for one in ROWS)
ARRAY = json.dumps(ROWS, indent=2)
STARTS = [n for n, line in enumerate(ARRAY.split("\n"), 1) if line == "  {"]
RESTORE = "Restore the file as it was written, or run the task again."


@pytest.mark.parametrize("block", [64, limits.MIB])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (LINES, [1, 2, 3]),
        (LINES.rstrip(), [1, 2, 3]),
        (LINES.replace("\n", "\r\n\r\n"), [1, 3, 5]),
        ("[INFO] saved\n" + LINES, [2, 3, 4]),
        (ARRAY, STARTS),
        (ARRAY.replace("\n", "\r\n"), STARTS),
        ("\n".join(json.dumps(one, indent=2) for one in ROWS), [line - 1 for line in STARTS]),
        (json.dumps(ROWS), [1, 1, 1]),
        ("[\n" + LINES.rstrip().replace("\n", ",\n") + "\n]", [2, 3, 4]),
    ],
    ids=["plain", "open", "crlf", "banner", "array", "array-crlf", "jq", "compact", "row-a-line"],
)
def test_layouts_read_alike(tmp_path, monkeypatch, text, lines, encoding, block):
    monkeypatch.setattr(stream, "BLOCK_BYTES", block)
    path = tmp_path / "quiz.jsonl"
    path.write_bytes(text.encode(encoding))
    (run,) = read(path).runs
    assert run.metrics["acc"].columns[:, 0].tolist() == [True, False, True]
    assert run.lines.tolist() == lines
    assert run.sources[0].sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    doc = json.dumps(ROWS[2]["doc"], indent=2, ensure_ascii=False)
    assert run.content_hashes[2] == hashlib.sha256(doc.encode()).hexdigest()[:16]


@pytest.mark.parametrize("text", [LINES[:-9], ARRAY[:-2], ARRAY[:-12]], ids=["row", "end", "array"])
def test_a_cut_file_is_refused(tmp_path, text):
    path = tmp_path / "quiz.jsonl"
    path.write_text(text, encoding="utf-8")
    message = refusal(path)
    assert message.startswith(f"/quiz.jsonl:{len(text.splitlines())}: ")
    assert message.endswith(f"cut off. {RESTORE}")


def test_a_stray_line_is_named(tmp_path):
    path = tmp_path / "quiz.jsonl"
    path.write_text(LINES + "Killed\n", encoding="utf-8")
    assert (
        refusal(path) == f"/quiz.jsonl:4: this is not JSON: expecting value at column 1. {RESTORE}"
    )


def test_a_row_without_its_beginning_is_no_banner(tmp_path):
    path = tmp_path / "quiz.jsonl"
    path.write_text(LINES[5:], encoding="utf-8")
    assert refusal(path).startswith("/quiz.jsonl:1: this is a piece of a row")


def test_a_row_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", limits.MIB)
    path = write_samples(tmp_path, [row(0), row(1) | {"target": "x" * 3 * limits.MIB}])
    assert ":2: this row is longer than 1 MiB." in refusal(path)


def test_what_only_python_calls_json(tmp_path):
    odd = row(1, acc=0.0) | {"doc": {"a": float("nan"), "b": float("-inf")}, "resps": ["\ud83d"]}
    (run,) = read(write_samples(tmp_path, [row(0), odd])).runs
    assert run.metrics["acc"].columns[:, 0].tolist() == [True, False]


def _read_or_refused(path):
    try:
        record = harness.read([path])
    except InputError as failure:
        return any(finding.severity == "error" for finding in failure.findings)
    return bool(record.runs or record.values)


@given(st.integers(0, 1), st.integers(0, 900), st.integers(0, 30), st.binary(max_size=4))
def test_damage_never_gives_a_traceback(tmp_path_factory, which, at, cut, junk):
    paths = write_run(tmp_path_factory.mktemp("run"), [1, 0, 1])
    data = paths[which].read_bytes()
    at %= len(data)
    paths[which].write_bytes(data[:at] + junk + data[at + cut :])
    assert _read_or_refused(paths[0])


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["quiz", "acc", ""]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["quiz", "acc,none", "effective", "limit", "name"]), inner
        )
    ),
    max_leaves=6,
)
KEYS = ["configs", "config", "n-samples", "group_subtasks", "groups", "n-shot", "task_hashes"]


@given(st.sampled_from(KEYS), VALUES, st.sampled_from([*row(0), "metrics", "doc_hash"]), VALUES)
def test_any_json_in_any_field(tmp_path_factory, key, value, field, cell):
    folder = tmp_path_factory.mktemp("run")
    results, _ = write_run(folder, [1, 0], **{key: value})
    write_samples(folder, [row(0), row(1, acc=0) | {field: cell}])
    assert _read_or_refused(results)
