import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from genera_numeri.cli import main

settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).resolve().parent.parent


def need(present, reason):
    """Skip for want of something outside the repository, except where every test must run."""
    if not present:
        (pytest.fail if os.environ.get("GENERA_NUMERI_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's logs and documents, which the repository may not hold."""
    folder = ROOT.parent / "shared"
    need((folder / "data").is_dir(), "needs the test data in ../shared")
    return folder


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} in JSON"))


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: `cli("read", path, "--json").json`."""

    def run(*words):
        capsys.readouterr()
        code = main([str(word) for word in words])
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def _no_roots_from_outside(monkeypatch):
    for name in list(os.environ):
        if name.startswith("THOR_") or name == "HF_HOME_CACHE":
            monkeypatch.delenv(name)
