"""`--for-llvm 14` on opaque pointers: LLVM 14 must accept it, and build the same program."""

import pytest

import irlink
from helpers import tools, workloads
from helpers.older import complaint, lowered, output_of

SPELLINGS = {
    "constants": """
        %S = type { ptr, [2 x ptr], i32 }
        @s = global %S { ptr @f, [2 x ptr] [ptr @s, ptr getelementptr (%S, ptr @s, i64 0, i32 2)],
                         i32 trunc (i64 sub (i64 ptrtoint (ptr @f to i64), i64 1) to i32) }
        @v = global <2 x ptr> splat (ptr @s)
        @near = global ptr dso_local_equivalent @f
        @text = constant [6 x i8] c"ptr @s"
        @llvm.used = appending global [1 x ptr] [ptr @s], section "llvm.metadata"
        @llvm.global_ctors = appending global [1 x { i32, ptr, ptr }]
            [{ i32, ptr, ptr } { i32 1, ptr @f, ptr @s }]
        define void @f() prefix ptr @s !kept !{ptr @s} { ret void }
        !named = !{!0}
        !0 = !{ptr @f, !"ptr @f", !{ptr getelementptr (i8, ptr @s, i64 8)}}""",
    "aliases": """
        @x = global [4 x i32] zeroinitializer
        @part = alias i32, getelementptr (i8, ptr @x, i64 4)
        @other = alias void (ptr), ptr @f
        @chosen = ifunc void (ptr), ptr @resolve
        define void @f(ptr sret(i64) %p) { ret void }
        define ptr @resolve() {
          call void @other(ptr sret(i64) @part)
          call void @chosen(ptr @other)
          ret ptr @f
        }""",
    "attributes": """
        %A = type { ptr, i8 }
        %B = type { ptr, i8 }
        declare void @f(ptr byval(%A), ptr byref({ ptr }), ...)
        define void @g(ptr %p, ptr %callee, ptr swifterror %error) {
          call void (ptr, ptr, ...) @f(ptr byval(%B) %p, ptr byref({ ptr }) %p, ptr byval(%A) %p)
          call void %callee(ptr inalloca(%A) %p)
          call void asm "", "=*m,r"(ptr elementtype(i32) %p, ptr %p)
          store ptr %p, ptr %error
          ret void
        }""",
    "address spaces": """
        target datalayout = "P1-A5"
        @shared = addrspace(3) global ptr addrspace(1) @f
        @flat = global ptr addrspacecast (ptr addrspace(3) @shared to ptr)
        declare void @llvm.memcpy.p3.p5.i32(ptr addrspace(3), ptr addrspace(5), i32, i1)
        define void @f() {
          %slot = alloca i64, addrspace(5)
          %callee = load ptr addrspace(1), ptr addrspace(3) @shared
          call void %callee()
          call void @llvm.memcpy.p3.p5.i32(ptr addrspace(3) @shared, ptr addrspace(5) %slot,
                                           i32 4, i1 false)
          ret void
        }""",
    "vectors": """
        define <2 x ptr> @f(ptr %p, <2 x i64> %at, <2 x i1> %mask) {
          %all = getelementptr { i8, i32 }, ptr %p, <2 x i64> %at, i32 1
          %x = call <2 x i32> @llvm.masked.gather.v2i32.v2p0(<2 x ptr> %all, <2 x i1> %mask,
                                                             <2 x i32> poison)
          call void @llvm.masked.store.v2p0.p0(<2 x ptr> %all, ptr %p, <2 x i1> %mask)
          call void @llvm.masked.compressstore.v2i32(<2 x i32> %x, ptr %p, <2 x i1> %mask)
          %one = extractelement <2 x ptr> %all, i32 0
          %mixed = insertelement <2 x ptr> %all, ptr %one, i32 1
          ret <2 x ptr> %mixed
        }""",
    "names that types have too": """
        %0 = type { i32 }
        %x = type { %0 }
        define ptr @f(ptr) {
          alloca %0
          %x = getelementptr %x, ptr %0, i64 0, i32 0
          %"cast.0" = load %0, ptr %2
          store %0 %cast.0, ptr %x
          ret ptr %"x"
        }""",
    "both kinds of pointer": """
        %Qubit = type opaque
        declare { %Qubit*, i64 } @pair()
        declare %Qubit* @make()
        declare i32 @personality(...)
        define { ptr, i64 } @f(i1 %c, ptr %p) personality ptr @personality {
        entry:
          %pair = call { ptr, i64 } @pair()
          br i1 %c, label %try, label %done
        try:
          %q = invoke ptr @make() to label %done unwind label %failed
        failed:
          %e = landingpad { ptr, i32 } catch ptr @make
          resume { ptr, i32 } %e
        done:
          %either = phi i32* [ %q, %try ], [ %p, %entry ]
          ret { ptr, i64 } %pair
        }""",
    "comments and attachments": """
        @g = global i32 0
        define void @f(ptr %list) {
          %slot = alloca i32, !kept !{ptr @g}
          store i8 0, ptr @g, align 1%next = getelementptr i16, ptr %slot, i32 1
          store i8 0, ptr %next
          va_arg ptr %list ; as in @f
            , i32, !kept !{ptr @g}
          ret void
        }""",
    "funclets": """
        declare void @g()
        declare i32 @__CxxFrameHandler3(...)
        define void @f() personality ptr @__CxxFrameHandler3 {
          %a = alloca i32
          invoke void @g() to label %done unwind label %dispatch
        dispatch:
          %switch = catchswitch within none [label %catch] unwind to caller
        catch:
          %p = phi ptr [ %a, %dispatch ]
          %pad = catchpad within %switch [ptr @g, i32 0, ptr %a]
          store i64 0, ptr %p
          catchret from %pad to label %done
        done:
          ret void
        }""",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_llvm_14_accepts(text):
    assert complaint(lowered(text, 14), 14) == ""


C_PROGRAM = r"""
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
struct big { long a[5]; const char *name; };
static struct big grow(struct big b, int n, ...) {
  va_list list;
  va_start(list, n);
  while (n--) b.a[n] += va_arg(list, struct big).a[0];
  va_end(list);
  return b;
}
struct big (*volatile indirect)(struct big, int, ...) = grow;
#define CLASSES(x) for (int i = 0; i < 9; i++) printf("%d%d%d%d%d ", \
  __builtin_isfpclass(x[i], 3), __builtin_isfpclass(x[i], 0x204), __builtin_isfpclass(x[i], 0x90), \
  __builtin_isfpclass(x[i], 0x108), __builtin_isfpclass(x[i], 0x20))
volatile float floats[] = {0, -0.0, 1, -3e38, 1e-40, -1e-45, INFINITY, -INFINITY, NAN};
volatile long double longs[] = {0, -0.0, 1, -1e4932L, 1e-4940L, 4e-4932L, INFINITY, -INFINITY, NAN};
int main(int argc, char **argv) {
  static void *const targets[] = {&&first, &&second};
  struct big b = {{1, 2, 3, 4, 5}, "name"}, c = indirect(b, 2, b, b);
  CLASSES(floats);
  CLASSES(longs);
  __asm__("addq $5, %0" : "+m"(c.a[4]));
  goto *targets[argc];
first:
  puts("first");
second:
  __asm__ goto("testl %0, %0; jnz %l1" : : "r"(argc) : "cc" : done);
  puts("no jump");
done:
  printf("%ld %ld %s\n", c.a[1], c.a[4], c.name);
}
"""


@pytest.mark.parametrize("flags", ["-O0 -g", "-O2 -g"])
def test_c_runs_the_same(write, tmp_path, flags):
    text = tools.compile_to_ir(write("a.c", C_PROGRAM), tmp_path, *flags.split()).read_text()
    assert output_of(lowered(text, 14), 14, tmp_path) == output_of(text, 22, tmp_path)


RUST_CRATE = """#![no_std]
use core::sync::atomic::{AtomicPtr, Ordering::SeqCst};
#[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
extern "C" { fn printf(format: *const u8, ...) -> i32; }
trait Shape { fn area(&self) -> u64; }
struct Square(u64);
impl Shape for Square { fn area(&self) -> u64 { self.0.wrapping_mul(self.0) } }
static LAST: AtomicPtr<u64> = AtomicPtr::new(core::ptr::null_mut());
#[no_mangle] pub extern "C" fn main(count: i32) -> i32 {
    let (a, b) = (Square(count as u64), Square(7));
    let shapes: [&dyn Shape; 2] = core::hint::black_box([&a, &b]);
    let mut total = shapes.iter().fold(0u64, |sum, shape| sum.wrapping_add(shape.area()));
    LAST.swap(&mut total, SeqCst);
    unsafe { printf(b"%lu\\0".as_ptr(), *LAST.swap(core::ptr::null_mut(), SeqCst)) };
    0
}
"""


def test_a_rust_crate_runs(write, tmp_path):
    flags = ["--crate-type=lib", "--emit=llvm-ir", "-O", "-g", "-Cpanic=abort"]
    tools.run_tool("rustc", *flags, write("shapes.rs", RUST_CRATE), "-o", tmp_path / "shapes.ll")
    older = str(irlink.link([tmp_path / "shapes.ll"], for_llvm=14))
    assert complaint(older, 14) == ""
    assert output_of(older, 14, tmp_path) == "50"


@pytest.mark.parametrize("variant", ["O2", "O0g"])
def test_lua_runs(tmp_path, variant):
    older = str(irlink.link(workloads.lua(variant), for_llvm=14))
    assert complaint(older, 14) == ""
    script = "print(pcall(error, ('%5.2f'):format(math.pi)), table.concat({1, 2}, '-'))"
    assert output_of(older, 14, tmp_path, "-e", script) == "false\t1-2\n"


def test_googletest_passes_its_samples(tmp_path):
    older = str(irlink.link(workloads.googletest("O2"), for_llvm=14))
    assert complaint(older, 14) == ""
    assert "[  PASSED  ] 48 tests" in output_of(older, 14, tmp_path)


TYPED = """
%Handle = type opaque
%Pair = type { %Handle*, i64 }
@kept = global %Pair zeroinitializer
declare %Handle* @open()
declare void @use(%Handle*)
declare void @helper(%Handle*, i1)
define void @run(i1 %c) {
  %h = call %Handle* @open()
  call void @helper(%Handle* %h, i1 %c)
  ret void
}
"""
OPAQUE = """
declare void @use(ptr)
define void @helper(ptr %h, i1 %c) noinline {
  %either = select i1 %c, ptr %h, ptr inttoptr (i64 3 to ptr)
  call void @use(ptr %either)
  ret void
}
"""


@pytest.mark.parametrize("options", [{}, {"pipeline": "default<O2>"}, {"engine": "llvm"}])
@pytest.mark.parametrize("order", [1, -1])
def test_pointers_that_were_typed_keep_their_types(options, order):
    older = str(irlink.link([TYPED.encode(), OPAQUE.encode()][::order], for_llvm=14, **options))
    assert complaint(older, 14) == ""
    assert "%Pair = type { %Handle*, i64 }" in older
    assert "define void @helper(%Handle* " in older
    assert "%Handle* inttoptr (i64 3 to %Handle*)" in older
    assert "bitcast" not in older


def test_bitcode_of_qir_gets_the_types_of_qir_1(tmp_path):
    kernel = tools.CASES / "qir" / "pyqir-0.10-bell.ll"
    tools.run_tool("llvm-as-14", kernel, "-o", tmp_path / "bell.bc")
    older = str(irlink.link([tmp_path / "bell.bc"], for_llvm=14))
    assert complaint(older, 14) == ""
    assert "@__quantum__qis__mz__body(%Qubit* null, %Result* null)" in older


def test_other_projects_files_are_accepted_or_refused_with_a_line(corpus):
    accepted = 0
    for path in sorted(corpus.rglob("*.ll"))[3::9]:
        printed = tools.run_tool("opt-22", "-S", path, check=False)
        if printed.returncode or printed.stderr:
            continue
        try:
            older = lowered(printed.stdout, 14)
        except irlink.Error as refusal:
            assert all(each.location.line for each in refusal.diagnostics), path
            continue
        assert complaint(older, 14) == "", path
        accepted += 1
    assert accepted > 70
