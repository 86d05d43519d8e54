"""Native code that stops early leaves Python alive, and code lives just as long as it must."""

import ctypes
import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import irlink
import irlink.jit
from helpers.tools import compile_to_ir, execute, run_tool

STUBBED = b"""
declare i32 @decode(i32) "device-call"
declare void @__quantum__qis__trap(i64)
define i32 @round(i32 %x) { %y = call i32 @decode(i32 %x)  ret i32 %y }
define void @trap(i64 %code) { call void @__quantum__qis__trap(i64 %code)  ret void }
define i32 @apply(ptr %f) { %y = call i32 %f()  ret i32 %y }
"""


@pytest.fixture
def from_source(write, tmp_path):
    return lambda name, source: compile_to_ir(write(name, source), tmp_path)


def python(script):
    return execute(sys.executable, "-c", f"import irlink.jit\n{script}", check=True).stdout


@pytest.mark.parametrize("level", [None, 3])
def test_a_trap_raises_each_time_and_names_the_stub(level):
    program = irlink.jit.load(STUBBED, insert_trap=True, opt_level=level)
    for _ in range(3):
        with pytest.raises(irlink.TrapError, match="device function 'decode'") as trap:
            program["round"](1)
        assert trap.value.code == 2


def test_each_thread_gets_its_own_trap():
    trap = irlink.jit.load(STUBBED, insert_trap=True)["trap"]

    def code_of(code):
        with pytest.raises(irlink.TrapError) as raised:
            trap(code)
        return raised.value.code

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(code_of, range(2000))) == list(range(2000))


def test_a_trap_inside_a_callback_can_be_caught_there_or_outside():
    program = irlink.jit.load(STUBBED, insert_trap=True)

    def catching():
        with pytest.raises(irlink.TrapError):
            program["trap"](1)
        return 4

    assert program["apply"](catching) == 4
    with pytest.raises(irlink.TrapError, match="'trap' trapped"):
        program["apply"](lambda: program["trap"](3))


def test_symbols_beat_a_stub_and_the_trap_function():
    codes = []
    real = irlink.jit.load(STUBBED, insert_trap=True, symbols={"decode": lambda x: -x})
    assert real["round"](4) == -4
    own = irlink.jit.load(STUBBED, insert_trap=True, symbols={"__quantum__qis__trap": codes.append})
    assert (own["round"](4), codes) == (0, [2])


def test_one_programs_library_does_not_reach_the_next_program(write, tmp_path):
    source = write("real.c", "int decode(int x) { return 9; }")
    run_tool("clang-22", "-shared", "-fPIC", source, "-o", tmp_path / "real.so")
    assert irlink.jit.load(STUBBED, libraries=[tmp_path / "real.so"])["round"](0) == 9
    with pytest.raises(irlink.Error, match="undefined symbol 'decode'"):
        irlink.jit.load(STUBBED)


def test_a_trap_in_a_thread_of_the_program_raises_from_the_call(from_source):
    module = from_source(
        "a.c",
        """#include <pthread.h>
        static void *work(void *unused) { __builtin_unreachable(); }
        void start(void) { pthread_t t; pthread_create(&t, 0, work, 0); pthread_join(t, 0); }""",
    )
    with pytest.raises(irlink.TrapError, match="'work'"):
        irlink.jit.load(module)["start"]()


def test_a_callbacks_exception_in_a_thread_of_the_program_does_too(from_source):
    module = from_source(
        "a.c",
        """#include <pthread.h>
        void *work(void *);
        void start(void) { pthread_t t; pthread_create(&t, 0, work, 0); pthread_join(t, 0); }""",
    )
    with pytest.raises(ZeroDivisionError):
        irlink.jit.load(module, symbols={"work": lambda unused: 1 / 0})["start"]()


def test_a_trap_in_a_constructor_raises_from_load(from_source):
    source = "__attribute__((constructor)) void early(void) { __builtin_unreachable(); }"
    with pytest.raises(irlink.TrapError, match="'early'"):
        irlink.jit.load(from_source("a.c", source))


def test_the_default_resolver_takes_host_addresses_only():
    read = irlink.jit.load(b"""
        declare ptr @__irlink_resolve_device_ptr(ptr)
        define i32 @read(ptr %handle) {
          %address = call ptr @__irlink_resolve_device_ptr(ptr %handle)
          %value = load i32, ptr %address
          ret i32 %value
        }""")["read"]
    value, handle = ctypes.c_int(12), ctypes.c_int64 * 3
    assert read(handle(ctypes.addressof(value), 4, -1)) == 12
    with pytest.raises(irlink.TrapError, match="not a host address"):
        read(handle(1, 4, 0))


def test_exit_and_an_uncaught_exception_end_only_the_call(from_source):
    source = """#include <cstdlib>
        #include <stdexcept>
        extern "C" void leave(int status) { std::exit(status); }
        extern "C" void fail() { throw std::range_error("too far"); }"""
    program = irlink.jit.load(from_source("a.cpp", source))
    with pytest.raises(SystemExit) as request:
        program["leave"](7)
    assert request.value.code == 7
    with pytest.raises(irlink.Error, match="exception of the type 'std::range_error'"):
        program["fail"]()


LIFE = """
#include <stdlib.h>
void note(int);
static void handler(void) { note(3); }
__attribute__((constructor)) static void first(void) { note(1); atexit(handler); }
__attribute__((destructor)) static void last(void) { note(4); }
int work(void) { note(2); return 5; }
"""


def test_a_function_keeps_its_program_alive_until_it_is_dropped(from_source):
    notes = []
    work = irlink.jit.load(from_source("a.c", LIFE), symbols={"note": notes.append})["work"]
    gc.collect()
    assert (work(), notes) == (5, [1, 2])
    del work
    assert notes == [1, 2, 3, 4]


def test_close_finishes_the_program_once_and_later_calls_raise(from_source):
    notes = []
    with irlink.jit.load(from_source("a.c", LIFE), symbols={"note": notes.append}) as program:
        work = program["work"]
    program.close()
    assert notes == [1, 3, 4]
    for use in (work, lambda: program["work"], lambda: work.address):
        with pytest.raises(irlink.Error, match="closed"):
            use()


def test_closing_during_a_call_does_not_unmap_the_running_code():
    program = irlink.jit.load(STUBBED, insert_trap=True)
    assert program["apply"](lambda: program.close() or gc.collect() * 0 + 6) == 6


def test_output_stays_in_order_and_destructors_run_when_python_ends(from_source):
    module = from_source(
        "a.cpp",
        """#include <cstdio>
        struct Noisy { const char *name; ~Noisy() { std::puts(name); } };
        Noisy global{"global"};
        extern "C" void work() { thread_local Noisy local{"local"}; std::puts("native"); }""",
    )
    printed = python(f"""
with irlink.jit.load({str(module)!r}) as closed:
    print("before"); closed["work"](); print("after")
del closed
left_open = irlink.jit.load({str(module)!r})
""")
    assert printed.split() == ["before", "native", "after", "global", "global", "local"]


HOLDINGS = """
#include <pthread.h>
#include <stdio.h>
_Thread_local int t[1024];
void note(int n) {
  pthread_key_t key;
  t[n] += n;
  setvbuf(stderr, 0, _IONBF, 0);
  pthread_key_create(&key, free);
  pthread_key_delete(key);
}
"""


def test_2000_loads_do_not_grow_the_process(from_source):
    module = from_source("a.c", f"{LIFE} {HOLDINGS}")
    growth = python(f"""
def resident_after(loads):
    for _ in range(loads):
        assert irlink.jit.load({str(module)!r})["work"]() == 5
    return int(open("/proc/self/statm").read().split()[1]) * 4096
before = resident_after(50)
print(resident_after(2000) - before)
""")
    assert int(growth) < 3 * 2**20


def test_an_invoked_trap_in_any_layout_names_its_function():
    program = irlink.jit.load(b"""
        declare void @__quantum__qis__trap(i64)
        declare i32 @__gxx_personality_v0(...)
        define void @invoker() personality ptr @__gxx_personality_v0 {
          invoke void ; @__quantum__qis__trap
            @"__quantum__qis__trap"(i64 0) to label %done unwind label %pad
          pad: %caught = landingpad { ptr, i32 } cleanup resume { ptr, i32 } %caught
          done: ret void }""")
    with pytest.raises(irlink.TrapError, match="code 0: 'invoker' trapped"):
        program["invoker"]()


def test_threads_that_have_ended_leave_no_thread_locals_behind(from_source):
    source = """#include <pthread.h>
        _Thread_local char block[50000];
        static void *work(void *unused) { block[0]++; return 0; }
        void start(void) { pthread_t t; pthread_create(&t, 0, work, 0); pthread_join(t, 0); }"""
    growth = python(f"""
start = irlink.jit.load({str(from_source("a.c", source))!r})["start"]
def resident_after(threads):
    for _ in range(threads):
        start()
    return int(open("/proc/self/statm").read().split()[1]) * 4096
before = resident_after(20)
print(resident_after(500) - before)
""")
    assert int(growth) < 3 * 2**20


def test_unloading_frees_only_that_programs_thread_locals():
    counter = b"""@n = thread_local global i32 0
        define i32 @next() { %n = atomicrmw add ptr @n, i32 1 monotonic  ret i32 %n }"""
    kept = irlink.jit.load(counter)["next"]
    for turn in range(5):
        with irlink.jit.load(counter) as other:
            assert (kept(), other["next"](), other["next"]()) == (turn, 0, 1)


@pytest.mark.parametrize(
    "body",
    [
        'on_exit(told, "said");',
        'pthread_key_t key; pthread_key_create(&key, say); pthread_setspecific(key, "said");',
        'tss_t key; tss_create(&key, say); tss_set(key, "said");',
        'setvbuf(stdout, buffer, _IOFBF, BUFSIZ); say("said");',
        'setbuf(stdout, buffer); say("said");',
        'putenv("WORD=said"); say(getenv("WORD"));',
    ],
)
def test_what_a_closed_program_left_with_the_system_does_no_harm(body, from_source):
    source = f"""#include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <threads.h>
        static char buffer[BUFSIZ];
        static void say(void *word) {{ puts(word); }}
        static void told(int status, void *word) {{ puts(word); }}
        void work(void) {{ {body} }}"""
    printed = python(f"""
import ctypes, gc, os, threading, time
def use():
    with irlink.jit.load({str(from_source("a.c", source))!r}) as program:
        program["work"]()
    del program
    gc.collect()
(thread := threading.Thread(target=use)).start()
while os.path.exists(f"/proc/self/task/{{thread.native_id}}"):  # `join` returns before it is gone
    time.sleep(0.01)
ctypes.CDLL(None).getenv(b"ABSENT")
ctypes.CDLL(None).puts(b"end")
""")
    assert printed == "said\nend\n"


def test_a_program_may_be_collected_in_a_thread_that_compiling_waits_for():
    printed = python("""
import threading
from irlink.jit.loader import runtime
programs, compile_all = [irlink.jit.load(b"")], runtime.compile_all
def collect_and_compile(*arguments):
    (thread := threading.Thread(target=programs.clear, daemon=True)).start()
    thread.join(30)
    print(thread.is_alive())
    return compile_all(*arguments)
runtime.compile_all = collect_and_compile
runtime.load_support("define void @f() { ret void }")
""")
    assert printed == "False\n"


@pytest.mark.parametrize(
    "body", ["pthread_t t; pthread_create(&t, 0, wait_for_byte, 0);", "signal(SIGURG, echo);"]
)
def test_a_thread_or_a_handler_may_outlive_its_program(body, from_source):
    source = f"""#include <pthread.h>
        #include <signal.h>
        #include <unistd.h>
        static int in, out;
        static void echo(int _) {{ write(out, "x", 1); }}
        static void *wait_for_byte(void *p) {{ read(in, &p, 1); echo(0); return 0; }}
        void work(int from, int to) {{ in = from; out = to; {body} }}"""
    printed = python(f"""
import gc, os, signal
(asked, ask), (answered, answer) = os.pipe(), os.pipe()
irlink.jit.load({str(from_source("a.c", source))!r})["work"](asked, answer)
gc.collect()
os.write(ask, b"?")
signal.raise_signal(signal.SIGURG)
print(os.read(answered, 1))
""")
    assert printed == "b'x'\n"
