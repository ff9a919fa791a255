"""The command line. Each command imports its workflow when it runs, so that --help is quick."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from contextvars import copy_context
from typing import Any

import typer

from genera_numeri.cli import (
    bench,
    doctor,
    documents,
    engine,
    logs,
    measure,
    numbers,
    output,
    rank,
    seal,
    tensors,
    verify,
)
from genera_numeri.files import may_fork
from genera_numeri.findings import error

COMMANDS = [verify, numbers, logs, seal, tensors, bench, measure, rank, engine, doctor, documents]


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    for module in COMMANDS:
        module.register(app)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and give its exit code."""
    if arguments is None and sys.getfilesystemencoding() != "utf-8" and os.name == "posix":
        # The names in a bundle are UTF-8 in any locale, and Python settles this as it starts.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if arguments is None:
        # A command makes many small objects and few cycles, so looking for those costs much.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
        # A thread that resamples needs the interpreter only briefly, and should not wait for it.
        sys.setswitchinterval(0.00005)
        # Once glibc has freed so large a block, it reuses smaller ones and maps fewer pages.
        bytes(30 << 20)
        may_fork.set(True)
    words = list(sys.argv[1:] if arguments is None else arguments)
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:  # Closed by the shell, as with `2>&-`.
            setattr(sys, name, io.StringIO())
        elif isinstance(stream, io.TextIOWrapper):
            # A file or a pipe gets UTF-8 in any locale, as a generated file does.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        code = copy_context().run(_run, words)
        sys.stdout.flush()
    except OSError as failure:
        if not isinstance(failure, BrokenPipeError):
            with suppress(OSError):
                print(f"error: the output cannot be written: {failure.strerror}", file=sys.stderr)
        # Whatever is still buffered would fail once more when Python exits.
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        return 1
    if code == output.INTERRUPTED and arguments is None:
        # Everything is cleaned up by now, but Python would wait for the threads that still count.
        os._exit(code)
    return code


def _list_in_full(group: Any) -> None:
    """Make --help wrap each command's summary, which it would otherwise cut off."""
    for command in getattr(group, "commands", {}).values():
        command.short_help = command.help
        _list_in_full(command)


def _run(words: list[str]) -> int:
    try:
        command = typer.main.get_command(build_app())
        output.add_verbose(command)
        _list_in_full(command)
        return int(command.main(words, "genera-numeri", standalone_mode=False) or 0)
    except (typer.Abort, KeyboardInterrupt):
        return output.INTERRUPTED
    except typer.TyperException as failure:
        context = getattr(failure, "ctx", None)
        remedy = f"See `{context.command_path if context else 'genera-numeri'} --help`."
        message = failure.format_message().rstrip(".")
        output.fail([error("usage", message, remedy=remedy)], "--json" in words)
        return output.USAGE
