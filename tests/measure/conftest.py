import pytest

from tests.measure.lab import Lab


@pytest.fixture
def lab(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    return Lab(tmp_path, cli)
