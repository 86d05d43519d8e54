"""Each kind of finding is planted, so that a "yes" means something."""

import importlib
import json
import os
import signal
from functools import partial

import pytest

from helpers.tools import CASES, compile_to_ir, execute, irlink, missing, run_tool, tool
from irlink.support import children

# True in the JIT's process alone.
IN_PYTHON = """#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#define IN_PYTHON (dlsym(RTLD_DEFAULT, "Py_IsInitialized") != 0)
"""


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    tool("cc")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def c(write, tmp_path):
    return lambda source, *flags: compile_to_ir(write("a.c", source), tmp_path, *flags)


def compat(*arguments, **options):
    done = irlink("compat", "--json", *arguments, **options)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == bool(report["findings"]) == (not report["compatible"])
    return report


def only_finding(*arguments):
    (finding,) = compat(*arguments)["findings"]
    return finding


def kinds(*arguments):
    return [finding["kind"] for finding in compat(*arguments)["findings"]]


def shared(write, name, source, *flags):
    run_tool("cc", "-shared", "-fPIC", write(f"{name}.c", source), *flags, "-o", f"lib{name}.so")
    return os.path.abspath(f"lib{name}.so")


def after_linking(write, monkeypatch, edit):
    """Make the link driver one that damages its output with objcopy."""
    script = f"""#!/bin/sh
        {tool("cc")} "$@" || exit
        while [ $# -gt 0 ]; do [ "$1" = -o ] && exec {tool("objcopy")} {edit} "$2"; shift; done"""
    write("bad-cc", script).chmod(0o755)
    monkeypatch.setenv("CC", "./bad-cc")


@pytest.mark.parametrize(
    "name", ["eh_comdat_gap", "tls_c_fpic", "common_size", "hidden", "rt_i128"]
)
def test_real_programs_agree(name, tmp_path):
    sources = sorted((CASES / "programs" / name).glob("*.c*"))
    report = compat(*(compile_to_ir(source, tmp_path) for source in sources))
    assert report["verdict"] == "same" and report["symbols_compared"] > 2


def test_arguments_reach_both_sides(c):
    source = "#include <stdio.h>\nint main(int n, char **v) { puts(v[0]); puts(v[2]); return n; }"
    assert compat(c(source), "--", "a", "-b")["native_ending"] == "exit status 3"


@pytest.mark.parametrize(
    ("statement", "verdict", "found"),
    [
        ("abort();", "unknown", ["crash"]),
        ("if (IN_PYTHON) __builtin_trap(); abort();", "unknown", ["crash"]),
        ('printf("%d", IN_PYTHON); fflush(0); abort();', "different", ["output", "crash"]),
    ],
)
def test_two_crashes_are_no_agreement(c, statement, verdict, found):
    report = compat(c(f"{IN_PYTHON} void abort(void); int main() {{ {statement} }}"))
    assert (report["verdict"], [each["kind"] for each in report["findings"]]) == (verdict, found)


def test_the_native_side_is_what_build_makes(write):
    text = """@x = global double 0x3FF0000000400000
        define i32 @main() {
          %x = load volatile double, ptr @x
          %rest = call double @llvm.fmuladd.f64(double %x, double %x, double 0xBFF0000000800000)
          %is_fused = fcmp one double %rest, 0.0
          %status = zext i1 %is_fused to i32
          ret i32 %status }"""
    irlink("build", path := write("a.ll", text), "-o", "program", check=True)
    agree = execute("./program").returncode == irlink("run", path).returncode
    assert compat(path)["compatible"] == agree and compat(path, "--cpu=native")["compatible"]


def test_files_are_compared_and_the_users_own_stay_as_they_are(c, write, tmp_path):
    source = """int main(int n, char **v) {
        FILE *f = fopen("log", "a"); fprintf(f, "%d\\n", IN_PYTHON); fclose(f);
        fclose(fopen(v[1], "w"));
        if (IN_PYTHON) remove("old"); }"""
    module = c(IN_PYTHON + source)
    own = [write(name, "mine\n") for name in ("log", "old", "named")]
    findings = compat(module, "--", tmp_path / "named")["findings"]
    assert [(each["message"], each["native"], each["jit"]) for each in findings] == [
        ("the file 'log' differs at line 2", '"0"', '"1"'),
        ("the file 'old' differs", "not written", "removed"),
    ]
    assert [path.read_text() for path in own] == ["mine\n"] * 3


def test_a_librarys_constructor_writes_into_the_copy_too(c, write):
    start = '__attribute__((constructor)) void start(void) { fclose(fopen("log", "w")); }'
    library = shared(write, "d", f"#include <stdio.h>\n{start} int f(void) {{ return 0; }}")
    report = compat(c("int f(void); int main() { return f(); }"), "--load", "./libd.so")
    assert report["compatible"] and not os.path.exists("log")
    assert {"symbol": "f", "native": library, "jit": library} in report["imports"]


def test_the_same_trap_on_both_sides_is_agreement(c):
    traps = compat(c("int f(void); int main() { return f(); }"), "--device=f", "--insert-trap")
    assert (traps["verdict"], traps["native_ending"]) == ("same", "exit status 70")
    assert {"symbol": "f", "native": "a stub", "jit": "a stub"} in traps["imports"]


@pytest.mark.parametrize("kind", ["shared", "archive"])
def test_a_loaded_library_is_the_provider_on_both_sides(c, write, kind):
    library = shared(write, "d", "int data = 4; int f(void) { return 1; }")
    if kind == "archive":
        run_tool("cc", "-c", "-fPIC", "d.c")
        run_tool("ar", "rcs", library := os.path.abspath("libd.a"), "d.o")
    module = c("extern int data; int f(void); int main() { return f() + data; }")
    report = compat(module, "--load", library, "--device=f", "--insert-trap")
    assert (report["verdict"], report["native_ending"]) == ("same", "exit status 5")
    assert {"symbol": "f", "native": library, "jit": library} in report["imports"]


def test_a_symbol_of_python_itself_is_reported(c):
    finding = only_finding(c("int Py_IsInitialized(); int main() { return Py_IsInitialized(); }"))
    assert (finding["kind"], finding["symbol"]) == ("process-only", "Py_IsInitialized")
    assert "python" in finding["jit"]


def test_a_weak_symbol_of_python_itself_is_reported(c):
    module = c(
        "int Py_IsInitialized() __attribute__((weak)); int main() { return !Py_IsInitialized; }"
    )
    assert kinds(module) == ["process-only", "exit-status"]


def test_a_stub_that_is_live_on_one_side_is_reported_with_its_trap(c):
    module = c("int Py_IsInitialized(void); int main() { return Py_IsInitialized(); }")
    assert kinds(module, "--device=Py_*", "--insert-trap") == ["stub", "exit-status", "trap"]


def test_another_provider_is_reported(c, write, monkeypatch):
    loaded, preloaded = (shared(write, name, "int f(void) { return 0; }") for name in "xy")
    module = c("int f(void); int main() { return f(); }")
    monkeypatch.setenv("LD_PRELOAD", preloaded)
    finding = only_finding(module, "--load", loaded)
    assert (finding["kind"], finding["native"], finding["jit"]) == ("provider", preloaded, loaded)


def test_a_symbol_that_a_library_only_inherits_is_reported(c, write):
    inner = shared(write, "inner", "int f(void) { return 0; }")
    outer = shared(write, "outer", "int f(void); int g(void) { return f(); }", inner)
    finding = only_finding(c("int f(void); int main() { return f(); }"), "--load", outer)
    assert (finding["kind"], finding["native"], finding["jit"]) == ("provider", "nothing", inner)


@pytest.mark.parametrize(("edit", "kind"), [("-N value", "export"), ("-W value", "binding")])
def test_a_damaged_symbol_table_is_reported(c, write, monkeypatch, edit, kind):
    module = c("int value = 3; int main() { return value; }")
    after_linking(write, monkeypatch, edit)
    finding = only_finding(module)
    assert (finding["kind"], finding["symbol"]) == (kind, "value")


@pytest.mark.parametrize(
    "flags", ["-s", "-Wl,-O1,--strip-all", "-Xlinker -s -Wl,-x", "-static", "-static-pie -s"]
)
def test_a_stripped_or_static_program_agrees(c, monkeypatch, flags):
    module = c("""int puts(const char *);
        __attribute__((visibility("hidden"))) int three = 3;
        int main() { puts("once"); return three; }""")
    monkeypatch.setenv("LDFLAGS", flags)
    assert compat(module)["verdict"] == "same"


def test_a_driver_that_always_strips_is_an_error_and_no_finding(c, write, monkeypatch):
    module = c("int main() {}")
    after_linking(write, monkeypatch, "--strip-all")
    done = irlink("compat", module)
    assert (done.returncode, done.stdout) == (1, "") and "no symbol table" in done.stderr


def test_a_stub_must_be_weak(c, write, monkeypatch):
    module = c("int f(void); int main() { return f(); }")
    after_linking(write, monkeypatch, "--redefine-sym f=g --add-symbol f=.text:0,global,function")
    finding = only_finding(module, "--device=f", "--insert-trap")
    assert (finding["kind"], finding["native"], finding["jit"]) == ("binding", "GLOBAL", "WEAK")


def test_a_common_that_grows_natively_is_reported(c, write):
    module = c("int buffer[2]; int main() { return buffer[1]; }", "-fcommon")
    finding = only_finding(module, write("b.ll", 'module asm ".comm buffer, 64, 8"'))
    assert (finding["kind"], finding["native"], finding["jit"]) == ("size", "64 bytes", "8 bytes")


def test_a_feature_that_the_jit_lacks_is_reported(c):
    module = c('asm(".section .tbss,\\"awT\\",@nobits; t: .zero 4; .text"); int main() {}')
    finding = only_finding(module)
    assert (finding["kind"], finding["jit"]) == ("feature", "refused")
    assert "thread-local" in finding["message"]


def test_a_feature_that_the_native_build_lacks_is_reported(c, monkeypatch):
    monkeypatch.setenv("LDFLAGS", "-nostartfiles -Wl,--fatal-warnings")
    finding = only_finding(c("int main() {}"))
    assert (finding["kind"], finding["native"]) == ("feature", "refused")


@pytest.mark.parametrize(
    ("statement", "kind", "native", "jit"),
    [
        ("return IN_PYTHON;", "exit-status", "exit status 0", "exit status 1"),
        ("if (IN_PYTHON) __builtin_trap();", "exit-status", "exit status 0", "SIGILL"),
        ('printf("same\\n%d\\n", IN_PYTHON);', "output", '"0"', '"1"'),
        ('if (IN_PYTHON) fputs("x", stderr);', "output", "no such line", '"x"'),
        ("if (IN_PYTHON) for (;;) pause();", "timeout", "exit status 0", "out of time"),
    ],
)
def test_runs_that_differ_are_reported(c, statement, kind, native, jit):
    module = c(f"{IN_PYTHON} int pause(); int main() {{ {statement} }}")
    finding = only_finding(module, *["--timeout=1"] * (kind == "timeout"))
    assert (finding["kind"], finding["native"], finding["jit"]) == (kind, native, jit)


def test_different_traps_are_reported(c):
    source = "void __quantum__qis__trap(long); int main() { __quantum__qis__trap(IN_PYTHON); }"
    finding = only_finding(c(IN_PYTHON + source))
    assert (
        finding["kind"] == "trap" and "code 0" in finding["native"] and "code 1" in finding["jit"]
    )


def test_a_program_that_is_not_deterministic_is_not_called_different(c):
    report = compat(c(IN_PYTHON + 'int getpid(); int main() { printf("%d", getpid()); }'))
    assert report["verdict"] == "unknown"
    assert [finding["kind"] for finding in report["findings"]] == ["nondeterministic"]


ENTRIES = """
struct big { long a, b, c; }; struct pair { float x, y; };
int main() { return 1; }
void axpy(double a, const double *x, double *y, unsigned long n) { while (n--) y[n] += a * x[n]; }
struct big grow(struct big b, char c, _Bool f) { b.a += c + f; return b; }
struct pair swap(struct pair p) { return (struct pair){p.y, p.x}; }
char *skip(char *s) { while (*s) s++; return s; }
long double wide(__int128 i, float f) { return i * f; }
"""


@pytest.mark.parametrize("entry", ["axpy", "grow", "swap", "skip", "wide"])
def test_an_entry_is_called_with_generated_arguments(c, entry):
    report = compat(c(ENTRIES), "--entry", entry, "-O2")
    assert (report["verdict"], report["native_ending"]) == ("same", "exit status 0")


@pytest.mark.parametrize(
    "source",
    ["int f(int x) { return x < 0 && IN_PYTHON; }", "void f(int *p) { p[900] += IN_PYTHON; }"],
)
def test_an_entrys_results_and_buffers_are_compared(c, source):
    finding = only_finding(c(IN_PYTHON + source), "--entry", "f")
    assert finding["kind"] == "output" and finding["native"] != finding["jit"]


def test_an_entry_may_be_given_its_numbers(c):
    module = c(IN_PYTHON + "int f(int x, double y) { return x == 1000 && y == .5 && IN_PYTHON; }")
    assert "f(1000, 0.5) -> 1" in only_finding(module, "--entry=f", "--", "1000", "0.5")["jit"]


@pytest.mark.parametrize(("number", "fits"), [(255, 1), (-128, 1), (256, 0), (-129, 0)])
def test_a_given_number_must_fit_as_it_must_for_run(c, number, fits):
    arguments = (c("int f(char x) { return 0; }"), "--entry=f", "--", str(number))
    for done in (irlink("compat", *arguments), irlink("run", *arguments)):
        assert (done.returncode == 0) == fits == ("does not fit in i8" not in done.stderr)


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        ("int f(int (*g)(void)) { return g(); }", "crash", "call 1 did not return"),
        ("void exit(int); void f(int n) { if (n < 0) exit(0); }", "unfinished", "did not return"),
        ("int pause(); void f(int n) { if (n < 0) pause(); }", "timeout", "time limit"),
    ],
)
def test_an_entry_that_does_not_return_on_either_side_is_unknown(c, source, kind, message):
    flags = ["--entry=f", *["--timeout=1"] * (kind == "timeout")]
    report = compat("-", *flags, input=c(source).read_text())
    (finding,) = report["findings"]
    assert (report["verdict"], finding["kind"]) == ("unknown", kind)
    assert message in finding["message"]


def test_an_interrupt_ends_the_running_program(c, tmp_path):
    source = """#include <stdio.h>
        #include <signal.h>
        #include <unistd.h>
        int main() { FILE *f = fopen(PID, "w"); fprintf(f, "%d", getpid()); fclose(f);
                     kill(getppid(), SIGINT); for (;;) pause(); }"""
    os.mkdir("scratch")
    module = c(source, f'-DPID="{tmp_path}/pid"')
    done = irlink("compat", module, env=os.environ | {"TMPDIR": str(tmp_path / "scratch")})
    assert (done.returncode, done.stderr, os.listdir("scratch")) == (130, "", [])
    assert not os.path.exists(f"/proc/{(tmp_path / 'pid').read_text()}")


def test_bad_input_is_an_error_and_no_finding(c):
    done = irlink("compat", c("int nowhere(void); int main() { return nowhere(); }"))
    assert (done.returncode, done.stdout) == (1, "")
    assert "error: undefined symbol 'nowhere'" in done.stderr


def test_odd_names_stay_text_in_json_and_in_the_table(write, monkeypatch):
    path = write("a.ll", '@"-a\\22b\\0Ac" = global i32 1 define i32 @main() { ret i32 0 }')
    monkeypatch.setenv("LDFLAGS", "-Wl,--gc-sections")
    assert only_finding(path)["symbol"] == '-a"b\nc'
    header, row, _, verdict = irlink("compat", path).stdout.splitlines()
    assert header.startswith("KIND") and "'-a\"b\\0Ac'" in row and verdict.startswith("no:")


def test_endless_output_is_cut_and_a_lingering_child_is_not_waited_for():
    flood = children.run([tool("yes")], seconds=1)
    assert flood.status is None and len(flood.stdout) <= children.KEPT_BYTES
    assert children.run(["/bin/sh", "-c", "sleep 600 & echo done"])[:2] == (0, b"done\n")


@pytest.mark.parametrize("seed", (1, 2, 3))
def test_csmith_programs_agree_with_clang(seed, tmp_path, monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath / "benchmarks")
    csmith = importlib.import_module("csmith")
    tool("csmith"), tool("clang-22")
    if not os.path.isdir(csmith.CSMITH_INCLUDE):
        missing("Debian's libcsmith-dev")
    assert csmith.disagreement(seed, tmp_path) == ""


def test_both_sides_inherit_a_signal_that_the_caller_ignores(write, tmp_path):
    source = "#include <signal.h>\nint main(void) { return signal(SIGINT, SIG_DFL) == SIG_IGN; }"
    module = compile_to_ir(write("a.c", source), tmp_path)
    ignore = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    assert irlink("compat", module, preexec_fn=ignore).returncode == 0
