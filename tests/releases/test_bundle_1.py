"""The bundle that release 1 sealed stays VERIFIED, with the same values and the same tables."""

import gzip
import json
import shutil

import pytest

from tests.releases.commands import FINGERPRINT, RELEASE, differences, run

NUMBERS_JSON = gzip.decompress((RELEASE / "generated/numbers.json.gz").read_bytes())
FROZEN = json.loads(NUMBERS_JSON)
CORRECTED = {key for key in FROZEN["numbers"] if key.startswith("kl.") and ".date" not in key}
"""Release 1 classed a KL log's figures "recomputed", though they can only be cross-checked.
They are transcribed, and so are their differences and ratios."""
TABLES = {
    f"{path.parent.name}/{path.name}": path
    for pattern in ("generated/tables/*", "bundle/paper/sections/*")
    for path in sorted(RELEASE.glob(pattern))
}


@pytest.fixture(scope="module")
def verified(tmp_path_factory):
    """A copy of the bundle, and what `verify` says of it."""
    folder = shutil.copytree(RELEASE / "bundle", tmp_path_factory.mktemp("release") / "bundle")
    return folder, *run(f"verify --fingerprint {FINGERPRINT} --json", folder)


@pytest.fixture(scope="module")
def ledger(verified):
    return json.loads((verified[0] / "out/numbers.json").read_bytes())


def test_it_is_verified_under_the_same_fingerprint(verified):
    _, code, out = verified
    document = json.loads(out)
    assert [finding for finding in document["findings"] if finding["severity"] == "error"] == []
    assert (code, document["status"], document["fingerprint"]) == (0, "ok", FINGERPRINT)


def test_every_number_is_the_same(ledger):
    assert len(FROZEN["numbers"]) == 801
    fields = ("value", "log10", "unit", "digits", "class", "builds", "remeasurable")
    corrected = {key: FROZEN["numbers"][key] | {"class": "transcribed"} for key in CORRECTED}
    assert differences(FROZEN["numbers"] | corrected, ledger["numbers"], fields) == []


def test_every_macro_is_the_same(ledger):
    assert len(FROZEN["macros"]) == 805
    assert differences(FROZEN["macros"], ledger["macros"], ("key", "text", "automatic")) == []


def test_every_claim_is_the_same(ledger):
    frozen, now = ({claim["name"]: claim for claim in side["claims"]} for side in (FROZEN, ledger))
    assert differences(frozen, now, ("expression", "holds")) == []


def test_the_macro_file_keeps_every_definition(verified):
    def definitions(folder):
        lines = (folder / "numbers_final.tex").read_text(encoding="utf-8").splitlines()
        return {line for line in lines if not line.startswith("%")}

    assert definitions(RELEASE / "bundle/paper") - definitions(verified[0] / "out") == set()


@pytest.mark.parametrize("name", TABLES)
def test_each_table_and_figure_has_the_same_bytes(verified, name):
    assert (verified[0] / "out" / name).read_bytes().decode() == TABLES[name].read_bytes().decode()


def test_diff_reads_the_frozen_ledger_and_finds_no_changed_value(verified, tmp_path):
    (tmp_path / "frozen.json").write_bytes(NUMBERS_JSON)
    shutil.copy(verified[0] / "out/numbers.json", tmp_path / "now.json")
    document = json.loads(run("diff frozen.json now.json --json", tmp_path)[1])
    assert (document["removed"], document["claims"]) == ([], [])
    assert {change["key"]: change["after"] for change in document["changed"]} == {
        change["key"]: change["before"] | {"class": "transcribed"}
        for change in document["changed"]
        if change["key"] in CORRECTED
    }
    assert document["unchanged"] == len(FROZEN["numbers"]) - len(CORRECTED)


def test_numbers_json_keeps_its_fields(ledger):
    assert ledger["format"] == FROZEN["format"]
    for key, frozen in FROZEN["numbers"].items():
        entry = ledger["numbers"][key]
        assert set(frozen) <= set(entry), key
        inputs = ledger["inputs"][entry["inputs"]]
        assert {"benches", "models", "files"} <= set(inputs), key
        assert bool(inputs["files"]) == bool(FROZEN["inputs"][frozen["inputs"]]["files"]), key
        assert all({"path", "sha256", "lines"} <= set(file) for file in inputs["files"]), key
