"""`program["f"](...)`: what it takes, what it returns and what it refuses."""

import ctypes
import inspect
import sys
import threading

import numpy as np
import pytest

import irlink
import irlink.jit
from helpers.tools import compile_to_ir, execute

SOURCE = r"""
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
int add(int a, int b) { return a + b; }
unsigned char next_byte(unsigned char c) { return c + 1; }
_Bool negate(_Bool b) { return !b; }
float half(float x) { return x / 2; }
long double third(long double x) { return x / 3; }
__int128 twice(__int128 n) { return 2 * n; }
double many(int a, double b, long c, float d, short e, int f, int g, int h, int i, int j) {
  return a + b + c + d + e + f + g + h + i + 100 * j;
}
struct Pair { double a, b; };
struct Pair swapped(struct Pair p) { return (struct Pair){p.b, p.a}; }
struct Big { long a[4]; };
long last(struct Big big) { return big.a[3]; }
double total(int n, ...) {
  va_list more;
  va_start(more, n);
  double sum = 0;
  while (n--) sum += va_arg(more, long) * va_arg(more, double);
  return sum;
}
static void step(double a, const double *x, double *y) { *y += a * *x; }
void axpy(double a, const double *x, double *y, long n) {
  for (long i = 0; i < n; i++) step(a, x + i, y + i);
}
long sum(const int *v, long n) { long s = 0; while (n--) s += v[n]; return s; }
long length(const char *text) { return text ? strlen(text) : -1; }
void *same(void *p) { return p; }
double integrate(double (*f)(double), int n) { double s = 0; while (n--) s += f(n); return s; }
static int (*stored)(int);
void store(int (*f)(int)) { stored = f; }
int call_stored(int x) { return stored(x); }
void wait_for(volatile int *flag) { flag[1] = 1; while (!flag[0]); }
void parse(int *n) { sscanf("7", "%d", n); }
int counter = 5;
"""


@pytest.fixture(scope="module", params=["-O0", "-O2"])
def program(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calling")
    (folder / "a.c").write_text(SOURCE)
    with irlink.jit.load([compile_to_ir(folder / "a.c", folder, request.param)]) as loaded:
        yield loaded


@pytest.mark.parametrize(
    ("name", "arguments", "result"),
    [
        ("add", (1, -3), -2),
        ("add", (2**32 - 1, np.int8(3)), 2),
        ("next_byte", (200,), 201),
        ("negate", (np.True_,), False),
        ("half", (3,), 1.5),
        ("third", (1.5,), 0.5),
        ("twice", (-(2**100),), -(2**101)),
        ("many", (1, 0.5, 2, 0.25, -3, 4, 5, 6, 7, 8), 822.75),
        ("swapped", (1.0, 2.0), (2.0, 1.0)),
        ("last", (np.arange(4),), 3),
        ("total", (2, 3, 0.5, -1, 4.0), -2.5),
        ("length", (b"four",), 4),
        ("length", (bytearray(b"ab\0"),), 2),
        ("length", (None,), -1),
        ("same", (ctypes.c_void_p(1),), 1),
        ("integrate", (lambda x: x * x, 4), 14.0),
    ],
)
def test_values_go_in_and_come_out(program, name, arguments, result):
    got = program[name](*arguments)
    assert (got, type(got)) == (result, type(result))


def test_arrays_pass_without_a_copy(program):
    x, y = np.arange(6.0), np.ones((2, 3))
    x.flags.writeable = False
    assert program["axpy"](2, x, y, 6) is None
    assert y.ravel().tolist() == [1, 3, 5, 7, 9, 11]
    assert program["same"](y[1]) == y.ctypes.data + 24
    assert program["sum"](np.array([1, 2, 3], np.int32).view(np.uint8), 3) == 6


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("add", (1,), "takes 2 arguments, not 1"),
        ("add", (1, 2, 3), "takes 2 arguments, not 3"),
        ("total", (), "takes at least 1 argument, not 0"),
        ("add", (1, 2.0), "argument 2 of 'add' must be an integer"),
        ("add", ("1", 2), "must be an integer"),
        ("add", (np.arange(3), 2), "must be an integer"),
        ("add", (2**32, 0), "does not fit in i32"),
        ("negate", (2,), "does not fit in i1"),
        ("half", (1j,), "must be a real number"),
        ("half", (np.ones(1),), "must be a real number"),
        ("half", (None,), "must be a real number"),
        ("length", ("text",), "encode it as bytes"),
        ("length", (3,), "must be an array"),
        ("length", (np.float64(3),), "must be an array"),
        ("sum", ([1, 2], 2), "make it an array"),
        ("sum", (np.arange(3), 3), "holds int64, but the function uses it as int32"),
        ("sum", (len, 3), "is a function, but is used as data"),
        ("axpy", (1, np.ones(4, "f4"), np.ones(4), 4), "holds float32"),
        ("axpy", (1, np.ones(8)[::2], np.ones(4), 4), "not C-contiguous"),
        ("axpy", (1, np.ones(4, ">f8"), np.ones(4), 4), "byte order"),
        ("axpy", (1, np.ones(4), bytes(32), 4), "argument 3 of 'axpy' is read-only"),
        ("last", (np.arange(3),), "has 24 bytes, but the function needs 32"),
        ("parse", (bytes(4),), "is read-only"),
        ("store", (abs,), "wrap it in a ctypes.CFUNCTYPE"),
        ("integrate", (ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(abs), 1), "prototype"),
        ("integrate", (str, 1), "a callback's result must be a real number"),
    ],
)
def test_wrong_arguments_are_refused(program, name, arguments, message):
    with pytest.raises(irlink.Error, match=message) as refusal:
        program[name](*arguments)
    assert isinstance(refusal.value, TypeError)


def test_arrays_that_passed_once_do_not_vouch_for_other_views_of_them(program):
    x, y = np.ones(4), np.zeros(4)
    for _ in range(3):
        program["axpy"](1, x, y, 4)
    assert y.tolist() == [3] * 4
    for wrong in ((1, x.view("i8"), y, 4), (1, x, y[::-1], 4), (1, x, y, 4.0), (1, x, y)):
        with pytest.raises(irlink.Error):
            program["axpy"](*wrong)


def test_a_callback_outlives_the_call_that_stored_it(program):
    program["store"](ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(lambda x: x + 1))
    assert program["call_stored"](1) == 2


def test_one_function_can_be_anothers_callback(program):
    program["store"](irlink.jit.load(b"define i32 @f(i32 %x) { ret i32 7 }")["f"])
    assert program["call_stored"](1) == 7


def test_a_callbacks_exception_comes_out_of_the_call(program):
    seen = []
    with pytest.raises(ZeroDivisionError):
        program["integrate"](lambda x: seen.append(x) or 1 / (x - 2), 4)
    assert seen == [3, 2]
    assert program["add"](1, 1) == 2


def test_python_runs_during_a_call(program):
    flag = np.zeros(2, np.int32)
    thread = threading.Thread(target=program["wait_for"], args=(flag,))
    thread.start()
    while not flag[1]:
        pass
    flag[0] = 1
    thread.join()


def test_a_program_lists_and_locates_what_it_exports(program):
    assert {"add", "counter"} <= set(program) and "step" not in program and "strlen" not in program
    assert ctypes.c_int.from_address(program.address("counter")).value == 5
    with pytest.raises(irlink.Error, match="is a variable"):
        program["counter"]
    with pytest.raises(KeyError, match="did you mean 'axpy'"):
        program["axpi"]


@pytest.mark.parametrize("attribute", ["swifterror", "inalloca(i32)"])
def test_a_parameter_that_needs_a_slot_of_its_own_is_refused(attribute):
    program = irlink.jit.load(f"define void @f(ptr {attribute} %p) {{ ret void }}".encode())
    with pytest.raises(irlink.Error, match="Python can't pass"):
        program["f"]


def test_types_and_conventions_that_c_lacks():
    program = irlink.jit.load(b"""
        %Inner = type { i1, [2 x half] }
        define fastcc %Inner @same(%Inner %x) { ret %Inner %x }
        @alias = alias %Inner (%Inner), ptr @same
        define <4 x i32> @double(<4 x i32> %v) { %w = add <4 x i32> %v, %v  ret <4 x i32> %w }
        define i7 @odd(i7 %n) { %m = add i7 %n, 1  ret i7 %m }
        define void @wide(<8 x float> %v) { ret void }""")
    assert program["alias"]((True, [0.5, 2])) == (True, (0.5, 2.0))
    assert program["double"](np.arange(4)) == (0, 2, 4, 6)
    assert program["odd"](63) == -64
    with pytest.raises(irlink.Error, match="Python can't pass"):
        program["wide"]


def test_typed_pointers_work():
    program = irlink.jit.load(b"""
        define double @first(double* %x, double (double)* %f) {
          %v = load double, double* %x
          %r = call double %f(double %v)
          ret double %r
        }""")
    assert program["first"](np.array([4.0]), np.sqrt) == 2


USES_SYMBOLS = b"""
@scale = external global double
declare double @cos(double)
define double @f(double %x) {
  %scale = load double, ptr @scale
  %y = call double @cos(double %x)
  %z = fmul double %y, %scale
  ret double %z
}"""


def test_symbols_may_be_python_functions_and_arrays_and_beat_the_process():
    scale = np.array([2.0])
    f = irlink.jit.load(USES_SYMBOLS, symbols={"scale": scale, "cos": lambda x: x + 1})["f"]
    assert f(3) == 8
    scale[0] = 10
    assert f(3) == 40
    assert irlink.jit.load(USES_SYMBOLS, symbols={"scale": ctypes.c_double(3)})["f"](0) == 3


@pytest.mark.parametrize(
    ("symbols", "message"),
    [
        ({"scale": np.ones(1, "f4")}, "has 4 bytes, but the variable has 8"),
        ({"scale": abs}, "is a function, but the inputs declare a variable"),
        ({"scale": np.ones(1), "cos": b"code"}, "must be a function"),
        ({"scael": np.ones(1)}, "did you mean 'scael'"),
    ],
)
def test_wrong_symbols_are_refused(symbols, message):
    with pytest.raises(irlink.Error, match=message):
        irlink.jit.load(USES_SYMBOLS, symbols=symbols)


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("too long to show, which does not fit", (None, 10**5000, (1, 2))),
        ("not a number too long to show", (10**5000, 1, (1, 2))),
        ("Python objects", (np.zeros(1, [("a", "O")]), 1, (1, 2))),
        ("Python objects", ((ctypes.py_object * 1)(), 1, (1, 2))),
        ("sequence of 2 values", (None, 1, np.array(1))),
    ],
)
def test_awkward_values_are_refused_like_any_other(message, arguments):
    module = irlink.parse("define void @f(ptr %p, i32 %n, { i32, i32 } %pair) { ret void }")
    with pytest.raises(irlink.Error, match=message):
        irlink.jit.load(module)["f"](*arguments)


def test_a_pointer_inside_a_struct_is_checked():
    first = irlink.jit.load(b"""define float @first({ ptr, i64 } %span) {
        %data = extractvalue { ptr, i64 } %span, 0  %v = load float, ptr %data  ret float %v }""")
    assert first["first"]((np.full(1, 1.5, "f4"), 1)) == 1.5
    with pytest.raises(irlink.Error, match="holds float64"):
        first["first"]((np.full(1, 1.5), 1))


def test_functions_and_programs_say_what_they_are():
    program = irlink.jit.load(b"""@n = global i32 0
        define float @f(ptr %x.addr, i64 %in, i8, ...) { ret float 0.0 }""")
    function = program["f"]
    assert function.__name__ == "f"
    expected = "(x_addr: 'ptr', in_: 'i64', arg2: 'i8', /, *more) -> 'float'"
    assert str(inspect.signature(function)) == expected
    assert repr(function) == "<irlink.jit.Function 'f': float (ptr x_addr, i64 in_, i8, ...)>"
    assert program._ipython_key_completions_() == ["f"] and repr(program).endswith(": f>")
    program.close()
    assert program._ipython_key_completions_() == [] and repr(program).endswith("closed>")


def test_importing_irlink_reaches_the_jit_without_loading_it():
    script = "import irlink, sys; assert 'irlink.jit' not in sys.modules; irlink.jit.load(b'')"
    execute(sys.executable, "-c", script, check=True)
