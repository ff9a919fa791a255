"""`rank`, on the fake engine, which replays real KL logs of SmolLM2, and once on the real one."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from genera_numeri.measure.disk import base_size
from tests.conftest import ROOT
from tests.measure.lab import codes, states
from tests.model_files import program, q8, real_model, weights, write_gguf
from tests.releases.commands import RELEASES, broken

KL_LOGS = {"F16": "kld_Q8_0", "Q4_K_M": "kld_Q4_K_M", "Q2_K": "kld_Q2_K"}


def model(name, kind="Q4_K_M", tokens=64, width=64, prepare=None, word="t", **behaviour):
    """A file with F16 the largest and Q2_K the smallest. `word` sets the tokenizer."""

    def describe(writer):
        writer.add_embedding_length(width)
        writer.add_token_list([f"{word}{number}" for number in range(tokens)])
        if prepare:
            prepare(writer)

    first, second = weights(0, tokens, width), weights(1, 64, width)
    tensors = {
        "token_embd.weight": q8(first) if kind == "Q2_K" else first.astype(np.float16),
        "blk.0.ffn_up.weight": second.astype(np.float16) if kind == "F16" else q8(second),
    }
    write_gguf(name, tensors, describe)
    with open(name, "ab") as stream:
        stream.write(b"\n" + json.dumps({"kl": KL_LOGS[kind], **behaviour}).encode())


@pytest.fixture
def rank(lab):
    for kind in KL_LOGS:
        model(f"m/tiny-1.5b-{kind}.gguf", kind)
    Path("t.txt").write_text("Some text. " * 400)

    def run(*words, models=("m",), text=("--text", "t.txt")):
        options = ("--engine", lab.engine, "--out", "r", "--speed", "-p 8 -n 4 -r 2", *text)
        return lab.cli("rank", *models, *options, *words, "--json")

    return run


def gates(outcome):
    return {own["name"]: own["gate"] for own in outcome.json["models"]}


def new_jobs(outcome):
    return [name for name, state in states(outcome.json).items() if state == "measured"]


def test_the_json_keeps_the_keys_of_release_2(rank):
    frozen = json.loads((RELEASES[1] / "rank.json").read_bytes())
    assert broken(frozen, rank("--max-kld", "0.2").json) == []


@pytest.mark.parametrize(
    ("limit", "code", "choice", "words"),
    [
        ("5", 0, "Q2_K", ["passed", "passed"]),
        ("0.2", 0, "Q4_K_M", ["inconclusive", "passed"]),
        # The engine's mean is under this, and the end of the interval is not.
        ("0.05", 3, None, ["failed", "inconclusive"]),
        ("0.001", 3, None, ["failed", "failed"]),
    ],
)
def test_the_smallest_that_is_shown_to_be_within_the_limit(rank, limit, code, choice, words):
    outcome = rank("--max-kld", limit)
    assert (outcome.code, outcome.json["choice"], outcome.json["reference"]) == (
        code,
        choice,
        "F16",
    )
    assert list(gates(outcome).items()) == [("Q2_K", words[0]), ("Q4_K_M", words[1]), ("F16", None)]


def test_it_resumes_with_other_limits_and_a_file_added(rank):
    first = rank(models=("m/tiny-1.5b-F16.gguf", "m/tiny-1.5b-Q4_K_M.gguf"))
    assert (first.code, first.json["choice"], len(new_jobs(first))) == (0, None, 5)
    model("more/other.gguf", "Q2_K", note=1)
    models = ("m/tiny-1.5b-F16.gguf", "m/tiny-1.5b-Q4_K_M.gguf", "more")
    second = rank("--max-kld", "0.2", models=models)
    assert (second.json["choice"], new_jobs(second)) == ("Q4_K_M", ["other/kl", "other/speed"])
    third = rank("--max-kld", "5", models=models)
    assert (third.json["choice"], new_jobs(third)) == ("other", [])
    assert "Choice: other" in Path("r/README.md").read_text()
    before = Path("r/numbers.toml").read_text()
    assert "output-differs" in codes(rank("--context", "128", models=models))
    assert rank("--reference", "other", models=models).code == 2
    assert Path("r/numbers.toml").read_text() == before


def test_the_folder_is_a_study_that_is_sealed_verified_and_measured_again(rank, lab, cli):
    benches = [lab.bench("quiz_00000.bin"), lab.bench("quiz_00004.bin", first=4)]
    words = [word for bench in benches for word in ("--bench", bench)]
    assert rank("--max-kld", "0.2", "--variant", "kv4=-ctk q4_0", *words).code == 0
    assert cli("seal", "r", "--out", "public").code == 0
    files = {path.relative_to("public").as_posix() for path in Path("public").rglob("*.*")}
    assert "out/figures/kld.svg" in files
    assert not [name for name in files if name.endswith((".kld", ".gguf", ".tex"))]
    for folder in ("public", "public"):
        verified = cli("verify", folder, "--json")
        assert (verified.code, "write-refused" in codes(verified)) == (0, False)
        assert {"2 markers of README.md", "the figure out/figures/kld.svg against the ledger"} <= {
            *verified.json["checked"]
        }
    again = lab.measure("public", "--models-dir", "m", "--json", out="again")
    assert (again.code, again.json["not_measured"]) == (0, [])
    assert lab.record("again/Q2_K-kv4/kl")["variant"] == {"-ctk": "q4_0"}


def test_max_loss_stops_early_and_keeps_partial_runs_out_of_the_ledger(rank, lab, cli):
    model("m/tiny-1.5b-Q2_K.gguf", "Q2_K", misses=[f"Q{row}" for row in range(0, 900, 2)])
    words = ("--bench", lab.bench("quiz.bin", rows=900), "--max-loss", "8", "--seed", "1")
    outcome = rank(*words)
    assert (outcome.code, outcome.json["choice"]) == (0, "Q4_K_M")
    settled = [(own["model"], own["verdict"], own["seen"] < 450) for own in outcome.json["settled"]]
    assert settled == [("Q2_K", "failed", True), ("Q4_K_M", "passed", True)]
    assert "quiz" not in Path("r/out/numbers.json").read_text()
    assert new_jobs(rank(*words)) == []
    assert (cli("seal", "r").code, cli("verify", "r").code) == (0, 0)


def test_verify_names_a_choice_wherever_it_is_pasted(rank, cli):
    def named():
        cli("seal", "r")
        lines = cli("verify", "r", "--json").json["unchecked"]
        return [line.split()[3] for line in lines if line.startswith("the choice that")]

    rank()
    assert named() == []
    rank("--max-kld", "0.2")
    Path("r/MINE.md").write_text(re.search("Choice: .*", Path("r/README.md").read_text())[0])
    assert named() == ["MINE.md", "README.md"]


def test_a_failed_limit_is_reported_and_acknowledged(rank, cli):
    outcome = rank("--max-kld", "0.05")
    cli("seal", "r")
    for findings in (outcome.json["findings"], cli("verify", "r", "--json").json["findings"]):
        assert [bool(f["acknowledged"]) for f in findings if f["code"] == "limit-exceeded"] == [
            True
        ]
    assert "limit-exceeded" not in codes(rank("--max-kld", "5"))
    assert "acknowledge" not in Path("r/numbers.toml").read_text()


def test_a_ranking_has_no_latex_until_it_has_a_paper(rank, cli):
    outcomes = [rank("--max-kld", "0.2"), *(cli(c, "r") for c in ("numbers", "seal", "verify"))]
    assert [outcome.code for outcome in outcomes] == [0, 0, 0, 0]
    assert not re.search(r"(?i)latex|\.tex\b|paper", "".join(o.out + o.err for o in outcomes[1:]))
    assert not [*Path("r").rglob("*.tex"), *Path("r").glob("paper")]
    Path("r/paper").mkdir()
    assert cli("numbers", "r").code == 0
    assert Path("r/paper/numbers_final.tex").exists() and Path("r/out/numbers_final.tex").exists()


@pytest.mark.parametrize(("more", "choice"), [((), "Q4_K_M"), (("--limit", "20"), None)])
def test_max_loss_on_runs_of_the_study(rank, lab, more, choice):
    """All of a bench gives the loss itself, and 20 questions only a wide interval."""
    model("m/tiny-1.5b-Q2_K.gguf", "Q2_K", wrong=[0, 1])
    words = ("--bench", lab.bench("quiz.bin", rows=20), *more)
    assert rank(*words).code == 0
    outcome = rank(*words, "--max-loss", "5")
    assert (outcome.json["choice"], outcome.json["settled"], new_jobs(outcome)) == (choice, [], [])


def test_what_else_lies_in_a_folder_is_left_out(rank):
    model("m/mmproj-f32.gguf", width=32, prepare=lambda writer: writer.add_type("mmproj"))
    model("m/tiny-draft-Q8_0.gguf", width=32)
    model("m/imatrix.gguf", prepare=lambda writer: writer.add_type("imatrix"))
    Path("m/._tiny.gguf").write_text("a Mac's file of attributes")
    outcome = rank(models=("m", "m/tiny-1.5b-F16.gguf"))
    assert (list(gates(outcome)), codes(outcome).count("not-ranked")) == ([*KL_LOGS][::-1], 3)


def test_shards_are_one_model(rank):
    def describe(writer):
        writer.add_embedding_length(64)
        writer.add_token_list([f"t{number}" for number in range(64)])

    tensors = {"token_embd.weight": weights(0, 64, 64), "blk.0.ffn_up.weight": weights(1, 64, 64)}
    write_gguf(Path("m/F32/tiny-1.5b-F32.gguf"), tensors, describe, split_max_tensors=1)
    first, second = sorted(Path("m/F32").iterdir())
    first.write_bytes(first.read_bytes() + b"\n{}")
    outcome = rank()
    largest = outcome.json["models"][-1]
    assert (outcome.json["reference"], len(outcome.json["models"])) == ("F32", 4)
    assert largest["bytes"] == first.stat().st_size + second.stat().st_size
    second.unlink()
    assert codes(rank()) == ["shard-missing"]


@pytest.mark.parametrize(
    ("change", "trait"), [({"width": 32}, "width"), ({"word": "u"}, "tokenizer")]
)
def test_files_of_another_base_model_are_refused(rank, lab, change, trait):
    model("m/stranger.gguf", **change)
    (finding,) = rank().json["findings"]
    assert (finding["code"], finding["file"], lab.calls) == ("models-unlike", "m/stranger.gguf", [])
    assert f"another {trait} than" in finding["message"]


def test_one_file_needs_a_variant(rank):
    alone = ("m/tiny-1.5b-F16.gguf",)
    assert rank(models=alone).code == 2
    outcome = rank(
        "--variant", "odd=--any-flag 1", "--max-kld", "1", "--speed", "off", models=alone
    )
    assert new_jobs(outcome) == ["F16/kl-base", "F16/kl", "F16-odd/kl"]
    assert (outcome.code, outcome.json["choice"]) == (0, "F16-odd")


def test_nothing_runs_if_the_base_would_not_fit(rank, lab, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=30_000))
    outcome = rank("--context", "128")
    assert (outcome.code, codes(outcome), lab.calls) == (1, ["kl-base-too-large"], [])
    assert "--chunks 2." in outcome.json["findings"][0]["remedy"]
    assert rank("--context", "128", "--chunks", "2").code == 0


@pytest.mark.parametrize("name", ["README.md", "numbers.toml"])
def test_an_authors_file_is_never_replaced(rank, lab, name):
    Path("r").mkdir()
    Path("r", name).write_text("# Mine\n")
    assert (codes(rank()), lab.calls) == (["write-refused"], [])
    assert Path("r", name).read_text() == "# Mine\n"


def test_a_failed_job_gives_no_choice(rank):
    model("m/tiny-1.5b-Q2_K.gguf", "Q2_K", kl="fail_kld_forgot_flag")
    outcome = rank("--max-kld", "0.2")
    assert (outcome.code, outcome.json["choice"]) == (1, None)


def test_the_default_text_is_the_pinned_wikitext(rank, lab, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (finding,) = rank(text=()).json["findings"]
    assert ("ggml-org/ci@927b3642" in finding["message"], "--text" in finding["remedy"]) == (
        True,
        True,
    )
    Path("r/bench").mkdir(parents=True)
    Path("r/bench/wikitext2.txt").write_text("another text")
    assert (codes(rank(text=())), lab.calls) == (["bench-mismatch"], [])


def test_smollm2_on_the_real_engine(cli, tmp_path):
    files = [real_model(kind) for kind in ("F16", "Q8_0", "Q4_K_M", "Q2_K", "TQ1_0")]
    out, public = tmp_path / "ranked", tmp_path / "public"
    outcome = cli(
        *("rank", *files, "--engine", program("llama-perplexity").parent, "--out", out),
        *("--text", ROOT / "bench/text.txt", "--context", "256", "--max-kld", "0.2"),
        *("--threads", "1", "--speed", "-p 8 -n 2 -r 2", "--json"),
    )
    assert (outcome.code, outcome.json["choice"]) == (0, "Q4_K_M")
    assert (out / "logs/F16/kl-base.kld").stat().st_size == base_size(256, 3, 49_152)
    assert (cli("seal", out, "--out", public).code, cli("verify", public).code) == (0, 0)
    assert "  out/figures/kld.svg\n" in (public / "SHA256SUMS").read_text()
    assert not list(public.rglob("*.kld"))
    card = (public / "README.md").read_text().replace("\\", "")
    for name in gates(outcome):
        log = (public / f"logs/{name}/kl.log").read_text()
        speeds = json.loads((public / f"logs/{name}/speed.log").read_text())
        labels = (r"Mean PPL\(Q\) ", "Mean +KLD", r"99\.9% +KLD", "Same top p")
        printed = [float(re.search(rf"{label} *: *(\S+)", log)[1]) for label in labels]
        row = re.search(rf"(?m)^\| {name} .*", card)[0].split("|")
        shown = [row[column].strip() for column in (4, 5, 8, 9, 11, 12)]
        for cell, value in zip(shown, printed + [own["avg_ts"] for own in speeds], strict=True):
            assert abs(float(cell) - value) <= 0.5001 * 10.0 ** -len(cell.partition(".")[2])
