import os
import sys
import time

import pytest

from helpers.tools import execute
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


def test_only_computing_counts_against_a_limit_of_cpu_time():
    limit = "from irlink.support.worker_process import limit_cpu_time; limit_cpu_time(0.2)\n"
    workers.call(exec, limit + "import time; time.sleep(0.5)")
    with pytest.raises(workers.WorkerDied, match="CPU time"):
        workers.call(exec, limit + "while True: pass")


def test_the_tasks_of_a_session_share_a_worker_and_the_first_failure_is_raised():
    with workers.Session(os.putenv, "IRLINK_TEST_MARK", "set") as session:
        session.submit(os.system, 'test "$IRLINK_TEST_MARK" = set')
        assert session.result() == 0
        session.submit(int, "x")
        session.submit(abs, -1)
        with pytest.raises(ValueError):
            session.result()
    assert workers.call(abs, -3) == 3


def test_start_up_code_may_print_and_read(tmp_path):
    noisy = "import sys; print('welcome', flush=True); sys.stdin.read()"
    (tmp_path / "sitecustomize.py").write_text(noisy)
    script = "from irlink.support import workers; print(workers.call(abs, -3))"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = execute(sys.executable, "-c", script, env=environment, input="", check=True)
    assert done.stdout == "welcome\n3\n"


@pytest.mark.parametrize("start", ["", "workers.allow_fork()"])
def test_fewer_workers_run_where_descriptors_are_short(start):
    script = f"""
import resource
from irlink.support import workers
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
{start}
with workers.Batch(12) as batch:
    print(sum(task.result() for task in batch.submit_all(abs, [(-1,)] * 12)))
"""
    assert execute(sys.executable, "-c", script, check=True).stdout == "12\n"


def test_tasks_wait_for_a_free_worker_if_no_more_can_start(monkeypatch):
    workers.shut_down()
    workers.call(abs, 0)

    def refuse(*_, **__):
        raise BlockingIOError(11, "Resource temporarily unavailable")

    monkeypatch.setattr(os, "posix_spawn", refuse)
    with workers.Batch(4) as batch:
        tasks = batch.submit_all(time.sleep, [(0.05,)] * 4)
        assert [task.result() for task in tasks] == [None] * 4


def test_time_spent_suspended_is_no_timeout():
    script = """
import os, signal, time
from irlink.support import workers
def pause(pid):
    time.sleep(0.2); os.kill(pid, signal.SIGSTOP); time.sleep(2.5); os.kill(pid, signal.SIGCONT)
    time.sleep(0.1)
workers.allow_fork()
workers.call(pause, os.getpid(), timeout=2)
"""
    execute(sys.executable, "-c", script, check=True)
