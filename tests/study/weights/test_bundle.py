"""From the author's full run to a reader who has no model file, through the command line."""

import shutil

import pytest

from tests.model_files import saved, weights, write_gguf

CONFIG = """format = 1
[models.S]
file = "{release_root}/s.gguf"
[models.measured]
file = "{release_root}/measured.gguf"
[identities.released]
models = ["S", "measured"]
except = ["blk.40.*"]
[macros]
sameTensors = "identities.released.equal"
sHash = "models.S.sha256"
"""


def model(path, seed):
    return write_gguf(path, {"blk.0.attn_k.weight": weights(0, 64), "blk.40.x": weights(seed, 8)})


@pytest.fixture
def bundle(cli, tmp_path, monkeypatch):
    folder = saved(tmp_path / "bundle/numbers.toml", CONFIG).parent
    model(tmp_path / "models/s.gguf", 1)
    model(tmp_path / "models/measured.gguf", 2)
    monkeypatch.setenv("THOR_RELEASE_ROOT", str(tmp_path / "models"))
    monkeypatch.setenv("THOR_BUNDLE_DIR", str(folder))
    monkeypatch.setenv("THOR_FILE_MANIFEST", str(folder / "scripts/manifest_file.json"))
    monkeypatch.setenv("THOR_LATEX_DIR", str(tmp_path / "full"))
    for command in ("numbers", "seal"):
        done = cli(command, folder)
        assert done.code == 0, done.err
    monkeypatch.setenv("THOR_LATEX_DIR", str(tmp_path / "out"))
    return folder


@pytest.mark.parametrize("flags", [[], ["--no-hash"]])
def test_empty_model_folders_give_the_macros_of_the_full_run(cli, bundle, tmp_path, flags):
    full = (tmp_path / "full/numbers_final.tex").read_text()
    shutil.rmtree(tmp_path / "models")
    (tmp_path / "models").mkdir()
    assert cli("--bundle", *flags).code == 0
    assert (tmp_path / "out/numbers_final.tex").read_text() == full
    assert r"\newcommand{\sameTensors}{1}" in full


def test_a_model_that_is_present_is_hashed_unless_no_hash(cli, bundle, tmp_path):
    model(tmp_path / "models/s.gguf", 3)
    assert cli("--bundle", "--no-hash").code == 0
    done = cli("--bundle", "--json")
    errors = [f["code"] for f in done.json["findings"] if f["severity"] == "error"]
    assert (done.code, errors) == (1, ["model-changed"])
