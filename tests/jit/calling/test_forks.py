"""A fork waits for other threads' loads and unloads, so that the child can load too."""

import sys

import pytest

from helpers.tools import execute

PRELUDE = """
import os, signal, sys, threading, time, irlink

def use():
    with irlink.jit.load(b"define i32 @f() { ret i32 42 }") as loaded:
        assert loaded["f"]() == 42

def in_child(work):
    if not (child := os.fork()):
        signal.alarm(20)
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

def start_handler_in_a_thread(table, work):
    text = b'''
        declare void @work()
        define void @handler() { call void @work()  ret void }
        @llvm.global_%s = appending global [1 x {i32, ptr, ptr}]
          [{i32, ptr, ptr} {i32 65535, ptr @handler, ptr null}]
    ''' % table.encode()
    entered = threading.Event()
    symbols = {"work": lambda: (entered.set(), work())}
    threading.Thread(target=lambda: irlink.jit.load(text, symbols=symbols).close()).start()
    assert entered.wait(60)
"""


def run(script, *arguments):
    execute(sys.executable, "-c", PRELUDE + script, *arguments, check=True, timeout=90)


def test_a_child_that_is_forked_during_a_load_can_load():
    run("""
use()
done = threading.Event()
def keep_loading():
    while not done.is_set():
        use()
threading.Thread(target=keep_loading, daemon=True).start()
for _ in range(25):
    time.sleep(0.003)
    in_child(use)
done.set()
""")


@pytest.mark.parametrize("table", ["ctors", "dtors"])
def test_a_fork_waits_for_constructors_and_destructors(table):
    """They take glibc's lock on the exit handlers, which a fork does not release."""
    script = """
left = threading.Event()
start_handler_in_a_thread(sys.argv[1], lambda: (time.sleep(0.3), left.set()))
in_child(lambda: os._exit(not left.is_set()))
"""
    run(script, table)


@pytest.mark.parametrize("table", ["ctors", "dtors"])
def test_one_that_waits_for_the_fork_does_not_hang_it(table):
    script = """
forked = threading.Event()
start_handler_in_a_thread(sys.argv[1], forked.wait)
in_child(use)
forked.set()
"""
    run(script, table)
