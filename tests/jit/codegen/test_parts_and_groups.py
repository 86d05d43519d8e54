"""A module that is compiled in parts, or with others, behaves as it does whole and alone."""

import re
import sys

import pytest

from helpers import workloads
from helpers.tools import compile_to_ir, execute, irlink, run_tool
from irlink import TrapError
from irlink.jit import load

IN_PARTS = (
    sys.executable,
    "-c",
    "from irlink.jit.codegen import jobs; jobs._part_count = lambda *_: 4; "
    "from irlink.cli import entry; entry()",
)

EVERYTHING = r"""
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <thread>
#define APART __attribute__((noinline))
static int counter;
static thread_local int mine = 5;
static const char *const word = "word";
APART static int bump() { return ++counter; }
APART static const char *first() { return word; }
APART static const char *second() { return word; }
APART inline int shared() { static int calls; return ++calls + bump(); }
extern "C" APART int target(int x) { return x + bump(); }
extern "C" int other_name(int) __attribute__((alias("target")));
extern "C" void *choose() { return (void *)target; }
int chosen(int) __attribute__((ifunc("choose")));
extern "C" int absent() __attribute__((weak));
extern "C" { __attribute__((used)) APART static int by_assembly() { return 40 + bump(); } }
APART static void *address_by_assembly() {
  void *found;
  asm("lea by_assembly(%%rip), %0" : "=r"(found));
  return found;
}
APART static int jump(int where) {
  static void *const labels[] = {&&one, &&two};
  goto *labels[where];
one: return bump();
two: return -bump();
}
APART static void thrower() { throw std::runtime_error("thrown"); }
APART static void between() { struct Says { ~Says() { puts("unwound"); } } says; thrower(); }
APART static void use_mine() { printf("%d\n", ++mine); }
APART static double pick(int i) {
  switch (i) { case 0: return bump(); case 1: return 1.5; case 2: puts("2"); case 3: return mine;
               case 4: return shared() * 2.25; default: return -1; }
}
__attribute__((constructor(200))) static void later() { printf("200 %d\n", bump()); }
__attribute__((constructor(101))) static void sooner() { printf("101 %d\n", bump()); }
__attribute__((constructor)) static void plain_one() { printf("one %d\n", bump()); }
__attribute__((constructor)) static void plain_two() { printf("two %d\n", bump()); }
__attribute__((destructor)) static void last() { printf("last %d\n", bump()); }
__attribute__((section("steps"), used)) static int step_one() { return 1; }
__attribute__((section("steps"), used)) static int step_two() { return bump() * bump(); }
extern char __start_steps[];
int main(int count, char **) {
  printf("%d %d %d\n", first() == second(), other_name == target, !absent);
  printf("%d\n", shared());
  printf("%d\n", other_name(1));
  printf("%d\n", chosen(2));
  printf("%d\n", ((int (*)())address_by_assembly())());
  printf("%d\n", jump(count));
  for (int i = 0; i < 6; i++) printf("%g\n", pick(i * count));
  try { between(); } catch (std::exception &fault) { puts(fault.what()); }
  use_mine();
  std::thread(use_mine).join();
  use_mine();
  return __start_steps == (char *)step_one ? 7 : 0;
}
"""

CRASH = """static int depth = 3;
static int inner(int *cell) { return *cell + depth; }
static int middle(int *cell) { return inner(cell) + depth; }
int outer(int *cell) { return middle(cell) + depth; }
int main(void) { return outer(0); }
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IRLINK_CACHE_DIR", str(tmp_path / "cache"))


def steps(done, *modules):
    """What `-v` says was done with these inputs."""
    lines = (line for line in done.stderr.splitlines() if any(m.name in line for m in modules))
    return [line.split()[1] for line in lines if re.match("remark: (compiling|dividing)", line)]


def native(modules, folder, *arguments):
    run_tool("clang++-22", "-w", *modules, "-o", folder / "native")
    done = execute(folder / "native", *arguments)
    return done.stdout, done.returncode


@pytest.mark.parametrize("flags", [["-O0", "-g"], ["-O2"]])
def test_a_module_in_parts_behaves_as_its_native_build(flags, write, tmp_path):
    module = compile_to_ir(write("a.cpp", EVERYTHING), tmp_path, *flags)
    done = execute(*IN_PARTS, "run", "-v", module)
    assert steps(done, module) == ["compiling", "dividing"]
    assert (done.stdout, done.returncode) == native([module], tmp_path)
    again = irlink("run", "-v", "-j1", module)
    assert (steps(again, module), again.stdout) == ([], done.stdout)


def test_a_large_module_is_divided_unasked(tmp_path):
    module, script = tmp_path / "lua.bc", "print(pcall(error, ('%5.1f'):format(2^0.5):rep(2)))"
    run_tool("llvm-link-22", *workloads.lua("O0g"), "-o", module)
    done = irlink("run", "-v", "-j2", module, "--", "-e", script)
    assert steps(done, module) == ["compiling", "dividing"]
    assert done.stdout == "false\t  1.4  1.4\n"


def test_the_parts_share_private_and_unnamed_symbols_with_no_one_else(write):
    one = write(
        "one.ll",
        """
        @0 = private global i32 30
        @"\\01label" = internal global i32 4
        @from = global [999 x i8] zeroinitializer
        declare i32 @helper.two()
        define private void @memset() { store i32 0, ptr @0  ret void }
        define private i32 @1() { %v = load i32, ptr @0  ret i32 %v }
        define internal i32 @helper() { %v = load i32, ptr @"\\01label"  ret i32 %v }
        define ptr @leak() { ret ptr @memset }
        define i32 @main(i32 %count) {
          call void @llvm.memset.p0.i32(ptr @from, i8 1, i32 %count, i1 false)
          %a = call i32 @1()  %b = call i32 @helper()  %c = call i32 @helper.two()
          %ab = add i32 %a, %b  %sum = add i32 %ab, %c
          ret i32 %sum
        }""",
    )
    two = write(
        "two.ll",
        """define i32 @helper() { ret i32 8 }
        define i32 @helper.two() { %v = call i32 @helper()  ret i32 %v }""",
    )
    done = execute(*IN_PARTS, "run", "-v", one, two)
    assert (steps(done, one), done.returncode) == (["compiling", "dividing"], 42)


@pytest.mark.parametrize(
    "assembly",
    [
        'asm(".set abs, twice");',
        'void holder(void) { asm(".set abs, twice"); }',
        'void holder(void) { asm("abs = twice"); }',
    ],
)
def test_assembly_that_rebinds_a_name_keeps_a_module_whole(assembly, write, tmp_path):
    source = """
    int twice(int x) { return 2 * x; }
    int abs(int);
    int one(void) { return abs(-1); }
    int two(void) { return abs(-2); }
    int main(void) { return 50 + one() + two(); }"""
    module = compile_to_ir(write("a.c", assembly + source), tmp_path, "-fno-builtin")
    done = execute(*IN_PARTS, "run", "-v", module)
    assert steps(done, module) == ["compiling"]
    assert ("", done.returncode) == native([module], tmp_path)


def test_a_module_whose_parts_cannot_be_joined_is_compiled_whole(write, tmp_path):
    source = write("a.c", CRASH.replace("outer(0)", "outer(&depth)"))
    module = compile_to_ir(source, tmp_path, "-fpatchable-function-entry=2")
    done = execute(*IN_PARTS, "run", "-v", module)
    assert (steps(done, module), done.returncode) == (["compiling", "dividing", "compiling"], 12)


def test_an_invalid_part_is_reported_with_its_line(write):
    text = "define i32 @main() { ret i32 0 }\ndefine i32 @f() {\n  ret i64 0\n}\n"
    module = write("a.ll", text)
    done = execute(*IN_PARTS, "run", module)
    assert (done.returncode, done.stderr) == (1, irlink("run", module).stderr)
    assert "a.ll:3" in done.stderr


def test_backtraces_and_gdb_see_every_part(write, tmp_path):
    module = compile_to_ir(write("crash.c", CRASH), tmp_path, "-g")
    done = execute(*IN_PARTS, "run", "-v", module)
    assert steps(done, module) == ["compiling", "dividing"]
    expected = [("inner", "2"), ("middle", "3"), ("outer", "4"), ("main", "5")]
    assert re.findall(r"#\d (\w+) at \S*crash.c:(\d)", done.stderr) == expected

    commands = ["set breakpoint pending on", "break crash.c:2", "run", "bt 4"]
    commands += ["print depth", "up"] * 4
    flags = [word for command in commands for word in ("-ex", command)]
    program = [sys.executable, "-m", "irlink", "run", module]  # which finds the cached object
    said = run_tool("gdb", "-nx", "-batch", *flags, "--args", *program).stdout
    assert re.findall(r"^#\d .*?(\w+) \(.*crash.c:(\d)", said, re.M)[:4] == expected
    assert re.findall(r"^\$\d = (.*)", said, re.M) == ["3"] * 4


def tiny(number, change=0):
    """It has the same local names as all the others, and calls the next."""
    return f"""
        @state = internal global i32 {number + change}
        @0 = private constant i32 1
        declare i32 @f{number + 1}(i32)
        define linkonce_odr i32 @one() {{ %v = load i32, ptr @0  ret i32 %v }}
        define internal i32 @helper(i32 %x) {{
          switch i32 %x, label %fine [i32 -{number + 1}, label %trap  i32 100{number}, label %crash]
        trap:
          unreachable
        crash:
          store volatile i32 0, ptr null
          ret i32 0
        fine:
          %old = atomicrmw add ptr @state, i32 1 seq_cst
          ret i32 %old
        }}
        define i32 @f{number}(i32 %x) {{
          %own = call i32 @helper(i32 %x)  %rest = call i32 @f{number + 1}(i32 %x)
          %one = call i32 @one()  %both = add i32 %own, %rest  %sum = sub i32 %both, %one
          ret i32 %sum
        }}"""


@pytest.fixture
def chain(write):
    end = """define i32 @f70(i32) { ret i32 0 }
        declare i32 @f0(i32)
        define i32 @main() { %r = call i32 @f0(i32 0)  ret i32 %r }"""
    return [*(write(f"m{number}.ll", tiny(number)) for number in range(70)), write("end.ll", end)]


def test_tiny_inputs_are_compiled_in_groups_and_an_edit_costs_one(chain, write):
    done = irlink("run", "-v", *chain)
    assert steps(done, *chain) == ["compiling"] * 2
    assert done.returncode == (sum(range(70)) - 70) % 256
    write("m66.ll", tiny(66, change=5))
    edited = irlink("run", "-v", *chain)
    assert steps(edited, *chain) == ["compiling"]
    assert edited.returncode == (done.returncode + 5) % 256


def test_a_local_function_of_a_group_keeps_its_name(chain):
    crashed = irlink("run", *chain, "--entry", "f9", "--", "1009")
    assert re.findall(r"#[01] (\S+)", crashed.stderr) == ["helper", "f9"]
    with load(chain) as program, pytest.raises(TrapError, match=r"was run in 'helper'$"):
        program["f9"](-10)


def test_a_groups_faults_are_reported_in_their_own_input(chain, write):
    write("m5.ll", tiny(5).replace("declare i32 @f6(i32)", ""))
    assert re.search(r"m5.ll:\d+:\d+: error: use of undefined value", irlink("run", *chain).stderr)
    write("m5.ll", tiny(5).replace("@f6", "@absent"))
    assert re.search(r"m5.ll:\d+:\d+: error: undefined symbol", irlink("run", *chain).stderr)


def test_constructors_among_tiny_inputs_keep_their_order(chain, write):
    for number in (3, 20, 68):
        constructor = f"""
            @llvm.global_ctors = appending global [1 x {{ i32, ptr, ptr }}]
              [{{ i32, ptr, ptr }} {{ i32 65535, ptr @start, ptr null }}]
            declare i32 @putchar(i32)
            define internal void @start() {{ call i32 @putchar(i32 {number + 40})  ret void }}"""
        write(f"m{number}.ll", tiny(number) + constructor)
    assert irlink("run", *chain).stdout == "+<l"


def test_a_tiny_inputs_local_function_catches_no_library_call_of_another(write):
    own = """define internal double @fmod(double, double) { ret double 100.0 }
        define ptr @keep() { ret ptr @fmod }"""
    main = """@x = global double 7.0
        define i32 @main() {
          %x = load double, ptr @x  %rest = frem double %x, 4.0
          %status = fptosi double %rest to i32  ret i32 %status
        }"""
    others = [write(f"m{n}.ll", f"define void @f{n}() {{ ret void }}") for n in range(16)]
    modules = [write("own.ll", own), write("main.ll", main), *others]
    done = irlink("run", "-v", *modules)
    assert (steps(done, *modules), done.returncode) == (["compiling"], 3)
