"""Gradients after `inline, default<O2>, outline`, by the real Enzyme, and each known hazard."""

from pathlib import Path

import pytest
from pytest import approx

import irlink
from helpers.enzyme import (
    AUTODIFF,
    INLINE,
    OUTLINE,
    ROUND_TRIP,
    enzyme_calls,
    numbers_of,
    operands,
    output_of,
    transformed,
)
from helpers.tools import compile_to_ir
from irlink.support.diagnostics import Error

GRADIENTS = Path(__file__).with_name("enzyme_gradients.c")
OPTIMISE_AND_OUTLINE = f"default<O2>,{OUTLINE}"


def is_outlined(module):
    calls = enzyme_calls(module)
    return calls and all("_to_" in operands(call) for call in calls)


@pytest.mark.parametrize(
    ("flags", "pipeline"),
    [
        ("-O0", ROUND_TRIP),
        ("-O2", ROUND_TRIP),
        ("-O0 -g", f"{INLINE},{OUTLINE}"),
        ("-O2 -g -fno-math-errno", ROUND_TRIP),
        ("-O2 -Xclang -disable-llvm-passes", f"{ROUND_TRIP},{ROUND_TRIP}"),
    ],
)
def test_gradients_equal_those_before_and_finite_differences(flags, pipeline, tmp_path):
    source = compile_to_ir(GRADIENTS, tmp_path, *flags.split())
    result = transformed(source, pipeline)
    assert is_outlined(result)
    before, after = (output_of(each, "", tmp_path).splitlines() for each in (source, result))
    assert len(after) == 44
    for old, new in zip(before, after, strict=True):
        name, derivative, slope = new.split()
        assert float(derivative) == approx(float(old.split()[1]), rel=1e-9, abs=1e-9), name
        assert float(derivative) == approx(float(slope), rel=1e-5, abs=1e-5), name


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_basic_example(level, tmp_path):
    source = compile_to_ir(AUTODIFF / "basic.c", tmp_path, level)
    assert output_of(source, ROUND_TRIP, tmp_path).startswith("5.090660255 5.090660255 ")


@pytest.mark.parametrize("flags", ["-O0", "-O2 -g", "-O2 -Xclang -disable-llvm-passes"])
def test_cxx_with_templates_and_exceptions(flags, write, tmp_path):
    source = write(
        "a.cc",
        """#include <cstdio>
        extern int enzyme_dup;
        template <class R, class... A> R __enzyme_autodiff(void *, A...);
        struct Flush { ~Flush() { std::fflush(stdout); } };
        static double power(double x, char n) {
          if (n < 0) std::printf("negative: %d\\n", n);
          return n ? x * x * n : x;
        }
        static double slope(double x, char n) {
          return __enzyme_autodiff<double>((void *)power, x, n);
        }
        int main(int count, char **) {
          Flush flush;
          try {
            std::printf("%g ", slope(3, count));
            std::printf("%g", __enzyme_autodiff<double>((void *)power, 4., char(2)));
          } catch (...) { return 1; }
        }""",
    )
    result = transformed(compile_to_ir(source, tmp_path, *flags.split()), ROUND_TRIP)
    assert is_outlined(result)
    assert numbers_of(result, "", tmp_path) == [6, 16]


def callees(function):
    return {each.call.callee_name for each in function.calls()}


def test_constants_are_folded_in_and_invariant_work_is_hoisted_out():
    module = transformed(AUTODIFF / "two-sites.ll", ROUND_TRIP)
    body = module.function("caller_to_diff0")
    assert len(body.instructions("load")) == 8 and not body.instructions("icmp")
    assert callees(body) == {"llvm.sin.f64"}
    (power,) = module.function("caller").calls("llvm.pow.f64")
    (call,) = module.function("caller").calls("__enzyme_autodiff")
    assert power.block is not call.block
    assert "llvm.pow.f64" in callees(module.function("other_to_diff1"))


def test_code_from_O0_is_folded_and_hoisted_too(tmp_path):
    source = compile_to_ir(GRADIENTS, tmp_path, "-O0", "-fno-math-errno")
    body = transformed(source, ROUND_TRIP).function("arrays_to_diff0")
    assert not body.instructions("alloca", "icmp")
    assert "llvm.pow.f64" not in callees(body)
    assert body.attributes.has("optnone")


PRELUDE = """
@format = constant [4 x i8] c"%g \\00"
declare i32 @printf(ptr, ...)
declare double @llvm.exp.f64(double)
declare double @__enzyme_autodiff(ptr, ...)
define void @show(double %v) noinline {
  call i32 (ptr, ...) @printf(ptr @format, double %v)
  ret void
}
"""
CONST = 'metadata !"enzyme_const"'


def gradient(result, arguments):
    return f"{result} = call double (ptr, ...) @__enzyme_autodiff({arguments})"


def main_calling(*calls):
    shown = (f"%r{i} = call double {c} call void @show(double %r{i})" for i, c in enumerate(calls))
    return f"define i32 @main() noinline optnone {{ {' '.join(shown)} ret i32 0 }}"


def after_weakening(source, old, new):
    """The round trip with markers that lack one of their safeguards."""
    text = str(transformed(source, INLINE))
    assert old in text
    return transformed(text.replace(old, new), OPTIMISE_AND_OUTLINE)


THREADED = f"""{PRELUDE}
@scale = global double 5.0
define internal double @f(double %x, i1 %c) {{
  br i1 %c, label %scaled, label %join
scaled:
  %k = load volatile double, ptr @scale
  %kx = fmul double %k, %x
  br label %join
join:
  %y = phi double [%kx, %scaled], [%x, %0]
  ret double %y
}}
define double @g(double %x, i1 %c) {{
  {gradient("%d", "ptr @f, double %x, i1 %c")}
  br i1 %c, label %loud, label %done
loud:
  call void @show(double 0.0)
  br label %done
done:
  ret double %d
}}
{main_calling("@g(double 3.0, i1 true)", "@g(double 3.0, i1 false)")}
"""


def test_jump_threading_does_not_copy_markers(tmp_path):
    assert numbers_of(THREADED, ROUND_TRIP, tmp_path) == [0, 5, 1]
    with pytest.raises(Error, match="second end marker"):
        after_weakening(THREADED, "noduplicate", "")


def test_unrolling_and_unswitching_do_not_copy_markers(tmp_path):
    source = f"""{PRELUDE}
    define internal double @f(double %x, i1 %c) {{
      br i1 %c, label %square, label %same
    square: %y = fmul double %x, %x  ret double %y
    same: ret double %x
    }}
    define double @g(i1 %c) {{
      br label %loop
    loop:
      %i = phi i32 [0, %0], [%next, %loop]
      %x = phi double [1.0, %0], [%d, %loop]
      {gradient("%d", "ptr @f, double %x, i1 %c")}
      %next = add i32 %i, 1
      %more = icmp ult i32 %next, 3
      br i1 %more, label %loop, label %done
    done: ret double %d
    }}
    {main_calling("@g(i1 true)", "@g(i1 false)")}"""
    result = transformed(source, f"{INLINE},default<O3>,{OUTLINE}")
    assert len(enzyme_calls(result)) == 1
    assert numbers_of(result, "", tmp_path) == [8, 1]


def test_regions_in_two_branches_do_not_merge(tmp_path):
    source = f"""{PRELUDE}
    define internal double @square(double %x) {{ %y = fmul double %x, %x  ret double %y }}
    define internal double @twice(double %x) {{ %y = fadd double %x, %x  ret double %y }}
    define double @g(double %x, i1 %c) {{
      br i1 %c, label %a, label %b
    a: {gradient("%da", "ptr @square, double %x")} br label %join
    b: {gradient("%db", "ptr @twice, double %x")} br label %join
    join: %d = phi double [%da, %a], [%db, %b]  ret double %d
    }}
    {main_calling("@g(double 3.0, i1 true)", "@g(double 3.0, i1 false)")}"""
    result = transformed(source, ROUND_TRIP)
    assert len(enzyme_calls(result)) == 2
    assert numbers_of(result, "", tmp_path) == [6, 2]


def test_a_marker_without_a_side_effect_is_refused():
    with pytest.raises(Error, match="no side effect"):
        after_weakening(THREADED, "noduplicate nomerge", "noduplicate nomerge memory(none)")


def test_a_shadow_behind_a_pointer_is_read_after_the_region(tmp_path):
    source = f"""{PRELUDE}
    define internal double @f(ptr %box) {{
      %p = load ptr, ptr %box  %x = load double, ptr %p  %y = fmul double %x, %x  ret double %y
    }}
    define double @g() {{
      %x = alloca double  %dx = alloca double  %box = alloca ptr  %dbox = alloca ptr
      store double 3.0, ptr %x  store double 0.0, ptr %dx
      store ptr %x, ptr %box  store ptr %dx, ptr %dbox
      {gradient("%unused", "ptr @f, ptr %box, ptr %dbox")}
      %d = load double, ptr %dx
      ret double %d
    }}
    {main_calling("@g()")}"""
    assert numbers_of(source, ROUND_TRIP, tmp_path) == [6]
    weak = "noduplicate nomerge memory(argmem: readwrite, inaccessiblemem: readwrite)"
    with pytest.raises(Error, match="shadows behind a loaded pointer"):
        after_weakening(source, "noduplicate nomerge", weak)


def test_a_scratch_array_stays_inside(tmp_path):
    source = (AUTODIFF / "scratch.ll").read_text()
    assert numbers_of(source, "", tmp_path) == [0, 6]  # the first passes the array as const
    unknown = source.replace("@main()", "@main(i32 %count)").replace(
        "i64 1, i64 1", "i64 %n, i64 1"
    )
    unknown = unknown.replace("  %a = call", "  %n = zext i32 %count to i64\n  %a = call")
    result = transformed(unknown, ROUND_TRIP)
    assert result.function("main_to_diff1").instructions("alloca")
    assert numbers_of(result, "", tmp_path) == [0, 6]


def written_hazards(*names, main):
    module = irlink.read(AUTODIFF / "hazards.ll")
    module.remove(*(each for each in module.definitions if each.name not in names))
    prelude = PRELUDE.replace("declare double @llvm.exp.f64(double)", "")
    return f"{module}{prelude}{main_calling(*main)}"


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("merge", "double 0.0, i1 false", 1),
        ("scratch", "double 3.0, i64 1, i64 1", 6),
        ("cse_out", "double 3.0, double 0.0", 2),
        ("sink_in", "double 3.0, double 6.0, i64 2", 29),
    ],
)
def test_written_hazards_are_repaired(name, arguments, expected, tmp_path):
    source = written_hazards(name, main=[f"@{name}({arguments})"])
    assert numbers_of(source, OPTIMISE_AND_OUTLINE, tmp_path) == [expected]


@pytest.mark.parametrize("name", ["leak", "leak_global"])
def test_an_active_value_that_leaks_is_refused(name):
    with pytest.raises(Error, match="depends on the arguments of a region"):
        transformed(written_hazards(name, main=[]), OPTIMISE_AND_OUTLINE)


@pytest.mark.parametrize("mode", ["autodiff", "fwddiff"])
def test_a_value_merged_into_a_phi_of_the_region_is_exported(mode, tmp_path):
    seed = ", double 1.0" * (mode == "fwddiff")
    source = f"""{PRELUDE}
    define internal double @f(double %x, double %a) memory(none) {{
      %c = fcmp ogt double %x, 0.0
      br i1 %c, label %scaled, label %plain
    scaled: %k1 = fdiv double %a, 3.0  %kx = fmul double %k1, %x  br label %join
    plain: %k2 = fdiv double %a, 3.0  br label %join
    join:
      %y = phi double [%kx, %scaled], [%x, %plain]
      %k = phi double [%k1, %scaled], [%k2, %plain]
      ret double %y
    }}
    define double @g(double %x, double %a) {{
      {gradient("%d", f"ptr @f, double %x{seed}, {CONST}, double %a")}
      %sum = fadd double %d, 0.25
      ret double %sum
    }}
    {main_calling("@g(double 1.0, double 6.0)", "@g(double -1.0, double 6.0)")}"""
    # What partial redundancy elimination would do if the caller computed `a / 3` too.
    merged = str(transformed(source.replace("autodiff", mode), INLINE)).replace("0.25", "%k.i")
    result = transformed(merged, OUTLINE)
    assert "const %ad.export" in operands(enzyme_calls(result)[0])
    assert numbers_of(result, "", tmp_path) == [4, 3]


def from_c(source, write):
    """Unoptimised IR that the optimiser is free to work on."""
    prelude = """int printf(const char *, ...); extern int enzyme_const;
    double __enzyme_autodiff(void *, ...), __enzyme_fwddiff(void *, ...);"""
    path = write("a.c", prelude + source)
    return compile_to_ir(path, path.parent, "-O2", "-Xclang", "-disable-llvm-passes")


def test_a_choice_between_active_and_const_memory(write, tmp_path):
    source = from_c(
        """double f(double *w, double *k, int c) { return 2 * (c ? *k : *w); }
        int main(int c) {
          double w = 3, dw = 1, k = 5;
          printf("%g ", __enzyme_fwddiff(f, &w, &dw, enzyme_const, &k, c));
          __enzyme_autodiff(f, &w, &dw, enzyme_const, &k, c);
          printf("%g %g", dw, k);
        }""",
        write,
    )
    result = transformed(source, ROUND_TRIP)
    assert all("runtime_activity" in operands(call) for call in enzyme_calls(result))
    assert numbers_of(result, "", tmp_path) == [0, 1, 5]


def test_a_variable_does_not_live_from_one_run_to_the_next(write, tmp_path):
    source = from_c(
        """
        double f(double x, int set, int get) {
          double square;
          if (set) { printf("0 "); square = x * x; }
          return get ? square : x;
        }
        int main(int c) {
          for (int i = 0; i < c + 1; i++) printf("%g ", __enzyme_autodiff(f, 3., i, i * c));
        }""",
        write,
    )
    assert numbers_of(source, ROUND_TRIP, tmp_path) == [1, 0, 6]


def test_a_global_of_the_body_does_not_become_a_register(write, tmp_path):
    source = from_c(
        """static int positive;
        static double f(double x) { positive = x > 0; return x * x; }
        int main(int c) {
          double slope = __enzyme_autodiff(f, 3. * c);
          printf("%g %d", slope, positive);
        }""",
        write,
    )
    (end,) = (c for c in transformed(source, INLINE).function("main").calls() if "ad.end" in c.text)
    assert end.call.arguments[-1].value == "@positive"
    assert numbers_of(source, ROUND_TRIP, tmp_path) == [6, 1]


def test_an_argument_keeps_its_derivative_where_it_equals_a_constant(write, tmp_path):
    source = from_c(
        """double f(double x, double a) {
          if (x != a) return x;
          printf("0 ");
          return x * x;
        }
        int main(int c) { printf("%g", __enzyme_autodiff(f, 2. * c, enzyme_const, 2.)); }""",
        write,
    )
    assert numbers_of(source, ROUND_TRIP, tmp_path) == [0, 4]


def test_small_variables_become_registers_in_a_loop(write, tmp_path):
    source = from_c(
        """static const double table[4] = {1, 2, 3, 4};
        double f(double x, int c, int k) {
          double s = x;
          for (int i = 0; i < c; i++) s *= x;
          return 2 * (k > 1 ? s : table[k & 3]);
        }
        int main(int c) {
          for (int i = c; i < 3 * c; i++) printf("%g ", __enzyme_autodiff(f, 3., c, i));
        }""",
        write,
    )
    result = transformed(source, ROUND_TRIP)
    assert not result.function("main_to_diff0").instructions("alloca")
    assert numbers_of(result, "", tmp_path) == [0, 12]
