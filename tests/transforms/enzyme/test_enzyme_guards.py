"""What the optimiser must not learn, in a region or in the functions that it calls."""

import math

import pytest

from helpers.enzyme import INLINE, OUTLINE, ROUND_TRIP, enzyme_calls, numbers_of, transformed
from helpers.tools import compile_to_ir

PRELUDE = """#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
extern int enzyme_const;
double __enzyme_autodiff(void *, ...), __enzyme_fwddiff(void *, ...);
#define APART __attribute__((noinline))
#define INLINE static __attribute__((always_inline))
#define SHOW(x) printf("%g ", (double)(x))
#define TWO 0x4000000000000000
typedef union { double value; long bits; } Pun;
volatile double zero = 0, two = 2;
"""


@pytest.fixture(params=["-O0 -g -Xclang -disable-O0-optnone", "-O2 -Xclang -disable-llvm-passes"])
def from_c(request, write, tmp_path):
    def compiled(source):
        path = write("a.c", PRELUDE + source)
        return compile_to_ir(path, tmp_path, "-fno-math-errno", *request.param.split())

    return compiled


def gradients(source, folder):
    """What the program prints, which the round trip must not change."""
    result = transformed(source, ROUND_TRIP)
    assert "@irlink.ad" not in str(result)
    assert all("_to_" in call.arguments[0].value for call in enzyme_calls(result))
    after = numbers_of(result, "", folder)
    assert after == numbers_of(source, "", folder)
    return after


@pytest.mark.parametrize(
    "test",
    [
        "x >= lo && x <= hi",
        "x >= 2 && x <= 2",
        "!(x > 2 || x < 2)",
        "(x >= lo) & (x <= hi)",
        "!islessgreater(x, lo) && !isnan(x)",
    ],
)
def test_a_value_keeps_its_derivative_where_comparisons_pin_it(test, from_c, tmp_path):
    source = from_c(f"""
        double f(double x, double lo, double hi) {{ if ({test}) return x * x * x; return x; }}
        int main() {{
          SHOW(__enzyme_autodiff(f, two, enzyme_const, 2., enzyme_const, 2.));
          SHOW(__enzyme_fwddiff(f, two, 1., enzyme_const, 2., enzyme_const, 2.));
        }}""")
    assert gradients(source, tmp_path) == [12, 12]


def test_a_value_keeps_its_derivative_where_its_class_is_known(from_c, tmp_path):
    source = from_c("""
        double f(double x) { if (__builtin_isfpclass(x, 0x200 /* +inf */)) return 3 * x; return x; }
        int main() { SHOW(__enzyme_autodiff(f, two / zero)); }""")
    assert gradients(source, tmp_path) == [3]


@pytest.mark.parametrize(
    "test",
    [
        "if (p->bits == TWO)",
        "if (p->bits >= TWO && p->bits <= TWO)",
        "switch (p->bits) case TWO:",
        "if (!memcmp(p, &(double){2}, 8))",
        "Pun copy = {p->value}; if (copy.bits == TWO)",
    ],
)
def test_a_value_keeps_its_derivative_where_its_bits_are_known(test, from_c, tmp_path):
    source = from_c(f"""
        double f(Pun *p) {{ {test} return p->value * p->value * p->value; return p->value; }}
        int main() {{ Pun x = {{two}}, dx = {{0}}; __enzyme_autodiff(f, &x, &dx); SHOW(dx.value); }}
        """)
    assert numbers_of(source, ROUND_TRIP, tmp_path) == [12]


@pytest.mark.parametrize("kind", ["static", "APART"])
@pytest.mark.parametrize("use", ["cube(x)", "outer(x, 2)", "is_two(x) ? x * x * x : x"])
def test_tests_in_helpers_are_guarded(kind, use, from_c, tmp_path):
    source = from_c(f"""
        {kind} int is_two(double x) {{ return x == 2; }}
        {kind} double cube(double x) {{ return x == 2 ? x * x * x : x * x * x + 1; }}
        {kind} double outer(double x, int n) {{ return n ? outer(x, n - 1) : cube(x); }}
        double f(double x) {{ return {use}; }}
        int main() {{ SHOW(__enzyme_autodiff(f, two)); SHOW(cube(two)); SHOW(cube(zero)); }}""")
    assert gradients(source, tmp_path) == [12, 8, 1]


@pytest.mark.parametrize("use", ["apply(cube, x)", "table[0](x)", "other_name(x)"])
def test_helpers_that_are_not_called_by_name_are_guarded(use, from_c, tmp_path):
    source = from_c(f"""
        double cube(double x) {{ return x == 2 ? x * x * x : x * x * x + 1; }}
        double other_name(double) __attribute__((alias("cube")));
        static double (*const table[])(double) = {{cube, sin}};
        static double apply(double (*g)(double), double x) {{ return g(x); }}
        double f(double x) {{ return {use}; }}
        int main() {{ SHOW(__enzyme_autodiff(f, two)); }}""")
    assert numbers_of(source, ROUND_TRIP, tmp_path) == [12]


@pytest.mark.parametrize("use", ["choose(x, c, k)", "deeper(x, c, k)", "(k ? *x : *same(c))"])
def test_a_helper_may_choose_between_active_and_const_memory(use, from_c, tmp_path):
    source = from_c(f"""
        static double pick(double *p, double *q, int k) {{ if (k) return *p; else return *q; }}
        APART double choose(double *p, double *q, int k) {{ return pick(p, q, k); }}
        APART double deeper(double *p, double *q, int k) {{ return choose(q, p, !k); }}
        APART double *same(double *p) {{ return p + (int)zero; }}
        double f(double *x, double *c, int k) {{ return {use} * *x; }}
        int main() {{
          double x = two, dx = 0, c = 3;
          __enzyme_autodiff(f, &x, &dx, enzyme_const, &c, (int)zero);
          SHOW(dx); SHOW(c);
        }}""")
    assert numbers_of(source, ROUND_TRIP, tmp_path) == [3, 3]


def test_a_helper_for_both_kinds_of_memory_needs_no_check_at_run_time(from_c, tmp_path):
    source = from_c("""
        APART double *at(double *p, int i) { return i ? p + 1 : p; }
        double f(double *x, double *c, int i) { return *at(x, i) * *at(c, i); }
        int main() {
          double x = two, dx = 0, c = 3;
          __enzyme_autodiff(f, &x, &dx, enzyme_const, &c, (int)zero);
          SHOW(dx);
        }""")
    assert "runtime_activity" not in str(transformed(source, ROUND_TRIP))
    assert gradients(source, tmp_path) == [3]


@pytest.mark.parametrize(
    "body", ["x[0] = c; x[1] = c;", "for (int i = 0; i < n; i++) x[i] = 0;", "fill(x, c, n);"]
)
def test_stores_of_zero_keep_their_type(body, from_c, tmp_path):
    source = from_c(f"""
        static void fill(double *x, double c, int n) {{ while (n--) x[n] = c; }}
        void f(double *x, double c, int n) {{ {body} }}
        int main() {{
          double x[3] = {{1, 2, 3}}, dx[3] = {{4, 5, 6}};
          __enzyme_autodiff(f, x, dx, enzyme_const, 0., (int)two);
          SHOW(dx[0]); SHOW(dx[1]); SHOW(dx[2]);
        }}""")
    assert gradients(source, tmp_path) == [0, 0, 6]


def test_tests_of_const_numbers_still_fold(from_c):
    source = from_c("""
        INLINE int rounds(void) { return 3; }
        INLINE double step(double x, double a) { return a > 1 ? x * x : sin(x); }
        double f(double x, double a) {
          for (int i = 0; i < rounds(); i++) x = a == 2 ? step(x, a) : cos(x);
          return x;
        }
        int main() { SHOW(__enzyme_autodiff(f, two, enzyme_const, 2.)); }""")
    body = transformed(source, ROUND_TRIP).function("main_to_diff0")
    code = [each.opcode for each in body.instructions() if not each.is_debug]
    assert code == ["fmul", "fmul", "fmul", "ret"]


def test_a_guard_may_be_inlined_where_blocks_have_addresses(from_c, tmp_path):
    source = from_c("""
        static double ramp(double x) { return x > 1 ? x * x : x; }
        double f(double x) { return ramp(x); }
        APART double jump(int k) {
          static void *places[] = {&&a, &&b, &&c};
          double y = ramp(two);
          goto *places[k];
          a: SHOW(0);
          b: SHOW(1);
          c: return y;
        }
        APART double slope(void) { return __enzyme_autodiff(f, two); }
        int main() { SHOW(slope()); SHOW(jump(two)); }""")
    assert gradients(source, tmp_path) == [4, 4]


def test_a_helper_without_names_is_guarded_once_and_others_are_left_alone():
    other = "define i1 @other(double) {\n  fcmp oeq double %0, 2.0\n  ret i1 %2\n}"
    source = f"""{other}
    declare double @__enzyme_autodiff(ptr, ...)
    define double @helper(double) {{
      fcmp oeq double %0, 2.0
      select i1 %2, double %0, double 1.0
      ret double %3
    }}
    define double @f(double %x) {{ %y = call double @helper(double %x)  ret double %y }}
    define double @g(double %x) {{
      %a = call double (ptr, ...) @__enzyme_autodiff(ptr @f, double %x)
      %b = call double (ptr, ...) @__enzyme_autodiff(ptr @f, double %a)
      ret double %b
    }}"""
    guarded = transformed(source, INLINE)
    assert guarded.function("helper").text.count("@irlink.ad.opaque") == 1
    result = str(transformed(guarded, OUTLINE))
    assert "@irlink.ad" not in result and other in result


def test_a_derivative_at_a_pole_or_a_tie_stays_as_it_is(from_c, tmp_path):
    cases = [  # an expression, x, c, and the derivative that Enzyme gives
        ("pow(x, c)", 0, 0.5, math.inf),
        ("pow(x, .5)", 0, 0, math.inf),
        ("root(x, c)", 0, 0.5, math.inf),
        ("fmax(c, x)", 2, 2, 0),
        ("fmin(c, x)", 2, 2, 1),
        ("fmax(x, c) + 2 * fmax(c, x)", 2, 2, 1),
        ("fmax(x, 2 * x) + 4 * fmax(2 * x, x)", 0, 0, 9),
        ("fabs(-x)", 0, 0, -1),
        ("fabs(c * x)", 0, -1, -1),
        ("fabs(x) * fabs(x - 1)", 0, 0, 1),
    ]
    functions = calls = ""
    for number, (expression, x, c, _) in enumerate(cases):
        functions += f"double f{number}(double x, double c) {{ return {expression}; }}"
        calls += f"SHOW(__enzyme_autodiff(f{number}, zero + {x}, enzyme_const, (double){c}));"
    source = from_c(f"""
        static double root(double x, double c) {{ return pow(x, c); }}
        {functions} int main() {{ {calls} }}""")
    assert gradients(source, tmp_path) == [case[-1] for case in cases]


def test_enzyme_folds_a_zero_only_where_it_did_before(from_c, tmp_path):
    unseen = ["pow(x, c)", "pow(x, (c + 1) - 1)", "c / x", "pow(x * c, .5)", "root(x, 0)"]
    seen = ["pow(x, 0)", "({ double k = 0; pow(x, k); })", "inlined(x, 0)"]
    functions = calls = ""
    for number, expression in enumerate(unseen + seen):
        functions += f"double f{number}(double x, double c) {{ return {expression}; }}"
        calls += f"SHOW(isnan(__enzyme_autodiff(f{number}, zero, enzyme_const, 0.)) != 0);"
    source = from_c(f"""
        static APART double root(double x, double c) {{ return pow(x, c); }}
        INLINE double inlined(double x, double c) {{ return pow(x, c); }}
        {functions} int main() {{ {calls} }}""")
    assert gradients(source, tmp_path) == [1] * len(unseen) + [0] * len(seen)


def test_an_active_value_read_back_from_const_memory_stays_const(from_c, tmp_path):
    bodies = [
        "*p = x * x; return *p * x;",
        "p[i] = x * x; return p[0] * x;",
        "put(p, x * x); return *p * x;",
        "*at(p, i) = x * x; return *p * x;",
        "kept = x * x; return kept * x;",
        "double *q = &kept; *q = x * x; return kept * x;",
        "void (*set)(double *, double) = put; set(p, x * x); return *p * x;",
        "double *both[2] = {p, p}; *both[i] = x * x; return *p * x;",
        "put(&kept, x * x); return kept * x;",
        "double t = x * x; memcpy(p, &t, 8); return *p * x;",
        "Span s = {p, 1}; *s.data = x * x; return *p * x;",
        "Span s = {p, 1}, t = s; *t.data = x * x; return *p * x;",
        "double t; put(&t, x); put(p, x * t); return *p * x;",
        "for (int k = 0; k < i + 2; k++) *p += x * x / 2; return *p * x;",
    ]
    functions = calls = ""
    for number, body in enumerate(bodies):
        functions += f"double f{number}(double x, double *p, int i) {{ {body} }}"
        calls += f"SHOW(__enzyme_autodiff(f{number}, two, enzyme_const, (double[1]){{0}}, 0));"
    source = from_c(f"""
        typedef struct {{ double *data; long count; }} Span;
        static double kept;
        static void put(double *p, double value) {{ *p = value; }}
        static double *at(double *p, int i) {{ return p + i; }}
        {functions} int main() {{ {calls} }}""")
    assert gradients(source, tmp_path) == [4] * len(bodies)


def test_an_intrinsic_is_guarded_though_nothing_declares_it():
    source = """declare double @__enzyme_autodiff(ptr, ...)
    define internal double @f(double %x, double %c) {
      %y = call double @llvm.pow.f64(double %x, double %c)
      ret double %y
    }
    define double @g(double %x) {
      %d = call double (ptr, ...) @__enzyme_autodiff(
        ptr @f, double %x, metadata !"enzyme_const", double 0.5)
      ret double %d
    }"""
    (call,) = transformed(source, ROUND_TRIP).function("g_to_diff0").calls()
    assert call.callee.name == "llvm.pow.f64"
