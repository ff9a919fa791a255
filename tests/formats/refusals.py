"""Reading files and their edited copies, for the tests of the llama-perplexity formats."""

import shutil

import pytest

from genera_numeri.findings import InputError
from genera_numeri.formats import registry
from tests.conftest import ROOT

ENGINE = ROOT / "tests/data/engine"
LOGS = ROOT / "tests/data/smollm2/logs"


def read(*paths):
    return registry.read(paths)


def refusal(*paths):
    """The errors that reading raises."""
    with pytest.raises(InputError) as caught:
        read(*paths)
    return [finding for finding in caught.value.findings if finding.severity == "error"]


def codes(findings):
    return [finding.code for finding in findings]


def right(run, metric="acc"):
    return int(run.metrics[metric].columns.sum())


def edited(source, folder, old="", new=""):
    """A copy with the first `old` replaced, in the log or else in its stderr."""
    copies = [folder / source.name]
    shutil.copyfile(source, copies[0])
    if (stderr := source.with_suffix(".err")).exists():
        copies.append(shutil.copyfile(stderr, folder / stderr.name))
    target = next(copy for copy in copies if old.encode() in copy.read_bytes())
    target.write_bytes(target.read_bytes().replace(old.encode(), new.encode(), 1))
    return copies[0]
