import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genera_numeri.findings import InputError
from genera_numeri.keys import Key, Scope
from genera_numeri.ledger import Ledger, Number
from genera_numeri.render.ledger_json import ledger_json, parse_ledger, read_ledger
from genera_numeri.study.compute import compute
from genera_numeri.study.study import open_study
from tests import studies
from tests.conftest import ROOT

# Never regenerate this file: it stands for the ledgers that users keep.
FORMAT_1 = ROOT / "tests/data/ledgers/synthetic-format-1.json"
TEXT = FORMAT_1.read_text()


def test_format_1_opens():
    ledger = read_ledger(FORMAT_1)
    assert ledger.numbers["synthetic.ref.acc"].value == 100 * 6 / 8
    assert ledger.numbers["synthetic.a.vs.ref.p"].value == pytest.approx(2 / 2**4)
    assert ledger.numbers["synthetic.a.right"].text == "2"
    assert ledger.numbers["unrun.later.acc"].text == "[pending]"
    assert ledger.numbers["builds.synthetic.commit"].origin == "literal"
    assert ledger.macros["loss"].text == "+50.0"
    assert [(claim.name, claim.holds) for claim in ledger.claims] == [("worse", True)]
    files = ledger.inputs[ledger.numbers["macros.loss"].inputs].files
    assert [file.path for file in files] == ["ref.log", "a.log"]


def test_what_is_written_is_read_back(tmp_path):
    study = open_study(studies.write_study(tmp_path))
    ledger = compute(study).ledger
    stored = parse_ledger(ledger_json(study, ledger), tmp_path)
    assert {key: repr(n.value) for key, n in stored.numbers.items()} == {
        key: repr(n.value) for key, n in ledger.items()
    }


def test_an_entry_keeps_to_one_line_whatever_its_text(tmp_path):
    texts = {"a": "}\n", "b": '}, "c": {', "c": "}"}
    numbers = {key: Number(Key(Scope(key)), text, "", text) for key, text in texts.items()}
    written = ledger_json(open_study(studies.write_study(tmp_path)), Ledger(numbers))
    entries = json.loads(written)["numbers"]
    assert {key: entry["value"] for key, entry in entries.items()} == texts
    lines = [line.removesuffix(",") for line in written.split("\n")[2:5]]
    assert lines == [f'"{key}": {json.dumps(entry)}' for key, entry in entries.items()]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "n.json").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert read_ledger(tmp_path / "n.json") == read_ledger(FORMAT_1)


def test_a_field_of_a_later_release_is_passed_over():
    assert parse_ledger(json.dumps(json.loads(TEXT) | {"new": 1}), ROOT) == read_ledger(FORMAT_1)


def test_a_later_format_is_refused():
    with pytest.raises(InputError) as refusal:
        parse_ledger('{"format": 2}', "n.json")
    assert str(refusal.value) == (
        "n.json: this version of genera-numeri does not know the ledger's format "
        "(expected 1, found 2). Upgrade genera-numeri."
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", 'it has no "format" number'),
        ('{"format": 1}', "object missing required field `numbers`"),
        (TEXT.replace("75.0", "NaN", 1), "it holds NaN, which is no finite number"),
        (TEXT.replace("75.0", "1e999", 1), "it holds 1e999, which is no finite number"),
        (TEXT.replace("a.acc", "ref.acc", 1), "it holds 'synthetic.ref.acc' twice"),
        (TEXT.replace('"inputs": 0', '"inputs": 99'), "the inputs of 'synthetic.n' are not listed"),
        ("[" * 100_000, "it is nested too deeply"),
    ],
    ids=range(7),
)
def test_a_faulty_ledger_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError) as refusal:
        parse_ledger(text, "n.json")
    assert refusal.value.findings[0].message == f"this is no ledger: {cause}"


@given(st.integers(0, len(TEXT.rstrip()) - 1))
def test_a_cut_ledger_never_opens(end):
    with pytest.raises(InputError, match="cut short"):
        parse_ledger(TEXT[:end], "n.json")
