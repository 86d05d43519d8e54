"""`--for-llvm` on whole programs: an older `llc` must build one that prints the same."""

import itertools

import pytest

import irlink
from helpers import tools, workloads
from helpers.older import REQUIRED, VERSIONS, complaint, lowered, output_of

C_PROGRAM = r"""
#include <complex.h>
#include <math.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#define APART __attribute__((noinline))
_Thread_local int calls = 3;
atomic_int shared;
struct wide { char tag; __int128 value; char end; } table[3] = {{1, 2, 3}, {4, 5, 6}, {7, 8, 9}};
struct bits { unsigned low : 3, high : 9; };
double numbers[64];
int order[64];
APART int sum(int n, ...) {
  va_list list, copy;
  va_start(list, n);
  va_copy(copy, list);
  int total = 0;
  while (n--) total += va_arg(copy, int);
  va_end(copy);
  va_end(list);
  return total + calls++;
}
APART int compare(long a, long b) { return (a > b) - (a < b); }
APART long weigh(struct wide *w, int i) { return w[i].tag + (long)w[i].value * w[i].end; }
APART double complex square(double complex z) { return z * z / (z + 1); }
APART void clip(double *restrict x, const int *restrict at, int n) {
  for (int i = 0; i < n; i++) if (at[i] & 1) x[i] = tanh(x[i]) + lrint(x[i]);
}
APART void mask(int *restrict x, const double *restrict by, int n) {
  for (int i = 0; i < n; i++) if (by[i] > 9) x[i] += 3;
}
int main(int argc, char **argv) {
  int squares[argc + 4], exponent;
  struct bits b = {argc, 77};
  for (int i = 0; i < argc + 4; i++) squares[i] = i * i;
  for (int i = 0; i < 64; i++) numbers[i] = i / 3.0 + argc, order[i] = i * 7 % 64;
  if (__builtin_expect(argc > 5, 0)) goto done;
  atomic_fetch_add(&shared, sum(3, squares[3], b.low, b.high));
  clip(numbers, order, 63 + argc);
  mask(order, numbers, 63 + argc);
  double x = numbers[2], whole, fraction = modf(x, &whole), mantissa = frexp(x, &exponent);
  printf("%d %d %ld %ld %d\n", shared, compare(argc, 2), weigh(table, argc), (long)table[2].value,
         order[61]);
  printf("%.5f %.5f %.5f %.5f %d\n", numbers[61], whole, fraction, mantissa, exponent);
  printf("%.5f %.5f %.5f %.5f\n", sin(x) + cos(x), atan2(x, 2), ldexp(x, argc),
         creal(square(x + I)));
done:
  return 0;
}
"""


def assert_runs_the_same(text, folder, versions=VERSIONS):
    expected = output_of(text, 22, folder)
    assert expected
    for version in versions:
        older = lowered(text, version)
        assert complaint(older, version) == ""
        assert output_of(older, version, folder) == expected


@pytest.mark.parametrize("flags", ["-O0 -g", "-O2 -g", "-O3 -march=native -ffast-math", "-Og -g"])
def test_c_runs_the_same(write, tmp_path, flags):
    compiled = tools.compile_to_ir(write("a.c", C_PROGRAM), tmp_path, *flags.split())
    assert_runs_the_same(compiled.read_text(), tmp_path)


def test_calls_that_check_the_callees_type_run_the_same(write, tmp_path):
    source = """int puts(const char *);
    int say(const char *text) { return puts(text); }
    int (*volatile pointer)(const char *) = say;
    int main() { pointer("called"); }
    """
    flags = ["-fsanitize=function", "-fsanitize-trap=function"]
    text = tools.compile_to_ir(write("a.c", source), tmp_path, *flags).read_text()
    assert "!func_sanitize" in lowered(text, 17)
    assert_runs_the_same(text, tmp_path)


def test_optimised_stb_runs_the_same(tmp_path):
    sources = sorted((tools.CASES / "programs" / "stb").glob("*.c"))
    linked = irlink.link([tools.compile_to_ir(each, tmp_path, "-O2") for each in sources])
    assert_runs_the_same(str(linked), tmp_path, REQUIRED)


@pytest.mark.parametrize(("variant", "version"), [("O2", 15), ("O2", 19), ("O0g", 14)])
def test_googletest_passes_its_samples(tmp_path, variant, version):
    older = str(irlink.link(workloads.googletest(variant), for_llvm=version))
    assert complaint(older, version) == ""
    assert "[  PASSED  ] 48 tests" in output_of(older, version, tmp_path)


def test_pyqir_loads_a_kernel_linked_with_clangs_output(tmp_path):
    pyqir = tools.package("pyqir")
    decoder = tools.compile_to_ir(tools.CASES / "qir" / "decoder-popcount.c", tmp_path, "-O2")
    inputs = [tools.CASES / "qir" / "cudaq-adaptive-decode.ll", decoder]
    older = tools.irlink("link", *inputs, "--for-llvm", "20", check=True).stdout
    module = pyqir.Module.from_ir(pyqir.Context(), older)
    assert module.verify() is None
    assert any(map(pyqir.is_entry_point, module.functions))


DOUBLES = ["-0.0", "0.0", "-2.5", "3.0", "0x7FF0000000000000", "0x7FF8000000000000"]
INTEGERS = ["-128", "-1", "0", "127"]
MASKS = ["zeroinitializer", "<i1 0, i1 1, i1 1, i1 0>", "splat (i1 1)"]
PAIR, MASK = "<2 x double>", "<4 x i1>"
# An intrinsic, its result, and for each argument a type and some values.
INTRINSICS = [
    ("scmp.i8.i8", "i8", ("i8", INTEGERS), ("i8", INTEGERS)),
    ("ucmp.v2i32.v2i8", "<2 x i32>",
     ("<2 x i8>", ["<i8 -1, i8 1>"]), ("<2 x i8>", ["splat (i8 1)"])),
    ("minimumnum.f64", "double", ("double", DOUBLES), ("double", DOUBLES)),
    ("maximumnum.f64", "double", ("double", DOUBLES), ("double", DOUBLES)),
    ("modf.f64", "{ double, double }", ("double", DOUBLES)),
    ("sincos.f32", "{ float, float }", ("float", ["0.5"])),
    ("frexp.f64.i32", "{ double, i32 }", ("double", ["12.0", "-0.25"])),
    ("ldexp.f32.i32", "float", ("float", ["1.5"]), ("i32", ["-2", "9"])),
    ("atan2.v2f64", PAIR, (PAIR, ["<double 1.0, double -2.0>"]), (PAIR, ["splat (double 3.0)"])),
    ("tan.f80", "x86_fp80", ("x86_fp80", ["0xK3FFF8000000000000000"])),
    ("acos.f128", "fp128", ("fp128", ["0xL00000000000000003FFE000000000000"])),
    ("exp10.f64", "double", ("double", ["2.0"])),
    ("lrint.v2i64.v2f64", "<2 x i64>", (PAIR, ["<double 2.5, double -3.5>"])),
    ("x86.atomic.sub.cc.i64", "i8", ("ptr", ["@count"]), ("i64", ["1", "1"]), ("i32", "4589")),
    ("experimental.cttz.elts.i32.v4i1", "i32", (MASK, MASKS), ("i1", ["false"])),
    ("experimental.vector.extract.last.active.v4i32", "i32",
     ("<4 x i32>", ["<i32 5, i32 6, i32 7, i32 8>"]), (MASK, MASKS[::2]), ("i32", ["-1"])),
]  # fmt: skip


def test_expanded_intrinsics_give_the_same_bits(tmp_path):
    calls, declarations = [], []
    for name, result, *arguments in INTRINSICS:
        declarations.append(f"declare {result} @llvm.{name}({', '.join(t for t, _ in arguments)})")
        choices = [[f"{type_} {value}" for value in values] for type_, values in arguments]
        for chosen in itertools.product(*choices):
            calls.append(f"""%r{len(calls)} = call {result} @llvm.{name}({", ".join(chosen)})
              store [4 x i64] zeroinitializer, ptr %slot
              store {result} %r{len(calls)}, ptr %slot
              call void @show(ptr %slot)""")
    body = "\n".join(calls)
    text = f"""@format = constant [13 x i8] c"%lx %lx %lx\\0A\\00"
    @count = global i64 1
    declare i32 @printf(ptr, ...)
    define void @show(ptr %slot) {{
      %words = load [3 x i64], ptr %slot
      call i32 (ptr, ...) @printf(ptr @format, [3 x i64] %words)
      ret void
    }}
    define i32 @main() {{
      %slot = alloca [4 x i64], align 32
      {body}
      ret i32 0
    }}
    """
    assert_runs_the_same(text + "\n".join(declarations), tmp_path)


WIDE = """target datalayout = "e-m:e-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"
%inner = type { i128 }
%outer = type { i8, %inner, [2 x i200] }
@format = constant [9 x i8] c"%d %d %d\\00"
@value = global %outer { i8 1, %inner { i128 2 }, [2 x i200] [i200 3, i200 4] }
declare i32 @printf(ptr, ...)
define i32 @main() {
  %a = load i32, ptr getelementptr (i8, ptr @value, i64 16)
  %b = load i32, ptr getelementptr (i8, ptr @value, i64 64)
  %end = getelementptr { i128, i8 }, ptr null, i64 1
  %size = ptrtoint ptr %end to i32
  call i32 (ptr, ...) @printf(ptr @format, i32 %a, i32 %b, i32 %size)
  ret i32 0
}
"""


def test_wide_integers_keep_their_offsets(tmp_path):
    assert output_of(lowered(WIDE, 15), 15, tmp_path) == "2 4 32"


@pytest.mark.parametrize(
    "instruction",
    [
        "load { i8, i128 }, ptr @value",
        "extractvalue %inner zeroinitializer, 0",
        "store %inner { i128 1 }, ptr @value",
    ],
)
def test_a_wide_field_that_cannot_keep_its_offset_is_an_error(instruction):
    with pytest.raises(irlink.Error, match="i128:128") as caught:
        lowered(WIDE.replace("ret i32 0", f"{instruction}\n  ret i32 0"), 17)
    assert instruction in caught.value.diagnostics[0].location.excerpt


def test_other_projects_files_are_accepted_or_refused_with_a_line(corpus):
    accepted = 0
    for path in sorted(corpus.rglob("*.ll"))[::6]:
        printed = tools.run_tool("opt-22", "-S", path, check=False)
        if printed.returncode or printed.stderr:
            continue
        try:
            older = lowered(printed.stdout, 15)
        except irlink.Error as refusal:
            assert all(each.location.line for each in refusal.diagnostics), path
            continue
        assert complaint(older, 15) == "", path
        accepted += 1
    assert accepted > 80
