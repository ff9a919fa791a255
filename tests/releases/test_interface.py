"""Commands, flags, exit codes, JSON and Python names of each release. Additions pass."""

import enum
import inspect
import json
import shutil
import typing

import msgspec
import pytest
import typer

import genera_numeri
from genera_numeri import __version__
from genera_numeri.cli import build_app
from genera_numeri.config.core import Config
from tests.conftest import need
from tests.releases.commands import RELEASE, RELEASES, broken, run_in_copy

FLAGS, RUNS, PYTHON = (
    {release.name: json.loads((release / f"{name}.json").read_bytes()) for release in RELEASES}
    for name in ("flags", "runs", "python")
)
STALE_CARD = ("--bundle --no-hash", "report --out report.html")
QUESTIONS_NEEDED = "$.benches[].pairs[].verdict_questions_needed was 1508, is 3089"
"""Release 1 gave a size that settles a margin half of the time or less; it now has 80 % power."""


def commands(command, name="genera-numeri"):
    yield name, command
    for word, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{name} {word}")


def choices(param):
    kind = param.type_descriptor.annotation
    kinds = (one for one in (kind, *typing.get_args(kind)) if isinstance(one, enum.EnumMeta))
    return [member.value for one in kinds for member in one] or [
        word for word in typing.get_args(kind) if isinstance(word, str)
    ]


def describe_command(command):
    def describe(param):
        default = getattr(param.default, "value", param.default)
        return {
            "takes_value": not getattr(param, "is_flag", False),
            "repeats": param.multiple or param.nargs == -1,
            "required": param.required,
            "default": default if isinstance(default, int | float | None) else str(default),
            "choices": choices(param),
            "variable": param.envvar,
        }

    options = [param for param in command.params if param.param_type_name == "option"]
    arguments = [param for param in command.params if param not in options]
    return {
        "options": {flag: describe(param) for param in options for flag in param.opts},
        "arguments": {str(place): describe(param) for place, param in enumerate(arguments, 1)},
    }


def describe_function(function):
    """Each parameter by name, with its place if it can be passed by place."""
    return {
        param.name: {
            "place": None if param.kind is param.KEYWORD_ONLY else place,
            "repeats": param.kind is param.VAR_POSITIONAL,
            "by_name": param.kind in (param.KEYWORD_ONLY, param.POSITIONAL_OR_KEYWORD),
            "required": param.default is param.empty and "VAR" not in param.kind.name,
            "default": param.default if isinstance(param.default, int | float | str) else None,
        }
        for place, param in enumerate(inspect.signature(function).parameters.values())
    }


def fields_of(kind, prefix=""):
    """The dotted names of a section's fields, without the names that an author chooses."""
    for field in getattr(kind, "fields", ()):
        yield prefix + field.encode_name
        yield from fields_of(field.type, f"{prefix}{field.encode_name}.")
    held = (getattr(kind, name, None) for name in ("item_type", "value_type", "type"))
    for inner in (*getattr(kind, "types", ()), *filter(None, held)):
        yield from fields_of(inner, prefix)


def broken_parameters(frozen, now):
    """A required parameter may become optional, and a new one must be optional."""
    faults = [
        f"{name} is now required"
        for name, param in now.items()
        if param["required"] and not frozen.get(name, {}).get("required")
    ]
    # What was not set (no default, no variable, not repeatable) may be set now.
    promised = {
        name: {
            field: value
            for field, value in param.items()
            if field != "required" and value is not None and (value or field != "repeats")
        }
        for name, param in frozen.items()
    }
    return faults + broken(promised, now)


@pytest.fixture(scope="module")
def app():
    return dict(commands(typer.main.get_command(build_app())))


@pytest.mark.parametrize(("release", "name"), [(r, name) for r in FLAGS for name in FLAGS[r]])
def test_a_command_keeps_its_flags_and_arguments(app, release, name):
    now = describe_command(app[name])
    for kind, frozen in FLAGS[release][name].items():
        assert broken_parameters(frozen, now[kind]) == []


@pytest.mark.parametrize("frozen", RUNS["1"], ids=lambda frozen: frozen["line"][:70])
def test_a_command_line_of_release_1_keeps_its_exit_code_and_json(frozen, tmp_path):
    if frozen["line"].startswith("paper build"):
        need(shutil.which("latexmk"), "needs latexmk")
    code, out = run_in_copy(f"{frozen['line']} --json", RELEASE / frozen["folder"], tmp_path)
    document = json.loads(out)
    # A comparison's signature ends with the version that made it.
    promised = json.loads(
        json.dumps(frozen["json"]).replace('|version:0.1.0"', f'|version:{__version__}"')
    )
    if "kl.log" in frozen["line"]:
        # Release 1 classed a KL log's figures "recomputed", though they are only cross-checked.
        text = json.dumps(promised).replace('"class": "recomputed"', '"class": "transcribed"')
        promised = json.loads(text)
    if frozen["folder"] == "synthetic" and frozen["line"] in STALE_CARD:
        # Release 1 passed this bundle, though it seals a card with a stale marker.
        errors = [(f["code"], f["file"]) for f in document["findings"] if f["severity"] == "error"]
        assert errors == [("card-stale", "stale-card.md")]
        frozen, promised = {**frozen, "exit": 1}, {**promised, "status": "failed"}
    faults = [fault for fault in broken(promised, document) if fault != QUESTIONS_NEEDED]
    assert (code, faults) == (frozen["exit"], []), "\n".join(map(str, document["findings"][-5:]))


@pytest.mark.parametrize("frozen", RUNS["2"], ids=lambda frozen: frozen["line"][:70])
def test_a_command_line_of_release_2_keeps_its_exit_code_and_json(frozen, tmp_path):
    if "--signer" in frozen["line"]:
        need(shutil.which("ssh-keygen"), "needs ssh-keygen")
    code, out = run_in_copy(f"{frozen['line']} --json", RELEASE.parent / frozen["folder"], tmp_path)
    assert (code, broken(frozen["json"], json.loads(out))) == (frozen["exit"], [])


def test_numbers_toml_keeps_its_fields():
    frozen = (RELEASES[1] / "fields.txt").read_text(encoding="utf-8").split()
    assert set(frozen) - set(fields_of(msgspec.inspect.type_info(Config))) == set()


def test_measure_resumes_from_the_frozen_job_records_and_writes_the_same_keys(tmp_path):
    line = "measure . --engine engine/bin --profile cpu --threads 1 --json --out"
    for out, state in (("logs", "kept"), ("again", "measured")):
        code, text = run_in_copy(f"{line} {out}", RELEASE / "synthetic", tmp_path / out)
        assert (code, [job["state"] for job in json.loads(text)["jobs"]]) == (0, [state, state])
    name = "big/questions.log.job.json"
    frozen = json.loads((RELEASE / "synthetic/logs" / name).read_bytes())
    frozen |= dict.fromkeys(("tool", "started", "finished"), "<string>") | {"seconds": "<number>"}
    frozen["device"]["description"] = "<string>"
    assert (
        broken(frozen, json.loads((tmp_path / "again/synthetic/again" / name).read_bytes())) == []
    )


def test_only_additions_pass():
    frozen = {"n": 1, "rows": [{"p": 0.5, "name": "<string>"}]}
    assert not broken(frozen, {"new": 0, "n": 1, "rows": [{}, {"p": 0.5, "name": "a", "new": 0}]})
    assert broken(frozen, {"n": 1.0, "rows": [{"p": 0.6, "label": "a"}]}) == [
        "$.n was 1, is 1.0",
        "$.rows[].p was 0.5, is 0.6",
        "$.rows[].name is gone",
    ]
    flags = FLAGS["1"]["genera-numeri seal"]["options"]
    assert not broken_parameters(flags, flags | {"--new": flags["--out"]})
    assert broken_parameters(flags, flags | {"--new": flags["--out"] | {"required": True}})


def test_the_frozen_runs_cover_every_command_and_exit_code():
    names, runs = FLAGS["1"] | FLAGS["2"], RUNS["1"] + RUNS["2"]
    groups = {name.rpartition(" ")[0] for name in names}
    lines = [f"genera-numeri {frozen['line']} " for frozen in runs]
    ran = {name for name in names if any(line.startswith(f"{name} ") for line in lines)}
    # `rank` needs the fake engine of tests/measure, and is compared there.
    assert set(names) - groups - ran == {"genera-numeri rank"}
    assert {frozen["exit"] for frozen in runs} == {0, 1, 2, 3}


@pytest.mark.parametrize("release", PYTHON)
def test_the_python_names_are_still_public(release):
    assert set(PYTHON[release]["names"]) - set(genera_numeri.__all__) == set()
    assert [name for name in PYTHON[release]["names"] if not hasattr(genera_numeri, name)] == []


@pytest.mark.parametrize(
    ("release", "name"), [(r, name) for r in PYTHON for name in PYTHON[r]["signatures"]]
)
def test_a_python_function_keeps_its_parameters(release, name):
    now = describe_function(getattr(genera_numeri, name))
    assert broken_parameters(PYTHON[release]["signatures"][name], now) == []


def test_python_objects_keep_their_attributes(tmp_path):
    study = shutil.copytree(RELEASE / "synthetic", tmp_path / "study")
    (study / "stale-card.md").unlink()
    genera_numeri.seal(study)
    logs = [study / f"logs/{model}/questions.log" for model in ("big", "small")]
    checked, made = genera_numeri.verify(study), genera_numeri.regenerate(study)
    others = genera_numeri.read(logs[0]), genera_numeri.compare(*logs), genera_numeri.seal(study)
    for result in (checked, made, *others):
        assert isinstance(result, genera_numeri.Result)
        assert (result.status, result.to_json()["status"]) == ("ok", "ok")
        assert all(isinstance(finding, genera_numeri.Finding) for finding in result.findings)
        assert all((result.markdown(), result.latex(), str(result)))

    for ledger in (checked.ledger, made.ledger, genera_numeri.ledger_of(study)):
        assert isinstance(ledger, genera_numeri.Ledger)
        assert "toy.big.acc" in ledger and "toy.big.acc" in list(ledger)
        number = ledger["toy.big.acc"]
        assert isinstance(number, genera_numeri.Number)
        assert (number.key, number.value, number.unit) == ("toy.big.acc", 75.0, "%")
        assert (number.pending, number.log10, type(number.method)) == (False, None, str)
        source = number.provenance
        assert (source.origin, list(source.builds)) == ("recomputed", ["first"])
        assert (source.cross_build, source.remeasurable) == (False, True)

    with pytest.raises(genera_numeri.InputError) as failure:
        genera_numeri.compare(logs[0], study / "nothing.log")
    (finding,) = failure.value.findings
    assert (finding.severity, finding.code) == ("error", "file-missing")
    for name in ("message", "file", "line", "expected", "found", "remedy"):
        assert hasattr(finding, name)
