"""A program in the JIT prints what its native build prints, and ends with the same status."""

import sys
from pathlib import Path

import pytest

from helpers import workloads
from helpers.tools import CASES, compile_to_ir, execute, irlink, missing, package, run_tool

PROGRAMS = sorted(path.name for path in (CASES / "programs").iterdir())


def as_ir(name, folder):
    home = CASES / "programs" / name
    if name == "stb" and not Path("/usr/include/stb").is_dir():
        missing("the stb headers")
    flags = (home / "flags").read_text().split() if (home / "flags").exists() else []
    sources = sorted([*home.glob("*.c"), *home.glob("*.cpp")])
    return [compile_to_ir(source, folder, *flags) for source in sources] or [*home.glob("*.ll")]


def assert_runs_as_native(modules, folder, *flags, link_flags=()):
    run_tool("clang++-22", "-w", *modules, "-lm", "-latomic", *link_flags, "-o", folder / "native")
    native, jit = execute(folder / "native"), irlink("run", *modules, *flags)
    assert (jit.stdout, jit.stderr, jit.returncode) == (native.stdout, "", native.returncode)
    return jit.stdout


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_behaves_as_its_native_build(name, tmp_path):
    link_flags = ["-no-pie"] * (name == "nonpic")
    assert_runs_as_native(as_ir(name, tmp_path), tmp_path, link_flags=link_flags)


@pytest.mark.parametrize("flags", [["-O2"], ["-p", "default<O2>"]])
@pytest.mark.parametrize("name", ["comdat", "ctors", "tls_c_fpic", "ifunc_cross"])
def test_it_still_does_when_optimised(name, flags, tmp_path):
    assert_runs_as_native(as_ir(name, tmp_path), tmp_path, *flags)


@pytest.mark.parametrize("flags", [["-O0", "-g"], ["-O2", "-ftls-model=initial-exec"]])
def test_thread_locals_work_in_every_form_of_use(flags, write, tmp_path):
    source = write(
        "a.c",
        r"""
        #include <pthread.h>
        #include <stdint.h>
        #include <stdio.h>
        static int target = 7;
        static _Thread_local struct { char c; int *p; long a[3]; } record = {1, &target, {2, 3}};
        _Thread_local _Alignas(256) int aligned, other = 5;
        extern _Thread_local int second_name __attribute__((alias("other")));
        static void *work(void *n) {
          int *chosen = n ? &aligned : &second_name;
          *chosen += *record.p + record.a[1]++;
          printf("%d %d %ld %d\n", aligned, other, record.a[1], (int)((uintptr_t)&aligned % 256));
          return 0;
        }
        int main(void) {
          pthread_t thread;
          work(0);
          pthread_create(&thread, 0, work, &thread);
          pthread_join(thread, 0);
          work(0);
        }""",
    )
    printed = assert_runs_as_native([compile_to_ir(source, tmp_path, *flags)], tmp_path)
    assert printed == "0 15 4 0\n10 5 4 0\n0 26 5 0\n"


def test_an_unnamed_thread_local_works_inside_a_constant_expression(write):
    module = write(
        "a.ll",
        """
        @0 = private thread_local global [2 x i32] [i32 1, i32 41]
        @1 = private global i32 1
        define i32 @main() {
          %a = load i32, ptr getelementptr ([2 x i32], ptr @0, i32 0, i32 1)
          %b = load i32, ptr @1
          %sum = add i32 %a, %b
          ret i32 %sum
        }""",
    )
    assert irlink("run", module).returncode == 42


def test_an_alias_may_point_into_the_last_array_of_a_section(write):
    module = write(
        "a.ll",
        """@pair = global [2 x i64] [i64 1, i64 7]
        @second = alias i64, ptr getelementptr (i64, ptr @pair, i64 1)
        define i32 @main() { %v = load i32, ptr @second  ret i32 %v }""",
    )
    assert irlink("run", module).returncode == 7


def test_an_ifunc_passes_on_every_kind_of_argument(write, tmp_path):
    source = write(
        "a.c",
        r"""
        #include <stdio.h>
        struct Big { long a[5]; };
        __attribute__((target_clones("avx2", "default")))
        struct Big mix(struct Big b, double x, int a, int c, int d, int e, int f, int g, int h) {
          b.a[4] += x * h + a + c + d + e + f + g;
          return b;
        }
        int main(void) {
          printf("%ld\n", mix((struct Big){{1, 2, 3, 4, 5}}, 2.5, 1, 2, 3, 4, 5, 6, 8).a[4]);
        }""",
    )
    assert assert_runs_as_native([compile_to_ir(source, tmp_path)], tmp_path) == "46\n"


def test_the_same_module_twice_runs_its_constructor_twice(write, tmp_path):
    source = write(
        "a.c", '__attribute__((constructor)) static void hello(void) { __builtin_printf("hi\\n"); }'
    )
    module, main = (
        compile_to_ir(source, tmp_path),
        write("m.ll", "define i32 @main() { ret i32 0 }"),
    )
    assert irlink("run", main, module, module).stdout == "hi\nhi\n"


def test_code_reaches_libraries_and_other_modules_across_gigabytes(tmp_path):
    programs = {}
    for name in ("exceptions", "hidden", "nonpic", "tls_call_once", "comdat"):
        (tmp_path / name).mkdir()
        programs[name] = [str(module) for module in as_ir(name, tmp_path / name)]
    script = f"""
import ctypes, mmap, irlink.jit
irlink.jit.load(b"")
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_size_t
puts = ctypes.cast(libc.puts, ctypes.c_void_p).value

def lands_far(size):
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    address = libc.mmap(None, ctypes.c_size_t(size), 0, flags, -1, ctypes.c_long(0))
    return abs(address - puts) > 2**31

def load_far_away(modules):
    # Fill every gap among the libraries. Loading may open another, so it can take a few tries.
    near = []
    for _ in range(20):
        for size in (2**20, 4096):
            while not lands_far(size):
                pass
        near.append(irlink.jit.load(modules))
        if abs(near[-1]["main"].address - puts) > 2**31:
            return near[-1]
    raise SystemExit("the code never landed far from the C library")

assert lands_far(3 << 30) and lands_far(3 << 30)
for modules in {list(programs.values())}:
    with load_far_away(modules) as program:
        program["main"]()
"""
    expected = "".join(irlink("run", *modules).stdout for modules in programs.values())
    assert execute(sys.executable, "-c", script, check=True).stdout == expected


@pytest.mark.parametrize("variant", ["O0", "O2"])
def test_googletests_samples_pass(variant):
    done = irlink("run", *workloads.googletest(variant))
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "[  PASSED  ] 48 tests.")
    assert "warning" not in done.stderr


def test_rust_runs_with_its_standard_library(write, tmp_path):
    source = write(
        "a.rs",
        """
        fn main() {
            let counts = std::collections::HashMap::from([(1, "one".to_string())]);
            std::panic::set_hook(Box::new(|_| ()));
            let panicked = std::thread::spawn(|| panic!()).join().is_err();
            println!("{counts:?} {panicked}");
        }""",
    )
    run_tool("rustc", "--emit=llvm-ir", source, "-o", tmp_path / "a.ll")
    folder = Path(run_tool("rustc", "--print", "target-libdir").stdout.strip())
    assert "libstd-*.so" in irlink("run", tmp_path / "a.ll").stderr
    done = irlink("run", tmp_path / "a.ll", "--load", *folder.glob("libstd-*.so"))
    assert (done.stdout, done.returncode) == ('{1: "one"} true\n', 0)


def test_a_numba_cfunc_runs_in_a_process_that_did_not_compile_it(write):
    numba, numpy = package("numba"), package("numpy")
    function = numba.cfunc("float64(int64, float64)")(lambda n, d: numpy.arange(n).sum() / d)
    module = write("a.ll", function.inspect_llvm())
    assert irlink("run", module, "--entry", function.native_name, "--", 5, 4).stdout == "2.5\n"


@pytest.mark.parametrize("ending", ["return 0;", "pthread_exit(0);"])
def test_thread_locals_outlive_every_round_of_key_destructors(ending, write, tmp_path):
    source = r"""
        #include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        static _Thread_local int count = 1;
        static pthread_key_t key;
        static void *touch(void *unused) { count = -1; return 0; }
        static void in_a_thread(void *work(void *), void *argument) {
          pthread_t thread;
          pthread_create(&thread, 0, work, argument);
          pthread_join(thread, 0);
        }
        static void again(void *value) {
          in_a_thread(touch, 0);  // which frees the storage of the threads that are gone
          printf("%d\n", count++);
          pthread_setspecific(key, value);
        }
        static void *work(void *early) {
          if (early) count = 100;
          pthread_setspecific(key, &key);
          return 0;
        }
        static void last(void) { printf("last %d\n", count); }
        int main(void) {
          count = 50;
          pthread_key_create(&key, again);
          atexit(last);
          in_a_thread(work, &key);
          in_a_thread(work, 0);
          ENDING
        }""".replace("ENDING", ending)
    printed = assert_runs_as_native([compile_to_ir(write("a.c", source), tmp_path)], tmp_path)
    assert printed == "100\n101\n102\n103\n1\n2\n3\n4\nlast 50\n"


def test_many_threads_may_end_at_once(write, tmp_path):
    source = r"""
        #include <stdio.h>
        #include <threads.h>
        static _Thread_local long own;
        static _Atomic long total;
        static tss_t key;
        static void flush(void *unused) { thrd_yield(); total += own; }
        static int work(void *n) { own += (long)n; return tss_set(key, &key); }
        int main(void) {
          if (tss_create(&key, flush) != thrd_success) return 1;
          for (int round = 0; round < 50; round++) {
            thrd_t threads[16];
            for (long i = 0; i < 16; i++) thrd_create(threads + i, work, (void *)i);
            for (long i = 0; i < 16; i++) thrd_join(threads[i], 0);
          }
          tss_delete(key);
          printf("%ld\n", total);
        }"""
    module = compile_to_ir(write("a.c", source), tmp_path)
    assert assert_runs_as_native([module], tmp_path) == "6000\n"


def test_on_exit_handlers_get_the_status_and_keep_their_turn(write, tmp_path):
    source = r"""
        #include <stdio.h>
        #include <stdlib.h>
        static void told(int status, void *word) { printf("%s %d\n", (char *)word, status); }
        static void plain(void) { puts("plain"); }
        int main(void) { on_exit(told, "first"); atexit(plain); on_exit(told, "last"); exit(3); }"""
    module = compile_to_ir(write("a.c", source), tmp_path)
    assert assert_runs_as_native([module], tmp_path) == "last 3\nplain\nfirst 3\n"


@pytest.mark.parametrize(("also", "printed"), [("", "0\n"), ("int use() { return h(); }", "1\n")])
def test_a_weak_reference_takes_no_member_from_an_archive(also, printed, write, tmp_path):
    for name, text in (("g", "int g() { return 1; }"), ("h", "int g(); int h() { return g(); }")):
        run_tool("clang-22", "-c", "-fPIC", write(f"{name}.c", text), "-o", tmp_path / f"{name}.o")
    run_tool("ar", "rc", archive := tmp_path / "lib.a", tmp_path / "g.o", tmp_path / "h.o")
    source = r"""__attribute__((weak)) int g(); int h();
        int main(void) { __builtin_printf("%d\n", g ? g() : 0); }"""
    module = compile_to_ir(write("a.c", source + also), tmp_path)
    flags = ("--load", archive)
    assert assert_runs_as_native([module], tmp_path, *flags, link_flags=[archive]) == printed


def test_a_reference_gets_the_version_that_it_names(write, tmp_path):
    source = r"""
        __asm__(".symver old_realpath, realpath@GLIBC_2.2.5");
        char *old_realpath(const char *, char *), *realpath(const char *, char *);
        int main(void) { __builtin_printf("%d %s\n", !old_realpath("/", 0), realpath("/", 0)); }"""
    module = compile_to_ir(write("a.c", source), tmp_path)
    assert assert_runs_as_native([module], tmp_path) == "1 /\n"


def test_the_environment_follows_the_arguments(write, tmp_path):
    source = r"""
        #include <stdio.h>
        #include <stdlib.h>
        extern char **environ;
        int main(int count, char **words, char **all) {
          printf("%d %d ", all == words + count + 1, all == environ);
          setenv("COLOUR", "red", 1);
          puts(getenv("COLOUR"));
        }"""
    module = compile_to_ir(write("a.c", source), tmp_path)
    assert assert_runs_as_native([module], tmp_path) == "1 1 red\n"
