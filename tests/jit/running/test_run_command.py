"""`irlink run`: entries, exit statuses, crashes, traps, and where symbols come from."""

import os
import signal
import subprocess
import sys

import pytest

from helpers.tools import CASES, compile_to_ir, execute, irlink, run_tool

CALLS_DECODE = """
declare i32 @decode(i32) "device-call"
define i32 @main() {
  %status = call i32 @decode(i32 20)
  ret i32 %status
}
"""


@pytest.fixture
def from_c(write, tmp_path):
    return lambda source, name="a.c": compile_to_ir(write(name, source), tmp_path)


@pytest.fixture
def library(write, tmp_path):
    def build(name, source):
        target, kind = tmp_path / name, "-shared" if name.endswith(".so") else "-c"
        made = target.with_suffix(".o") if name.endswith(".a") else target
        run_tool("clang-22", "-w", kind, "-fPIC", write(f"{name}.c", source), "-o", made)
        if name.endswith(".a"):
            run_tool("ar", "rc", target, made)
        return target

    return build


def test_main_gets_its_arguments_environment_and_input(from_c):
    module = from_c(r"""
        #include <stdio.h>
        #include <string.h>
        int main(int count, char **words, char **environment) {
          while (*++words) printf("[%s]", *words);
          for (; *environment; environment++) if (!strcmp(*environment, "COLOUR=red")) puts("red");
          return count + getchar() - '0';
        }""")
    environment = os.environ | {"COLOUR": "red"}
    done = irlink("run", module, "--", "-v", "", "@x", "é", input="3", env=environment)
    assert (done.stdout, done.returncode) == ("[-v][][@x][é]red\n", 8)


def test_an_entry_may_take_numbers_and_give_any_result(write):
    module = write(
        "a.ll",
        """define void @nothing() { ret void }
        define i64 @same(i64 %n) { ret i64 %n }
        define double @half(double %x) { %y = fmul double %x, 0.5  ret double %y }""",
    )
    assert irlink("run", module, "--entry", "nothing").returncode == 0
    assert irlink("run", module, "--entry", "same", "--", "0x11").returncode == 17
    assert irlink("run", module, "--entry", "half", "--", "3").stdout == "1.5\n"
    assert "takes (i64)" in irlink("run", module, "--entry", "same").stderr
    assert "did you mean 'half'" in irlink("run", module, "--entry", "halve").stderr
    without = irlink("run", module)
    assert without.returncode == 1 and "does not define 'main'" in without.stderr


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("*(volatile int *)0 = 1;", "SIGSEGV"),
        ("__builtin_abort();", "SIGABRT"),
        ("main();", "SIGSEGV"),
    ],
)
def test_a_crash_is_named_and_ends_as_in_a_shell(body, name, from_c):
    done = irlink("run", from_c(f"int main(void) {{ {body} }}"))
    assert done.returncode == 128 + signal.Signals[name] and name in done.stderr


def test_a_failed_assertion_names_the_program_and_not_python(from_c):
    done = irlink("run", from_c("#include <assert.h>\nint main(void) { assert(0); }"))
    assert done.stderr.startswith("a.ll: ")


def test_a_signal_for_the_command_reaches_the_program(from_c):
    module = from_c("""
        #include <signal.h>
        #include <unistd.h>
        static void stop(int number) { _exit(5); }
        int main(void) { signal(SIGTERM, stop); write(1, "!", 1); for (;;) pause(); }""")
    command = [sys.executable, "-P", "-m", "irlink", "run", module]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.read(1) == b"!"
        process.terminate()
        assert process.wait(60) == 5


def test_a_reached_unreachable_traps_and_names_its_function():
    for flags in ([], ["-O0"]):
        done = irlink("run", CASES / "callable/fallthrough.ll", *flags)
        assert (done.stdout, done.returncode) == ("thunk\n", 70)
        assert "code 2: unreachable code was run in 'thunk'" in done.stderr


def test_above_level_0_unreachable_is_a_promise(write):
    module = write(
        "a.ll",
        """define i32 @main(i32 %count, ptr %words) {
          %alone = icmp eq i32 %count, 1
          br i1 %alone, label %never, label %done
        never: unreachable
        done: ret i32 9
        }""",
    )
    assert [irlink("run", module, level).returncode for level in ("-O0", "-O1")] == [70, 9]


@pytest.mark.parametrize("flags", [[], ["-O2"], ["-p", "default<O2>"]])
def test_a_stub_traps_with_its_name_and_loses_to_a_library(flags, write, library):
    module = write("a.ll", CALLS_DECODE)
    done = irlink("run", module, "--insert-trap", *flags)
    assert done.returncode == 70 and "device function 'decode'" in done.stderr
    real = library("real.so", "int decode(int x) { return x + 1; }")
    assert irlink("run", module, "--insert-trap", "--load", real, *flags).returncode == 21


@pytest.mark.parametrize("name", ["real.so", "real.a", "real.o"])
def test_a_stub_that_is_already_in_an_input_loses_too(name, write, library, tmp_path):
    module = write("a.ll", CALLS_DECODE.replace("declare", "declare hidden"))
    irlink("link", module, "--insert-trap", "-o", tmp_path / "stubbed.ll", check=True)
    real = library(name, "int decode(int x) { return x + 2; }")
    assert irlink("run", tmp_path / "stubbed.ll", "--load", real).returncode == 22


def test_a_device_mark_may_be_in_another_input_than_the_call(write):
    call = write("call.ll", CALLS_DECODE.replace('"device-call"', ""))
    mark = write("mark.ll", 'declare i32 @decode(i32) "device-call"')
    assert irlink("run", call, mark, "--insert-trap").returncode == 70
    assert irlink("run", call, "--insert-trap", "--device", "dec*").returncode == 70
    assert irlink("run", call, "--insert-trap").returncode == 1


def test_two_device_functions_with_one_id_are_refused():
    done = irlink("run", CASES / "device/collision.ll")
    assert done.returncode == 1 and "same device id" in done.stderr


def test_libraries_come_in_order_and_before_the_process(write, library):
    module = write(
        "a.ll", "declare i32 @rand()  define i32 @main() { %r = call i32 @rand()  ret i32 %r }"
    )
    uses_libc = library("first.so", 'int puts(const char *); void f(void) { puts(""); }')
    three, four = (library(f"{n}.so", f"int rand(void) {{ return {n}; }}") for n in (3, 4))
    assert (
        irlink("run", module, "--load", uses_libc, "--load", three, "--load", four).returncode == 3
    )


def test_a_library_may_need_another_without_saying_so(write, library):
    upper = library("upper.so", "int lower(void); int decode(int x) { return x + lower(); }")
    lower = library("lower.so", "int lower(void) { return 3; }")
    module = write("a.ll", CALLS_DECODE)
    assert irlink("run", module, "--load", upper, "--load", lower).returncode == 23
    alone = irlink("run", module, "--load", upper)
    assert alone.returncode == 1 and f"{upper}: error: cannot load" in alone.stderr


@pytest.mark.parametrize("flags", [[], ["-p", "trap-unreachable"]])
def test_all_missing_symbols_are_listed_before_anything_runs(flags, write, from_c):
    first = write(
        "first.ll",
        """declare void @comptue()
        declare void @never_used()
        @absent = external global i32
        define i32 @main() {
          call void @comptue()
          %value = load i32, ptr @absent
          ret i32 %value
        }""",
    )
    second = from_c('__attribute__((constructor)) void compute(void) { __builtin_printf("ran"); }')
    done = irlink("run", first, second, *flags)
    assert (done.stdout, done.returncode) == ("", 1)
    assert f"{first}:5:21: error: undefined symbol 'comptue'" in done.stderr
    assert f"{first}:6:34: error: undefined symbol 'absent'" in done.stderr
    assert "did you mean 'compute'" in done.stderr and "never_used" not in done.stderr


@pytest.mark.parametrize(
    "target",
    [
        'triple = "riscv64-unknown-linux-gnu"',
        'triple = "nvptx64-nvidia-cuda"',
        'triple = "x86_64-pc-windows-msvc"',
        'datalayout = "E-i64:64"',
    ],
)
def test_a_module_for_another_target_is_refused(target, write):
    module = write("a.ll", f"target {target}\ndefine i32 @main() {{ ret i32 0 }}")
    done = irlink("run", module, "--allow-mismatch")
    assert done.returncode == 1
    assert f"{module}:1:" in done.stderr and "cannot run on this machine" in done.stderr


@pytest.mark.parametrize(
    "body",
    [
        'call void asm "no such instruction", ""()  ret i32 0',
        "%lane = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()  ret i32 %lane",
    ],
)
def test_what_stops_llvms_code_generator_is_a_diagnostic(body, write):
    module = write("a.ll", f"define i32 @main() {{ {body} }}")
    done = irlink("run", module)
    assert done.returncode == 1 and f"{module}: error: LLVM cannot compile" in done.stderr


def test_what_orc_cannot_load_is_refused_with_the_reason(write, library):
    aligned = write("a.ll", "@a = global i8 0, align 1048576  define i32 @main() { ret i32 0 }")
    assert f"{aligned}: error: the JIT cannot align" in irlink("run", aligned).stderr
    native = library("real.o", "_Thread_local int t; int decode(int x) { return t; }")
    done = irlink("run", write("b.ll", CALLS_DECODE), "--load", native)
    assert f"{native}: error: 't' is a thread-local in native code" in done.stderr


def native_build(module, *flags):
    run_tool("clang++-22", "-w", module, *flags, "-o", module.with_suffix(".native"))
    return module.with_suffix(".native")


@pytest.mark.parametrize("number", [32, 40])
def test_a_signal_without_a_name_ends_it_as_in_a_shell(number, from_c):
    # glibc's `posix_spawn` leaves its own signals ignored, and its `signal` refuses them.
    module = from_c(f"""#include <sys/syscall.h>
        #include <unistd.h>
        int main(void) {{
          syscall(SYS_rt_sigaction, {number}, (long[4]){{0}}, 0, 8);
          syscall(SYS_kill, getpid(), {number});
        }}""")
    done = irlink("run", module)
    assert done.returncode == 128 - execute(native_build(module)).returncode == 128 + number
    assert done.stderr == f"error: the program was killed by signal {number}\n"


@pytest.mark.parametrize("ignored", ["", "INT", "TERM CHLD HUP QUIT"])
def test_signals_that_the_caller_ignores_stay_ignored(ignored, from_c):
    module = from_c(r"""#include <signal.h>
        #include <stdio.h>
        int main(void) {
          for (int n = 1; n < 32; n++) if (signal(n, SIG_DFL) == SIG_IGN) printf("%d\n", n);
        }""")

    def ignore():
        for name in ignored.split():
            signal.signal(signal.Signals[f"SIG{name}"], signal.SIG_IGN)

    native = execute(native_build(module), preexec_fn=ignore).stdout
    assert len(native.split()) >= len(ignored.split())
    assert irlink("run", module, preexec_fn=ignore, check=True).stdout == native


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "C"}, {"LC_CTYPE": "C.UTF-8"}])
def test_the_environment_is_the_callers(locale, from_c):
    module = from_c("""int puts(const char *);
        int main(int count, char **words, char **all) { while (*all) puts(*all++); }""")
    given = locale | {k: v for k, v in os.environ.items() if not k.startswith(("LC_", "LANG"))}
    assert (
        irlink("run", module, env=given).stdout == execute(native_build(module), env=given).stdout
    )


def test_a_definition_that_no_library_would_use_replaces_nothing(from_c):
    module = from_c("""
        __attribute__((visibility("hidden"))) int opterr = 1;
        static int optind = 2;
        int rand(void) { return opterr + optind; }
        int main(void) { return rand(); }""")
    done = irlink("run", module)
    assert (done.returncode, done.stderr) == (3, "")


@pytest.mark.parametrize("name", ["end", "etext", "_edata", "__data_start"])
@pytest.mark.parametrize("linkage", ["external", "extern_weak"])
def test_a_mark_of_an_executables_layout_is_refused(name, linkage, write):
    main = f"define i32 @main() {{ %v = load volatile i8, ptr @{name}  ret i32 0 }}"
    done = irlink("run", write("a.ll", f"@{name} = {linkage} global i8\n{main}"))
    assert done.returncode == 1 and f"'{name}'" in done.stderr and "'irlink build'" in done.stderr


@pytest.mark.parametrize("linkage", ["internal", "common"])
def test_data_that_code_cannot_reach_across_is_refused(linkage, write):
    module = write(
        "a.ll",
        f"""@huge = {linkage} global [3000000000 x i8] zeroinitializer
        define i32 @main() {{ store volatile i8 1, ptr @huge  ret i32 0 }}""",
    )
    said = irlink("run", module).stderr
    assert said.startswith(f"{module}: error: the JIT cannot load") and "'huge' takes" in said
