import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from genera_numeri import workers
from tests.conftest import need

PARTS = [[1, 2], [3], [4], [5, 6], [7]]
ITEMS = [item for part in PARTS for item in part]


@pytest.fixture(autouse=True)
def _two_workers(monkeypatch):
    need(sys.platform == "linux", "workers are forked on Linux only")
    monkeypatch.setattr(workers, "worker_count", lambda: 2)
    token = workers.may_fork.set(True)
    yield
    workers.may_fork.reset(token)


def with_process(items):
    return [(item, os.getpid()) for item in items]


def has_ended(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    return True


def test_each_part_is_done_once_and_whole_by_a_worker():
    done = list(workers.divided(with_process, PARTS))
    assert sorted(item for item, _ in done) == ITEMS
    process = dict(done)
    assert len(set(process.values()) - {os.getpid()}) == len(set(process.values())) == 2
    assert (process[1], process[5]) == (process[2], process[6])


def test_the_workers_have_started_before_the_callers_own_work(tmp_path):
    os.mkfifo(tmp_path / "heard")
    heard = []

    def work(items):
        return [(tmp_path / "heard").write_text("started")] if items == [1] else []

    def listen():
        heard.append((tmp_path / "heard").read_text())

    assert list(workers.divided(work, [[1], [2]], meanwhile=listen)) == [len("started")]
    assert heard == ["started"]


def test_a_program_that_calls_the_library_is_not_forked():
    workers.may_fork.set(False)
    assert list(workers.divided(with_process, PARTS)) == with_process(ITEMS)


def test_without_new_processes_the_work_is_done_here(monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert list(workers.divided(with_process, PARTS)) == with_process(ITEMS)


class Fatal:
    """Kills its process when it is sent."""

    def __reduce__(self):
        os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("sent", [0, 1_000_000])
def test_the_part_of_a_killed_worker_is_done_here(sent):
    parent = os.getpid()

    def work(items):
        dying = items == [4] and os.getpid() != parent
        return [bytes(sent), Fatal()] if dying else with_process(items)

    done = list(workers.divided(work, PARTS))
    assert sorted(item for item, _ in done) == ITEMS
    assert dict(done)[4] == parent


def test_a_failure_is_raised_here_and_printed_by_no_worker(capfd):
    with pytest.raises(ZeroDivisionError):
        list(workers.divided(lambda items: [1 / (item - 4) for item in items], PARTS))
    assert capfd.readouterr() == ("", "")


def test_a_busy_worker_is_stopped_when_nobody_waits_for_it(tmp_path):
    os.mkfifo(tmp_path / "pid")

    def work(items):
        if items == [1]:
            return [int((tmp_path / "pid").read_text())]
        (tmp_path / "pid").write_text(str(os.getpid()))
        return signal.pause()

    results = workers.divided(work, [[1], [2]])
    busy = next(results)
    assert not has_ended(busy)
    results.close()
    for _ in range(6000):
        if has_ended(busy):
            break
        time.sleep(0.01)
    assert has_ended(busy)
