"""Child processes that never outlive the runner."""

from __future__ import annotations

import ctypes
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from genera_numeri.findings import InputError, error

GRACE_SECONDS = 10
"""How long a program may take to end when asked, before it is killed."""
_PR_SET_PDEATHSIG = 1

Process = subprocess.Popen[bytes]


@contextmanager
def running(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str] | None,
    out: Path,
    err: Path,
) -> Iterator[Process]:
    """Start a program with its output going straight to files, and stop it on the way out."""
    with out.open("ab") as stdout, err.open("ab") as stderr:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                preexec_fn=_dying_with_parent(),
            )
        except OSError as failure:
            message = f"the program does not start: {failure.strerror}"
            remedy = "Check that it is still there and may be run."
            raise InputError(error("engine-broken", message, command[0], remedy=remedy)) from None
    try:
        yield process
    finally:
        try:
            process.terminate()
            ended(process, GRACE_SECONDS)
        finally:
            process.kill()
            process.wait()


def ended(process: Process, seconds: float) -> bool:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True


def wait(process: Process, tick: Callable[[], None]) -> int:
    while not ended(process, 1):
        tick()
    return process.returncode


@contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """Let `kill`, a scheduler or a closed terminal unwind the runner as Ctrl-C does."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # nohup ignores SIGHUP, and that must stay so.
    caught = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def _dying_with_parent() -> Callable[[], object] | None:
    """No handler runs on SIGKILL, so on Linux the kernel is asked to end the child."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
