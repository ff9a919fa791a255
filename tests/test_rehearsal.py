"""The synthetic bundle of scripts/rehearsal, at a twentieth of its size."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from genera_numeri.bundle.checksums import read_checksums
from genera_numeri.study.logs import sharing_logs
from genera_numeri.study.study import open_study
from tests.conftest import ROOT, need

GENERATOR = [sys.executable, ROOT / "scripts/rehearsal"]
# A bundle's launcher needs the package, which a bare clone has only on this path.
ENVIRON = {"PYTHONPATH": str(ROOT)}


def run(*words, **options):
    environ = os.environ | ENVIRON | options.pop("env", {})
    return subprocess.run(words, env=environ, capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rehearsal") / "thor-t-bench"
    done = run(*GENERATOR, folder, "--scale", "0.05")
    assert done.returncode == 0, done.stderr
    return folder


def test_the_command_block_of_the_spec_runs_word_for_word(bundle, shared):
    need(shutil.which("bash"), "needs bash")
    spec = (shared / "spec/thor-t-bench.txt").read_text(encoding="utf-8")
    block = spec[spec.index("\ncd thor-t-bench\n") :].split("\n\n")[0]
    assert "genera_numeri.py --bundle --no-hash" in block
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = run("bash", "-ec", block, cwd=bundle.parent, env={"PATH": path})
    assert done.returncode == 0, done.stderr
    assert r"% WARNING \rootOpenBook is pending" in done.stdout
    assert r"% WARNING \cudaDrift is cross-build: cuda, launch" in done.stdout
    for name in ("numbers_final.tex", "sections/mmlu_subjects.tex"):
        assert (bundle / "out" / name).read_bytes() == (bundle / "paper" / name).read_bytes()


IN_WORKERS = """
import os, sys
from genera_numeri import workers
from genera_numeri.cli import main
from genera_numeri.study import compute

def elsewhere(*arguments, parent=os.getpid(), load=compute.load_bench):
    assert os.getpid() != parent
    return load(*arguments)

workers.worker_count, compute.load_bench = lambda: 3, elsewhere
sys.exit(main())
"""


def test_workers_give_the_same_files_and_findings_as_one_process(bundle, cli, tmp_path):
    need(sys.platform == "linux", "workers are forked on Linux only")
    words = ("verify", bundle, "--out", tmp_path, "--json")
    alone = cli(*words).json
    files = {path: Path(path).read_bytes() for path in alone["written"]}
    shutil.rmtree(tmp_path)
    done = run(sys.executable, "-c", IN_WORKERS, *words)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == alone
    assert files
    assert {path: Path(path).read_bytes() for path in files} == files


def test_benches_that_share_logs_go_to_one_worker(bundle):
    study = open_study(bundle)
    groups = sharing_logs(study)
    assert [group for group in groups if len(group) > 1] == [["gsm8k", "gsm8k_flexible"]]
    assert [name for group in groups for name in group] == list(study.config.benches)


def test_the_numbers_are_those_of_the_files(bundle, cli, tmp_path):
    assert cli("verify", bundle, "--out", tmp_path).code == 0
    ledger = json.loads((tmp_path / "numbers.json").read_text(encoding="utf-8"))["numbers"]
    value = {key: entry["value"] for key, entry in ledger.items()}

    logs = [path.read_text(encoding="utf-8") for path in bundle.glob("logs/bench/XS/mmlu_0*.log")]
    answers = re.findall(r"MCLP\t\d+\t(\d)\t(\d)", "".join(logs))
    assert (len(logs), value["mmlu.n"], value["mmlu.subjects"]) == (8, len(answers), 57)
    assert value["mmlu.XS.right"] == sum(gold == chosen for gold, chosen in answers)

    server = (bundle / "logs/bench/teacher/server.log").read_text(encoding="utf-8")
    tokens = [*map(int, re.findall(r"\n +eval time = .*? / +(\d+) tokens", server))]
    assert value["tokens.teacher.ifeval.tokens"] == sum(tokens[value["gsm8k.n"] :])

    responses = [json.loads(path.read_bytes()) for path in bundle.glob("logs/*/*/mtp/*/*.json")]
    rates = [
        response["timings"]["predicted_per_second"]
        for response in responses
        if response["model"] == "synthetic-S.gguf" and "draft_n" in response["timings"]
    ]
    assert len(responses) == 30
    assert value["mtp.S.draft"] == pytest.approx(sum(rates) / 5)

    assert (value["values.release_gap"], value["replay.status"]) == (-0.4, "verified")
    assert value["identities.XS.equal"] == 3 + 40 * 13


def test_every_file_says_that_it_is_synthetic(bundle):
    names = [entry.path for entry in read_checksums(bundle / "SHA256SUMS").entries]
    silent = [name for name in names if b"synthetic" not in (bundle / name).read_bytes().lower()]
    launchers = {f"scripts/{path.name}" for path in (ROOT / "scripts").glob("*.py")}
    generated = {name for name in silent if (bundle / name).read_bytes().startswith(b"% Generated")}
    assert set(silent) - launchers - generated == set()


def test_a_folder_that_exists_is_left_alone(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    done = run(*GENERATOR, tmp_path)
    assert done.returncode == 2
    assert done.stderr.endswith(f"error: {tmp_path} exists; name a new folder\n")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
