import gzip
import os
import zipfile

import pytest

from genera_numeri.findings import InputError
from genera_numeri.formats import registry
from genera_numeri.formats.format import Format
from genera_numeri.records import Record
from tests import synthetic
from tests.formats.refusals import ENGINE, LOGS, codes, read, refusal

STDOUT, STDERR = ((ENGINE / f"edge_one_task.{end}").read_bytes() for end in ("out", "err"))


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "file-empty"),
        (b"\xef\xbb\xbf\r\n", "file-empty"),
        (b"some notes\n", "format-unknown"),
        (gzip.compress(STDOUT, mtime=0), "format-unknown"),
        (STDOUT.decode().encode("utf-16-le"), "format-unknown"),
        (STDOUT.decode().encode("utf-32"), "format-unknown"),
        (b'{"answer": "multiple_choice_score: there are 2 tasks"}', "format-unknown"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "lfs-pointer"),
        (b"<!DOCTYPE html><pre>task\tacc_norm\n", "web-page"),
    ],
)
def test_what_is_no_log_is_refused(tmp_path, content, code):
    (path := tmp_path / "a.log").write_bytes(content)
    assert [(finding.code, finding.file) for finding in refusal(path)] == [(code, str(path))]


def test_a_missing_file_and_a_pipe_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert codes(refusal(tmp_path / "gone", tmp_path / "pipe")) == ["file-missing", "not-a-file"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_log_is_found_under_a_long_banner(tmp_path, encoding):
    text = "loading a tensor\n" * 20_000 + synthetic.log_text([True, False])
    (path := tmp_path / "a.dat").write_text(text, encoding)
    assert registry.detect(path).name == "multiple-choice"


def test_two_formats_are_not_one_run():
    first, second = ENGINE / "edge_one_task.out", ENGINE / "kld_base.out"
    assert list(map(str, refusal(first, second))) == [
        f"{second}: this file is in another format than edge_one_task.out (expected "
        "multiple-choice, found perplexity). Name one log, or a quoted pattern that matches the "
        "files of one run."
    ]


@pytest.mark.parametrize(
    "names",
    [
        ("a.out", "a.err"),
        ("a.log", "a.err"),
        ("a.log", "a.log.err"),
        ("a.log", "a.err.log"),
        ("a.stdout", "a.stderr"),
        ("stdout.txt", "stderr.txt"),
        ("a_out.txt", "a_err.txt"),
    ],
)
def test_a_separate_stderr_is_read_once_whichever_file_is_named(tmp_path, names):
    out, err = (tmp_path / name for name in names)
    out.write_bytes(STDOUT)
    err.write_bytes(STDERR)
    assert (registry.is_companion(out), registry.is_companion(err)) == (False, True)
    for paths in ([out], [err], [err, out], registry.expand(tmp_path)):
        assert [source.path for source in read(*paths).sources] == [out, err]


def test_an_empty_stdout_is_explained_by_its_stderr(tmp_path):
    (tmp_path / "a_0.out").touch()
    (tmp_path / "a_0.err").write_bytes((ENGINE / "fail_truncated_bin.err").read_bytes())
    assert codes(refusal(*registry.expand(tmp_path))) == ["run-aborted"]


def test_a_merged_log_ignores_an_older_stderr(tmp_path):
    path = synthetic.write_log(tmp_path / "a.log", [True, False])
    (tmp_path / "a.err").write_bytes(STDERR)
    assert [source.path for source in read(path).sources] == [path]


def test_an_index_alone_is_no_log(tmp_path):
    (path := tmp_path / "a.indice.tsv").write_text("0\t0\tlaw\n")
    assert codes(refusal(path)) == ["not-a-log"]


def test_a_folder_gives_its_logs_in_natural_order_and_keeps_the_empty_one(tmp_path):
    folder = tmp_path / "model [1]"
    paths = [synthetic.write_log(folder / f"b_{i}.txt", [True]) for i in (2, 10)]
    for name in ("b_11.txt", ".DS_Store", "README.md"):
        (folder / name).touch()
    assert registry.expand(folder) == registry.expand(tmp_path) == [*paths, folder / "b_11.txt"]


def test_a_pattern():
    names = [path.name for path in registry.expand(f"{LOGS}/Q8_0/mmluval_*.log")]
    assert names == [f"mmluval_{start:05}.log" for start in (0, 500, 1000, 1500)]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("*.log", "no file matches this pattern"),
        ("a.log", "there is no such file"),
        ("", "the folder holds no log of a known format"),
    ],
)
def test_an_argument_that_names_nothing(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        registry.expand(tmp_path / name)


def test_a_binary_format_needs_only_its_registration(tmp_path, monkeypatch):
    def detect(peek):
        return peek.first_bytes.startswith(b"PK") and b"header.json" in peek.last_bytes

    zipped = Format("zipped", "Zipper", detect, lambda _: Record("zipped", ()), suffixes=(".z",))
    monkeypatch.setattr(registry, "FORMATS", (*registry.FORMATS, zipped))
    with zipfile.ZipFile(log := tmp_path / "a.z", "w") as archive:
        archive.writestr("quoted.txt", STDERR + bytes(300_000))
        archive.writestr("header.json", "{}")
    (cut := tmp_path / "b.z").write_bytes(b"damaged")
    assert read(log).format == "zipped"
    assert registry.expand(tmp_path) == [log, cut]
    assert refusal(cut)[0].remedy.endswith(" or Zipper.")
