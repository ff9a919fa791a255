"""A short, seeded run of scripts/fuzz.py."""

import pytest

from genera_numeri.formats import registry
from tests.fuzzing.driver import Fuzzer
from tests.fuzzing.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_sound_files_are_read_and_damaged_ones_give_findings(tmp_path, name):
    fuzzer = Fuzzer(name, tmp_path)
    assert [str(f) for r in fuzzer.results() for f in r.findings if f.severity == "error"] == []
    faults = (fuzzer.attempt(seed=0, case=case) for case in range(8))
    assert [fault.place for fault in faults if fault] == []


def test_every_format_has_a_target(tmp_path):
    files = [file for name in TARGETS for file in Fuzzer(name, tmp_path).files]
    unreached = set(registry.FORMATS) - set(map(registry.detect, files))
    assert [known.name for known in unreached] == ["failed-start"]  # It reads nothing.


def test_an_escaping_exception_is_a_fault(tmp_path):
    fuzzer = Fuzzer("ledger", tmp_path)
    fuzzer.call = lambda: 1 / 0
    assert "ZeroDivisionError" in fuzzer.attempt(seed=0, case=0).place
