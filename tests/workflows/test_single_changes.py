"""No single change to a sealed bundle gets past `verify`, given the fingerprint."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from genera_numeri.findings import InputError
from genera_numeri.workflows.seal import seal
from genera_numeri.workflows.verify import verify
from tests.small_study import SETTINGS, small_study

BUNDLE = f"""[bundle]
models = ["*.gguf"]
[[bundle.not_shipped]]
path = "piqa.bin"
sha256 = "{"1" * 64}"
"""
FILES = [
    *("SHA256SUMS", "SHA256SUMS.models", "BENCH_FILES.tsv", "THIRD_PARTY.md", "numbers.toml"),
    *("logs/Q2_K/mmluval_00000.log", "logs/Q8_0/mmluval_00000.log", "notes/a", "empty", "m.gguf"),
]
NEW = [
    *("x", ".hidden", "logs/Q2_K/mmluval_00031.log", "notes/A", "notes/out/x", "deep/er/x"),
    *("piqa.bin", "n.gguf", "REPLAY_STATUS", "REDACTION.md", "notes/SHA256SUMS", "empty "),
]


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    folder = small_study(tmp_path_factory.mktemp("sealed"))
    (folder / "notes").mkdir()
    files = {"numbers.toml": SETTINGS + BUNDLE, "notes/a": "a\nb\n", "empty": "", "m.gguf": "w"}
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder, seal(folder).fingerprint


def status(folder, fingerprint):
    try:
        return verify(
            folder, out=folder.parent / "out", fingerprint=fingerprint, large_files=True
        ).status
    except InputError:
        return "failed"


def splice(draw, file, _other, _new):
    data = file.read_bytes()
    at = draw(st.integers(0, len(data)))
    edited = data[:at] + draw(st.binary(max_size=2)) + data[at + draw(st.integers(0, 2)) :]
    assume(edited != data)
    file.write_bytes(edited)


def respell(draw, file, _other, _new):
    """Edits after which a reader still sees the same entries."""
    data = file.read_bytes()
    lines = data.splitlines(keepends=True)
    forms = [data + b"\n", b"# x\n" + data, data.replace(b"\n", b"\r\n"), b"".join(lines[::-1])]
    edited = draw(st.sampled_from([*forms, b"".join(lines[1:]), data + data]))
    assume(edited != data)
    file.write_bytes(edited)


def edit_and_reseal(_draw, file, _other, _new):
    assume(
        file.name not in ("SHA256SUMS", "SHA256SUMS.models", "BENCH_FILES.tsv", "THIRD_PARTY.md")
    )
    file.write_bytes(file.read_bytes() + b"\n")
    seal(next(folder for folder in file.parents if folder.name == "bundle"))


def delete(_draw, file, _other, _new):
    file.unlink()


def add(draw, _file, _other, new):
    new.write_bytes(draw(st.binary(max_size=4)))


def add_link(_draw, file, _other, new):
    new.symlink_to(file)


def rename(_draw, file, _other, new):
    file.rename(new)


def swap(_draw, file, other, new):
    file.rename(new)
    other.rename(file)
    new.rename(other)


def link_to_another(_draw, file, other, _new):
    file.unlink()
    file.symlink_to(other)


def link_to_itself_elsewhere(draw, file, _other, _new):
    bundle = next(folder for folder in file.parents if folder.name == "bundle")
    place = draw(st.sampled_from([bundle.parent, bundle / ".cache", bundle / "notes"]))
    place.mkdir(exist_ok=True)
    file.symlink_to(file.rename(place / "moved"))


def replace_by_folder(_draw, file, _other, _new):
    file.unlink()
    file.mkdir()


def test_the_unchanged_bundle_passes(sealed, tmp_path):
    assert status(shutil.copytree(sealed[0], tmp_path / "bundle"), sealed[1]) == "ok"


@pytest.mark.parametrize(
    "change",
    [
        *(splice, respell, edit_and_reseal, delete, add, add_link, rename, swap),
        *(link_to_another, link_to_itself_elsewhere, replace_by_folder),
    ],
)
@settings(max_examples=15)
@given(st.data(), st.permutations(FILES), st.sampled_from(NEW))
def test_no_single_change_is_missed(sealed, change, data, files, new):
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(sealed[0], Path(scratch, "bundle"))
        (folder / new).parent.mkdir(parents=True, exist_ok=True)
        change(data.draw, folder / files[0], folder / files[1], folder / new)
        assert status(folder, sealed[1]) == "failed"
