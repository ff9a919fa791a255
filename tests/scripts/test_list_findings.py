"""The page of finding codes follows the code, and no code of release 1 is lost."""

import json
import runpy
import textwrap

import pytest

from tests.conftest import ROOT
from tests.releases.commands import RELEASE, RELEASES

SCRIPT = runpy.run_path(str(ROOT / "scripts/list_findings.py"))
FROZEN = set((RELEASE / "codes.txt").read_text(encoding="utf-8").split())


@pytest.fixture(scope="module")
def findings():
    return SCRIPT["list_findings"](ROOT / "genera_numeri")


@pytest.fixture
def listed(tmp_path):
    """The (code, severity, message) triples of a package with one module besides findings.py."""

    def run(source):
        (folder := tmp_path / "package").mkdir()
        (folder / "findings.py").write_text(
            "error = Maker()\nwarning = Maker()\nnote = Maker()\nSHARED = 'shared'\n"
        )
        imports = "from package.findings import SHARED, Finding, error, note, warning\n"
        (folder / "module.py").write_text(imports + textwrap.dedent(source))
        return {
            (code, severity, message)
            for code, by_severity in SCRIPT["list_findings"](folder).items()
            for severity, messages in by_severity.items()
            for message in messages
        }

    return run


def test_the_page_is_up_to_date(findings):
    stale = SCRIPT["PAGE"].read_text(encoding="utf-8") != SCRIPT["page"](findings)
    assert not stale, "docs/findings.md is out of date: run `python scripts/list_findings.py`"


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_every_code_of_a_release_still_exists(findings, release):
    frozen = (release / "codes.txt").read_text(encoding="utf-8").split()
    assert sorted(set(frozen) - set(findings)) == []


def test_the_codes_that_release_1_printed_are_listed_with_their_severity(findings):
    runs = json.loads((RELEASE / "runs.json").read_bytes())
    printed = {(one["code"], one["severity"]) for run in runs for one in run["json"]["findings"]}
    assert len(printed) > 30
    assert {code for code, _ in printed} - FROZEN == set()
    lowered = {(code, "warning") for code in findings if "error" in findings[code]}
    known = {(code, severity) for code in findings for severity in findings[code]}
    assert printed - known - lowered == set()


def test_codes_are_followed_through_constants_helpers_tables_and_fields(listed):
    assert listed("""
        TABLE = {"in-table": "one row", "also-in-table": "another row"}

        class Fault(Exception):
            def __init__(self, code, message): ...

        def helper(code, cause):
            return warning(code, f"{path.name} has {cause}")

        def check(strict):
            yield note(SHARED, "a constant")
            yield helper("helped", "a fault"), helper(cause="a gap", code="by-keyword")
            for code, message in TABLE.items():
                yield error(code, message)
            if strict:
                code, message = "first", "one branch"
            else:
                code = "second"
                message = "the other"
            yield error(code, message)
            make = error if strict else note
            yield make("either", f"{len(rows):,} rows")
            yield Finding("note", "direct", "no maker")
            try:
                raise Fault("raised", "an exception")
            except Fault as failure:
                yield error(failure.code, failure.message)
    """) == {
        ("shared", "note", "a constant"),
        ("helped", "warning", "{name} has a fault"),
        ("by-keyword", "warning", "{name} has a gap"),
        ("in-table", "error", "one row"),
        ("also-in-table", "error", "another row"),
        ("first", "error", "one branch"),
        ("second", "error", "the other"),
        ("either", "error", "{…} rows"),
        ("either", "note", "{…} rows"),
        ("direct", "note", "no maker"),
        ("raised", "error", "an exception"),
    }


@pytest.mark.parametrize(
    "line",
    [
        "error(name.lower(), 'computed')",
        "error(f'bad-{name}', 'never called')",
        "error('known' if name else guess(), 'one branch')",
        "error(*name)",
        "partial(error, 'hidden')",
        "replace(name, code='renamed')",
        "Finding(name, 'known', 'unknown severity')",
    ],
)
def test_a_code_that_cannot_be_followed_is_an_error(listed, line):
    with pytest.raises(SCRIPT["UnresolvedError"], match=r"module\.py:3: "):
        listed(f"def check(name):\n    return {line}\n")
