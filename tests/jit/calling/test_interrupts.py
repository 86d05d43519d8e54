"""Ctrl-C ends a long call, and Python is whole afterwards."""

import signal
import sys

import pytest

from helpers.tools import compile_to_ir, execute
from helpers.tools import irlink as command

LONG = r"""
#include <stdlib.h>
#include <unistd.h>
volatile int started, released;
void spin(void) { for (started = 1; !released;); }
void allocate(void) { for (started = 1;;) { void *volatile p = malloc(5000); free(p); } }
void doze(void) { for (started = 1;;) sleep(100); }
void ask(int (*f)(void)) { for (started = 1;;) f(); }
void tile(int **b, void *push, unsigned *id, void *count, void *size) {
  if (id[0] >= *(unsigned *)push) for (b[0][0] = 1; !released;);
}
"""
THREADED = r"""
#include <pthread.h>
volatile int started, released;
static void *work(void *counter) { while (!released) ++*(volatile long *)counter; return 0; }
void spin(void) { for (started = 1; !released;); }
void share_frame(void) {
  long counter;
  pthread_t thread;
  pthread_create(&thread, 0, work, &counter);
  spin();
  pthread_join(thread, 0);
}
"""
PRELUDE = """
import ctypes, os, signal, sys, threading, time, irlink
signal.signal(signal.SIGINT, signal.default_int_handler)
program = irlink.jit.load(sys.argv[1])
started, released = (ctypes.c_int.from_address(program.address(n)) for n in ("started", "released"))

def pressing(presses=1, flag=started, then=lambda: None):
    def press():
        while not flag.value:
            time.sleep(0.001)
        for _ in range(presses):
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.1)
        then()
    flag.value = 0
    threading.Thread(target=press).start()

def is_interrupted(call, *arguments):
    try:
        call(*arguments)
    except KeyboardInterrupt:
        return True
    return False
"""


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interrupts")
    for name, source in (("long", LONG), ("threaded", THREADED)):
        (folder / f"{name}.c").write_text(source)
        compile_to_ir(folder / f"{name}.c", folder, "-O1")
    return folder


def run(module, script, check=True):
    return execute(sys.executable, "-c", PRELUDE + script, module, check=check, timeout=90)


def test_one_interrupt_ends_each_kind_of_long_call_each_time(modules):
    run(
        modules / "long.ll",
        """
for name, *arguments in [("spin",), ("allocate",), ("doze",), ("ask", lambda: 0)] * 3:
    pressing()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # as a notebook does for each cell
    assert is_interrupted(program[name], *arguments), name
if not (child := os.fork()):
    pressing()
    os._exit(7 if is_interrupted(program["spin"]) else 1)
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
""",
    )


def test_a_handler_that_does_not_raise_lets_the_call_go_on(modules):
    run(
        modules / "long.ll",
        """
seen = []
def handler(*_):
    seen.append(1)
    released.value = len(seen) == 4
signal.signal(signal.SIGINT, handler)
def press_until_released():
    while not released.value:
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.2)
pressing(0, then=press_until_released)
program["spin"]()
""",
    )


def test_a_dispatch_is_ended_in_all_its_threads(modules):
    command("pack", modules / "long.ll", "--entry", "tile", "-o", modules / "k.irx", check=True)
    run(
        modules / "long.ll",
        f"""
executable, flag = irlink.jit.Executable.load({str(modules / "k.irx")!r}), ctypes.c_int()
for threads, first_to_spin in ((1, 0), (2, 0), (2, 1)):
    dispatch = executable.prepare(
        "tile", workgroup_count=(2, 1, 1), bindings=[[flag]], push_constants=[first_to_spin]
    )
    pressing(flag=flag)
    assert is_interrupted(dispatch.run, threads)
""",
    )


def test_a_frame_that_another_thread_uses_is_not_left(modules):
    run(
        modules / "threaded.ll",
        """
pressing()
assert is_interrupted(program["spin"])
pressing(then=lambda: setattr(released, "value", 1))
assert is_interrupted(program["share_frame"]) and released.value
""",
    )


def test_a_call_that_cannot_be_left_ends_the_process_after_a_warning(modules):
    done = run(modules / "threaded.ll", 'pressing(50)\nprogram["share_frame"]()', check=False)
    assert done.returncode == -signal.SIGINT
    assert "Interrupt again to end the process" in done.stderr
