from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genera_numeri.findings import InputError
from genera_numeri.formats.bench_file import (
    Task,
    decode_tasks,
    encode_tasks,
    encode_winogrande,
    parse_winogrande,
    read_bench_file,
)

TASK = Task("Q", ("é", "b"), (0, 1))
BYTES = bytes.fromhex(
    "01000000 08000000 01000000 51 02000000 02000000 c3a9 01000000 62 00000000 01000000 00000000"
)
HELLASWAG = b"It is\n2\na\nb\nc\nd\n"
WINOGRANDE = b',sentence,a,b,answer\n0,"Well, _ won.",Al,Bo,2\n'

text = st.text(min_size=1, max_size=8)
tasks = st.builds(Task.of, text, st.lists(text, min_size=1, max_size=4), st.integers(-1, 3))


def test_the_layout_of_a_bin():
    assert encode_tasks([TASK]) == BYTES


@pytest.mark.parametrize(
    ("data", "kind", "task", "last"),
    [
        (BYTES, "multiple-choice", TASK, "Q b"),
        (HELLASWAG, "hellaswag", Task.of("It is", "abcd", 2), "It is d"),
        (WINOGRANDE, "winogrande", Task.of("Well, _ won.", ["Al", "Bo"], 1), "Well, Bo won."),
    ],
)
def test_the_kind_comes_from_the_content(tmp_path, data, kind, task, last):
    (tmp_path / "f").write_bytes(data)
    bench = read_bench_file(tmp_path / "f")
    assert (bench.kind, bench.tasks, bench.texts(task)[-1]) == (kind, (task,), last)


@pytest.mark.parametrize(
    ("data", "line", "message"),
    [
        (BYTES[:-1], None, "task 0 of 1, counted from 0, is cut off"),
        (b"\xff\xff\xff\0" + BYTES, None, "the table of tasks is cut off"),
        (
            BYTES * 2,
            None,
            "task 0 of 1, counted from 0, is followed by bytes that belong to no task",
        ),
        (
            encode_tasks([Task.of("Q", ["a", ""], 0)]),
            None,
            "task 0 of 1, counted from 0, has an empty question or answer, "
            "at which the engine aborts",
        ),
        (b"", None, "this is no multiple-choice .bin, HellaSwag text or Winogrande CSV"),
        (
            HELLASWAG + b"More\n1\n",
            7,
            "this task is not six lines: context, answer from 0 to 3, four endings",
        ),
        (
            HELLASWAG.replace(b"\n", b"\r\n"),
            None,
            "the engine would score this file's CR line endings or byte-order mark as text",
        ),
        (WINOGRANDE[:-1], None, "the last row has no line ending, so the engine would drop it"),
        (WINOGRANDE + b"1,No blank.,a,b,1\n", 3, "the engine would skip this row"),
    ],
)
def test_what_the_engine_would_misread_is_refused(tmp_path, data, line, message):
    (tmp_path / "f").write_bytes(data)
    with pytest.raises(InputError) as failure:
        read_bench_file(tmp_path / "f")
    assert [(f.line, f.message) for f in failure.value.findings] == [(line, message)]


@given(st.lists(tasks, min_size=1, max_size=4), st.data())
def test_a_bin_reads_back_and_no_part_of_it_does(some, data):
    whole = encode_tasks(some)
    assert decode_tasks(whole, Path("f")) == tuple(some)
    with pytest.raises(InputError):
        decode_tasks(whole[: data.draw(st.integers(0, len(whole) - 1))], Path("f"))


@given(st.text('a,"\n ', max_size=5), st.text('a," ', min_size=1, max_size=2))
def test_winogrande_reads_back_or_is_refused(start, choice):
    task = Task.of(f"{start}_.", [choice, "b"], 0)
    with suppress(ValueError):
        assert parse_winogrande(encode_winogrande([task]).decode(), Path("f")) == (task,)
