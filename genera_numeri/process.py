"""Starting other programs. No child gets a shell or our stdin, and none outlives its caller."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

GRACE_SECONDS = 10
"""How long a program may take to end when asked, before it is killed."""
_PR_SET_PDEATHSIG = 1

Process = subprocess.Popen[bytes]


class StartError(OSError):
    """The program could not be started. `filename` names it."""


@dataclass(frozen=True)
class Captured:
    status: int
    stdout: str
    stderr: str


@contextmanager
def running(
    command: Sequence[str | Path],
    folder: Path | None = None,
    environment: Mapping[str, str] | None = None,
    out: Path | None = None,
    err: Path | None = None,
    *,
    merge: bool = False,
    group: bool = False,
    stdin: Path | None = None,
) -> Iterator[Process]:
    """Start a program, and stop it on the way out.

    Its output is appended to the files `out` and `err`, or else piped. `merge` sends stderr to
    where stdout goes. With `group`, the programs that it started are killed along with it.
    """
    with ExitStack() as stack:
        stdout, stderr = (
            stack.enter_context(path.open("ab")) if path else subprocess.PIPE for path in (out, err)
        )
        source = stack.enter_context(stdin.open("rb")) if stdin else subprocess.DEVNULL
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=source,
                stdout=stdout,
                stderr=subprocess.STDOUT if merge else stderr,
                start_new_session=group,
                preexec_fn=dying_with_parent(),
            )
        except OSError as failure:
            raise StartError(failure.errno, failure.strerror, str(command[0])) from None
        stack.enter_context(process)
        stack.callback(process.kill)
        stack.callback(_kill_group if group else _terminate, process)
        yield process


def capture(
    command: Sequence[str | Path],
    folder: Path | None = None,
    environment: Mapping[str, str] | None = None,
    seconds: float | None = None,
    stdin: Path | None = None,
) -> Captured:
    """Run a program to its end. Raises OSError if it does not start or takes over `seconds`."""
    with running(command, folder, environment, stdin=stdin) as process:
        try:
            streams = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            raise TimeoutError(0, "it gave no answer") from None
    stdout, stderr = (data.decode(errors="replace").replace("\r\n", "\n") for data in streams)
    return Captured(process.returncode, stdout, stderr)


def ended(process: Process, seconds: float) -> bool:
    """Wait at most `seconds`, and return whether the program has ended."""
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True


def wait(process: Process, tick: Callable[[], None]) -> int:
    """Return the program's exit status, calling `tick` once a second until there is one."""
    while not ended(process, 1):
        tick()
    return process.returncode


@contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """Make `kill`, a scheduler or a closed terminal raise KeyboardInterrupt, as Ctrl-C does."""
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


def _terminate(process: Process) -> None:
    process.terminate()
    ended(process, GRACE_SECONDS)


def _kill_group(process: Process) -> None:
    if process.poll() is None:
        if sys.platform == "win32":
            capture(["taskkill", "/F", "/T", "/PID", str(process.pid)])
        else:
            os.killpg(process.pid, signal.SIGKILL)


def dying_with_parent() -> Callable[[], object] | None:
    """Ask Linux to kill the child when we die, since no handler of ours runs on SIGKILL."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
