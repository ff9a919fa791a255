"""Results to text and exit codes: the only place that prints."""

from __future__ import annotations

import json
import math
import os
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from enum import Enum
from pathlib import Path
from textwrap import TextWrapper
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TextIO, TypeVar

import typer

from genera_numeri.files import Progress
from genera_numeri.findings import Finding, InputError, UsageError, counted, error

if TYPE_CHECKING:
    from genera_numeri.render.result import Result

    R = TypeVar("R", bound=Result)

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Strict = Annotated[bool, typer.Option("--strict", help="Fail on unacknowledged warnings too.")]
NoHash = Annotated[bool, typer.Option("--no-hash", help="Do not hash the model files.")]
Out = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="For generated files; default DIR/out.")
]
Folder = Annotated[Path, typer.Argument(metavar="[DIR]", help="The study's folder.")]


class Style(str, Enum):
    text = "text"
    markdown = "markdown"
    latex = "latex"

    def of(self, result: Result) -> str:
        return {"text": result.__str__, "markdown": result.markdown, "latex": result.latex}[self]()


Styled = Annotated[Style, typer.Option("--format", help="How to write the tables.")]

EXIT_CODES = {"ok": 0, "failed": 1, "unestablished": 3}
USAGE = 2
INTERRUPTED = 130
_COLOURS = {"error": "red", "warning": "yellow", "note": "blue", "acknowledged": "green"}
_ERRORS_PER_CODE = 20
_UNFOLDED = 5
"""This many different warnings and notes are shown in full."""
_SAID_ONCE = ("note", "no-samples", None)
"""A cause that takes one line however its findings differ: each file lists its own tasks."""
_verbose = ContextVar("verbose", default=False)


def report(
    work: Callable[[], R], as_json: bool, *, strict: bool = False, text: Callable[[R], str] = str
) -> NoReturn:
    """Run a workflow, print what it gives and exit by its status."""
    try:
        if _current_folder() is None:
            remedy = "Change to a folder that exists."
            raise InputError(error("folder-missing", "the current folder is gone", remedy=remedy))
        result = work()
    except KeyboardInterrupt:
        fail([error("interrupted", "the run was interrupted")], as_json)
        raise typer.Exit(INTERRUPTED) from None
    except MemoryError:
        remedy = "Free some, or ask for fewer resamples."
        fail([error("out-of-memory", "there is not enough memory", remedy=remedy)], as_json)
        raise typer.Exit(1) from None
    except InputError as failure:
        fail(failure.findings, as_json)
        raise typer.Exit(USAGE if isinstance(failure, UsageError) else 1) from None
    except OSError as failure:
        if isinstance(failure, BrokenPipeError):
            raise
        remedy = "Check the path, its permissions and the free space."
        cause = failure.strerror or str(failure)
        fail([error("system-error", cause, failure.filename, remedy=remedy)], as_json)
        raise typer.Exit(1) from None
    if strict:
        result = strictly(result)
    if as_json:
        print_json(result.to_json())
    else:
        print_findings(result.findings)
        if body := text(result):
            print(body)
    interrupted = any(finding.code == "interrupted" for finding in result.findings)
    raise typer.Exit(INTERRUPTED if interrupted else EXIT_CODES[result.status])


def _current_folder() -> Path | None:
    try:
        return Path.cwd()
    except FileNotFoundError:
        return None


def strictly(result: R) -> R:
    """Add the error that makes `--strict` fail, if a warning is not acknowledged."""
    if not (warnings := sum(finding.fails_strict for finding in result.findings)):
        return result
    verb = "is" if warnings == 1 else "are"
    message = f"--strict allows no warning, and there {verb} {counted(warnings, 'warning')}"
    remedy = "Fix the cause. A study can give a reason for it instead, under [acknowledge.NAME]."
    failure = error("strict", message, remedy=remedy)
    return replace(result, findings=(*result.findings, failure))


def fail(findings: Sequence[Finding], as_json: bool) -> None:
    from genera_numeri.render.result import Result

    result = Result(findings=tuple(findings), folder=_current_folder())
    if as_json:
        print_json({**result.to_json(), "status": "failed"})
    else:
        print_findings(result.findings)


def add_verbose(root: Any) -> None:
    """Give a command, and each one under it, the option that unfolds the findings."""

    def unfold(given: bool) -> None:
        _verbose.set(given or _verbose.get())

    # Typer makes an option only from a function's signature.
    def carrier(
        verbose: bool = typer.Option(
            False, "--verbose", callback=unfold, expose_value=False, help="Show every finding."
        ),
    ) -> None: ...

    app = typer.Typer(add_completion=False)
    app.command()(carrier)
    option, commands = typer.main.get_command(app).params[0], [root]
    for command in commands:
        command.params.append(option)
        commands += getattr(command, "commands", {}).values()


def print_findings(findings: Sequence[Finding]) -> None:
    """Print findings on stderr: errors first, and the others folded by cause if they are many."""
    from genera_numeri.render.escape import terminal

    ordered = sorted(findings, key=lambda finding: list(_COLOURS).index(_label(finding)))
    groups = [[finding] for finding in ordered] if _verbose.get() else _folded(ordered)
    for group in groups:
        label = _label(group[0])
        line = wrapped(f"{label}: {terminal(_summary(group))}", sys.stderr)
        coloured = typer.style(label, fg=_COLOURS[label], bold=True)
        typer.echo(coloured + line.removeprefix(label), err=True)
    if not _verbose.get() and any(len(group) > 1 or group[0].acknowledged for group in groups):
        typer.echo(f"--verbose or --json lists all {counted(len(ordered), 'finding')}.", err=True)


def _label(finding: Finding) -> str:
    return "acknowledged" if finding.acknowledged else finding.severity


def _folded(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Group the findings that share a line.

    An error has its own line, up to a limit for each code. The others share one if they differ only
    in their place, or, where that leaves too many lines, if they have the same code.
    """
    plain = (f for f in findings if f.severity != "error" and not f.acknowledged)
    few = len({replace(finding, file=None, line=None) for finding in plain}) <= _UNFOLDED
    errors: Counter[str] = Counter()
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        cause: object = (finding.severity, finding.code, finding.acknowledged)
        if finding.severity == "error":
            errors[finding.code] += 1
            cause = (finding.code, min(errors[finding.code], _ERRORS_PER_CODE))
        elif few and not finding.acknowledged and cause != _SAID_ONCE:
            cause = replace(finding, file=None, line=None)
        groups.setdefault(cause, []).append(finding)
    return list(groups.values())


def _summary(group: Sequence[Finding]) -> str:
    first, more = group[0], len(group) - 1
    if first.acknowledged and not _verbose.get():
        return f"{first.acknowledged} [{first.code}, {counted(len(group), 'warning')}]"
    reason = f" The author's reason: {first.acknowledged}" if first.acknowledged else ""
    return f"{first} [{first.code}{f', and {more:,} more' if more else ''}]{reason}"


def wrapped(text: str, stream: TextIO) -> str:
    """Break long lines between words, with a hanging indent. A file or a pipe gets them whole."""
    if not stream.isatty():
        return text
    wrapper = TextWrapper(
        shutil.get_terminal_size().columns,
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(map(wrapper.fill, text.split("\n")))


def print_exactly(text: str) -> None:
    """Print a file's bytes as they are. A terminal is shown its control characters spelled out."""
    from genera_numeri.render.escape import terminal

    if sys.stdout.isatty():
        print("\n".join(map(terminal, text.splitlines())))
    else:
        typer.echo(text.encode("utf-8", "surrogateescape"), nl=False)


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(_json_safe(document), indent=2, allow_nan=False))


def _json_safe(value: Any) -> Any:
    """Make a value valid JSON: NaN and infinity become null, and stray bytes in a name escapes."""
    if isinstance(value, dict):
        return {_json_safe(key): _json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_safe(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str | Path):
        return os.fspath(value).encode("utf-8", "backslashreplace").decode()
    return _json_safe(value.tolist()) if hasattr(value, "tolist") else value


@contextmanager
def progress(label: str, shown: bool = True) -> Iterator[Progress]:
    """Show a bar with the time left, on stderr and only on a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
