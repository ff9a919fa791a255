"""The command line. Each command imports its workflow when it runs, so that --help is quick."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

import typer

from genera_numeri.cli import output
from genera_numeri.findings import error

COMMANDS = [
    "verify",
    "numbers",
    "read",
    "compare",
    "init",
    "explain",
    "seal",
    "tensors",
    "bench",
    "measure",
    "engine",
    "doctor",
    "paper",
    "card",
    "report",
]


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    for name in COMMANDS:
        if find_spec(f"{__name__}.{name}"):
            import_module(f"{__name__}.{name}").register(app)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and give its exit code."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        code = _run(words)
        sys.stdout.flush()
    except OSError as failure:
        # Whatever is still buffered would fail once more when Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(failure, BrokenPipeError):
            print(f"error: the output cannot be written: {failure.strerror}", file=sys.stderr)
        return 1
    return code


def _run(words: list[str]) -> int:
    command = typer.main.get_command(build_app())
    try:
        return int(command.main(words, "genera-numeri", standalone_mode=False) or 0)
    except typer.Abort:
        return 130
    except typer.TyperException as failure:
        context = getattr(failure, "ctx", None)
        remedy = f"See `{context.command_path if context else 'genera-numeri'} --help`."
        message = failure.format_message().rstrip(".")
        output.fail([error("usage", message, remedy=remedy)], "--json" in words)
        return output.USAGE
