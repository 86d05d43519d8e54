"""Python functions that native code calls: their values, and their exceptions."""

import ctypes
import traceback

import numpy as np
import pytest

import irlink.jit
from helpers.tools import compile_to_ir

SOURCE = r"""
#include <pthread.h>
int after;
int first(int *(*fetch)(void)) { int value = *fetch(); after++; return value; }
typedef double Mixed(_Bool, unsigned char, short, int, long, float, long double, void *, void *);
double mixed(Mixed *f) {
  return f(1, 200, -3, -4, -(1L << 40), 0.5f, 1.25L, 0, (void *)4096);
}
int narrow(_Bool (*b)(void), signed char (*c)(void), float (*f)(void)) { return b() + c() + f(); }
static void *work(void *fetch) { after += *((int *(*)(void))fetch)(); return 0; }
int *fetch(void);
void in_thread(void) { pthread_t t; pthread_create(&t, 0, work, fetch); pthread_join(t, 0); }
"""


def missing():
    raise KeyError("missing")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("callbacks")
    (folder / "a.c").write_text(SOURCE)
    return irlink.jit.load(compile_to_ir(folder / "a.c", folder), symbols={"fetch": missing})


def test_no_native_code_runs_after_an_exception(program):
    after = ctypes.c_int.from_address(program.address("after"))
    after.value = 0
    for call in (lambda: program["first"](missing), program["in_thread"]):
        with pytest.raises(KeyError, match="missing") as raised:
            call()
        assert traceback.extract_tb(raised.value.__traceback__)[-1].name == "missing"
    assert after.value == 0


def test_an_exception_passes_through_nested_calls_and_can_be_caught_between(program):
    first, seven = program["first"], np.array([7], np.int32)

    def catching():
        with pytest.raises(KeyError):
            first(missing)
        return seven

    assert first(catching) == 7
    with pytest.raises(KeyError):
        first(lambda: first(lambda: first(missing)))


def test_each_type_arrives_and_returns(program):
    seen = []
    assert program["mixed"](lambda *values: seen.extend(values) or 2) == 2.0
    assert seen == [True, 200, -3, -4, -(2**40), 0.5, 1.25, None, 4096] and seen[0] is True
    assert program["narrow"](lambda: True, lambda: -100, lambda: np.float32(1000)) == 901


def test_many_callbacks_of_one_type_stay_apart(program):
    values = np.arange(40, dtype=np.int32)
    callbacks = [lambda i=i: values[i:] for i in range(40)]
    for _ in range(2):
        assert [program["first"](each) for each in callbacks] == list(range(40))


def test_an_exception_in_a_ctypes_callback_comes_out_of_the_call(write, tmp_path):
    source = """#include <pthread.h>
    #include <stdlib.h>
    void sort(int *a, long n, void *compare) { qsort(a, n, sizeof *a, compare); }
    void apart(void *f) { pthread_t t; pthread_create(&t, 0, f, 0); pthread_join(t, 0); }"""
    program = irlink.jit.load(compile_to_ir(write("sort.c", source), tmp_path))
    item = ctypes.POINTER(ctypes.c_int)
    compare, numbers = ctypes.CFUNCTYPE(ctypes.c_int, item, item), np.array([3, 1, 2], np.int32)
    with pytest.raises(KeyError):
        program["sort"](numbers, 3, compare(lambda a, b: missing()))
    with pytest.raises(TypeError):
        program["sort"](numbers, 3, compare(lambda a, b: None))
    with pytest.raises(KeyError):
        program["apart"](ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(lambda _: missing()))
    program["sort"](numbers, 3, compare(lambda a, b: a[0] - b[0]))
    assert numbers.tolist() == [1, 2, 3]
