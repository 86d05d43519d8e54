"""A crash or a trap says where it happened, and the process still ends as a native one does."""

import re
import signal
import sys

import pytest

from helpers.tools import compile_to_ir, execute, irlink, run_tool

FAULTS = r"""#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
static inline __attribute__((always_inline)) int peek(volatile int *cell) { return *cell; }
int read_cell(int *cell) { return peek(cell) + 1; }
int dive(int depth) { return dive(depth + 1) + 1; }
void *in_thread(void *unused) { return (void *)(long)dive(0); }
int (*nowhere)(void);
int fail(int how) {
  pthread_t thread; int status; char *volatile block = malloc(8);
  switch (how) {
  case 'r': return read_cell(0);
  case 'o': return dive(0);
  case 't': pthread_create(&thread, 0, in_thread, 0); usleep(200000); return 0;
  case 'n': return nowhere() + 1;
  case 'd': free(block); free(block); return 0;
  case 'u': __builtin_unreachable();
  case 'f': if (!fork()) read_cell(0); wait(&status); return WTERMSIG(status);
  case 's': memset(&status, 0x41, 256); return 0;
  }
  return 0;
}
int main(int count, char **words) { return fail(words[1][0]); }
"""


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    (folder / "faults.c").write_text(FAULTS)
    return compile_to_ir(folder / "faults.c", folder, "-g", "-w")


def frames(text):
    """Each as its function and, if it has one, its line."""
    found = re.findall(r"^  #\d+ (.*?)(?: at .*?:(\d+)(?::\d+)?| at .*| in \S+)?$", text, re.M)
    return [(name, int(line or 0)) for name, line in found]


@pytest.mark.parametrize(
    ("how", "status", "cause", "innermost"),
    [
        ("r", 139, "access to the address 0x0", [("peek (inlined)", 6), ("read_cell", 7)]),
        ("o", 139, "stack overflow", []),
        ("n", 139, "jump to the address 0x0", [("fail", 17)]),
        ("d", 134, "SIGABRT", []),
        ("u", 70, "the trap", [("fail", 19)]),
    ],
)
def test_a_fault_is_traced_to_main(faults, how, status, cause, innermost):
    done = irlink("run", faults, "--", how)
    assert done.returncode == status
    assert cause in done.stderr
    found = frames(done.stderr)
    assert found[: len(innermost)] == innermost
    assert found[-2][0] == "fail" and found[-1] == ("main", 25)
    assert len(done.stderr.splitlines()) < 20


def test_no_other_thread_exits_while_a_crash_is_reported(faults):
    done = irlink("run", faults, "--", "t")
    assert done.returncode == 139
    assert "stack overflow" in done.stderr and frames(done.stderr)[-1] == ("in_thread", 9)


def test_nor_while_a_trap_is(write, tmp_path):
    source = """#include <pthread.h>
        #include <unistd.h>
        void *stop(void *unused) { __builtin_unreachable(); }
        int main(void) { pthread_t thread; pthread_create(&thread, 0, stop, 0); usleep(150000); }"""
    done = irlink("run", compile_to_ir(write("a.c", source), tmp_path))
    assert done.returncode == 70 and frames(done.stderr) == [("stop", 0)]


def test_a_smashed_stack_still_ends_with_its_signal(faults):
    done = irlink("run", faults, "--", "s")
    assert done.returncode in (135, 139) and "backtrace of" in done.stderr


def test_the_programs_own_child_dies_quietly(faults):
    done = irlink("run", faults, "--", "f")
    assert (done.returncode, done.stderr) == (signal.SIGSEGV, "")


def test_functions_without_unwind_tables_are_traced(write):
    module = write(
        "a.ll",
        """
        define internal i32 @inner() nounwind { %r = load volatile i32, ptr null
          ret i32 %r }
        define i32 @outer() #0 { %r = call i32 @inner()
          ret i32 %r }
        define i32 @main() #0 { %r = call i32 @outer()
          ret i32 %r }
        attributes #0 = { nounwind }""",
    )
    assert frames(irlink("run", module).stderr) == [("inner", 0), ("outer", 0), ("main", 0)]


def test_cxx_names_in_a_standard_thread(write, tmp_path):
    source = write(
        "a.cpp",
        """#include <thread>
        namespace deep { template <class T> T dive(T n) { return dive(n + 1) + 1; } }
        int main() { std::thread([] { deep::dive(1L); }).join(); }""",
    )
    done = irlink("run", compile_to_ir(source, tmp_path, "-gdwarf-4", "-w"))
    assert ("long deep::dive<long>(long)", 2) in frames(done.stderr)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_RNvNtCs1234_4demo5cells4read", "demo::cells::read"),
        (
            "_ZN46_$LT$demo..Cell$u20$as$u20$core..ops..Drop$GT$4drop17h0123456789abcdefE",
            "<demo::Cell as core::ops::Drop>::drop",
        ),
    ],
)
def test_rust_names(symbol, name):
    from irlink.jit.debugging.names import readable

    assert readable(symbol) == name


@pytest.mark.parametrize(
    ("before", "call", "innermost"),
    [
        ("", "fail(ord('r'))", "read_cell"),
        ("faulthandler.enable()", "fail(ord('r'))", "read_cell"),
        ("", "faulthandler.enable(); fail(ord('r'))", "read_cell"),
        ("", "threading.Thread(target=fail, args=[ord('o')]).start()", "dive"),
        ("", "ctypes.string_at(8)", None),
    ],
)
def test_a_crash_in_a_call_from_python(faults, before, call, innermost):
    script = f"""import ctypes, faulthandler, threading, irlink.jit
{before}
fail = irlink.jit.load({str(faults)!r})["fail"]
{call}"""
    done = execute(sys.executable, "-c", script)
    assert done.returncode == -signal.SIGSEGV
    assert ("Fatal Python error" in done.stderr) == ("faulthandler" in before + call)
    names = [name for name, _ in frames(done.stderr) if name != "peek (inlined)"]
    assert names[:1] + names[-1:] == ([innermost, "fail"] if innermost else [])


def test_gdb_stops_at_a_line_and_shows_arguments(faults):
    commands = ["set breakpoint pending on", "break faults.c:7", "run", "bt 3", "print nowhere"]
    flags = [word for command in commands for word in ("-ex", command)]
    program = [sys.executable, "-m", "irlink", "run", faults, "--", "r"]
    said = run_tool("gdb", "-nx", "-batch", *flags, "--args", *program).stdout
    assert re.search(r"#0 +read_cell \(cell=0x0\) at \S*faults.c:7", said)
    assert re.search(r"#1 .* fail \(how=114\) at \S*faults.c:14", said)
    assert re.search(r"#2 .* main \(count=2, words=0x\w+\) at \S*faults.c:25", said)
    assert "$1 = (int (*)(void)) 0x0" in said


def test_perfs_map_is_written_on_request(faults):
    script = f"""import os, irlink.jit
path = f"/tmp/perf-{{os.getpid()}}.map"
irlink.jit.load({str(faults)!r})
assert not os.path.exists(path)
os.environ["IRLINK_PERF_MAP"] = "1"
program = irlink.jit.load({str(faults)!r})
print(f"{{program.address('dive'):x}}", open(path).read())
os.remove(path)"""
    address, written = execute(sys.executable, "-c", script, check=True).stdout.split(" ", 1)
    assert re.search(rf"^{address} [0-9a-f]+ dive$", written, re.M)
