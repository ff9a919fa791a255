import os
from pathlib import Path

import pytest

from tests.conftest import need


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    """No test reaches the network, a real cache, or the repository's own BENCH_FILES.tsv."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def public(shared):
    return shared / "data/public/datasets"


def _from_variable(name, file):
    path = Path(os.environ.get(name, "")).absolute() / file
    need(name in os.environ and path.is_file(), f"needs {file} in {name}")
    return path


@pytest.fixture(scope="session")
def model():
    return _from_variable("GENERA_NUMERI_TEST_MODELS", "smollm2-135m-Q8_0.gguf")


@pytest.fixture(scope="session")
def tokenizer_json():
    return _from_variable("GENERA_NUMERI_TEST_MODELS", "tokenizer.json")


@pytest.fixture(scope="session")
def perplexity():
    return _from_variable("GENERA_NUMERI_TEST_ENGINE", "llama-perplexity")
