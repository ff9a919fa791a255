"""Run the command line on the files that a release left, and compare what it prints."""

import contextlib
import io
import math
import os
import shlex
import shutil
from pathlib import Path
from unittest import mock

from genera_numeri.cli import main

RELEASES = [Path(__file__).parent / name for name in ("1", "2")]
RELEASE = RELEASES[0]
FINGERPRINT = "7097efbb0b0d8cf629161f2786a1b7ceac2092dfa57cb88404f2ea1ef263dfa5"
ANY_VALUE = {"<string>": (str,), "<number>": (int, float), "<optional string>": (str, type(None))}


def run(line, folder, **variables):
    """The exit code and stdout of a command line, run in this process and in `folder`."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("THOR_", "HF_HOME_CACHE"))}
    out, before = io.StringIO(), Path.cwd()
    os.chdir(folder)
    try:
        with (
            mock.patch.dict(os.environ, kept | variables, clear=True),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            return main(shlex.split(line)), out.getvalue()
    finally:
        os.chdir(before)


def run_in_copy(line, frozen, scratch):
    """Run in a fresh copy of a frozen folder, with its synthetic tools first on the PATH."""
    folder = shutil.copytree(frozen, scratch / frozen.name)
    for program in (*folder.glob("tools/*"), *folder.glob("engine/bin/*")):
        program.chmod(0o755)
    return run(line, folder, PATH=f"{folder / 'tools'}{os.pathsep}{os.environ['PATH']}")


def same(frozen, found):
    """Equal in type and value, but for the last bits of a float, which vary between platforms."""
    if type(frozen) is float and type(found) is float:
        return math.isclose(frozen, found, rel_tol=1e-10)
    return type(frozen) is type(found) and frozen == found


def broken(frozen, now, path="$"):
    """Where `now` lacks a part of `frozen`. Keys may be added, and so may the items of a list."""
    if isinstance(frozen, dict) and isinstance(now, dict):
        return [
            fault
            for key, value in frozen.items()
            for fault in (
                broken(value, now[key], f"{path}.{key}")
                if key in now
                else [f"{path}.{key} is gone"]
            )
        ]
    if isinstance(frozen, list) and isinstance(now, list):
        return [fault for item in frozen for fault in nearest(item, now, f"{path}[]")]
    if isinstance(frozen, str) and frozen in ANY_VALUE:
        kept = type(now) in ANY_VALUE[frozen]
    else:
        kept = same(frozen, now)
    return [] if kept else [f"{path} was {frozen!r}, is {now!r}"]


def nearest(item, items, path):
    """The faults of the list's item that is most like the frozen one."""
    return min((broken(item, one, path) for one in items), key=len, default=[f"{path} is empty"])


def differences(frozen, now, fields):
    """Each frozen field that is missing or has changed. Entries and fields may be added."""
    return [
        f"{name}: {field} was {entry[field]!r}, is {found!r}"
        for name, entry in frozen.items()
        for field in fields
        if field in entry
        if not same(entry[field], found := now.get(name, {}).get(field, "<missing>"))
    ]
