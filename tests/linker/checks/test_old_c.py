"""C without prototypes. What works in a native build links, and what goes wrong is refused."""

import pytest

from helpers.tools import compile_to_ir, execute, irlink, run_tool

# The caller's `main`, which returns 0 if all is well, and the other file.
WORKING = {
    "size_t for int": ("return twice(sizeof(long)) != 16;", "twice(n) { return 2 * n; }"),
    "promoted char": ("return !is_comma(',');", "int is_comma(char c) { return c == ','; }"),
    "promoted short": ("return half(-8) != -4;", "int half(short s) { return s / 2; }"),
    "int for _Bool": ("return not(1);", "int not(_Bool b) { return !b; }"),
    "old-style float": ("return whole(2.5f) != 2;", "whole(x) float x; { return x; }"),
    "long for int on the stack": (
        "return last(1, 2, 3, 4, 5, 6, 7L, 8L) != 15;",
        "last(a, b, c, d, e, f, g, h) { return g + h; }",
    ),
    "long result": ("return count() != 7;", "long count() { return 7; }"),
    "0 for a pointer": ("return !is_null(0);", "is_null(p) char *p; { return !p; }"),
    "constant for long": ("return next(41) != 42;", "next(n) long n; { return n + 1; }"),
    "ignored result of void": ("start(); return 0;", "void start() {}"),
    "ignored pointer": ("name(); return 0;", 'char *name() { return "a"; }'),
    "ignored double": ("mean(); return 0;", "double mean() { return 1; }"),
    "no return statement": ("report(1); return 0;", "report(n) {}"),
    "declared void": ("void step(); step(); return 0;", "step() { return 1; }"),
    "surplus argument": ("return first(0, 2.0, 3);", "first(a) { return a; }"),
    "variadic callee": (
        "return second(1, 2.0) != 2;",
        "#include <stdarg.h>\n"
        "int second(int n, ...) { va_list v; va_start(v, n); return va_arg(v, double); }",
    ),
}
BROKEN = {
    "pointer result is cut": ("return *(char *)(long)name();", 'char *name() { return ""; }'),
    "pointer for int": ("char c = 0; return get(&c);", "get(p) { return *(char *)(long)p; }"),
    "negative int for long": (
        "return !is_negative(-1);",
        "is_negative(n) long n; { return n < 0; }",
    ),
    "int for double": ("return root(4) != 2;", "root(x) double x; { return x / 2; }"),
    "double for float": ("return whole(2.5f) != 2;", "int whole(float x) { return x; }"),
    "double result": ("return third(9) != 3;", "double third(n) { return n / 3.0; }"),
}


def build(main, other, write, tmp_path, *flags):
    sources = write("main.c", f"main() {{ {main} }}"), write("other.c", other)
    return [compile_to_ir(source, tmp_path, "-std=gnu89", *flags) for source in sources]


def status_of(modules, tmp_path):
    run_tool("clang-22", *modules, "-o", tmp_path / "program")
    return execute(tmp_path / "program").returncode


@pytest.mark.parametrize("name", WORKING)
def test_what_works_natively_links_and_still_works(name, write, tmp_path):
    modules = build(*WORKING[name], write, tmp_path, "-O1")
    assert status_of(modules, tmp_path) == 0
    done = irlink("run", "-O2", *modules)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", BROKEN)
def test_what_goes_wrong_natively_is_refused(name, write, tmp_path):
    modules = build(*BROKEN[name], write, tmp_path)
    assert status_of(modules, tmp_path) != 0
    done = irlink("link", *modules)
    assert (done.returncode, done.stdout) == (1, "")
    assert "does not match its definition" in done.stderr


def test_promoted_arguments_reach_narrow_parameters_in_webassembly(write, tmp_path):
    main = "note(-3, 4); return is_comma(',') + 10 * half(-8) + 100 * noted();"
    other = """int is_comma(char c) { return c == ','; }
        short half(short s) { return s / 2; }
        static int last;
        void note(signed char c) { last = c; }
        int noted(void) { return last; }"""
    linked, code, program = (tmp_path / name for name in ("linked.ll", "linked.o", "linked.wasm"))
    done = irlink(
        "link", *build(main, other, write, tmp_path, "--target=wasm32", "-g"), "-o", linked
    )
    assert done.returncode == 0, done.stderr
    assert "argument 1 is cut from 'i32' to 'i8 signext'" in done.stderr
    run_tool("llc-22", "-filetype=obj", linked, "-o", code)
    run_tool("wasm-ld-22", "--no-entry", "--export=__original_main", code, "-o", program)
    script = """const code = new WebAssembly.Module(require("fs").readFileSync(process.argv[1]));
        console.log(new WebAssembly.Instance(code).exports.__original_main())"""
    assert run_tool("node", "-e", script, program).stdout == "-339\n"
