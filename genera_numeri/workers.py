"""Work divided among copies of this process, since threads cannot parse logs side by side."""

from __future__ import annotations

import os
import pickle
import selectors
import socket
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from io import BufferedRWPair
from typing import NoReturn, TypeVar

from genera_numeri.files import may_fork, worker_count
from genera_numeri.process import dying_with_parent

T = TypeVar("T")
R = TypeVar("R")


def divided(
    work: Callable[[list[T]], Iterable[R]],
    parts: Sequence[list[T]],
    meanwhile: Callable[[], object] | None = None,
) -> Iterator[R]:
    """Yield what `work` gives for each part, in any order. It must neither print nor write.

    What no worker has finished is done here, in one call. So a failure is raised here too.
    `meanwhile` is called once the workers have started, if there are any.
    """
    left = dict(enumerate(parts))
    count = min(worker_count(), len(parts))
    # macOS forks unsafely, and Windows not at all.
    if count > 1 and sys.platform == "linux" and may_fork.get():
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            done = _in_workers(lambda n: list(work(parts[n])), len(parts), count, meanwhile)
            for number, results in done:
                del left[number]
                yield from results
    if left:
        yield from work([item for part in left.values() for item in part])


def _in_workers(
    work: Callable[[int], R], parts: int, count: int, meanwhile: Callable[[], object] | None
) -> Iterator[tuple[int, R]]:
    """ProcessPoolExecutor needs a writable /dev/shm, and can hang if a worker is killed."""
    from multiprocessing import get_context

    waiting = iter(range(count, parts))
    with selectors.DefaultSelector() as selector, ExitStack() as stack:
        for first in range(count):
            ours, theirs = map(stack.enter_context, socket.socketpair())
            worker = get_context("fork").Process(target=_serve, args=(work, first, theirs))
            worker.start()
            stack.callback(worker.kill)
            theirs.close()
            selector.register(ours, selectors.EVENT_READ, stack.enter_context(ours.makefile("rwb")))
        if meanwhile:
            meanwhile()
        for _ in range(parts):
            stream = selector.select()[0][0].data
            done = pickle.load(stream)
            if (number := next(waiting, None)) is not None:
                _send(number, stream)
            yield done


def _serve(work: Callable[[int], object], number: int, connection: socket.socket) -> NoReturn:
    try:
        if arrange := dying_with_parent():
            arrange()
        stream = connection.makefile("rwb")
        while True:
            _send((number, work(number)), stream)
            number = pickle.load(stream)
    finally:
        os._exit(1)


def _send(message: object, stream: BufferedRWPair) -> None:
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()
