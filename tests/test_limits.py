"""Input past a limit of docs/limits.md is refused, and the page states what the code does."""

import importlib
import os
import re

import pytest

from genera_numeri import limits
from genera_numeri.findings import InputError, did_you_mean
from genera_numeri.formats.patterns import matching
from genera_numeri.formats.text import read_text
from genera_numeri.study.study import open_study
from tests import studies, synthetic
from tests.conftest import ROOT

ROWS = re.findall(
    r"^\|[^|]+\| ([\d,]+)( MiB)?[^|]*\|[^|]+\| `([\w.]+)\.(\w+)` \|$",
    (ROOT / "docs/limits.md").read_text(encoding="utf-8"),
    re.MULTILINE,
)


def refusal(call, *arguments):
    with pytest.raises(InputError) as caught:
        call(*arguments)
    (finding,) = caught.value.findings
    return finding


def config_refusal(folder, text):
    (folder / "numbers.toml").write_text("format = 1\n" + text)
    return str(refusal(open_study, folder)).removeprefix(f"{folder}/numbers.toml")


def test_the_page_states_the_limits_of_the_code():
    assert len(ROWS) > 30
    for figure, mib, module, name in ROWS:
        stated = int(figure.replace(",", "")) * (limits.MIB if mib else 1)
        assert getattr(importlib.import_module(f"genera_numeri.{module}"), name) == stated, name
    shared = {name for name in vars(limits) if name.isupper()} - {"MIB"}
    assert {name for *_, module, name in ROWS if module == "limits"} == shared


@pytest.mark.parametrize(
    ("name", "start", "size", "command"),
    [
        ("numbers.toml", "", limits.CONFIG_BYTES, ["numbers", "."]),
        ("a.log", synthetic.log_text([True]) + " " * 512, limits.TEXT_BYTES, ["read", "a.log"]),
        ("a.bin", "", limits.TEXT_BYTES, ["read", "a.bin"]),
        ("a.parquet", "PAR1", limits.TEXT_BYTES, ["read", "a.parquet"]),
        ("a.json", "", limits.TEXT_BYTES, ["diff", "a.json", "a.json"]),
        ("SHA256SUMS", "", 64 * limits.MIB, ["verify"]),
        ("BENCH_FILES.tsv", "", 64 * limits.MIB, ["read", "BENCH_FILES.tsv"]),
        ("README.md", "", 2 * limits.MIB, ["card", "check", "README.md"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_file_one_byte_too_large(cli, tmp_path, monkeypatch, name, start, size, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(start)
    os.truncate(name, size + 1)
    findings = cli(*command, "--json").json["findings"]
    assert ("file-too-large", f"at most {size:,} bytes") in [
        (finding["code"], finding["expected"]) for finding in findings
    ]


def test_a_line_is_read_up_to_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 5)
    (path := tmp_path / "a.log").write_text("12345\n1\n\n12345")
    assert len(read_text(path).lines()) == 3
    path.write_text("12345\n1\n123456\n1\n")
    assert str(refusal(read_text, path)) == (
        f"{path}:3: the line has more than 5 characters. "
        "Check that this is the file you meant, or split it."
    )


def test_too_many_lines(tmp_path):
    (path := tmp_path / "a.log").write_text("\n" * (limits.LINES + 1))
    assert refusal(read_text, path).message == "the file has more than 10,000,000 lines"


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("a" + ".a" * 500_000 + " = 1", ":2: a key has more than 100 parts."),
        ("[a" + ' . "\\""' * 100_000 + "]", ":2: a key has more than 100 parts."),
        ("title = " + "[" * 101 + "]" * 101, ":2: title is nested more than 100 deep."),
        ("title = " + "[" * 100_000, ": this is not valid TOML:"),
        ("bootstrap.seed = 0x" + "f" * 9000, ":2: bootstrap.seed has an integer of more than 64"),
        ("bootstrap.resamples = 1_000_001", ":2: bootstrap.resamples: expected `int` <= 1000000."),
        ('models.a.file = "a\\u0000"', ":2: models.a.file has a NUL character. Remove it."),
    ],
    ids=["key", "quoted-key", "nesting", "recursion", "integer", "resamples", "nul"],
)
def test_excess_in_numbers_toml(tmp_path, text, start):
    assert config_refusal(tmp_path, text).startswith(start)


@pytest.mark.parametrize("line", ["field{} = 1", 'models.m{}.build = "unknown"'])
def test_the_search_for_faults_stops_and_says_so(tmp_path, line):
    lines = ["format = 1", *map(line.format, range(1000))]
    (tmp_path / "numbers.toml").write_text("\n".join(lines))
    with pytest.raises(InputError) as caught:
        open_study(tmp_path)
    *faults, last = caught.value.findings
    assert [fault.line for fault in faults] == list(range(2, 102))
    assert last.message == "the search for faults stopped after 100"


def product(models, subsets):
    ranges = ", ".join(f's{n} = ":"' for n in range(subsets))
    bench = f'benches.b = {{ logs = "{{model}}.log", subsets = {{ {ranges} }} }}\n'
    return bench + "".join(f"models.m{n} = {{}}\n" for n in range(models))


def test_a_product_of_models_and_subsets(tmp_path):
    (tmp_path / "numbers.toml").write_text("format = 1\n" + product(200, 99))
    assert len(open_study(tmp_path).config.models) == 200
    assert config_refusal(tmp_path, product(200, 100)) == (
        ":2: the study has more than 20,000 scores and pairs. "
        "Give each bench only the `models` that it needs, or split the study."
    )
    assert config_refusal(tmp_path, "bootstrap.resamples = 1_000_000\n" + product(100, 9)) == (
        ":2: this is too many resamples for 1,000 scores and pairs. Ask for at most 500,000."
    )


@pytest.fixture
def looping(tmp_path):
    for name in ("a/one.log", "a/.hidden.log", "run [1]/two.log", "elsewhere/three.log"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    for name, goal in {"self": ".", "again": ".", "linked": "../elsewhere"}.items():
        (tmp_path / "a" / name).symlink_to(goal)
    return tmp_path


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("a/**/*.log", ["a/linked/three.log", "a/one.log"]),
        ("a/**/**/**/t*.log", ["a/linked/three.log"]),
        ("a/.*.log", ["a/.hidden.log"]),
        ("run [1]/*.log", ["run [1]/two.log"]),
        ("run [[]1]/t?o.log", ["run [1]/two.log"]),
        ("a/[lo]*/", ["a/linked"]),
        ("a/one.log/*", []),
    ],
)
def test_a_pattern_ends_on_links_that_loop(looping, pattern, names):
    assert matching(looping, pattern) == [looping / name for name in names]


def test_a_pattern_that_doubles_at_each_step(looping, monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_NAMES", 1000)
    finding = refusal(matching, looping, "a/" + "*/" * 35 + "x")
    assert finding.message == "this pattern has to look at more than 1,000 names"


@pytest.mark.parametrize("name", ["logs/a/quiz_00050.log", "numbers.toml", "SHA256SUMS"])
@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("/dev/zero")])
def test_a_pipe_or_a_device_is_never_opened(cli, tmp_path, name, make):
    (path := studies.make_study(tmp_path) / name).unlink()
    make(path)
    outcome = cli("verify", tmp_path, "--json")
    assert outcome.code == 1
    assert name in [f["file"] for f in outcome.json["findings"] if f["severity"] == "error"]


def test_a_very_long_name_gets_no_suggestion():
    name = "ab" * 100_000
    assert did_you_mean(name, [name + "c"]).startswith("Known: ")


def test_the_smallest_floats_are_values_like_any_other(cli, tmp_path):
    config = 'format = 1\nmacros.wee = "values.a"\nvalues.a = { value = 1e-320, source = "x" }\n'
    (tmp_path / "numbers.toml").write_text(config)
    assert cli("numbers", tmp_path).code == 0
    assert f"{{0.{'0' * 319}1}}" in (tmp_path / "out/numbers_final.tex").read_text()
    assert cli("diff", *[tmp_path / "out/numbers.json"] * 2).code == 0
