"""Programs that open plugins, look up symbols and replace the system's, against native builds."""

import ctypes
import os
import shutil
import sys

import pytest

import irlink
from helpers import tools, workloads
from helpers.tools import compile_to_ir, execute, run_tool


@pytest.fixture
def ir(write, tmp_path):
    return lambda source, name="main.c", *flags: compile_to_ir(
        write(name, source), tmp_path, *flags
    )


@pytest.fixture
def shared(write, tmp_path):
    def build(name, source, *flags, compiler="gcc", suffix=".c"):
        target = tmp_path / f"lib{name}.so"
        run_tool(compiler, "-shared", "-fPIC", write(name + suffix, source), "-o", target, *flags)
        return target

    return build


@pytest.fixture
def as_native(tmp_path):
    def check(module, *libraries):
        run_tool("clang++-22", "-rdynamic", module, *libraries, "-o", tmp_path / "native")
        expected = execute(tmp_path / "native", cwd=tmp_path, check=True)
        got = tools.irlink("run", module, *libraries, cwd=tmp_path)
        assert (got.stdout, got.stderr, got.returncode) == (expected.stdout, "", 0)
        return got.stdout

    return check


PLUGIN = """int answer(void), rand(void); extern int level;
int ask(void) { return answer() + rand() + level; }"""
HOST = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
int level = 100;
int answer(void) { return 20; }
int rand(void) { return 3; }
__attribute__((visibility("hidden"))) int secret(void) { return 0; }
int ask_plugin(const char *path, int mode) {
  void *plugin = dlopen(path, mode);
  return plugin ? ((int (*)(void))dlsym(plugin, "ask"))() : (puts(dlerror()), -1);
}
int main(void) {
  printf("%d %d\n", ask_plugin("./libplugin.so", RTLD_LAZY), ask_plugin("./none.so", RTLD_NOW));
  printf("%d %d ", dlsym(RTLD_DEFAULT, "rand") == rand, dlsym(dlopen(0, 1), "level") == &level);
  printf("%d %d ", !dlsym(RTLD_DEFAULT, "secret") && dlerror(), !dlsym(RTLD_NEXT, "answer"));
  printf("%d\n", ((int (*)(void))dlsym(RTLD_NEXT, "rand"))());
}"""


def test_plugins_and_dlsym_see_the_program(ir, shared, as_native):
    shared("plugin", PLUGIN)
    assert as_native(ir(HOST)).splitlines()[1] == "123 -1"


def test_from_python_each_program_shows_itself_only_to_its_plugins(ir, shared, capfd):
    plugin = bytes(shared("plugin", PLUGIN)) + b"\0"
    broken = bytes(shared("broken", PLUGIN + "int lost(); int f() { return lost(); }")) + b"\0"
    for level in (100, 200):
        with irlink.jit.load(ir(HOST.replace("100", str(level)))) as program:
            assert program["ask_plugin"](plugin, os.RTLD_NOW) == level + 23
            assert program["ask_plugin"](broken, os.RTLD_NOW) == -1
            assert "undefined symbol: lost" in capfd.readouterr().out
            assert not hasattr(ctypes.CDLL(None), "ask_plugin")


def test_lua_loads_a_c_module(shared, tmp_path):
    module = """#include "lauxlib.h"
        static int twice(lua_State *L) { lua_pushinteger(L, 2*luaL_checkinteger(L, 1)); return 1; }
        int luaopen_libtwice(lua_State *L) { lua_pushcfunction(L, twice); return 1; }"""
    shared("twice", module, f"-I{workloads.lua_sources()[0].parent}")
    script = "local twice = require 'libtwice'; print(twice(21), (pcall(twice, {})))"
    done = tools.irlink("run", *workloads.lua("O0g"), "--", "-e", script, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("42\tfalse\n", "")


def test_a_library_calls_and_prefers_the_programs_definitions(ir, shared, as_native):
    library = shared("back", PLUGIN + "int hook(void) { return 5; } int f() { return hook(); }")
    source = """#include <stdio.h>
        int level = 100, ask(void), f(void);
        int answer(void) { return 20; } int rand(void) { return 3; } int hook(void) { return 1; }
        int main(void) { printf("%d %d", ask(), f()); }"""
    assert as_native(ir(source), library) == "123 1"


OWN_NEW = """#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <thread>
static long made;
void *operator new(std::size_t n) { made++; return (char *)std::malloc(n + 16) + 16; }
void operator delete(void *p) noexcept { if (p) std::free((char *)p - 16); }
std::string kept(300, 'x');
int main() {
  std::thread([] { std::ostringstream out; out << kept << 1.5; kept = out.str(); }).join();
  delete[] new int[3];
  std::printf("%ld", made);
}"""
OWN_OPTIND = """#include <stdio.h>
int optind = 2, getopt(int, char **, const char *); char *optarg;
int parse(void) {
  char *words[] = {"p", "-b", "-a", "value", 0};
  return getopt(4, words, "a:b") == 'a' && optarg == words[3] ? optind : -1;
}
int main(void) { printf("%d", parse()); }"""


def test_the_programs_operator_new_serves_libstdcxx(ir, as_native):
    module = ir(OWN_NEW, "main.cpp")
    assert int(as_native(module)) > 3
    with pytest.raises(irlink.Error, match=r"libstdc.* cannot use this definition of 'operator"):
        irlink.jit.load(module)


def test_the_programs_optind_serves_getopt(ir, as_native):
    module = ir(OWN_OPTIND)
    assert as_native(module) == "4"
    with irlink.jit.load(module) as program:
        assert program["parse"]() == 4
        with pytest.raises(irlink.Error, match="another program in this process"):
            irlink.jit.load(module)
    irlink.jit.load(module).close()


def test_an_own_malloc_is_refused_before_the_start(ir, shared):
    allocator = "void *malloc(unsigned long size) { return 0; }"
    user = 'void *malloc(unsigned long); int puts(); int main() { puts("ran"); return !malloc(1); }'
    for inputs in ([ir(allocator + user)], [ir(user, "user.c"), shared("heap", allocator)]):
        done = tools.irlink("run", *inputs)
        assert (done.returncode, done.stdout) == (1, "")
        assert "libc.so.6 cannot use this definition of 'malloc'" in done.stderr


ASK = b"declare i32 @version() define i32 @ask() { %r = call i32 @version() ret i32 %r }"


def test_a_rebuilt_library_is_loaded_afresh(shared):
    programs = []
    for number in (1, 2, 3):
        # g++ makes this variable "unique": the first copy in a process would serve them all.
        source = f'inline int n = {number}; extern "C" int version() {{ return n; }}'
        library = shared("v", source, compiler="g++", suffix=".cpp")
        programs.append(irlink.jit.load(ASK, libraries=[library]))
    assert [program["ask"]() for program in programs] == [1, 2, 3]


def test_a_library_that_was_overwritten_in_place_is_refused(shared):
    old, new = (shared(f"v{n}", f"int version(void) {{ return {n}; }}") for n in (1, 2))
    script = f"""import os, shutil, irlink
def ask(): print(irlink.jit.load({ASK!r}, libraries=[{str(old)!r}])["ask"](), flush=True)
ask()
os.utime({str(old)!r}, (0, 0))
ask()
shutil.copy({str(new)!r}, {str(old)!r})
ask()"""
    done = execute(sys.executable, "-c", script)
    assert done.stdout == "1\n1\n" and "was overwritten in place" in done.stderr


def test_an_archive_may_hold_both_ir_and_native_code(ir, write, tmp_path):
    run_tool("gcc", "-fPIC", "-c", write("one.c", "int one(void) { return 1; }"), cwd=tmp_path)
    two = write("two.c", "int one(void); int two(void) { return one() + 1; }")
    run_tool("clang-22", "-flto=thin", "-c", two, cwd=tmp_path)
    run_tool("llvm-ar-22", "rc", "libboth.a", "one.o", "two.o", cwd=tmp_path)
    module = ir("int two(void); int main(void) { return two(); }")
    done = tools.irlink("run", module, "-L", ".", "-lboth", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (2, "")


def test_a_rebuilt_dependency_is_refused(shared):
    inner = shared("inner", "int inner(void) { return 1; }")
    outer = shared("outer", "int inner(void); int version(void) { return inner(); }", inner)
    assert irlink.jit.load(ASK, libraries=[outer])["ask"]() == 1
    shared("inner", "int inner(void) { return 2; }")
    with pytest.raises(irlink.Error, match=r"libinner\.so', which was rebuilt"):
        irlink.jit.load(ASK, libraries=[outer])


def test_libraries_by_name_and_as_inputs(ir, shared, write, tmp_path):
    shared("one", "int one(void) { return 1; }")
    for name, value in (("two", 2), ("four", 4)):
        source = write(f"{name}.c", f"int {name}(void) {{ return {value}; }}")
        run_tool("gcc", "-fPIC", "-c", source, "-o", tmp_path / f"{name}.o")
    run_tool("ar", "rc", "libtwo.a", "two.o", cwd=tmp_path)
    write("libscript.so", "/* a script */ GROUP ( AS_NEEDED ( -lone ) libtwo.a )")
    module = ir("int one(), two(), four(); int main() { return one() + two() + four(); }")
    flags = [module, "four.o", "-L.", "-lscript", "-lm"]
    assert tools.irlink("run", *flags, cwd=tmp_path).returncode == 7
    tools.irlink("build", *flags, "-o", "built", cwd=tmp_path, check=True)
    assert execute(tmp_path / "built").returncode == 7
    tools.irlink("compat", *flags, cwd=tmp_path, check=True)
    assert "cannot find the library of '-lnone'" in tools.irlink("run", module, "-lnone").stderr


def test_main_may_be_native(ir, write, tmp_path):
    source = write("m.c", "int three(void); int main(int count) { return three() + count; }")
    run_tool("gcc", "-fPIC", "-c", source, "-o", tmp_path / "m.o")
    module = ir("int three(void) { return 3; }")
    assert tools.irlink("run", tmp_path / "m.o", module, "--", "x").returncode == 5


def test_llis_flags(ir, shared):
    flags = [
        f"-extra-module={ir('int two(void) { return 2; }', 'two.c')}",
        f"--dlopen={shared('one', 'int one(void) { return 1; }')}",
        "--entry-function=start",
        ir("int one(), two(); int start(void) { return one() + two(); }"),
    ]
    expected = run_tool("lli-22", *flags, check=False).returncode
    assert tools.irlink("run", *flags).returncode == expected == 3


def test_a_profile_counts_what_a_native_one_does(ir, tmp_path):
    modules = [
        ir("int f(int); int main() { return f(1) + f(0) - 1; }", "a.c", "-fprofile-instr-generate"),
        ir("int f(int n) { return n ? 1 : 0; }", "b.c", "-fprofile-instr-generate"),
    ]
    runtime = run_tool("clang-22", "--rtlib=compiler-rt", "-print-libgcc-file-name").stdout
    runtime = runtime.strip().replace("builtins", "profile")

    def counts():
        raw = shutil.move(tmp_path / "default.profraw", tmp_path / "last.profraw")
        return run_tool("llvm-profdata-22", "show", "--all-functions", "--counts", raw).stdout

    run_tool("clang-22", *modules, "-u__llvm_profile_runtime", runtime, "-o", tmp_path / "native")
    execute(tmp_path / "native", cwd=tmp_path, check=True)
    expected = counts()
    tools.irlink("run", *modules, runtime, cwd=tmp_path, check=True)
    assert counts() == expected
    tools.irlink("build", *modules, runtime, "-o", "built", cwd=tmp_path, check=True)
    execute(tmp_path / "built", cwd=tmp_path, check=True)
    assert counts() == expected


@pytest.mark.parametrize("flag", ["-fprofile-instr-generate", "-fprofile-generate", "--coverage"])
@pytest.mark.parametrize("command", [["run"], ["build", "-o", "built"]])
def test_counters_without_their_runtime_are_refused(flag, command, ir, tmp_path):
    done = tools.irlink(*command, ir("int main() {}", "a.c", flag), cwd=tmp_path)
    assert done.returncode == 1 and "libclang_rt.profile" in done.stderr
    assert not (tmp_path / "built").exists()


def test_code_for_gprof_is_built_to_write_its_profile(ir, tmp_path):
    module = ir("int main() {}", "a.c", "-pg")
    assert "cannot write gmon.out" in tools.irlink("run", module).stderr
    tools.irlink("build", module, "-o", "built", cwd=tmp_path, check=True)
    execute(tmp_path / "built", cwd=tmp_path, check=True)
    assert (tmp_path / "gmon.out").exists()


def test_a_thread_local_that_a_library_has_too_is_refused(ir, shared, tmp_path):
    plugin = shared("plugin", "__thread int depth = 1; int ask(void) { return depth; }")
    host = ir(HOST + "__thread int depth = 9;")
    complaint = "libplugin.so cannot use this definition of 'depth'"
    for libraries in ([], [plugin]):
        done = tools.irlink("run", host, *libraries, cwd=tmp_path)
        assert done.returncode == 1 and complaint in done.stderr
    with pytest.raises(irlink.Error, match=complaint):
        irlink.jit.load(host)["ask_plugin"](bytes(plugin), os.RTLD_NOW)


def test_pythons_buffering_is_not_the_programs(ir, as_native, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    source = r"""#include <stdio.h>
    #include <unistd.h>
    int main() { puts("buffered"); write(1, "direct\n", 7); }"""
    assert as_native(ir(source)) == "direct\nbuffered\n"
