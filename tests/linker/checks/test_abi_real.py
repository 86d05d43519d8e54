"""The ABI check on what real compilers emit: silent where they agree, and only there."""

import os

import pytest

from helpers import workloads
from helpers.tools import CASES, compile_to_ir, irlink, run_tool


def rust_to_ir(source, folder, *flags):
    target = folder / f"{source.stem}.rs.ll"
    flags = ("--crate-type=lib", "--emit=llvm-ir", "-Cpanic=abort", *flags)
    run_tool("rustc", *flags, source, "-o", target, env={**os.environ, "RUSTC_BOOTSTRAP": "1"})
    return target


def assert_silent(*inputs):
    done = irlink("check", *inputs)
    assert (done.returncode, done.stderr[:3000]) == (0, "")


def test_c_calls_rust_in_silence(tmp_path):
    library = rust_to_ir(CASES / "abi" / "rust-lib.rs", tmp_path, "-O")
    assert_silent(compile_to_ir(CASES / "abi" / "calls-rust.c", tmp_path), library)


@pytest.mark.parametrize(
    ("declaration", "definition"),
    [
        ("void f(int a); void g(void) { f(1); }", "fn f(a: i64) {}"),
        ("long f(void); long g(void) { return f(); }", "fn f() -> i32 { 1 }"),
        ("float f(void); float g(void) { return f(); }", "fn f() -> f64 { 1.0 }"),
        ("void f(int a, long b); void g(void) { f(1, 2); }", "fn f(a: Pair) {}"),
        (
            "struct F { float a, b; }; void f(struct F); void g(struct F x) { f(x); }",
            "fn f(a: Pair) {}",
        ),
    ],
)
def test_a_real_difference_between_c_and_rust_is_not_taken_for_padding(
    declaration, definition, write, tmp_path
):
    rust = f'#[repr(C)] pub struct Pair(i64, i64); #[no_mangle] pub extern "C" {definition}'
    inputs = (
        compile_to_ir(write("a.c", declaration), tmp_path),
        rust_to_ir(write("b.rs", rust), tmp_path),
    )
    assert irlink("check", *inputs).returncode == 1


def test_googletest_is_silent():
    assert_silent(*workloads.googletest("O2"))


@pytest.mark.parametrize(
    "program", ["stb", "alias", "comdat", "exceptions", "ifunc_cross", "tls_c_fpic"]
)
def test_sound_programs_are_silent(program, tmp_path):
    sources = sorted((CASES / "programs" / program).glob("*.c*"))
    assert_silent(*(compile_to_ir(source, tmp_path) for source in sources))


def test_a_finding_gives_the_source_lines_that_debug_info_has(write, tmp_path):
    user = write("user.c", "int f(int);\nextern long v;\nint g(void) {\n  return f(v);\n}\n")
    library = write("library.c", "\nint v;\nint f(double x) { return x; }\n")
    done = irlink("link", *(compile_to_ir(each, tmp_path, "-g") for each in (user, library)))
    assert (done.returncode, done.stdout) == (1, "")
    assert "user.c:4:10: note: called here in the source" in done.stderr
    assert "library.c:3: note: defined here in the source" in done.stderr
    assert "library.c:2: note: defined here in the source" in done.stderr


@pytest.mark.parametrize("level", ["0", "2"])
@pytest.mark.parametrize(("in_c", "in_rust"), [("char", "i8"), ("float", "f32")])
def test_an_over_aligned_result_of_one_narrow_field_is_silent(
    in_c, in_rust, level, write, tmp_path
):
    c = f"""typedef struct __attribute__((aligned(8))) {{ {in_c} x; }} S;
        S from_rust({in_c} x);
        S from_c({in_c} x) {{ return from_rust(x); }}"""
    rust = f"""#[repr(C, align(8))] pub struct S({in_rust});
        extern "C" {{ fn from_c(x: {in_rust}) -> S; }}
        #[no_mangle] pub extern "C" fn from_rust(x: {in_rust}) -> S {{ S(x) }}
        #[no_mangle] pub unsafe fn user(x: {in_rust}) -> {in_rust} {{ from_c(x).0 }}"""
    assert_silent(
        compile_to_ir(write("one.c", c), tmp_path, f"-O{level}"),
        rust_to_ir(write("other.rs", rust), tmp_path, f"-Copt-level={level}"),
    )
