"""The bundles that release 2 sealed stay VERIFIED, with the same values and the same tables."""

import gzip
import json

import pytest

from tests.releases.commands import RELEASES, differences, run

RELEASE = RELEASES[1]


@pytest.fixture(scope="module", params=["grid", "ranked"])
def folders(request, tmp_path_factory):
    """What release 2 generated from a bundle, and what `verify` generates now."""
    out = tmp_path_factory.mktemp("release")
    code, text = run(f"verify {request.param} --out {out.as_posix()} --json", RELEASE)
    assert (code, json.loads(text)["status"]) == (0, "ok")
    return RELEASE / "generated" / request.param, out


def test_every_number_and_macro_is_the_same(folders):
    frozen = json.loads(gzip.decompress((folders[0] / "numbers.json.gz").read_bytes()))
    now = json.loads((folders[1] / "numbers.json").read_bytes())
    assert len(frozen["numbers"]) > 500
    fields = ("value", "log10", "unit", "digits", "class", "builds", "remeasurable")
    assert differences(frozen["numbers"], now["numbers"], fields) == []
    assert differences(frozen["macros"], now["macros"], ("key", "text", "automatic")) == []


def test_each_table_has_the_same_bytes(folders):
    frozen, now = ({p.name: p.read_bytes() for p in own.glob("tables/*")} for own in folders)
    assert frozen and frozen == now
