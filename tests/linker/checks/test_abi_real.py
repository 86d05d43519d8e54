"""The ABI check on what real compilers emit: silent where they agree, and only there."""

import os
import random

import pytest

from helpers import workloads
from helpers.tools import CASES, compile_to_ir, irlink, run_tool

C_TYPES = {
    **{"u8": "unsigned char", "i8": "signed char", "i16": "short", "u16": "unsigned short"},
    **{"i32": "int", "i64": "long", "f32": "float", "f64": "double", "bool": "_Bool"},
    **{"*mut u8": "void *", "i128": "__int128"},
}
# With no core library, rustc emits IR for any target without that target's components.
RUST_PRELUDE = """
#![feature(no_core, lang_items)]
#![no_core]
#![allow(warnings)]
#[lang = "pointee_sized"] trait PointeeSized {}
#[lang = "meta_sized"] trait MetaSized: PointeeSized {}
#[lang = "sized"] trait Sized: MetaSized {}
#[lang = "copy"] trait Copy {}
#[lang = "drop_in_place"] unsafe fn drop_in_place<T: ?Sized>(_: *mut T) {}
"""
TRIPLES = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu", "aarch64-apple-darwin"]
FUNCTIONS = int(os.environ.get("IRLINK_TEST_SIGNATURES", "150"))


def random_interface(rng):
    """C and Rust that each call the other's functions, with one header's worth of structs."""
    c, rust, types = [], [RUST_PRELUDE], dict(C_TYPES)
    for n in range(FUNCTIONS // 2):
        pool = rng.choice([list(C_TYPES), list(types), ["f32"], ["f64", "f32"], ["u8", "i16"]])
        fields = [rng.choice(pool) for _ in range(rng.choice((1, 2, 2, 2, 3, 4)))]
        members = "".join(f"{types[each]} m{i}; " for i, each in enumerate(fields))
        c.append(f"typedef struct {{ {members}}} S{n};")
        rust.append(f"#[repr(C)] pub struct S{n}({', '.join(fields)});")
        types[f"S{n}"] = f"S{n}"
    for n in range(FUNCTIONS):
        pool = rng.choice([list(types), list(types), list(C_TYPES)])
        parameters = [rng.choice(pool) for _ in range(rng.randint(1, 12))]
        result, names = parameters[-1], ", ".join(f"a{i}" for i in range(len(parameters)))
        in_c = ", ".join(f"{types[each]} a{i}" for i, each in enumerate(parameters))
        in_rust = f"({', '.join(f'a{i}: {each}' for i, each in enumerate(parameters))}) -> {result}"
        c.append(f"{types[result]} rust{n}({in_c});")
        c.append(f"{types[result]} c{n}({in_c}) {{ return rust{n}({names}); }}")
        rust.append(f'extern "C" {{ fn c{n}{in_rust}; }}')
        rust.append(f'#[no_mangle] pub unsafe extern "C" fn rust{n}{in_rust} {{ c{n}({names}) }}')
    return "\n".join(c), "\n".join(rust)


def rust_to_ir(source, folder, *flags):
    target = folder / f"{source.stem}.rs.ll"
    flags = ("--crate-type=lib", "--emit=llvm-ir", "-Cpanic=abort", *flags)
    run_tool("rustc", *flags, source, "-o", target, env={**os.environ, "RUSTC_BOOTSTRAP": "1"})
    return target


def assert_silent(*inputs):
    done = irlink("check", *inputs)
    assert (done.returncode, done.stderr[:3000]) == (0, "")


@pytest.mark.parametrize("level", ["0", "2"])
@pytest.mark.parametrize("triple", TRIPLES)
def test_clang_and_rustc_agree_on_random_c_interfaces(triple, level, write, tmp_path):
    c, rust = random_interface(random.Random(triple + level))
    assert_silent(
        compile_to_ir(write("one.c", c), tmp_path, f"--target={triple}", f"-O{level}"),
        rust_to_ir(write("other.rs", rust), tmp_path, f"--target={triple}", f"-Copt-level={level}"),
    )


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
