import os
import time

import pytest

from irlink.support import workers


def test_a_dead_worker_is_an_error_and_the_next_task_gets_a_new_one():
    with pytest.raises(workers.WorkerDied, match="SIGABRT"):
        workers.call(os.abort)
    assert workers.call(abs, -3) == 3


def test_a_task_that_hangs_is_stopped():
    with pytest.raises(workers.WorkerDied, match="no answer"):
        workers.call(time.sleep, 600, timeout=0.2)


def test_an_exception_comes_back_and_the_worker_is_kept():
    before = workers.call(os.getpid)
    with pytest.raises(ValueError):
        workers.call(int, "x")
    assert workers.call(os.getpid) == before != os.getpid()


def test_a_worker_that_was_killed_while_idle_is_replaced():
    pid = workers.call(os.getpid)
    os.kill(pid, 9)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert workers.call(abs, -3) == 3


def test_a_fork_of_the_host_gets_workers_of_its_own():
    ours = workers.call(os.getpid)
    if (child := os.fork()) == 0:
        os._exit(workers.call(os.getpid) == ours)
    assert os.waitpid(child, 0)[1] == 0
    assert workers.call(os.getpid) == ours
