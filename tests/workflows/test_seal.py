import hashlib
import shutil
import subprocess

import pytest

from genera_numeri.bundle.integrity import check_integrity
from genera_numeri.bundle.inventory import read_inventory
from genera_numeri.config.bundle import Bundle
from tests.conftest import need

ABC = hashlib.sha256(b"abc").hexdigest()


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rows(folder):
    return {entry.path: entry for entry in read_inventory(folder / "BENCH_FILES.tsv").entries}


def listed(path):
    return [line[66:] for line in path.read_text().splitlines()]


def test_the_list_passes_sha256sum_whatever_the_names(cli, tmp_path):
    need(shutil.which("sha256sum"), "needs sha256sum")
    names = ["-", "*a", "#a", "=a", 'a"b', "a\\b", "a\nb", "a\tb", "é/日本", "run  12"]
    fill(tmp_path, dict.fromkeys(names, "not a log"))
    assert cli("seal", tmp_path, "--json").json["files"] == len(names) + 2
    command = ["sha256sum", "-c", "--strict", "SHA256SUMS"]
    subprocess.run(command, cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    assert check_integrity(tmp_path, Bundle()).findings == ()


def test_sealing_twice_changes_nothing_and_a_change_is_reported(cli, tmp_path):
    fill(tmp_path, {"a": "1", "b": "2", "out/x": "3"})
    fingerprint = cli("seal", tmp_path, "--json").json["fingerprint"]
    before = contents(tmp_path)
    assert cli("seal", tmp_path).out.splitlines()[1:] == [f"Fingerprint: {fingerprint}"]
    assert contents(tmp_path) == before
    (tmp_path / "a").rename(tmp_path / "c")
    fill(tmp_path, {"b": "4"})
    report = cli("seal", tmp_path, "--json").json
    assert (report["added"], report["changed"], report["removed"]) == (["c"], ["b"], ["a"])
    assert list(rows(tmp_path)) == ["b", "c"]


SETTINGS = f"""format = 1
[bundle]
include = ["logs", "bench/*.bin"]
exclude = ["**/*.tmp"]
models = ["teacher"]
licence = "CC-BY-4.0"
[[bundle.licences]]
files = ["bench/arc_*.bin"]
licence = "CC-BY-SA-4.0"
source = "allenai/ai2_arc"
notice = "Converted <b>as is</b>."
[[bundle.not_shipped]]
path = "bench/piqa.bin"
sha256 = "{ABC}"
source = "PIQA"
recipe = "piqa"
"""


@pytest.fixture
def study(tmp_path):
    names = ["logs/a.log", "logs/a.tmp", "bench/arc_c.bin", "bench/piqa.bin", "teacher/m", "src/x"]
    fill(tmp_path, {"numbers.toml": SETTINGS, **dict.fromkeys(names, "abc")})
    return tmp_path


def test_the_settings_say_what_is_sealed_and_under_which_licence(cli, study):
    assert cli("seal", study, "--json").json["findings"] == []
    assert listed(study / "SHA256SUMS") == [
        *("BENCH_FILES.tsv", "SHA256SUMS.models", "THIRD_PARTY.md"),
        *("bench/arc_c.bin", "logs/a.log", "numbers.toml"),
    ]
    assert listed(study / "SHA256SUMS.models") == ["teacher/m"]
    assert (study / "BENCH_FILES.tsv").read_text().splitlines()[2:4] == [
        f"bench/piqa.bin\t3\t{ABC}\t\t\tno\tPIQA\tpiqa\t",
        f"logs/a.log\t3\t{ABC}\t\tCC-BY-4.0\tyes\t\t\t",
    ]
    assert (study / "THIRD_PARTY.md").read_text().split("\n\n")[2:] == [
        "Files that are not named here are the authors' own, under CC-BY-4.0.",
        "## PIQA",
        "Licence: none declared",
        f"- bench/piqa.bin (not shipped; sha256 {ABC}; bench build piqa rebuilds it)",
        "## allenai/ai2_arc",
        "Licence: CC-BY-SA-4.0",
        "Converted \\<b\\>as is\\</b\\>.",
        "- bench/arc_c.bin\n",
    ]


def test_a_copy_without_the_large_and_unshipped_files_seals_the_same(cli, study):
    fingerprint = cli("seal", study, "--json").json["fingerprint"]
    (study / "teacher/m").unlink()
    (study / "bench/piqa.bin").unlink()
    report = cli("seal", study, "--json").json
    assert report["fingerprint"] == fingerprint
    assert [finding["code"] for finding in report["findings"]] == ["large-file-absent"]


def test_nothing_of_another_inventory_is_lost(cli, tmp_path):
    table = (
        "path_in_bundle\tsource_path\tsha256\tbytes\tlicence\n"
        f"a.log\t$LAB/a.log\t{ABC}\t3\tMIT\npiqa.bin\t$LAB/p\t{'1' * 64}\t9\tnone declared\n"
    )
    fill(tmp_path, {"a.log": "edited", "BENCH_FILES.tsv": table, "THIRD_PARTY.md": "Ours."})
    assert cli("seal", tmp_path).code == 0
    kept = [(x.path, x.bytes, x.licence, x.shipped, x.others) for x in rows(tmp_path).values()]
    assert kept == [
        ("a.log", 6, "MIT", True, {"source_path": "$LAB/a.log"}),
        ("piqa.bin", 9, "none declared", False, {"source_path": "$LAB/p"}),
    ]
    assert (tmp_path / "THIRD_PARTY.md").read_text() == "Ours."
    assert check_integrity(tmp_path, Bundle()).findings == ()


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda d: (d / "logs/link").symlink_to(d.parent), "link-outside"),
        (lambda d: (d / "logs/link").symlink_to("../src"), "link-to-folder"),
        (lambda d: (d / "logs/link").symlink_to("nothing"), "link-broken"),
        (lambda d: fill(d, {"logs/a\x1bb": ""}), "name-unportable"),
        (lambda d: fill(d, {"logs/.a.12.partial": ""}), "partial-file"),
        (lambda d: fill(d, {"bench/piqa.bin": "other"}), "file-changed"),
        (lambda d: fill(d, {"BENCH_FILES.tsv": "my notes"}), "inventory-header"),
        (
            lambda d: fill(d, {"numbers.toml": 'format=1\nbundle.include=["../x"]'}),
            "config-invalid",
        ),
    ],
)
def test_a_refused_seal_writes_nothing(cli, study, spoil, code):
    cli("seal", study)
    spoil(study)
    before = (study / "SHA256SUMS").read_bytes()
    outcome = cli("seal", study, "--json")
    assert (outcome.code, [finding["code"] for finding in outcome.json["findings"]]) == (1, [code])
    assert (study / "SHA256SUMS").read_bytes() == before


def test_an_empty_or_absent_folder(cli, tmp_path):
    assert "there is no file to seal" in cli("seal", tmp_path).err
    assert "there is no such folder" in cli("seal", tmp_path / "no").err
    assert list(tmp_path.iterdir()) == []


def test_a_pointer_and_an_idle_pattern_are_warnings(cli, study):
    fill(study, {"logs/a.log": "version https://git-lfs.github.com/spec/v1\n"})
    (study / "teacher/m").unlink()
    outcome = cli("seal", study, "--json")
    assert outcome.code == 0
    assert [x["code"] for x in outcome.json["findings"]] == ["lfs-pointer", "pattern-idle"]
